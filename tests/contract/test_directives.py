"""A step's directives are comment lines. The same words in quotes, or in a body, are text."""

import json

import pytest

from layout import InvalidLayoutError, Layout, upgrade_layout
from tests.contract.refusals import failed, refused
from tests.contract.scores import DELETE, SCORES, points, with_steps
from tests.support.projects import project

LOSS, DATE = "allow_loss: scores", "removable_after: 2001-02-03"
TRIGGER = (
    "CREATE TRIGGER g AFTER INSERT ON scores FOR EACH ROW BEGIN\n-- {}\n{}; END; DROP TRIGGER g;"
)
RUN = f"\ndef upgrade(step):\n    step.execute({DELETE!r})\n"
AS_TEXT = {
    "": ["SELECT '\n-- {}\n';", "/*\n-- {}\n*/", "SELECT 'it''s\n# {}\n';"],
    "sqlite": [TRIGGER.format("{}", "SELECT 1"), "SELECT 1 AS [\n-- {}\n];"],
    "postgres": [
        "SELECT $a$ $$\n-- {}\n$a$;",
        "DO $$ BEGIN\n-- {}\nEND $$;",
        "SELECT E'\\'\n-- {}\n';",
        "/* /* */\n-- {}\n*/",
        "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC\n-- {}\nSELECT 1; END; DROP FUNCTION f;",
    ],
    "mysql": [TRIGGER.format("{}", "DO 1"), "SELECT '\\'\n-- {}\n';", 'SELECT "\n# {}\n";'],
}
IN_PYTHON = ['"""\n# {}\n"""', "SQL = f'''{{1}}\n-- {}\n'''", "'\\\n# {}'"]


def steps_with_text(engine, words):
    for text in AS_TEXT[""] + AS_TEXT[engine]:
        yield "2.sql", f"{text.format(words)}\n{DELETE}"
    for text in IN_PYTHON:
        yield "2.py", text.format(words) + RUN


def test_a_loss_is_not_declared_by_text(site, new_site, tmp_path):
    for number, (name, text) in enumerate(steps_with_text(site.engine, LOSS)):
        site = new_site()
        upgrade_layout(site.url, Layout(SCORES))
        site.run("INSERT INTO scores VALUES (3, 30)")
        layout = Layout.load(project(tmp_path / str(number), SCORES, 2, {name: text}))
        failed(site, layout, "table scores had 1 row")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("2.sql", f"SELECT '/*'; -- it's /*\n/* it's */\n  -- {LOSS}\n{DELETE}"),
        ("2.sql", f"DELETE FROM scores\n-- {LOSS}\nWHERE id = 3"),
        ("2.sql", f"{DELETE[:-1]}\n-- {LOSS}"),
        ("2.sql", f"-- migrate:up\n-- {LOSS}\n{DELETE}\n-- migrate:down\nDELETE FROM scores;"),
        ("2.py", f'"""It\'s."""{RUN}    # {LOSS}\n'),
    ],
)
def test_a_loss_is_declared_by_any_comment_line(old, tmp_path, name, text):
    upgrade_layout(old.url, Layout.load(project(tmp_path, SCORES, 2, {name: text})))
    assert points(old) == [10, 20]


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("engine", ["sqlite", "postgres", "mysql"])
def test_a_step_is_not_dated_by_text(cli, tmp_path, engine, is_named):
    steps = [*steps_with_text(engine, DATE), ("2.py", '"""\nremovable_after = "2001-02-03"\n"""')]
    dated = [(name, f"{'--' if 'sql' in name else '#'} {DATE[:-1]}4\n{t}") for name, t in steps]
    files = {f"{n}{name[1:]}": text for n, (name, text) in enumerate(steps + dated, 2)}
    project(tmp_path, SCORES, len(files) + 1, files, manifest=f'engine = "{engine}"' * is_named)
    lines = cli("upgrade", "--list", "--format", "json").stdout.splitlines()
    dates = [json.loads(line)["removable_after"] for line in lines]
    assert dates == [None] * len(steps) + ["2001-02-04"] * len(steps)


def test_a_directive_is_read_in_any_case(old):
    refused(old, with_steps("-- REFUSE: not yet\nSELECT 1"), "not yet")
    upgrade_layout(old.url, with_steps(f"-- Verify: Values\n-- Allow_Loss: scores\n{DELETE}"))
    assert points(old) == [10, 20]


@pytest.mark.parametrize(
    "line", ["allow-loss: scores", "allowloss: scores", "allow_loss scores", "transactions: none"]
)
def test_a_near_miss_is_an_error(old, line):
    layout = with_steps(f"-- {line}\n{DELETE}")
    refused(old, layout, "allow_loss|`transaction`", InvalidLayoutError)
