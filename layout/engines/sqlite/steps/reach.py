"""What follows from a write on SQLite. Steps run with foreign keys off, so nothing cascades."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise

from layout.engines.sqlite.session import SqliteSession
from layout.engines.steps import reach
from layout.engines.steps.reach import Trigger, Wiring
from layout.model.text import fold
from layout.sql import skim
from layout.sql.dialects import SQLITE
from layout.sql.tokens import Tokens, find

_ATTACHED = """
SELECT +type, +sql FROM main.sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND type <> 'index'
UNION ALL
SELECT +type, +sql FROM temp.sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND type = 'trigger'"""


class Reach(reach.Reach):
    def __init__(self, db: SqliteSession) -> None:
        super().__init__(SQLITE)
        self._db = db

    def keys(self, schema: str, name: str) -> Iterable[str]:
        return [name]

    def wiring(self, key: str) -> Wiring:
        rows = self._db.run(_ATTACHED, (key, key))
        triggers = [_trigger(SQLITE.tokens(sql)) for kind, sql in rows if kind == "trigger"]
        words = (map(fold, skim.lexemes(sql)) for kind, sql in rows if kind == "table")
        return Wiring(triggers, replaces=any(("conflict", "replace") in pairwise(w) for w in words))


def _trigger(tokens: Tokens) -> Trigger:
    event, on = find(tokens, "INSERT", "UPDATE", "DELETE"), find(tokens, "ON")
    watched = frozenset(token.key for token in tokens[event + 2 : on])
    return Trigger(tokens[event].word, tokens[on:], watched or None)
