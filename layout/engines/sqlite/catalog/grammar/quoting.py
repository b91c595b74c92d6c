"""Which quoted words in a view or trigger name nothing.

SQLite reads "x" as a name where one is in scope, and as text where none is. Scope is SQLite's to
decide, so it is asked: in backticks, a word that names nothing fails to compile.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise

from layout.engines.base import Options
from layout.engines.sqlite.catalog.grammar.cursor import Cursor
from layout.engines.sqlite.catalog.grammar.meaning import BOOLEANS
from layout.engines.sqlite.catalog.grammar.objects import TriggerEvent
from layout.engines.sqlite.catalog.inspect import ROWID_NAMES
from layout.engines.sqlite.catalog.standins import StandIns
from layout.engines.sqlite.session import InMemory, SqliteSession
from layout.model.catalog import Catalog, Object
from layout.model.text import fold
from layout.sql import skim
from layout.sql.skim import quote
from layout.sql.tokens import NAME, STRING, Token

# SQLite makes up such names for a subquery's columns. One with quotes is written another way there.
_MADE_UP = re.compile(r"""column\d+|.*:\d+|.*["`].*""", re.DOTALL)


def unknown_among(
    words: Sequence[Token], item: Object, tokens: list[Token], context: Catalog
) -> set[Token]:
    """`context` holds the tables and views that the object needs in order to compile."""
    with _holding(context) as (scratch, stand_ins):
        for other in context:
            if (item.type, other.type) == ("trigger", "view"):
                with suppress(scratch.Error, ValueError):
                    _make_writable(other, scratch)

        def compiles(names: Sequence[Token]) -> bool:
            scratch.run("SAVEPOINT trial")
            try:
                stand_ins.run(_with_backticks(item.sql, names))
                stand_ins.run(f"EXPLAIN {_use_of(item, tokens, scratch)}")
            except (scratch.Error, ValueError):
                return False
            finally:
                scratch.run("ROLLBACK TO trial")
            return True

        if compiles(words):
            return set()
        others = set(tokens).difference(words)
        nearby = {token.key for token in others if token.kind == NAME}.difference(BOOLEANS)
        for name in tuple(nearby):  # it may be that of a table-valued function
            nearby.update(map(fold, _columns(name, scratch)))
        for other in context:
            nearby.update(map(fold, _columns(other.name, scratch) or skim.mentions(other.sql)))
        if not compiles(()):  # then take for a name whatever is one nearby
            return {word for word in words if word.key not in nearby}
        # Each question compiles the whole statement, so only what could be a name is asked about.
        nearby.update(ROWID_NAMES, (token.key for token in others if token.kind == STRING))
        if _has_subquery(tokens):
            text, keys = fold(item.sql), {word.key for word in words}
            nearby.update(key for key in keys if text.count(key) > 1 or _MADE_UP.fullmatch(key))
        doubtful = [word for word in words if word.key in nearby]
        return set(words).difference(doubtful).union(_failing(doubtful, compiles))


def naming_columns(unknown: set[Token], tokens: list[Token]) -> list[str]:
    """Text in double quotes names a subquery's column as a name would, where 'text' does not.
    These are the texts for which the statement may notice that."""
    if not _has_subquery(tokens):
        return []
    names = {token.key for token in tokens if token.kind == NAME and token not in unknown}
    by_place = any(re.fullmatch(r"column\d+", name) for name in names)
    return sorted({word.key for word in unknown if by_place or word.key in names})


def flattened(view: Object, context: Catalog) -> Object:
    """A view with the same columns that needs nothing else; the view itself if it is broken."""
    with _holding([*context, view]) as (scratch, stand_ins):
        with suppress(scratch.Error, ValueError):
            stand_ins.run(f"EXPLAIN SELECT * FROM {quote(view.name)}")
        columns = ", ".join(f"NULL AS {quote(name)}" for name in _columns(view.name, scratch))
    sql = f"CREATE VIEW {quote(view.name)} AS SELECT {columns}"
    return view._replace(sql=sql) if columns else view


@contextmanager
def _holding(objects: Catalog) -> Iterator[tuple[SqliteSession, StandIns]]:
    with InMemory("", Options()).opened() as scratch:
        stand_ins = StandIns(scratch)
        for item in objects:
            with suppress(scratch.Error, ValueError):
                stand_ins.run(item.sql)
        yield scratch, stand_ins


def _has_subquery(tokens: list[Token]) -> bool:
    return any(
        a.word == "(" and b.word in ("SELECT", "VALUES", "WITH") for a, b in pairwise(tokens)
    )


def _failing(words: list[Token], compiles: Callable[[list[Token]], bool]) -> list[Token]:
    """Halving finds a few among many in a few tries."""
    if not words or compiles(words):
        return []
    if half := len(words) // 2:
        return _failing(words[:half], compiles) + _failing(words[half:], compiles)
    return words


def _columns(table: str, scratch: SqliteSession) -> list[str]:
    with suppress(scratch.Error, ValueError):
        return [column[1] for column in scratch.run(f"PRAGMA table_xinfo({quote(table)})")]
    return []


def _make_writable(view: Object, scratch: SqliteSession) -> None:
    for verb in "INSERT", "UPDATE", "DELETE":
        name, on = quote(f"_layout {verb} {view.name}"), quote(view.name)
        scratch.run(f"CREATE TRIGGER {name} INSTEAD OF {verb} ON {on} BEGIN SELECT 1; END")


def _with_backticks(sql: str, words: Sequence[Token]) -> str:
    pieces: list[str] = []
    end = 0
    for word in sorted(words, key=lambda token: token.start):
        pieces += sql[end : word.start], f" {quote(word.value)} "
        end = word.end
    return "".join(pieces) + sql[end:]


def _use_of(item: Object, tokens: list[Token], scratch: SqliteSession) -> str:
    if item.type == "view":
        return f"SELECT * FROM {quote(item.name)}"
    event = TriggerEvent(Cursor(tokens))
    table = quote(event.table)
    if event.verb == "UPDATE":
        columns = scratch.run(f"PRAGMA table_info({table})")
        return f"UPDATE {table} SET " + ", ".join(f"{quote(c[1])} = 0" for c in columns)
    return (
        f"DELETE FROM {table}" if event.verb == "DELETE" else f"INSERT INTO {table} DEFAULT VALUES"
    )
