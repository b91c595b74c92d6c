"""The caller's connection is handed back as it was given, and the library closes its own."""

import re
from contextlib import closing, suppress
from functools import partial

import pytest
import sqlalchemy

from layout import (
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    LayoutError,
    StoreUnavailableError,
    adopt_layout,
    check_layout,
    diff_layout,
    ensure_layout,
    read_header,
    upgrade_layout,
    write_transaction,
)
from tests.contract.abilities import only_where
from tests.contract.notes import notes
from tests.contract.scores import (
    BUMP,
    DELETE,
    ROWS,
    SCORES,
    STARRED,
    UNTOUCHED,
    V1,
    points,
    with_steps,
)


def test_the_callers_connection_is_a_store(site):
    with closing(site.connect()) as connection:
        assert ensure_layout(connection, notes()).created
        assert check_layout(connection, notes()).verdict == "compatible"
    assert check_layout(site.url, notes()).verdict == "compatible"


SHARING = Layout(SCORES, owns=["scores"])


@pytest.fixture
def engine(site):
    made = sqlalchemy.create_engine(site.url.replace(":", f"+{site.sqlalchemy_driver}:", 1))
    yield made
    made.dispose()


def test_no_verb_leaves_a_transaction_open(site, connection):
    calls = [
        partial(check_layout, layout=V1),
        partial(ensure_layout, layout=Layout("CREATE TABLE t (a INTEGER,,)")),
        partial(ensure_layout, layout=V1),
        partial(ensure_layout, layout=Layout(SCORES, version=2)),
        partial(check_layout, layout=V1, integrity=True),
        partial(diff_layout, layout=Layout(STARRED)),
        partial(adopt_layout, layout=V1),
        partial(upgrade_layout, layout=with_steps("DELETE FROM nowhere")),
        partial(upgrade_layout, layout=with_steps(BUMP)),
    ]
    for call in calls:
        with suppress(LayoutError):
            call(connection)
        assert not site.in_transaction(connection), call
    assert read_header(site.url, with_steps(BUMP)).layout_version == 2


@pytest.mark.parametrize("end", ["commit", "rollback"])
def test_reading_neither_commits_nor_loses_the_callers_work(old, connection, end, pytestconfig):
    scratch = pytestconfig.getoption("driver") and old.scratch  # it may have no second connection
    if old.engine == "mysql":  # or it would need a second connection to see the present objects
        connection.cursor().execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
    connection.cursor().execute(DELETE)
    assert ensure_layout(connection, V1).verdict == "compatible"
    assert check_layout(connection, V1, integrity=True).verdict == "compatible"
    assert len(diff_layout(connection, Layout(STARRED), scratch=scratch)) == 1
    with pytest.raises(IncompatibleStoreError):
        ensure_layout(connection, V1.replace(version=2))
    assert points(old) == UNTOUCHED
    getattr(connection, end)()
    assert points(old) == (UNTOUCHED[:2] if end == "commit" else UNTOUCHED)


@only_where(transactional_ddl=True)
@pytest.mark.parametrize(("end", "verdict"), [("commit", "compatible"), ("rollback", "fresh")])
def test_the_callers_transaction_decides_whether_the_initialisation_stays(
    site, connection, end, verdict
):
    site.run("CREATE TABLE mine (x INTEGER)")
    connection.cursor().execute("INSERT INTO mine VALUES (1)")
    assert ensure_layout(connection, SHARING).created
    getattr(connection, end)()
    assert check_layout(site.url, SHARING).verdict == verdict
    assert len(site.rows("mine")) == (end == "commit")


def test_a_closed_connection_is_the_callers_mistake(site):
    (connection := site.connect()).close()
    for verb in ensure_layout, check_layout:
        with pytest.raises(InvalidLayoutError, match="closed"):
            verb(connection, V1)
    with pytest.raises(InvalidLayoutError, match="closed"):
        write_transaction(connection, V1).__enter__()


def test_a_sqlalchemy_engine_and_its_url_are_stores(site, engine):
    assert ensure_layout(engine, V1).created
    assert engine.pool.checkedout() == 0
    for url in site.url, site.url.replace(":", f"+{site.sqlalchemy_driver}:", 1):
        assert check_layout(url, V1).verdict == "compatible"


@pytest.mark.parametrize("end", ["commit", "rollback"])
def test_a_sqlalchemy_connection_decides_what_is_committed(site, engine, end):
    ensure_layout(site.url, V1)
    with engine.connect() as connection, connection.begin():
        connection.exec_driver_sql(ROWS)
        assert ensure_layout(connection, V1).verdict == "compatible"
        with write_transaction(connection, V1):
            connection.exec_driver_sql(BUMP)
        assert connection.exec_driver_sql("SELECT count(*) FROM scores").all() == [(3,)]
        assert points(site) == []
        getattr(connection, end)()
    assert points(site) == ([11, 21, 31] if end == "commit" else [])


def test_setup_runs_on_the_store_and_on_scratch_and_both_are_closed(site):
    site.run(SCORES)
    seen = []
    diff_layout(site.url, Layout(STARRED), setup=seen.append, scratch=site.scratch)
    assert len(seen) >= 2
    assert all(map(site.is_closed, seen))


def test_a_refusal_closes_the_connection_that_it_opened(old):
    seen = []
    with pytest.raises(IncompatibleStoreError):
        ensure_layout(old.url, V1.replace(version=2), setup=seen.append)
    assert seen
    assert all(map(old.is_closed, seen))


@only_where(is_server=True)
def test_an_unreachable_server_or_database_is_unavailable(site, tmp_path):
    no_socket = re.sub(r"(host|unix_socket)=[^&]*", rf"\1={tmp_path}/none", site.url)
    with pytest.raises(StoreUnavailableError, match=r"(?s)unavailable.*connect"):
        ensure_layout(no_socket, V1)
    with pytest.raises(StoreUnavailableError, match="unavailable"):
        ensure_layout(re.sub(r"@/\w+", "@/mistyped", site.url), V1)
