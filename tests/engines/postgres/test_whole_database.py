"""All that the statements create is compared, wherever in the database it is."""

import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    LayoutDriftError,
    UpgradeError,
    adopt_layout,
    check_layout,
    diff_layout,
    ensure_layout,
    upgrade_layout,
    write_transaction,
)
from tests.engines.postgres.kinds import DRIFTS, KINDS
from tests.support.stores import write_files

T = "CREATE TABLE t (a int);"
AUDIT = "CREATE SCHEMA audit; CREATE TABLE audit.log (a int);"
each_version = pytest.mark.parametrize("flavour", ["postgres", "postgres18"])


def subjects(report):
    return {f"{each.type} {each.name}" for each in report.differences if not each.tolerated}


@each_version
def test_a_change_to_any_kind_of_object_is_drift(servers, flavour):
    site, layout = servers(flavour).new_site(), Layout(KINDS)
    assert ensure_layout(site.url, layout).unchecked == ()
    with site.connect() as connection:
        for drift, subject in DRIFTS.items():
            connection.execute(drift)
            assert subject in subjects(report := check_layout(connection, layout)), drift
            assert list(report.differences) == diff_layout(connection, layout), drift
            connection.rollback()
        assert check_layout(connection, layout).verdict == "compatible"


@pytest.mark.parametrize("versions", [("postgres", "postgres18"), ("postgres18", "postgres")])
def test_every_kind_is_rendered_alike_on_another_version(servers, versions):
    site = servers(versions[0]).new_site()
    site.run(KINDS)
    assert adopt_layout(
        site.url, Layout(KINDS), scratch=servers(versions[1]).url("postgres")
    ).adopted


def test_what_the_host_adds_is_not_drift(site):
    layout = Layout(f"{T} CREATE SCHEMA IF NOT EXISTS audit; CREATE TABLE audit.log (a int)")
    ensure_layout(site.url, layout)
    site.run(
        "CREATE EXTENSION citext; CREATE SCHEMA host; CREATE TABLE host.t (); CREATE PUBLICATION p",
        "CREATE TABLE audit.theirs ()",
    )
    report = check_layout(site.url, layout)
    assert (report.verdict, report.differences, report.unchecked) == ("compatible", (), ())
    site.run("CREATE INDEX ours ON audit.log (a)")
    assert subjects(check_layout(site.url, layout)) == {"index audit.ours"}


def test_an_extension_that_was_there_first_must_stay(site):
    site.run("CREATE EXTENSION citext")
    layout = Layout(f"CREATE EXTENSION IF NOT EXISTS citext; {T}")
    ensure_layout(site.url, layout)
    site.run("DROP EXTENSION citext")
    assert subjects(check_layout(site.url, layout)) == {"extension citext"}


def test_what_an_extension_brings_along_is_not_claimed(site):
    first, step = f"CREATE EXTENSION earthdistance CASCADE; {T}", "ALTER TABLE t ADD b int"
    ensure_layout(site.url, Layout(first))
    second = Layout(first + step, version=2, upgrades={2: step})
    assert upgrade_layout(site.url, second, scratch=site.scratch).action == "upgraded"


def test_a_layout_needs_nothing_in_public(site):
    layout = Layout(AUDIT)
    assert check_layout(site.url, layout).verdict == "fresh"
    site.run(AUDIT)
    assert check_layout(site.url, layout).reason == "unversioned"
    assert adopt_layout(site.url, layout, scratch=site.scratch).adopted
    site.run("DROP TABLE audit.log")
    assert subjects(check_layout(site.url, layout)) == {"table audit.log"}


@pytest.mark.parametrize(
    "statements",
    [
        "CREATE TABLE host.log (a int)",
        "SET search_path = host; CREATE TABLE log (a int)",
        "CREATE TABLE log (a int); ALTER TABLE log SET SCHEMA host",
        "DO $$ BEGIN EXECUTE format('CREATE TABLE %I.log (a int)', 'ho' || 'st'); END $$",
    ],
)
def test_an_object_in_the_hosts_schema_is_the_layouts_however_it_got_there(site, statements):
    site.run("CREATE SCHEMA host; CREATE TABLE host.theirs ()")
    layout = Layout(T + statements)
    ensure_layout(site.url, layout)
    site.run("DROP TABLE host.theirs", "ALTER TABLE host.log ADD b int")
    assert subjects(check_layout(site.url, layout)) == {"table host.log"}


def test_a_trigger_on_the_hosts_table_is_the_layouts(site):
    site.run("CREATE SCHEMA host; CREATE TABLE host.users (a int)")
    layout = Layout(
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';"
        "CREATE TRIGGER greet AFTER INSERT ON host.users EXECUTE FUNCTION f()"
    )
    ensure_layout(site.url, layout)
    site.run("ALTER TABLE host.users ADD b int", "DROP TRIGGER greet ON host.users")
    assert subjects(check_layout(site.url, layout)) == {"trigger host.greet"}


FUNCTION = "CREATE OR REPLACE FUNCTION host.f() RETURNS int RETURN {}"
HOST = f"""CREATE SCHEMA host; {FUNCTION.format(1)};
CREATE TABLE host.users (id int PRIMARY KEY, b int); INSERT INTO host.users VALUES (1, 2)"""


@pytest.mark.parametrize(
    "statement",
    [
        "DROP FUNCTION host.f",
        "DROP TABLE host.users",
        "ALTER TABLE host.users ADD c int",
        "ALTER TABLE host.users DROP b",
        "DO $$ BEGIN ALTER TABLE host.users DROP b; END $$",
        "ALTER TABLE host.users DROP CONSTRAINT users_pkey",
        "UPDATE host.users SET b = 3",
        "TRUNCATE host.users",
    ],
)
def test_initialising_harms_nothing_in_another_schema(site, statement):
    site.run(HOST)
    with pytest.raises(InvalidLayoutError, match=r"change or drop \w+ host\."):
        ensure_layout(site.url, Layout(T + statement))
    assert site.run("SELECT *, host.f() FROM host.users") == [(1, 2, 1)]


def test_a_function_that_the_statements_replace_is_the_layouts(site):
    site.run(HOST)
    layout = Layout(T + FUNCTION.format(2))
    assert ensure_layout(site.url, layout).unchecked == ()
    assert site.run("SELECT host.f()") == [(2,)]
    site.run(FUNCTION.format(1))
    assert subjects(check_layout(site.url, layout)) == {"function host.f"}


@pytest.mark.parametrize("more", ["", "CREATE POLICY p ON host.users USING (true)"])
def test_a_change_to_the_hosts_table_is_named(site, more):
    site.run(HOST)
    layout = Layout(f"{T} ALTER TABLE host.users ENABLE ROW LEVEL SECURITY; {more}")
    named = ("table host.users: the statements change it, but it is not theirs",)
    for schema in "first", "finds_it_done":
        site.run("DROP POLICY IF EXISTS p ON host.users")
        assert ensure_layout(site.url, layout, schema=schema).unchecked == named
        assert check_layout(site.url, layout, schema=schema).unchecked == named


def test_names_with_dots_are_told_apart(site):
    tables = ['a."b.c"', '"a.b".c', '"a.b.c"']
    layout = Layout(
        'CREATE SCHEMA a; CREATE SCHEMA "a.b";' + "".join(f"CREATE TABLE {t} ();" for t in tables)
    )
    ensure_layout(site.url, layout)
    with site.connect() as connection:
        for table in tables:
            connection.execute(f"DROP TABLE {table}")
            (found,) = check_layout(connection, layout).differences
            assert (found.kind, table in found.expected) == ("missing", True)
            connection.rollback()


def test_settings_of_databases_and_roles_are_named(site, server):
    ((database,),) = site.run("SELECT current_database()")
    site.run(f"CREATE ROLE {(role := server.new_name('web'))}")
    layout = Layout(
        f"{T} ALTER DATABASE {database} SET work_mem = '9MB'; ALTER USER {role} SET jit = off"
    )
    named = (f"settings of database {database}", f"settings of role {role}")
    assert ensure_layout(site.url, layout).unchecked == named
    assert check_layout(site.url, layout).unchecked == named


def test_statements_that_are_all_for_public_do_not_fill_it_for_a_tenant(site):
    with pytest.raises(InvalidLayoutError, match='are for schema "public"'):
        ensure_layout(site.url, Layout("CREATE TABLE public.t (a int)"), schema="tenant")
    assert site.tables() == set()


@pytest.mark.parametrize(
    ("keys", "found"),
    [
        ({"ignore": ["audit.tmp_*"]}, {"table tmp_a"}),
        ({"ignore": ["public.tmp_*"]}, {"table audit.tmp_a"}),
        ({"ignore": ["tmp_*"]}, {"table audit.tmp_a"}),
        ({"ignore": ["*.tmp_*"]}, set()),
        ({"owns": ["t", "host.*"]}, {"table audit.tmp_a", "table host.tmp_a"}),
        ({"owns": ["public.*"]}, {"table audit.tmp_a", "table tmp_a"}),
    ],
)
def test_a_pattern_may_be_qualified(site, keys, found):
    layout = Layout(T + AUDIT, **keys)
    ensure_layout(site.url, layout)
    site.run(
        "CREATE SCHEMA host", *(f"CREATE TABLE {s}.tmp_a ()" for s in ("public", "audit", "host"))
    )
    assert subjects(check_layout(site.url, layout)) == found


def test_a_writer_notices_a_change_in_another_schema(site):
    layout = Layout(T + AUDIT)
    ensure_layout(site.url, layout)
    for writes in 1, 3:
        with site.connect(autocommit=True) as connection:
            for _ in range(writes):
                with write_transaction(connection, layout):
                    pass
            site.run("ALTER TABLE audit.log ADD b int")
            with pytest.raises(LayoutDriftError), write_transaction(connection, layout):
                pass
            site.run("ALTER TABLE audit.log DROP b")


@pytest.mark.parametrize(
    ("later", "step", "complaint"),
    [
        (AUDIT + "ALTER TABLE audit.log ADD b int", "SELECT 1", "audit.log, column b is missing"),
        (AUDIT, "DELETE FROM audit.log", "table audit.log had 1 row"),
        ("", "SELECT 1", "audit.log is not in the layout"),
    ],
)
def test_an_upgrade_is_verified_in_every_schema(site, later, step, complaint):
    ensure_layout(site.url, Layout(T + AUDIT))
    site.run("INSERT INTO audit.log VALUES (1)")
    with pytest.raises(UpgradeError, match=complaint):
        upgrade_layout(
            site.url, Layout(T + later, version=2, upgrades={2: step}), scratch=site.scratch
        )
    assert site.run("TABLE audit.log") == [(1,)]


def test_a_snapshot_covers_every_schema(site, cli, tmp_path):
    write_files(tmp_path, {"statements/a.sql": T + AUDIT})
    assert cli("snapshot", "--scratch", site.scratch).exit_code == 0
    write_files(tmp_path, {"statements/a.sql": T + AUDIT.replace("(a int)", "(a int, b int)")})
    result = cli("snapshot", "--check", "--scratch", site.scratch)
    assert (result.exit_code, "table audit.log, column b is new" in result.output) == (1, True)


def test_every_verb_names_what_is_not_compared(site, server, cli, tmp_path):
    role = server.new_name("web")
    first = f"{T} CREATE ROLE {role}; CREATE OPERATOR FAMILY odd USING btree;"
    write_files(tmp_path, {"statements/a.sql": first})
    outputs = [cli(verb, site.url).output for verb in ("init", "check", "diff", "upgrade")]
    step = "ALTER TABLE t ADD b int"
    files = {"a.sql": first + step, "layout.toml": "version = 2", "upgrades/0002_b.sql": step}
    write_files(tmp_path / "statements", files)
    outputs.append(cli("upgrade", site.url, "--scratch", site.scratch).output)
    site.run(f"DROP ROLE {role}", "DROP OPERATOR FAMILY odd USING btree")
    outputs.append(cli("check", site.url).output)
    for output in outputs:
        assert output.count(f"not checked: role {role}\n") == 1
        assert "not checked: operator family odd USING btree: only its presence" in output
    assert "upgraded" in outputs[-2]
    assert "operator family odd USING btree is missing" in outputs[-1]


def test_not_null_that_is_not_inherited_is_drift(new_schema):
    schema = new_schema("postgres18")
    ensure_layout(schema.url, Layout("CREATE TABLE t (a int NOT NULL)"))
    (found,) = diff_layout(schema.url, Layout("CREATE TABLE t (a int NOT NULL NO INHERIT)"))
    assert found.detail == "column a"


def test_the_name_of_a_multirange_counts(site):
    layout = Layout("CREATE TYPE r AS RANGE (subtype = float8, multirange_type_name = many)")
    ensure_layout(site.url, layout)
    site.run("ALTER TYPE many RENAME TO r_multirange")
    assert [each.detail for each in check_layout(site.url, layout).differences] == ["multirange"]
    assert diff_layout(site.url, Layout("CREATE TYPE r AS RANGE (subtype = float8)")) == []


ROUTINE = "CREATE FUNCTION f() RETURNS int LANGUAGE sql {} AS 'SELECT 1'"


@pytest.mark.parametrize(
    ("template", "first", "same", "other"),
    [
        (
            T + "CREATE VIEW v {} AS TABLE t",
            "WITH (security_invoker=on)",
            "WITH (security_invoker)",
            "",
        ),
        (
            T + "CREATE VIEW v {} AS TABLE t",
            "",
            "WITH (security_barrier=0)",
            "WITH (security_barrier=1)",
        ),
        (
            "CREATE TABLE t (a int[]); CREATE INDEX i ON t USING gin (a) {}",
            *("WITH (fastupdate=off)", "WITH (fastupdate=false)", ""),
        ),
        (T + "CREATE INDEX i ON t (a) {}", "", "WITH (fillfactor='90')", "WITH (fillfactor=80)"),
        (
            T + "CREATE INDEX i ON t (a) WITH ({}) WHERE a > 0",
            *(
                "fillfactor=70, deduplicate_items=no",
                "deduplicate_items=0, fillfactor=70",
                "fillfactor=70",
            ),
        ),
        (ROUTINE, "SET jit=off", "SET jit=false", "SET jit=on"),
        (
            ROUTINE,
            "SET work_mem='8MB' SET jit=0",
            "SET jit=no SET work_mem=8192",
            "SET work_mem=8193",
        ),
        (
            ROUTINE,
            "SET application_name=off",
            "SET application_name TO 'off'",
            "SET application_name=no",
        ),
    ],
)
def test_an_option_counts_by_its_meaning(schema, template, first, same, other):
    ensure_layout(schema.url, Layout(template.format(first)))
    assert diff_layout(schema.url, Layout(template.format(same))) == []
    assert len(diff_layout(schema.url, Layout(template.format(other)))) == 1


PARTS = "CREATE TABLE t (a int PRIMARY KEY, b int CHECK (b > 0)) PARTITION BY RANGE (a);"
MORE = "CREATE TABLE p PARTITION OF t FOR VALUES FROM (0) TO (9)"


@pytest.mark.parametrize(
    ("addition", "accepted"),
    [
        (MORE, True),
        (f"{MORE}; CREATE INDEX ON p (b)", True),
        (f"{MORE} PARTITION BY LIST (a); CREATE TABLE q PARTITION OF p DEFAULT", True),
        (f"{MORE}; CREATE UNIQUE INDEX ON p (b)", False),
        (f"{MORE}; ALTER TABLE p ALTER b SET NOT NULL", False),
        (f"{MORE}; ALTER TABLE p SET UNLOGGED", False),
        ("CREATE TABLE p (LIKE t)", False),
    ],
)
def test_a_partition_made_at_run_time_is_tolerated_if_it_adds_no_rule(schema, addition, accepted):
    layout = Layout(PARTS, tolerate=["extra-partition"])
    ensure_layout(schema.url, layout)
    schema.run(addition)
    assert (check_layout(schema.url, layout).verdict == "compatible") == accepted
    assert check_layout(schema.url, Layout(PARTS, tolerate=["extra-index"])).reason == "drift"


def test_a_child_in_any_schema_is_drift(site):
    statements = f"{PARTS} {MORE}; CREATE TABLE u (a int)"
    layout, tolerant = Layout(statements), Layout(statements, tolerate=["extra-partition"])
    site.run("CREATE SCHEMA o; CREATE SCHEMA deep; CREATE TABLE o.theirs (a int)")
    ensure_layout(site.url, layout)
    site.run(
        "CREATE TABLE o.p PARTITION OF t DEFAULT PARTITION BY LIST (a)",
        "CREATE TABLE deep.p PARTITION OF o.p DEFAULT",
    )
    assert subjects(check_layout(site.url, layout)) == {"table o.p", "table deep.p"}
    assert check_layout(site.url, tolerant).verdict == "compatible"
    site.run("ALTER TABLE o.theirs INHERIT u", "CREATE UNIQUE INDEX rule ON deep.p (b)")
    assert subjects(check_layout(site.url, tolerant)) == {"table o.theirs", "index deep.rule"}
    ignoring = Layout(statements, ignore=["o.*", "deep.*"])
    assert check_layout(site.url, ignoring).verdict == "compatible"


def test_a_hosts_table_that_the_statements_attach_is_the_layouts(site):
    site.run("CREATE SCHEMA o; CREATE TABLE o.child (a int); CREATE TABLE o.theirs ()")
    layout = Layout(f"{T} ALTER TABLE o.child INHERIT t")
    ensure_layout(site.url, layout)
    site.run("DROP TABLE o.theirs; ALTER TABLE o.child NO INHERIT t")
    assert subjects(check_layout(site.url, layout)) == {"table o.child"}


@pytest.mark.parametrize("drift", ["ALTER TABLE c NO INHERIT o.p", "ALTER TABLE c INHERIT o.q"])
def test_a_change_of_parents_in_the_hosts_schema_is_drift(site, drift):
    site.run("CREATE SCHEMA o; CREATE TABLE o.p (); CREATE TABLE o.q ()")
    ensure_layout(site.url, layout := Layout("CREATE TABLE c () INHERITS (o.p)"))
    site.run(drift)
    assert subjects(check_layout(site.url, layout)) == {"table c"}
