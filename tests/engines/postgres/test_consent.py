"""No value, counter or protection goes unless a step or a flag names it."""

import psycopg
import pytest

from layout import (
    LayoutError,
    UpgradeError,
    check_layout,
    repair_layout,
    upgrade_layout,
)
from tests.contract.consent import made, needs_consent, second
from tests.contract.drafts import Project
from tests.contract.refusals import refused

T = "CREATE TABLE t (id int PRIMARY KEY, n int);"
ROWS = "INSERT INTO t SELECT i, i FROM generate_series(1, 100) i"


@pytest.mark.parametrize(
    ("old", "value", "new", "passes"),
    [
        ("numeric(10,2)", "19.99", "numeric(10,0)", False),
        ("numeric(10,2)", "19", "numeric(10,0)", True),
        ("timestamp", "'2020-01-01 10:00'", "date", False),
        ("date", "'2020-01-01'", "timestamp", True),
        ("float8", "0.1", "real", False),
        ("text", "'a  '", "varchar(1)", False),
        ("numeric(5,1)[]", "'{2.5}'", "numeric(7,3)[]", True),
        ("narrow", "2.5", "wide", True),
    ],
)
def test_a_conversion_is_refused_only_if_it_changes_a_value(schema, old, value, new, passes):
    table = "CREATE DOMAIN narrow numeric(5,1); CREATE DOMAIN wide numeric(7,3);"
    table += "CREATE TABLE t (a {});"
    made(schema, table.format(old), f"INSERT INTO t VALUES ({value})")
    layout = second(table.format(new), f"ALTER TABLE t ALTER a TYPE {new}")
    if passes:
        assert upgrade_layout(schema.url, layout).action == "upgraded"
    else:
        refused(schema, layout, r"column t\.a: 1 value differs")


def test_rows_that_row_security_hides_from_their_owner_are_not_left_behind(schema):
    forced = T + "ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;"
    made(schema, forced, ROWS)
    url = schema.limited(may_write=True)
    step = "CREATE TABLE u AS TABLE t; DROP TABLE t"
    with pytest.raises(UpgradeError, match="100 rows"):
        upgrade_layout(url, second("CREATE TABLE u (id int, n int)", step), scratch=schema.scratch)
    assert len(schema.rows("t")) == 100


@pytest.mark.parametrize(
    "step",
    [
        """DO $$ BEGIN DELETE FROM t; INSERT INTO t SELECT i, i FROM generate_series(1, 9) i;
        EXCEPTION -- none
        WHEN division_by_zero THEN NULL; END $$""",
        "SET track_counts = off; DO $$ BEGIN EXECUTE 'DEL' || 'ETE FROM t WHERE id > 9'; END $$",
        "DO $$ BEGIN EXECUTE 'TRUN' || 'CATE t'; END $$",
        "WITH gone AS (DELETE FROM t WHERE id > 9 RETURNING 1) SELECT count(*) FROM gone",
        "DO $$ BEGIN EXECUTE 'UPD' || 'ATE t SET n = 0'; END $$",
        "INSERT INTO t VALUES (1, 0) ON CONFLICT (id) DO UPDATE SET n = 0",
        "MERGE INTO t USING (VALUES (1)) v (id) ON v.id = t.id WHEN MATCHED THEN DELETE",
    ],
)
def test_no_spelling_hides_a_loss(schema, step):
    made(schema, T, ROWS)
    refused(schema, second(T, step), r"allow_loss: t\b")


def test_a_delete_from_a_foreign_partition_is_refused(site):
    ((folder, name),) = site.run(
        "SELECT current_setting('unix_socket_directories'), current_database()"
    )
    parted = "CREATE TABLE t (id int) PARTITION BY LIST (id);"
    ignore = ["far*", "postgres_fdw"]
    made(
        site,
        parted,
        "CREATE SCHEMA away; CREATE TABLE away.rows AS SELECT 1 AS id",
        "CREATE EXTENSION postgres_fdw SCHEMA away",
        f"CREATE SERVER s FOREIGN DATA WRAPPER postgres_fdw "
        f"OPTIONS (host '{folder}', dbname '{name}')",
        "CREATE USER MAPPING FOR postgres SERVER s",
        "CREATE FOREIGN TABLE away.far PARTITION OF t DEFAULT SERVER s "
        "OPTIONS (schema_name 'away', table_name 'rows')",
        ignore=ignore,
        tolerate=["extra-partition"],
    )
    layout = second(parted, "DELETE FROM t", ignore=ignore, tolerate=["extra-partition"])
    refused(site, layout, "table t had 1 row")


@pytest.mark.parametrize("theirs", ["theirs", "away.theirs"])
def test_a_cascade_takes_no_column_of_someone_elses_table(site, theirs):
    made(
        site,
        T + "CREATE TYPE st AS ENUM ('a')",
        f"CREATE SCHEMA away; CREATE TABLE {theirs} AS SELECT 1 AS id, 'a'::st AS state",
        owns=["t", "st"],
    )
    refused(site, second(T, "DROP TYPE st CASCADE", owns=["t", "st"]), r"theirs\.state")
    assert site.run(f"TABLE {theirs}") == [(1, "a")]


def test_consent_matches_names_as_the_server_does(schema):
    layout = made(
        schema,
        "CREATE TABLE users (id int)",
        'CREATE TABLE "Users" AS SELECT 1 AS id',
        "ALTER TABLE users ADD note text; INSERT INTO users VALUES (1, 'mine')",
    )
    with pytest.raises(LayoutError, match=r"--allow-loss users\.note"):
        repair_layout(schema.url, layout, allow_loss=["Users"])
    repair_layout(schema.url, layout, allow_loss=["Users", "USERS.Note"])
    assert schema.tables() == {"users", "_layout_header"}


SECURED = "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON t USING (n = 1);"


@pytest.mark.parametrize(
    ("drift", "name"),
    [
        (SECURED, "t"),
        ("CREATE POLICY own ON t USING (n = 1)", "t.own"),
        ("CREATE MATERIALIZED VIEW m AS TABLE t", "m"),
        ("CREATE SEQUENCE s; SELECT nextval('s')", "s"),
    ],
)
def test_a_repair_removes_no_protection_and_no_counter_unasked(schema, drift, name):
    layout = made(schema, T, ROWS, drift)
    needs_consent(schema, layout, name)
    repair_layout(schema.url, layout, allow_loss=[name])
    assert check_layout(schema.url, layout).verdict == "compatible"


@pytest.mark.parametrize(
    ("step", "name"),
    [("ALTER TABLE t DISABLE ROW LEVEL SECURITY;", "t"), ("DROP POLICY own ON t;", "t.own")],
)
def test_nor_does_a_step(schema, step, name):
    made(schema, T + SECURED)
    refused(schema, second(T + SECURED + step, step), f"-- allow_loss: {name}`")
    declared = second(T + SECURED + step, f"-- allow_loss: {name}\n{step}")
    assert upgrade_layout(schema.url, declared).action == "upgraded"


def test_a_repair_keeps_what_a_row_type_holds_of_an_extra_column(schema):
    layout = made(
        schema,
        T + "CREATE TABLE log (entry t)",
        "ALTER TABLE t ADD extra text; INSERT INTO log VALUES ((1, 1, 'mine'))",
    )
    needs_consent(schema, layout, "log.entry")


def test_a_repair_from_identity_to_serial_gives_no_id_out_again(schema):
    layout = made(
        schema,
        "CREATE TABLE t (id serial, n int)",
        "ALTER TABLE t ALTER id DROP DEFAULT; DROP SEQUENCE t_id_seq",
        "ALTER TABLE t ALTER id ADD GENERATED BY DEFAULT AS IDENTITY",
        "INSERT INTO t (n) VALUES (1), (2), (3); DELETE FROM t WHERE id > 1",
    )
    needs_consent(schema, layout, "t.id")


@pytest.mark.parametrize("step", ["SELECT setval('s', 1)", "ALTER SEQUENCE s RESTART"])
def test_a_counter_goes_back_only_with_consent(schema, step):
    made(schema, "CREATE SEQUENCE s", "SELECT setval('s', 50)")
    refused(schema, second("CREATE SEQUENCE s", step), "counter of s")
    assert schema.run("SELECT nextval('s')") == [(51,)]


FUNCTION = "CREATE FUNCTION f() RETURNS int RETURN {};"


@pytest.mark.parametrize(
    ("more", "is_open"), [("", False), ("GRANT ALL ON ROUTINE f TO PUBLIC", True)]
)
def test_a_function_that_is_made_anew_keeps_its_owner_and_privileges(schema, server, more, is_open):
    owner, user = server.new_name("owner"), server.new_name("user")
    made(
        schema,
        FUNCTION.format(1),
        f"CREATE ROLE {owner}; CREATE ROLE {user}; ALTER FUNCTION f OWNER TO {owner}",
        f"REVOKE ALL ON FUNCTION f FROM PUBLIC; GRANT EXECUTE ON FUNCTION f TO {user}",
    )
    new = FUNCTION.format(2)
    upgrade_layout(schema.url, second(new, f"DROP FUNCTION f; {new} {more}"))
    may = "has_function_privilege('{}', oid, 'EXECUTE')"
    facts = f"proowner::regrole::text, {may.format(user)}, {may.format('public')}"
    query = f"SELECT {facts} FROM pg_proc WHERE oid = 'f'::regproc"
    assert schema.run(query) == [(owner, True, is_open)]


@pytest.mark.parametrize("step", ["SELECT setval('t_id_seq', 500)", "INSERT INTO t DEFAULT VALUES"])
def test_a_dry_run_moves_no_sequence(schema, step):
    table = "CREATE TABLE t (id serial)"
    made(schema, table, "INSERT INTO t DEFAULT VALUES")
    upgrade_layout(schema.url, second(table, step), dry_run=True)
    assert schema.run("SELECT nextval('t_id_seq')") == [(2,)]


@pytest.mark.parametrize("mode", ["none", None])
@pytest.mark.parametrize(
    "setting", ["SET app.bypass_rls = 'on'", "SELECT set_config('app.bypass_rls', 'on', false)"]
)
def test_a_steps_setting_ends_with_the_step(schema, setting, mode):
    def step(step):
        step.execute(setting)

    step.transaction = mode
    made(schema, T)
    with schema.connect(autocommit=True) as connection:
        upgrade_layout(connection, second(T, step))
        (value,) = connection.execute("SELECT current_setting('app.bypass_rls', true)").fetchone()
    assert not value


def test_constraints_of_one_name_are_deferred_each_as_it_is(schema):
    child = "CREATE TABLE {} (id int CONSTRAINT fk_user REFERENCES t {});"
    first = T + child.format("a", "INITIALLY DEFERRED") + child.format("b", "")
    first += "INSERT INTO t VALUES (1, 1); INSERT INTO a VALUES (1); ALTER TABLE a ADD x int;"
    made(schema, first)
    step = "INSERT INTO a VALUES (1); ALTER TABLE a ADD y int;"
    assert upgrade_layout(schema.url, second(first + step, step)).action == "upgraded"


def test_an_ordinary_roles_reindex_resumes_after_a_lock_timeout(schema):
    table = "CREATE TABLE t (id int PRIMARY KEY, body text);"
    made(schema, table)
    url = schema.limited(may_write=True)
    layout = second(table, "-- transaction: none\nREINDEX TABLE CONCURRENTLY t")
    with schema.connect() as writer:
        writer.execute("INSERT INTO t VALUES (1)")
        with pytest.raises(LayoutError, match="locked"):
            upgrade_layout(url, layout, timeout=0.2, scratch=schema.scratch)
    with schema.connect(autocommit=True) as other, pytest.raises(psycopg.errors.DivisionByZero):
        other.execute("CREATE INDEX CONCURRENTLY theirs ON t ((1 / (id - 1)))")
    upgrade_layout(url, layout.replace(ignore=["theirs"]), scratch=schema.scratch)
    query = "SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = 't'::regclass"
    assert sorted(schema.run(query)) == [("t_pkey",), ("theirs",)]


@pytest.mark.parametrize("mode", ["", "-- transaction: none\n"])
@pytest.mark.parametrize(
    ("timing", "first"),
    [("INITIALLY DEFERRED", ""), ("DEFERRABLE", "SET CONSTRAINTS ALL DEFERRED;")],
)
def test_what_a_deferred_trigger_does_is_proved(schema, timing, first, mode):
    tables = f"""{T} CREATE TABLE log (id int);
    CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM t; RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER g AFTER INSERT ON log {timing} FOR EACH ROW EXECUTE FUNCTION f();"""
    made(schema, tables, ROWS)
    step = f"{mode}BEGIN; {first} INSERT INTO log VALUES (1); COMMIT"
    refused(schema, second(tables, step), "table t had 100 rows")


@pytest.mark.parametrize(("column", "spelled"), [("я" * 35, "я" * 35), ("b", r'U&"\0062"')])
@pytest.mark.parametrize("step", ["UPDATE t SET {} = 0", "ALTER TABLE t ALTER {} TYPE int"])
def test_a_column_is_proved_however_its_name_is_spelled(schema, column, spelled, step):
    table = f"CREATE TABLE t ({column} numeric);"
    made(schema, table, "INSERT INTO t VALUES (19.99)")
    step = step.format(spelled)
    refused(schema, second(table + step, step), "1 value differs")


@pytest.mark.parametrize(
    "setting",
    ["SELECT set_config('search_path', 'z', false)", "DO 'BEGIN SET search_path = z; END'"],
)
def test_a_setting_that_code_makes_lasts_through_a_step_that_commits_as_it_goes(site, setting):
    tables = T + "CREATE SCHEMA z; CREATE TABLE z.t (id int);"
    made(site, tables)
    upgrade_layout(
        site.url, second(tables, f"-- transaction: none\n{setting}; INSERT INTO t SELECT 1")
    )
    assert (site.rows("t"), site.run("TABLE z.t")) == ([], [(1,)])


def test_and_is_made_again_when_the_step_resumes(site):
    tables = T + "CREATE SCHEMA z; CREATE TABLE z.t (id int);"
    made(site, tables)
    step = (
        "-- transaction: none\nSELECT set_config('search_path', 'z', false); INSERT INTO t SELECT "
    )
    with pytest.raises(UpgradeError, match="division"):
        upgrade_layout(site.url, second(tables, f"{step} 1 / 0"))
    upgrade_layout(site.url, second(tables, f"{step} 1"))
    assert (site.rows("t"), site.run("TABLE z.t")) == ([], [(1,)])


def test_a_python_steps_conversion_is_not_made_again_under_another_spelling(schema):
    def spelled(kind):
        def step(step):
            step.allow_loss("t.n")
            step.execute(f"ALTER TABLE t ALTER n TYPE {kind} USING n * 100")
            step.execute("SELECT 1 / 0")

        step.transaction = "none"
        return second(T, step)

    made(schema, T, "INSERT INTO t VALUES (1, 5)")
    for kind, complaint in ("int", "division"), ("integer", "repeatable"):
        with pytest.raises(UpgradeError, match=complaint):
            upgrade_layout(schema.url, spelled(kind))
    assert schema.rows("t") == [(1, 500)]


@pytest.mark.parametrize(
    ("step", "name"),
    [
        ("REFRESH MATERIALIZED VIEW m WITH NO DATA;", "m"),
        ("CREATE SEQUENCE s; ALTER TABLE t ALTER id SET DEFAULT nextval('s');", "t.id"),
    ],
)
def test_rows_and_numbers_are_not_lost_by_a_detour(schema, step, name):
    tables = "CREATE TABLE t (id serial); CREATE MATERIALIZED VIEW m AS TABLE t;"
    made(schema, tables, "INSERT INTO t DEFAULT VALUES; REFRESH MATERIALIZED VIEW m")
    refused(schema, second(tables + step, step), f"-- allow_loss: {name}`")


@pytest.mark.parametrize(
    ("step", "name"),
    [
        ("ALTER TABLE t ALTER n TYPE int USING n * 100", "t.n"),
        ("-- allow_loss: t\nTRUNCATE t CASCADE", "child"),
        ("ALTER SEQUENCE s RESTART", "s"),
    ],
)
def test_ci_learns_of_a_loss_that_no_definition_shows(schema, cli, step, name):
    tables = T + "CREATE TABLE child (id int REFERENCES t); CREATE SEQUENCE s;"
    app = Project(schema, cli).change(tables, tables, steps={"2.sql": step})
    app.run("snapshot")
    result = app.run("snapshot", "--check")
    assert (result.exit_code, f"-- allow_loss: {name}\n" in result.output) == (1, True)


@pytest.mark.parametrize("call", ["lo_unlink(file)", "lo_put(file, 0, 'x')"])
def test_a_large_object_changes_only_with_consent(site, call):
    table, step = "CREATE TABLE t (file oid);", f"SELECT {call} FROM t;"
    made(site, table, "INSERT INTO t SELECT lo_from_bytea(0, 'kept')")
    refused(site, second(table, step), "allow_loss: pg_largeobject")
    assert site.run("SELECT lo_get(file) FROM t") == [(b"kept",)]
    upgrade_layout(site.url, second(table, f"-- allow_loss: pg_largeobject\n{step}"))
