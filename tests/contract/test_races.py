"""Replicas that start together do each piece of work once."""

from functools import partial

import pytest

from layout import (
    IncompatibleStoreError,
    Layout,
    Report,
    adopt_layout,
    check_layout,
    ensure_layout,
    upgrade_layout,
)
from tests.contract.notes import notes
from tests.contract.scores import ADD_STARS, BUMP, SCORES, STARRED, V1, points, with_steps
from tests.engines.sqlite.safety.processes import PATIENCE, processes, threads


@pytest.fixture(params=[processes, threads])
def race(request, new_site):
    upgrade_layout(new_site().url, V1)  # so that no racer spends its start on imports
    return request.param


def racer(verb, site, layout):
    return partial(verb, site.url, layout, timeout=PATIENCE)


def test_replicas_that_start_together_all_succeed_and_one_initialises(site, race):
    reports = race([racer(ensure_layout, site, notes())] * 16)
    assert [report for report in reports if not isinstance(report, Report)] == []
    assert sum(report.created for report in reports) == 1
    assert site.rows("books") == [(1, "100% inbox")]


def test_of_two_layouts_one_wins_and_the_other_is_refused(site, race):
    rivals = [notes(), V1] * 4
    results = race([racer(ensure_layout, site, layout) for layout in rivals])
    [(winner,)] = site.run("SELECT name FROM _layout_header")
    for layout, result in zip(rivals, results, strict=True):
        if layout.name == winner:
            assert isinstance(result, Report), result
            assert check_layout(site.url, layout, integrity=True).verdict == "compatible"
        else:
            assert isinstance(result, IncompatibleStoreError), result
            assert result.report.reason == "foreign"
    assert sum(getattr(result, "created", False) for result in results) == 1


def test_layouts_that_share_a_store_both_win(site, race):
    sharers = [Layout(f"CREATE TABLE {n}_t (x INTEGER)", name=n, owns=[f"{n}_*"]) for n in "ab"]
    reports = race([racer(ensure_layout, site, layout) for layout in sharers] * 4)
    assert [report for report in reports if not isinstance(report, Report)] == []
    assert sorted(report.header.name for report in reports if report.created) == ["a", "b"]


def test_a_check_beside_an_initialiser_never_takes_a_part_for_the_whole(site, race):
    verbs = [ensure_layout, check_layout, check_layout, check_layout] * 4
    reports = race([racer(verb, site, notes()) for verb in verbs])
    answers = {(r.reason or r.verdict) if isinstance(r, Report) else r for r in reports}
    assert answers <= {"fresh", "compatible", *([] if site.transactional_ddl else ["unfinished"])}


def test_of_racing_adopters_one_adopts(site, race):
    site.run(SCORES)
    reports = race([racer(adopt_layout, site, V1)] * 4)
    assert [report for report in reports if not isinstance(report, Report)] == []
    assert sum(report.adopted for report in reports) == 1


def test_racing_upgraders_apply_each_step_once(old, race):
    receipts = race(
        [racer(upgrade_layout, old, with_steps(BUMP, ADD_STARS, statements=STARRED))] * 6
    )
    actions = [getattr(receipt, "action", repr(receipt)) for receipt in receipts]
    assert sorted(actions) == ["current"] * 5 + ["upgraded"]
    assert points(old) == [11, 21, 31]
