"""Which rows a write may change, and so mend. It goes by names, and errs towards too many."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from layout.model.catalog import Catalog, Object
from layout.model.change.additions import mentions
from layout.sql.head import name_after
from layout.sql.statement import Statement

_CALLED = ("function", "procedure", "view")
_FIRED = ("trigger", "rule")
_DYNAMIC = re.compile(r"\b(execute(?! function | procedure )|call|prepare)\b")
_FOLLOWING = re.compile(r"on (delete|update) (cascade|set)")


class _Code(NamedTuple):
    """Whatever may write when a text names it, or its table."""

    name: str
    text: str


class Reach:
    def __init__(self, objects: Catalog) -> None:
        self._tables = [item for item in objects if item.type == "table"]
        self._called = [_code(_bare(o), o.sql) for o in objects if o.type in _CALLED]
        self._fired = [_code(o.local_table, o.sql) for o in objects if o.type in _FIRED]

    def define(self, statement: Statement) -> None:
        if statement.kind in _CALLED:
            self._called.append(_code(statement.head.key, statement.sql))
        elif statement.kind in _FIRED:
            table = name_after(statement.tokens, "TO" if statement.kind == "rule" else "ON")
            self._fired.append(_code(table, statement.sql))

    def rename(self, table: str, name: str) -> None:
        self._fired += [_code(name, c.text) for c in self._fired if c.name == table.lower()]

    def calls_any(self, sql: str) -> bool:
        return any(is_named(code.name, sql.lower()) for code in self._called)

    def beyond(self, sql: str, written: set[str], *, only_adds: bool) -> str | None:
        """A text that names every other table which a statement may reach, when it writes to
        tables of these names. None if it may reach any."""
        texts, reached = [sql.lower()], {name.lower() for name in written}
        found: dict[str, None] = {}
        while True:
            whole = "\n".join([*texts, *found])
            more = [code.text for code in self._called if is_named(code.name, whole)]
            more += [code.text for code in self._fired if code.name in reached]
            more += self._relatives(reached, only_adds=only_adds and not found)
            if found.keys() >= {*more}:
                break
            found.update(dict.fromkeys(more))
            names = {_bare(table) for table in self._tables} | {c.name for c in self._fired}
            reached |= {name for name in names if any(is_named(name, text) for text in more)}
        whole = "\n".join(found)
        return None if _DYNAMIC.search(whole) else whole

    def _relatives(self, names: set[str], *, only_adds: bool) -> Iterator[str]:
        """The partitions and parents of these tables, and the tables whose keys follow theirs."""
        keys = {table.key for table in self._tables if _bare(table) in names}
        parents = {key for table in self._tables if table.key in keys for key in table.parents}
        for table in self._tables:
            sql = table.sql.lower()
            follows = not only_adds and _FOLLOWING.search(sql) and _refers(sql, names)
            if follows or table.key in parents or not keys.isdisjoint(table.parents):
                yield _bare(table)


def is_named(name: str, text: str) -> bool:
    """Of a text in lower case."""
    return name.lower() in text and mentions(text, name)


def _refers(sql: str, names: set[str]) -> bool:
    targets = re.findall(r"references([^(,]*)", sql)
    return any(is_named(name, target) for name in names for target in targets)


def _code(name: str, text: str) -> _Code:
    return _Code(name.lower(), text.lower())


def _bare(item: Object) -> str:
    name = item.local_name
    return (name if item.type in ("table", "view") else name.partition("(")[0]).lower()
