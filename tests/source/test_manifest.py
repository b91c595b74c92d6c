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
        ("zzz = 1", "Choose from: compatible_from"),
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
