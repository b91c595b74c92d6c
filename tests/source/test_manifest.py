import os
import random
import re

import pytest

from layout import InvalidLayoutError, Layout
from layout.source.project import default_path
from tests.support.stores import write_files

TABLE = "CREATE TABLE t (a)"


def load(folder, manifest, **keys):
    return Layout.load(write_files(folder, {"a.sql": TABLE, "layout.toml": manifest}), **keys)


def test_the_defaults():
    layout = Layout(TABLE)
    assert (layout.name, layout.version, layout.record_format) == ("main", 1, "1")
    assert (layout.engine, layout.owns, layout.compatible_from) == (None, None, None)


def test_keywords_override_the_manifest(tmp_path):
    layout = load(tmp_path, 'name = "a"\nversion = 2\n[retired]\nt.old = "Go."', version=3)
    assert (layout.name, layout.version, layout.retired) == ("a", 3, {"t.old": "Go."})


def test_a_layout_cannot_be_changed_behind_its_digest():
    with pytest.raises(AttributeError, match="cannot be changed"):
        Layout(TABLE).version = 2


@pytest.mark.parametrize(
    ("manifest", "complaint"),
    [
        ("verison = 2", 'unknown key "verison". Did you mean "version"'),
        ('record-format = "a"', 'Did you mean "record_format"'),
        ("zzz = 1", "Choose from: advice, also_compare"),
        ('version = "2"', "`version` must be a whole number"),
        ("version = true", "`version` must be"),
        ("version = 0", "`version` must be"),
        ("record_format = 1", "`record_format` must be text"),
        ('owns = "a_*"', "`owns` must be a list"),
        ("owns = []", "one or more"),
        ('tolerate = ["extra-indexes"]', 'Did you mean "extra-index"'),
        ('engine = "postgresql"', 'Did you mean "postgres"'),
        ("compatible_from = 2", "above `version`"),
        ('files = ["b.sql"]', r"b\.sql: no such file"),
        ('snapshots = "frozen"', "frozen: the `snapshots` folder does not exist"),
        ('[retired]\nold = "Go."\nversion = 2', "move `version` above"),
        ("version\xa0= 1", r"not valid TOML.*version\\xa0= 1"),
        ('[retired]\nold = "Go."\nname = "app"', "move `name` above"),
        ("name = threads", r"layout\.toml: not valid TOML.*line 1"),
    ],
)
def test_a_wrong_manifest_is_explained(tmp_path, manifest, complaint):
    with pytest.raises(InvalidLayoutError, match=complaint):
        load(tmp_path, manifest)


def test_keywords_are_checked_like_the_manifest():
    with pytest.raises(InvalidLayoutError, match='Did you mean "tolerate"'):
        Layout(TABLE, tolerates=[])


def test_pyproject_names_the_default_statements(tmp_path):
    assert default_path(str(tmp_path)) == str(tmp_path / "statements")
    write_files(tmp_path, {"pyproject.toml": '[tool.layout]\nstatements = "db"'})
    assert default_path(str(tmp_path)) == str(tmp_path / "db")
    write_files(tmp_path, {"pyproject.toml": '[tool.layout]\nstatement = "db"'})
    with pytest.raises(InvalidLayoutError, match='Did you mean "statements"'):
        default_path(str(tmp_path))


HOSTILE = {
    "lists": "x = " + "[" * 5000,
    "tables": "x = " + "{a=" * 5000,
    "digits": "version = " + "9" * 5000,
    "hexadecimal digits": "version = 0x" + "f" * 5000,
    "digits in a list": "owns = [0x" + "f" * 5000 + "]",
    "parts": "name = 1\n" + "a." * 200_000 + "a = 1",
    "quoted parts": "name = 1\n" + "'a' . \"b\" . " * 100_000 + "a = 1",
    "deep values": "name = " + ("{" + "a." * 90 + "a=") * 50 + "1" + "}" * 50,
    "a long key": "k" * 100_000 + " = 1",
    "a long engine": f'engine = "{"k" * 100_000}"',
    "a long path": f'files = ["{"a/" * 100_000}"]',
    "a NUL in a path": 'snapshots = "\\u0000"',
    "a key like an error": 'x = {"at line 99" = 1, "at line 99" = 2}',
}


@pytest.mark.parametrize("text", HOSTILE.values(), ids=HOSTILE)
@pytest.mark.parametrize("file", ["statements/layout.toml", "pyproject.toml", "v1.sql"])
def test_a_hostile_manifest_is_one_short_message(cli, tmp_path, file, text):
    written = {
        "pyproject.toml": f"[tool.layout]\n{text}",
        "v1.sql": "-- layout snapshot, format 1\n-- "
        + text.replace("\n", "\n-- ")
        + f"\n\n{TABLE}",
    }
    write_files(tmp_path, {"statements/a.sql": TABLE, file: written.get(file, text)})
    result = cli("show", *["--layout", file] * (file == "v1.sql"))
    assert result.exit_code == 2
    assert re.fullmatch(f"error: {file}: .{{1,300}}\n", result.output)


def test_a_damaged_manifest_is_read_or_refused_with_its_place(tmp_path):
    """Set LAYOUT_EXAMPLES to try more."""
    keys = """name version record_format engine files owns ignore tolerate compatible_from snapshots
        version_query retired upgrades retired.t retired.t.c""".split()
    values = r"""1 2 -1 1.5 nan true 1979-05-27 "" "a" ".." "a.sql" "\u0000" "\ud800" "\u007f" "*["
        [] [""] [1] ["."] ["a.sql"] [["a"]] [{}] {} {a="b"} {a={b=1}} {2="x"}""".split()
    chance, loaded, refusals = random.Random(0), [], []
    for _ in range(int(os.environ.get("LAYOUT_EXAMPLES", "500"))):
        lines = (f"{key} = {chance.choice(values)}" for key in chance.sample(keys, 2))
        text = "\n".join(list(lines)[chance.randrange(2) :])
        at = chance.randrange(len(text) * 3)
        text = (
            text[:at]
            + chance.choice("[]{}\"'.=#\\\n\r\0\x7f\ufeff ") * (at < len(text))
            + text[at:]
        )
        try:
            loaded.append(load(tmp_path, text))
        except InvalidLayoutError as error:
            refusals.append(str(error))
    assert loaded
    assert all(layout.frozen_versions() == {} for layout in loaded)
    assert all(refusal.startswith(str(tmp_path)) for refusal in refusals)
