"""The layout that most of these tests upgrade, in its versions."""

import pytest

from layout import Layout, UpgradeError, upgrade_layout
from layout.source import frozen
from tests.support.stores import write_files

NOTES = "CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT NOT NULL);"
ADD_STARS = "ALTER TABLE notes ADD COLUMN stars INTEGER;"
ADD_TAGS = "CREATE TABLE tags (note INTEGER REFERENCES notes (id) ON DELETE CASCADE, tag TEXT);"
ROWS = "INSERT INTO notes (id, body) VALUES (1, 'a'), (2, 'b'), (3, 'c');"
V1 = Layout(NOTES)


def with_steps(*steps, statements=NOTES, **keys):
    """The layout that these steps lead to, from version 1."""
    return Layout(statements, version=len(steps) + 1, upgrades=dict(enumerate(steps, 2)), **keys)


def project(folder, statements, version, steps=(), snapshots=(), manifest=""):
    """Write an application's files, and give the folder of its statements."""
    files = {"statements/app.sql": statements}
    files["statements/layout.toml"] = f"version = {version}\n{manifest}"
    for name, text in dict(steps).items():
        files[f"statements/upgrades/{name}"] = text
    for number, text in dict(snapshots).items():
        files[f"snapshots/main/v{number}.sql"] = frozen.render({"version": number}, text)
    return write_files(folder, files) / "statements"


def refused(store, layout, match, error=UpgradeError, **keywords):
    """Require that the upgrade fails, and leaves the very bytes that it found."""
    before, beside = store.read_bytes(), set(store.parent.iterdir())
    with pytest.raises(error, match=match) as caught:
        upgrade_layout(store, layout, **keywords)
    assert store.read_bytes() == before
    assert set(store.parent.iterdir()) == beside
    return caught.value
