import pytest

from layout import InvalidLayoutError, Layout, check_layout, diff_layout, ensure_layout
from layout.engines.base import Options
from layout.gate.verbs import ensure
from layout.store import scratch
from tests.engines.mysql.shop import client, database, global_setting, title

T = "CREATE TABLE t (a INT)"
DAILY = "EVERY 1 DAY"


def event(schedule=DAILY, body="DELETE FROM t"):
    return f"CREATE EVENT tidy ON SCHEDULE {schedule} DO {body}"


def at_time(moment):
    return f"SET timestamp = UNIX_TIMESTAMP('{moment}')"


def titles(site, layout, url=None):
    return [title(each) for each in check_layout(url or site.url, layout).differences]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (["DROP EVENT tidy"], "event tidy is missing"),
        ([event().replace("tidy", "more")], "event more is not in the layout"),
        (["ALTER EVENT tidy ON SCHEDULE EVERY 2 DAY"], "event tidy, schedule"),
        ([f"ALTER EVENT tidy ON SCHEDULE {DAILY} STARTS '2037-01-01'"], "event tidy, schedule"),
        ([f"ALTER EVENT tidy ON SCHEDULE {DAILY} ENDS '2037-01-01'"], "event tidy, schedule"),
        (["ALTER EVENT tidy DO DELETE FROM t WHERE a"], "event tidy, definition"),
        (["ALTER EVENT tidy DISABLE"], "event tidy, status"),
        (["ALTER EVENT tidy DISABLE ON SLAVE"], "event tidy, status"),
        (["ALTER EVENT tidy ON COMPLETION PRESERVE"], "event tidy, ON COMPLETION"),
        (["SET sql_mode = ''", "DROP EVENT tidy", event()], "event tidy, sql_mode"),
        (["SET time_zone = '+05:00'", "DROP EVENT tidy", event()], "event tidy, time_zone"),
    ],
)
def test_a_changed_event_is_drift(site, url_with, change, expected):
    layout = Layout([T, event()])
    assert ensure_layout(site.url, layout).unchecked == ()
    site.run(*change)
    assert titles(site, layout, url_with("SELECT, EVENT", site)) == [expected]
    site.run("DROP TABLE _layout_header")
    assert list(map(title, diff_layout(site.url, layout))) == [expected]


@pytest.mark.parametrize("zone", ["SYSTEM", "+09:00"])
@pytest.mark.parametrize("starts", ["", "STARTS CURRENT_TIMESTAMP"])
def test_a_start_that_the_server_filled_in_is_not_drift(server, site, starts, zone):
    zoned = f"SET time_zone = '{zone}'"
    layout = Layout([zoned, T, event(f"{DAILY} {starts}")])
    assert ensure_layout(site.url, layout).unchecked == ()
    respelled = "create event TIDY on schedule every 1 day comment 'do' do delete from `t`"
    site.run("DROP EVENT tidy", zoned, at_time("2020-02-02"), respelled)
    assert titles(site, layout) == []
    copy = server.new_site()
    dumped = client(server, "mysqldump", "--events", database(site))
    client(server, "mysql", database(copy), script=dumped)
    assert check_layout(copy.url, layout).verdict == "compatible"


def test_a_start_that_the_statements_give_is_compared(site):
    site.run(T, event(f"{DAILY} STARTS '2020-01-01 03:00'"))
    assert diff_layout(site.url, Layout([T, event(f"{DAILY} STARTS '2020-1-1 3:00'")])) == []
    assert diff_layout(site.url, Layout([T, event(f"{DAILY} STARTS '2020-01-01 04:00'")]))


@pytest.mark.parametrize("schedule", ["AT", f"{DAILY} STARTS", f"{DAILY} ENDS"])
def test_a_moment_from_the_clock_is_named_as_not_checked(site, schedule):
    layout = Layout([T, event(f"{schedule} NOW() + INTERVAL 1 YEAR")])
    words = (f"event tidy: its {schedule.split()[-1]}, which the clock decided",)
    assert ensure_layout(site.url, layout).unchecked == words
    site.run(f"ALTER EVENT tidy ON SCHEDULE {schedule} NOW() + INTERVAL 13 MONTH")
    report = check_layout(site.url, layout)
    assert (report.verdict, report.unchecked) == ("compatible", words)


@pytest.mark.parametrize("completion", ["PRESERVE", "NOT PRESERVE"])
def test_an_event_that_has_had_its_last_run_is_not_drift(site, completion):
    once = event(f"AT '2020-01-02' ON COMPLETION {completion}")
    site.run(T, once)
    assert diff_layout(site.url, Layout([T, once])) == []
    assert diff_layout(site.url, Layout([at_time("2020-01-01"), T, once])) == []
    assert diff_layout(site.url, Layout([T, once.replace("2020", "2037")]))


def test_the_status_of_a_replicated_event_is_named_as_not_checked(server, site):
    layout = Layout([T, event()])
    ensure_layout(site.url, layout)
    site.run("ALTER EVENT tidy DISABLE ON SLAVE")
    with global_setting(server, "server_id", 77):
        report = check_layout(site.url, layout)
    assert report.verdict == "compatible"
    assert report.unchecked == ("event tidy: its status, since a replica disables every event",)


def test_a_user_who_cannot_see_events_is_told_so(site, url_with):
    layout = Layout([T, event()])
    ensure_layout(site.url, layout)
    report = check_layout(url_with("SELECT", site), layout)
    assert report.verdict == "compatible"
    assert "events that are hidden without EVENT on the database" in report.unchecked


@pytest.mark.parametrize(
    "statements",
    [
        [event()],
        [event(f"{DAILY} ENABLE COMMENT 'disable'")],
        [event(f"{DAILY} DISABLE"), "ALTER EVENT tidy ENABLE"],
        [event(f"{DAILY} DISABLE ON SLAVE"), "ALTER EVENT tidy ENABLE DO DELETE FROM t"],
        [event().replace("tidy", "enable"), "ALTER EVENT enable RENAME TO tidy"],
        [event(), event(f"{DAILY} DISABLE").replace("tidy", "IF NOT EXISTS tidy")],
        [f"/*!50106 {event(f'{DAILY} ENABLE')} */"],
    ],
)
def test_an_event_is_never_enabled_in_a_scratch_area(site, statements):
    layout = Layout([T, *statements])
    with scratch(layout, Options(scratch=site.scratch)) as db:
        assert ensure(db, layout).verdict == "compatible"
        query = "SELECT STATUS FROM information_schema.EVENTS WHERE EVENT_SCHEMA = DATABASE()"
        assert db.session.run(query) == [("DISABLED",)]
    site.run(T, event())
    assert diff_layout(site.url, layout) == []


def test_an_event_that_writes_elsewhere_does_not_fire_in_a_scratch_area(server, site):
    site.run(T)
    witness = event("EVERY 1 SECOND", f"INSERT INTO {database(site)}.t VALUES (1)")
    with global_setting(server, "event_scheduler", "ON"):
        found = diff_layout(server.new_site().url, Layout([witness, "DO SLEEP(1.2)"]))
    assert (list(map(title, found)), site.rows("t")) == (["event tidy is missing"], [])


@pytest.mark.parametrize(
    "more",
    [
        ["CREATE PROCEDURE wake() ALTER EVENT tidy ENABLE", "CALL wake()"],
        ["ALTER EVENT tidy RENAME TO other.tidy"],
    ],
)
def test_an_event_cannot_escape_from_a_scratch_area(site, more):
    with pytest.raises(InvalidLayoutError, match=r"could start an event|the database other"):
        diff_layout(site.url, Layout([T, event(), *more]))
