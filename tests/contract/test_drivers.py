"""What each blocking driver does in a way of its own. `--driver` runs the whole contract."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import pytest

from layout import (
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    StoreUnavailableError,
    adopt_layout,
    backfill,
    check_layout,
    diff_layout,
    ensure_layout,
    open_store,
    upgrade_layout,
    write_transaction,
)
from tests.contract.scores import ADD_STARS, ROWS, SCORES, STARRED, V1, points, with_steps
from tests.servers.drivers import DRIVERS, pairs, path

ACCENTS = Layout("CREATE TABLE words (word VARCHAR(9) DEFAULT 'żółw 50%', note VARCHAR(20))")


def through(*names):
    chosen = pairs(lambda driver: not driver.is_asynchronous)
    return pytest.mark.parametrize(
        ("flavour", "driver"), [pair for pair in chosen if not names or pair[1] in names]
    )


@pytest.fixture
def connection(site, driver):
    yield (opened := DRIVERS[driver].connect(site))
    with suppress(Exception):  # some drivers refuse to close twice
        opened.close()


@pytest.fixture
def site(site):
    if site.engine == "mysql":
        site.run("ALTER DATABASE CHARACTER SET utf8mb4")
    return site


def run(connection, sql):
    cursor = connection.cursor()
    cursor.execute(sql)
    return cursor


@through()
def test_a_store_lives_its_whole_life_through_the_driver(site, connection):
    assert check_layout(connection, V1).verdict == "fresh"
    assert ensure_layout(connection, V1).created
    with write_transaction(connection, V1):
        run(connection, ROWS)
    with pytest.raises(ZeroDivisionError), write_transaction(connection, V1):
        run(connection, "DELETE FROM scores")
        raise ZeroDivisionError
    assert [each.detail for each in diff_layout(connection, Layout(STARRED))] == ["column stars"]
    v2 = with_steps(ADD_STARS, statements=STARRED)
    assert upgrade_layout(connection, v2).action == "upgraded"
    assert backfill(connection, v2, "scores", lambda rows: None, size=2) == 3
    with pytest.raises(IncompatibleStoreError), write_transaction(connection, V1):
        pytest.fail("the block ran")
    connection.close()
    assert check_layout(site.url, v2).verdict == "compatible"
    assert points(site) == [10, 20, 30]
    with pytest.raises(InvalidLayoutError, match="closed"):
        check_layout(connection, v2)


@through()
def test_a_step_writes_its_parameters_the_same_way_on_each_of_an_engines_drivers(site, connection):
    mark, awkward = site.placeholder, "it's \\ 100%s"

    def step(db):
        db.execute(f"INSERT INTO words (note) VALUES ({mark})", [awkward])
        db.executemany(f"INSERT INTO words (note) VALUES ({mark})", [["a"], [None]])
        assert db.execute(
            f"SELECT count(*) FROM words WHERE note = {mark}", [awkward]
        ).fetchone() == (1,)

    ensure_layout(connection, ACCENTS)
    upgrade_layout(connection, ACCENTS.replace(version=2, upgrades={2: step}))
    connection.close()
    assert set(site.rows("words")) == {("żółw 50%", note) for note in (awkward, "a", None)}


@through("pymysql", "mysqlclient", "mysql-connector", "pure-mysql-connector")
def test_a_connection_in_latin1_builds_the_same_store_and_stays_in_latin1(site, driver):
    asked = "SELECT @@character_set_client, @@collation_connection, DATABASE(), 'é'"
    with closing(DRIVERS[driver].connect(site, charset="latin1")) as connection:
        run(connection, "SET collation_connection = latin1_german1_ci")
        before = run(connection, asked).fetchall()
        site.run(ACCENTS.scripts[0].text)
        assert adopt_layout(connection, ACCENTS).adopted
        assert run(connection, asked).fetchall() == before
    assert check_layout(site.url, ACCENTS).verdict == "compatible"
    assert site.run(r"SHOW DATABASES LIKE '\_layout\_%'") == []


@through("mysql-connector", "pure-mysql-connector")
@pytest.mark.parametrize(
    "settings",
    [
        {"raise_on_warnings": True},
        {"get_warnings": True},
        {"use_unicode": False},
        {"raw": True},
        {"use_unicode": False, "pool_size": 1},
        {"charset": "latin1", "collation": "latin1_german1_ci"},
    ],
    ids=str,
)
def test_the_connectors_settings_change_nothing_and_are_kept(site, driver, settings):
    def state():
        named = "raise_on_warnings", "get_warnings", "use_unicode", "collation"
        return [getattr(connection, name) for name in named], run(
            connection, "SELECT 'é', 1"
        ).fetchall()

    if "pool_size" in settings:
        settings = {**settings, "pool_name": os.urandom(8).hex()}
    with closing(DRIVERS[driver].connect(site, **settings)) as connection:
        before = state()
        assert ensure_layout(connection, V1).created
        with write_transaction(connection, V1):
            run(connection, ROWS)
        assert len(diff_layout(connection, Layout(STARRED))) == 1
        assert (
            upgrade_layout(connection, with_steps(ADD_STARS, statements=STARRED)).action
            == "upgraded"
        )
        assert state() == before
    assert points(site) == [10, 20, 30]


@through("mysql-connector", "pure-mysql-connector")
def test_a_block_that_fails_with_a_result_unread_is_rolled_back(old, driver):
    with closing(DRIVERS[driver].connect(old, buffered=False)) as connection:
        with pytest.raises(ZeroDivisionError), write_transaction(connection, V1):
            run(connection, "DELETE FROM scores WHERE id = 1")
            run(connection, "SELECT * FROM scores").fetchone()
            raise ZeroDivisionError
        with write_transaction(connection, V1):
            run(connection, "DELETE FROM scores WHERE id = 2")
    assert points(old) == [10, 30]


@through("mysqlclient")
def test_mysqlclient_is_closed_if_an_unread_result_stops_the_rollback(old, connection):
    unbuffered = connection.cursor(sys.modules["MySQLdb.cursors"].SSCursor)
    with pytest.raises(ZeroDivisionError), write_transaction(connection, V1):
        run(connection, "DELETE FROM scores WHERE id = 1")
        unbuffered.execute("SELECT * FROM scores")
        raise ZeroDivisionError
    with pytest.raises(InvalidLayoutError, match="closed"), write_transaction(connection, V1):
        pytest.fail("the block ran")
    assert points(old) == [10, 20, 30]


@through("psycopg2")
def test_psycopg2s_text_as_bytes_changes_nothing_and_is_kept(old, connection):
    extensions = sys.modules["psycopg2.extensions"]
    extensions.register_type(extensions.BYTES, connection)
    assert check_layout(connection, V1).verdict == "compatible"
    assert run(connection, "SELECT 'a'::text").fetchall() == [(b"a",)]


@through("mysqlclient", "mysql-connector")
def test_scratch_on_the_callers_only_connection_never_commits_its_work(old, connection):
    run(connection, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
    run(connection, "DELETE FROM scores")
    with pytest.raises(InvalidLayoutError, match="Commit first"):
        diff_layout(connection, Layout(STARRED))
    assert len(diff_layout(connection, Layout(STARRED), scratch=old.scratch)) == 1
    connection.rollback()
    assert points(old) == [10, 20, 30]


@through("pymysql", "mysqlclient", "mysql-connector")
def test_an_old_snapshot_never_gives_the_verdict(old, connection, flavour, driver):
    run(connection, "SELECT * FROM _layout_header").fetchall()
    old.run("CREATE TRIGGER added BEFORE INSERT ON scores FOR EACH ROW SET NEW.points = 0")
    if flavour == "mysql" and driver != "pymysql":  # there is no second connection to be had
        with pytest.raises(StoreUnavailableError, match="as they were when it first read"):
            check_layout(connection, V1)
    else:
        assert [each.name for each in check_layout(connection, V1).differences] == ["added"]
    assert old.in_transaction(connection)


@through("pymysql")
def test_an_old_snapshots_version_marker_is_no_corruption(site, connection):
    marked = f"{SCORES} CREATE TABLE meta (v INT); INSERT INTO meta VALUES "
    keys = {"version_query": "SELECT v FROM meta"}
    ensure_layout(site.url, Layout(marked + "(1)", **keys))
    run(connection, "SELECT * FROM meta").fetchall()
    step = "-- allow_loss: meta.v\nUPDATE meta SET v = 2"
    upgrade_layout(site.url, v2 := Layout(marked + "(2)", version=2, upgrades={2: step}, **keys))
    with suppress(StoreUnavailableError):
        assert check_layout(connection, v2).verdict == "compatible"
    connection.rollback()
    assert check_layout(connection, v2).verdict == "compatible"


@through("psycopg")
@pytest.mark.parametrize("autocommit", [False, True])
def test_everything_works_inside_a_pipeline(site, connection, autocommit):
    connection.autocommit = autocommit
    with connection.pipeline():
        assert ensure_layout(connection, V1).created
        with write_transaction(connection, V1):
            run(connection, ROWS)
        with pytest.raises(Exception, match="duplicate"), write_transaction(connection, V1):
            run(connection, "DELETE FROM scores WHERE id = 1")
            run(connection, ROWS)
        assert points(site) == [10, 20, 30]
        assert len(diff_layout(connection, Layout(STARRED))) == 1
        v2 = with_steps(lambda step: step.executemany("INSERT INTO scores VALUES (%s, 0)", [[4]]))
        assert upgrade_layout(connection, v2).action == "upgraded"
        assert check_layout(site.url, v2).verdict == "compatible"


class Traced:
    """As the tracers' proxies are: it passes for the connection, except to C code."""

    def __init__(self, connection):
        vars(self)["__wrapped__"] = connection

    @property
    def __class__(self):
        return self.__wrapped__.__class__

    def __getattr__(self, name):
        return getattr(self.__wrapped__, name)


@through()
def test_a_connection_works_behind_the_proxies_of_tracers(site, connection):
    traced = Traced(Traced(connection))
    assert ensure_layout(traced, V1).created
    with write_transaction(traced, V1) as given:
        assert given is traced
        run(traced, ROWS)
    assert upgrade_layout(traced, with_steps(ADD_STARS, statements=STARRED)).action == "upgraded"
    assert points(site) == [10, 20, 30]


@through("sqlite3")
def test_a_path_works_under_a_tracer_and_open_store_stays_traced(site, driver, monkeypatch):
    connect = sqlite3.connect
    for module in "sqlite3", "_sqlite3":
        monkeypatch.setattr(f"{module}.connect", lambda *a, **k: Traced(connect(*a, **k)))
    with closing(open_store(path(site), V1)) as connection:
        assert type(connection) is Traced
    assert upgrade_layout(site.url, with_steps(ADD_STARS, statements=STARRED)).action == "upgraded"


@through("psycopg2")
def test_psycopg2s_own_block_still_rolls_back_after_a_verb(site, connection):
    with pytest.raises(ZeroDivisionError), connection:
        assert ensure_layout(connection, V1).created
        run(connection, ROWS)
        raise ZeroDivisionError
    assert check_layout(site.url, V1).verdict == "compatible"
    assert points(site) == []


@through("psycopg2")
def test_psycopg2s_commit_inside_the_block_keeps_the_rest_too(old, connection):
    run(connection, "SELECT * FROM scores")
    with write_transaction(connection, V1):
        run(connection, "DELETE FROM scores WHERE id = 1")
        connection.commit()
        run(connection, "DELETE FROM scores WHERE id = 2")
    assert points(old) == [30]


@through("psycopg2", "mysqlclient", "mysql-connector")
def test_a_driver_needs_none_of_the_extras_beside_it(site, driver):
    program = f"""
import sys
absent = ["psycopg", "pymysql"] + ["MySQLdb"] * {"connector" in driver}
sys.modules.update(dict.fromkeys(absent))
import layout, sqlalchemy
url, layout_ = sqlalchemy.make_url(sys.argv[1]), layout.Layout({SCORES!r})
print(layout.ensure_layout(sqlalchemy.create_engine(url), layout_).created)
print(len(layout.diff_layout(url, layout.Layout({STARRED!r}), scratch=sys.argv[2])))
"""
    url = site.url.replace(":", f"+{DRIVERS[driver].dialect}:", 1)
    said = subprocess.check_output([sys.executable, "-c", program, url, site.scratch], text=True)
    assert said.split() == ["True", "1"]
