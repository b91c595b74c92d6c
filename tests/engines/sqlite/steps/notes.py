"""The layout that most of these tests upgrade, in its versions."""

import pytest

from layout import Layout, UpgradeError, upgrade_layout

NOTES = "CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT NOT NULL);"
ADD_STARS = "ALTER TABLE notes ADD COLUMN stars INTEGER;"
ADD_TAGS = "CREATE TABLE tags (note INTEGER REFERENCES notes (id) ON DELETE CASCADE, tag TEXT);"
ROWS = "INSERT INTO notes (id, body) VALUES (1, 'a'), (2, 'b'), (3, 'c');"
V1 = Layout(NOTES)


def with_steps(*steps, statements=NOTES, **keys):
    """The layout that these steps lead to, from version 1."""
    return Layout(statements, version=len(steps) + 1, upgrades=dict(enumerate(steps, 2)), **keys)


def refused(store, layout, match, error=UpgradeError, **keywords):
    """Require that the upgrade fails, and leaves the very bytes that it found."""
    before, beside = store.read_bytes(), set(store.parent.iterdir())
    with pytest.raises(error, match=match) as caught:
        upgrade_layout(store, layout, **keywords)
    assert store.read_bytes() == before
    assert set(store.parent.iterdir()) == beside
    return caught.value
