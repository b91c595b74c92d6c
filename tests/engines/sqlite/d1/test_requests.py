"""Races, lost replies, batches that are not atomic, and an API that says no."""

import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from layout import (
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    StoreUnavailableError,
    adopt_layout,
    check_layout,
    drivers,
    ensure_layout,
)
from tests.engines.sqlite.d1.notes import NOTES, SEEDS, STATEMENTS
from tests.servers.cloudflare import D1, TOKEN, failure

ONCE = [("first; é",)]


def at_first(*answers, then):
    """A way to answer that goes through these, and then stays with the last."""
    waiting = list(answers)
    return lambda batch: (waiting.pop(0) if waiting else then)(batch)


@pytest.mark.parametrize("way", ["forward", "one_by_one"])
def test_of_racers_one_creates_and_all_succeed(d1, way):
    racers = 6
    barrier = Barrier(racers)

    def together(batch):
        barrier.wait(60)
        return getattr(d1, way)(batch)

    d1.on_write = at_first(*[together] * racers, then=getattr(d1, way))
    with ThreadPoolExecutor(racers) as pool:
        reports = list(pool.map(lambda _: ensure_layout(d1.url, NOTES, timeout=60), range(racers)))
    assert sum(report.created for report in reports) == 1
    assert d1.run(SEEDS) == ONCE


@pytest.mark.parametrize("reply", [None, failure(502), (200, "<html>"), (200, {"success": True})])
def test_a_reply_lost_after_the_batch_causes_no_second_run(d1, reply):
    d1.on_write = lambda batch: d1.forward(batch) and reply
    assert ensure_layout(d1.url, NOTES).created
    assert len(d1.writes) == 1
    assert d1.run(SEEDS) == ONCE


def test_a_batch_that_arrives_late_runs_only_once(d1):
    d1.on_write = at_first(
        lambda _: None, then=lambda b: d1.forward(d1.writes[0]) and d1.forward(b)
    )
    assert ensure_layout(d1.url, NOTES).created
    assert d1.run(SEEDS) == ONCE


def test_a_store_that_is_used_meanwhile_is_not_written_to(d1):
    d1.on_write = lambda batch: [d1.run("CREATE TABLE theirs (a)"), d1.forward(batch)][1]
    with pytest.raises(IncompatibleStoreError, match="no header"):
        ensure_layout(d1.url, NOTES)
    assert d1.names() == {"theirs"}


def test_a_store_that_changes_meanwhile_is_not_adopted(d1):
    d1.run(*STATEMENTS)
    d1.on_write = lambda batch: [d1.run("ALTER TABLE tags ADD x"), d1.forward(batch)][1]
    with pytest.raises(IncompatibleStoreError, match="column x"):
        adopt_layout(d1.url, NOTES)
    assert "_layout_header" not in d1.names()


def test_a_claim_that_is_made_meanwhile_is_respected(d1):
    ensure_layout(d1.url, Layout("CREATE TABLE a (x)", name="a", owns=["a"]))
    claim = "INSERT INTO _layout_header VALUES ('b', 1, '1', 1, 'ready', '[\"c\"]', NULL, '{}')"
    d1.on_write = lambda batch: [d1.run(claim), d1.forward(batch)][1]
    with pytest.raises(IncompatibleStoreError, match='belongs to layout "b"'):
        ensure_layout(d1.url, Layout("CREATE TABLE c (x)", name="c", owns=["c"]))
    assert "c" not in d1.names()


def test_no_part_of_a_batch_leaves_a_store_that_is_accepted(d1, runtime, monkeypatch):
    ensure_layout(d1.url, NOTES)
    (batch,), reasons = d1.writes, set()
    with D1(runtime) as other:
        monkeypatch.setenv("CLOUDFLARE_BASE_URL", other.base)
        for query in batch:
            report = check_layout(other.url, NOTES)
            reasons.add(report.reason or report.verdict)
            other.forward([query])
        assert check_layout(other.url, NOTES).verdict == "compatible"
    assert reasons == {"fresh", "unfinished"}


def test_a_batch_that_stops_half_way_is_reported_and_not_run_again(d1):
    d1.on_write = lambda batch: d1.one_by_one(batch[:-1]) and failure(500)
    with pytest.raises(StoreUnavailableError, match="only a part of the batch"):
        ensure_layout(d1.url, NOTES, timeout=0.2)
    for verb in ensure_layout, adopt_layout:
        with pytest.raises(IncompatibleStoreError, match="time-travel"):
            verb(d1.url, NOTES, timeout=0.2)
    assert len(d1.writes) == 1


def test_a_statement_that_only_d1_refuses_leaves_nothing(d1):
    layout = Layout("CREATE TABLE t (a); SELECT 'a' LIKE printf('%.60c', 'a')")
    with pytest.raises(InvalidLayoutError, match=r"nothing was changed: .*too complex"):
        ensure_layout(d1.url, layout)
    assert (d1.names(), len(d1.writes)) == (set(), 1)


@pytest.mark.parametrize("answer", [failure(429), failure(500), (503, "<html>"), None])
def test_a_passing_failure_is_tried_again_until_the_timeout(d1, answer):
    d1.on_read = at_first(lambda _: answer, then=d1.forward)
    d1.on_write = at_first(lambda _: answer, lambda _: answer, then=d1.forward)
    assert ensure_layout(d1.url, NOTES, timeout=60).created
    d1.on_read = lambda _: answer
    with pytest.raises(StoreUnavailableError, match=r"timeout above 0\.2 s"):
        check_layout(d1.url, NOTES, timeout=0.2)


def test_a_wait_beyond_the_timeout_is_not_begun(d1):
    d1.on_read = lambda _: failure(429, Retry_After="300")
    with pytest.raises(StoreUnavailableError, match="HTTP 429"):
        check_layout(d1.url, NOTES, timeout=60)
    assert len(d1.reads) == 1


def test_a_token_that_may_only_read_cannot_initialise(d1):
    d1.on_write = lambda _: failure(403, "not allowed")
    with pytest.raises(StoreUnavailableError, match="D1 Edit"):
        ensure_layout(d1.url, NOTES)
    assert len(d1.writes) == 1


@pytest.mark.parametrize("token", ["wr0ng", "wr0ng\nline", "wr0ngé", ""])
def test_a_bad_token_is_no_verdict_and_is_never_shown(d1, monkeypatch, caplog, token):
    monkeypatch.setenv("CLOUDFLARE_API_TOKEN", token)
    caplog.set_level("DEBUG")
    with pytest.raises(StoreUnavailableError, match="CLOUDFLARE_API_TOKEN") as raised:
        check_layout(d1.url, NOTES)
    assert "wr0ng" not in "".join([caplog.text, *traceback.format_exception(raised.value)])
    assert len(d1.reads) <= 1


def test_a_database_that_is_not_there_is_not_fresh(d1):
    with pytest.raises(StoreUnavailableError, match="Check the ids"):
        check_layout("d1://acme/mistyped", NOTES)


@pytest.mark.parametrize(
    "url", ["d1://a", "d1://a/b/c", "d1://a/..", f"d1://{TOKEN}@a/b", f"d1://a/b?token={TOKEN}"]
)
def test_a_malformed_url_is_explained_and_not_shown(d1, cli, tmp_path, url):
    (tmp_path / "a.sql").write_text("CREATE TABLE t (a)")
    result = cli("check", url, url, "-l", "a.sql")
    assert (result.exit_code, d1.reads) == (2, [])
    assert "d1://ACCOUNT/DATABASE_ID" in result.output
    assert TOKEN not in result.output


def test_a_base_url_without_a_scheme_is_explained(d1, monkeypatch):
    monkeypatch.setenv("CLOUDFLARE_BASE_URL", d1.base.removeprefix("http://"))
    with pytest.raises(InvalidLayoutError, match="CLOUDFLARE_BASE_URL"):
        check_layout(d1.url, NOTES)


def test_without_the_extra_it_is_named(d1, monkeypatch):
    monkeypatch.setitem(sys.modules, "httpx", None)
    monkeypatch.delitem(sys.modules, "layout.drivers.sqlite.d1", raising=False)
    monkeypatch.setattr(drivers, "_module", drivers._module.__wrapped__)
    with pytest.raises(InvalidLayoutError, match=r"ensure-layout\[d1\]"):
        check_layout(d1.url, NOTES)


@pytest.mark.parametrize(
    ("name", "value"), [("https_proxy", "bad://me:s3cret@127.0.0.1"), ("SSL_CERT_FILE", "gone")]
)
def test_an_environment_that_httpx_cannot_use_is_no_verdict(d1, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(StoreUnavailableError, match=name.upper()) as raised:
        check_layout(d1.url, NOTES)
    assert "s3cret" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("status", [200, 400])
def test_a_passing_error_is_retried_by_its_words_whatever_its_status(d1, status):
    lost = failure(status, "D1_ERROR: Network connection lost.")
    d1.on_write = at_first(lambda _: lost, then=d1.forward)
    assert ensure_layout(d1.url, NOTES).created
    assert d1.run(SEEDS) == ONCE
