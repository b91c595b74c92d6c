"""A database's objects, as the server renders them.

SHOW CREATE is the one source that is whole, and that a user with only SELECT can read. What depends
on where and by whom an object was made is taken out: counters, definers, the database's name.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from layout.catalog import Clause, Object
from layout.engines.mysql import failures, lexical, literals, qualifiers
from layout.engines.mysql.lexical import quote
from layout.engines.mysql.session import Session
from layout.engines.mysql.showing import show, show_tables
from layout.errors import InvalidLayoutError
from layout.header import TABLE

LEASE_TABLE = "_layout_lease"
COMPARED = ("sequence", "table", "function", "procedure", "view", "trigger")
HIDDEN = ""  # the `sql` of an object whose definition this user may not see

_RELATIONS = {"VIEW": "view", "SEQUENCE": "sequence"}
_OTHERS = (
    "SELECT ROUTINE_TYPE, ROUTINE_NAME FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = %s",
    "SELECT 'EVENT', EVENT_NAME FROM information_schema.EVENTS WHERE EVENT_SCHEMA = %s",
)
_TABLES = "SELECT TABLE_TYPE, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = %s"
_TRIGGERS = """
SELECT TRIGGER_NAME, EVENT_OBJECT_TABLE, ACTION_TIMING, EVENT_MANIPULATION
FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = %s
ORDER BY EVENT_OBJECT_TABLE, ACTION_ORDER, TRIGGER_NAME"""
_COUNTER = re.compile(r"(\n\)[^\n']*?) AUTO_INCREMENT=([0-9]+)")
_DEFINER = re.compile(r" DEFINER=(?:`(?:[^`]|``)*`|\"[^\"]*\"|[^ @]*)(?:@(?:`(?:[^`]|``)*`|\S*))?")
# A body is kept as it was typed. These modes change what it says, if it has these characters.
_MODES = {"ANSI_QUOTES": '"', "NO_BACKSLASH_ESCAPES": "\\", "PIPES_AS_CONCAT": "||", "ORACLE": ""}


def new_object(
    session: Session, kind: str, name: str, table: str = "", sql: str = HIDDEN, modes: str = ""
) -> Object:
    key = name.lower() if kind in ("function", "procedure") else session.key(name)
    clauses = (Clause("sql_mode", modes, modes),) if modes else ()
    return Object(kind, name, key, session.key(table), sql, clauses=clauses)


def modes_of(item: Object) -> str:
    return "".join(clause.text for clause in item.clauses if clause.kind == "sql_mode")


def read(session: Session) -> list[Object]:
    """Everything that this user can list, whether it is COMPARED or not. Needs `reading`."""
    found = [*_relations(session), *_triggers(session)]
    for query in _OTHERS:
        for kind, name in sorted(session.run(query, [session.database])):
            found.append(_defined(session, kind.lower(), name))
    return [item for item in found if item is not None]


def definition(session: Session, kind: str, name: str) -> tuple[str, str] | None:
    """The server's own text, and the sql_mode to read it in. None if there is no such object."""
    try:
        row = show(session, kind, name)
    except session.Error as error:
        if failures.code_of(error) in failures.NO_SUCH_OBJECT:
            return None
        if failures.code_of(error) in failures.DENIED:
            return HIDDEN, ""
        if kind == "view" and not failures.is_outage(error):
            return f"-- {failures.words_of(error)}", ""
        raise
    if kind in ("table", "view", "sequence"):
        return row[1], ""
    return row[3 if kind == "event" else 2] or HIDDEN, row[1]


def without_counter(sql: str) -> str:
    return _COUNTER.sub(r"\1", sql, count=1) if " AUTO_INCREMENT=" in sql else sql


def counter_of(sql: str) -> int:
    return int(found[2]) if (found := _COUNTER.search(sql)) else 1


def _relations(session: Session) -> Iterator[Object | None]:
    kinds = {
        name: _RELATIONS.get(kind, "table")
        for kind, name in sorted(session.run(_TABLES, [session.database]), key=lambda row: row[1])
        if name not in (TABLE, LEASE_TABLE) and kind != "TEMPORARY"
    }
    shown = show_tables(session, [name for name, kind in kinds.items() if kind == "table"])
    for name, kind in kinds.items():
        if name in shown:
            yield _portable(session, kind, name, "", shown[name], "")
        else:
            yield _defined(session, kind, name)


def _defined(session: Session, kind: str, name: str, table: str = "") -> Object | None:
    """None if it has been dropped since it was listed."""
    if kind not in COMPARED:
        return new_object(session, kind, name)
    found = definition(session, kind, name)
    return _portable(session, kind, name, table, *found) if found else None


def _portable(session: Session, kind: str, name: str, table: str, sql: str, mode: str) -> Object:
    if sql.startswith("CREATE TEMPORARY"):
        raise InvalidLayoutError(
            f"the connection's temporary table {name} hides the store's. Drop it, or pass a URL."
        )
    if kind == "table":
        sql = without_counter(literals.mended(session, name, sql))
    elif kind != "trigger":
        sql = _DEFINER.sub("", sql, count=1)
    if f"{session.database}`." in sql or f"{session.database}." in sql:
        tokens = lexical.code(sql, "NO_BACKSLASH_ESCAPES" not in mode)
        sql = qualifiers.unqualified(sql, tokens, [session.database])
    if "ANSI_QUOTES" in mode and kind != "trigger":  # the server has quoted the name its own way
        sql = sql.replace('"' + name.replace('"', '""') + '"', quote(name), 1)
    if kind == "trigger" and sql:
        sql = _trigger_body(sql, "NO_BACKSLASH_ESCAPES" not in mode)
    modes = (m for m, sign in _MODES.items() if m in mode.split(",") and sign in sql)
    return new_object(session, kind, name, table, sql, ",".join(modes))


def _triggers(session: Session) -> Iterator[Object | None]:
    """Triggers for one event fire in a defined order, so each names the one that it follows."""
    latest: dict[tuple[str, str, str], str] = {}
    for name, table, timing, event in session.run(_TRIGGERS, [session.database]):
        trigger = _defined(session, "trigger", name, table)
        if trigger and trigger.sql:
            opening = f"CREATE TRIGGER {quote(name)} {timing} {event.replace(',', ' OR ')}"
            follows = latest.get((table, timing, event), "")
            sql = f"{opening} ON {quote(table)} FOR EACH ROW{follows}\n{trigger.sql}"
            trigger = trigger._replace(sql=sql)
        latest[table, timing, event] = f" FOLLOWS {quote(name)}"
        yield trigger


def _trigger_body(sql: str, escapes: bool) -> str:
    tokens = lexical.code(sql, escapes)
    start = lexical.find(tokens, "EACH") + 2
    if tokens[start].word in ("FOLLOWS", "PRECEDES"):
        start += 2
    return sql[tokens[start].start : tokens[-1].end]
