"""A database's objects, as the server renders them.

SHOW CREATE is the one source that is whole, and that a user with only SELECT can read. What depends
on where and by whom an object was made is taken out: counters, definers, the database's name.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from layout.drivers.connection import Row
from layout.engines.mysql import confinement, errors
from layout.engines.mysql.catalog import claimed, events, facts, grants, showing, tables
from layout.engines.mysql.catalog.claimed import EVERYTHING
from layout.engines.mysql.catalog.facts import COLLATION, NO_DEFAULT, SQL_MODE, TIME_ZONE, Facts
from layout.engines.mysql.session import MysqlSession, quote
from layout.model.catalog import Catalog, Clause, Object
from layout.model.errors import InvalidLayoutError
from layout.model.header import TABLE
from layout.model.ownership import Claim
from layout.model.text import plural
from layout.sql.dialects import mysql_under
from layout.sql.tokens import find

LEASE_TABLE = "_layout_lease"
# In the order in which they can be created.
COMPARED = (
    *("sequence", "table", "package", "package body", "function", "procedure"),
    *("view", "trigger", "event"),
)
HIDDEN = ""  # the `sql` of an object whose definition this user may not see

_RELATIONS = {"VIEW": "view", "SEQUENCE": "sequence"}
# The row without a type has the defaults, which so cost no round trip.
_ROUTINES = """
SELECT ROUTINE_TYPE, ROUTINE_NAME, NULL FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = %s
UNION ALL SELECT NULL, NULL, CONCAT_WS(' ', DEFAULT_COLLATION_NAME, VERSION(), @@GLOBAL.sql_mode,
    @@GLOBAL.time_zone, @@GLOBAL.default_storage_engine, @@GLOBAL.explicit_defaults_for_timestamp)
FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = %s"""
_LIBRARIES = "SELECT LIBRARY_NAME FROM information_schema.LIBRARIES WHERE LIBRARY_SCHEMA = %s"
_TABLES = "SELECT TABLE_TYPE, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = %s"
_COLUMNS = """
SELECT COLUMN_NAME FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s"""
_TRIGGERS = """
SELECT TRIGGER_NAME, EVENT_OBJECT_TABLE, ACTION_TIMING, EVENT_MANIPULATION
FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = %s"""
_AS_THEY_FIRE = "ORDER BY EVENT_OBJECT_TABLE, ACTION_ORDER, TRIGGER_NAME"
_COUNTER = re.compile(r"(\n\)[^\n']*?) AUTO_INCREMENT=([0-9]+)")
_DEFINER = re.compile(r" DEFINER=(?:`(?:[^`]|``)*`|\"[^\"]*\"|[^ @]*)(?:@(?:`(?:[^`]|``)*`|\S*))?")
# A body is kept as it was typed. These modes change what it says, if it has these characters.
_MODES = {"ANSI_QUOTES": '"', "NO_BACKSLASH_ESCAPES": "\\", "PIPES_AS_CONCAT": "||", "ORACLE": ""}


class Shown(NamedTuple):
    """An object as the server shows it, less its counter and definer. Getting this reads no SQL."""

    type: str
    name: str
    table: str = ""
    sql: str = HIDDEN
    facts: Facts = ()
    firing: str = ""  # of a trigger: when, on what, and after which other


class View(NamedTuple):
    """All that this user can list, as far as a claim reaches."""

    shown: list[Shown]
    hidden_types: dict[str, str]  # each with the privilege that would show it
    libraries: list[str]  # MySQL's, of JavaScript, which no layout may create
    defaults: str  # the settings that decide what statements would become here now
    claim: Claim


def release_of(session: MysqlSession) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", session.version)[:2]))


def look(session: MysqlSession, claim: Claim = EVERYTHING) -> View:
    """The last view serves again while the session knows of nothing that could outdate it."""
    if session.is_view_current and session.view.claim in (claim, EVERYTHING):
        return session.view
    has_libraries = not session.is_mariadb and release_of(session) >= (9, 2)
    queries = [_LIBRARIES] if has_libraries else []
    try:
        shown, defaults, (granted, *more) = _everything(session, claim, grants.LIST, *queries)
    except session.Error as error:
        if session.code_of(error) != errors.PREVENTED_BY_OPTION:
            raise
        granted = grants.WITHOUT_GRANT_TABLES
        shown, defaults, more = _everything(session, claim, *queries)
    libraries = sorted(name for rows in more for (name,) in rows)
    view = View(shown, grants.hidden_types(session, granted), libraries, defaults, claim)
    session.keep_view(view)
    return view


def shown_of(session: MysqlSession, claim: Claim) -> list[Shown]:
    """What the claim reaches of the last view."""
    return [s for s in session.view.shown if claimed.has(session, claim, s.type, s.name, s.table)]


def objects(session: MysqlSession) -> Catalog:
    return [_portable(session, each) for each in session.view.shown]


def current(session: MysqlSession) -> Catalog:
    """All the objects, by the last view if that still serves."""
    with session.reading():
        look(session)
        return objects(session)


def read(session: MysqlSession) -> list[Object]:
    """Everything that this user can list now."""
    with session.reading():
        return [_portable(session, each) for each in _everything(session, EVERYTHING)[0]]


def visible(session: MysqlSession, expected: Catalog) -> list[Object]:
    """Those of the objects that this user would see if they were there."""
    view: View = session.view
    present = {new_object(session, each.type, each.name).identity for each in view.shown}

    def is_missing(item: Object) -> bool:
        if item.type.removesuffix(" body") not in view.hidden_types:
            return True
        # Asked for by name, the server says "denied" or "no such table". Not so for the rest.
        is_relation = item.type in ("table", "view", "sequence")
        return is_relation and definition(session, "table", item.name) is None

    return [item for item in expected if item.identity in present or is_missing(item)]


def columns_of(session: MysqlSession, name: str) -> Collection[str] | None:
    tables = (table for _, table in session.run(_TABLES, [session.database]))
    if not (found := [table for table in tables if table.lower() == name.lower()]):
        return None
    rows = (session.run(_COLUMNS, [session.database, table]) for table in found)
    return [column for columns in rows for (column,) in columns]


def new_object(
    session: MysqlSession, kind: str, name: str, table: str = "", sql: str = HIDDEN, modes: str = ""
) -> Object:
    clauses = (Clause("sql_mode", modes, modes),) if modes else ()
    return session.keyed(Object(kind, name, name, table, sql, clauses=clauses))


def modes_of(item: Object) -> str:
    return "".join(clause.text for clause in item.clauses if clause.kind == "sql_mode")


def definition(session: MysqlSession, kind: str, name: str) -> tuple[str, dict[str, str]] | None:
    """The server's own text, and the settings that it keeps. None if there is no such object."""
    try:
        row = showing.show(session, kind, name)
    except session.Error as error:
        if session.code_of(error) in errors.NO_SUCH_OBJECT:
            return None
        if session.code_of(error) in errors.DENIED:
            return HIDDEN, {}
        if kind == "view" and not session.is_outage(error):
            return f"-- {session.driver.words_of(error)}".replace(f"{session.database}.", ""), {}
        raise
    return _of_row(kind, row)


def _of_row(kind: str, row: list[Any]) -> tuple[str, dict[str, str]]:
    if kind in ("table", "view", "sequence"):
        return row[1], {}
    if kind == "event":
        return row[3], {SQL_MODE: row[1], TIME_ZONE: row[2], COLLATION: row[6]}
    return (row[2], {SQL_MODE: row[1], COLLATION: row[5]}) if row[2] else (HIDDEN, {})


def without_counter(sql: str) -> str:
    return _COUNTER.sub(r"\1", sql, count=1) if " AUTO_INCREMENT=" in sql else sql


def counter_of(sql: str) -> int:
    return int(found[2]) if (found := _COUNTER.search(sql)) else 1


def _everything(
    session: MysqlSession, claim: Claim, *queries: str
) -> tuple[list[Shown], str, list[list[Row]]]:
    """And the defaults, and the rows of these other queries, which share a round trip with the
    lists of objects."""
    database = session.connection.literal(session.database)
    queries = _TABLES, _TRIGGERS, _ROUTINES, events.LIST, *queries
    lists = [query.replace("%s", database) for query in queries]
    lists[0] += f" AND {claimed.relations(claim, 'TABLE_NAME')}"
    lists[1] += f" AND {claimed.hosts_of_triggers(claim, 'EVENT_OBJECT_TABLE')} {_AS_THEY_FIRE}"
    relations, triggers, routines, timed, *others = session.run_each(lists)
    found = [*_relations(session, claim, relations), *_triggers(session, claim, triggers)]
    stored = sorted((kind.lower(), name) for kind, name, _ in routines if kind)
    found += _defined(session, [each for each in stored if claimed.has(session, claim, *each)])
    schedules = dict(events.listed(session, timed))
    owned = [("event", name) for name in schedules if claimed.has(session, claim, "event", name)]
    for event in _defined(session, owned):
        found.append(event._replace(facts=facts.frozen(dict(event.facts) | schedules[event.name])))
    return found, "".join(text for kind, _, text in routines if not kind), others


def _relations(session: MysqlSession, claim: Claim, listed: list[Row]) -> Iterator[Shown]:
    relations = (
        (_RELATIONS.get(kind, "table"), name)
        for kind, name in sorted(listed, key=lambda row: row[1])
        if name not in (TABLE, LEASE_TABLE) and kind != "TEMPORARY"
    )
    found = _defined(session, [each for each in relations if claimed.has(session, claim, *each)])
    texts = {each.name: each.sql for each in found if each.type == "table"}
    blobs = showing.blobs_without_default(session, texts)
    for each in found:
        if each.name in blobs:
            each = each._replace(facts=facts.frozen({NO_DEFAULT + c: "" for c in blobs[each.name]}))
        yield each


def _triggers(session: MysqlSession, claim: Claim, listed: list[Row]) -> Iterator[Shown]:
    """Triggers for one event fire in a defined order, so each names the one that it follows."""
    latest: dict[tuple[str, str, str], str] = {}
    places = {}
    for name, table, timing, event in listed:
        follows = latest.get((table, timing, event), "")
        firing = f"{timing} {event.replace(',', ' OR ')} ON {quote(table)} FOR EACH ROW{follows}"
        if claimed.has(session, claim, "trigger", name, table):
            places[name] = table, firing
        latest[table, timing, event] = f" FOLLOWS {quote(name)}"
    for trigger in _defined(session, [("trigger", name) for name in places]):
        table, firing = places[trigger.name]
        yield trigger._replace(table=table, firing=firing)


def _defined(session: MysqlSession, listed: list[tuple[str, str]]) -> list[Shown]:
    """By type and name. Those that have been dropped since they were listed are left out."""
    rows = {
        kind: showing.show_each(session, kind, [name for its, name in listed if its == kind])
        for kind in dict.fromkeys(kind for kind, _ in listed)
    }
    shown = []
    for kind, name in listed:
        row = rows[kind].get(name)
        if found := _of_row(kind, row) if row else definition(session, kind, name):
            shown.append(_shown(session, kind, name, *found))
    return shown


def _shown(
    session: MysqlSession, kind: str, name: str, sql: str, known: Mapping[str, str]
) -> Shown:
    if sql.startswith("CREATE TEMPORARY"):
        raise InvalidLayoutError(
            f"the connection's temporary table {name} hides the store's. Drop it, or pass a URL."
        )
    if kind == "table":
        sql = without_counter(showing.mended(session, name, sql))
    else:
        # MySQL keeps the semicolon after a body that had another statement behind it in its query.
        sql = _DEFINER.sub("", sql, count=1).removesuffix(";")
    return Shown(kind, name, "", sql, facts.frozen(known))


def unqualified(session: MysqlSession, shown: Shown) -> str:
    """Its text, without this database's name."""
    name = re.escape(session.database).replace("`", "`+")
    if not re.search(rf"{name}[`\"]?\s*\.", shown.sql):
        return shown.sql
    tokens = mysql_under(dict(shown.facts).get(SQL_MODE, "")).tokens(shown.sql)
    return confinement.unqualified(shown.sql, tokens, [session.database])


def _portable(session: MysqlSession, shown: Shown) -> Object:
    kind, name, sql = shown.type, shown.name, unqualified(session, shown)
    mode = dict(shown.facts).get(SQL_MODE, "")
    if "ANSI_QUOTES" in mode and kind != "trigger":  # the server has quoted the name its own way
        sql = sql.replace('"' + name.replace('"', '""') + '"', quote(name), 1)
    if kind == "trigger" and sql:
        tokens = mysql_under(mode).tokens(sql)
        start = find(tokens, "EACH") + 2
        start += 2 * (tokens[start].word in ("FOLLOWS", "PRECEDES"))
        sql = sql[tokens[start].start : tokens[-1].end]
    modes = ",".join(m for m, sign in _MODES.items() if m in mode.split(",") and sign in sql)
    if kind == "trigger" and sql:
        sql = f"CREATE TRIGGER {quote(name)} {shown.firing}\n{sql}"
    item = new_object(session, kind, name, shown.table, sql, modes)._replace(facts=shown.facts)
    return events.as_if_enabled(item, session.held_events) if session.held_events else item


def damage(session: MysqlSession) -> list[str]:
    found = objects(session)
    problems: list[str] = []
    for table in _tables(found):
        # CHECK TABLE would commit.
        checking = "DO 0" if session.in_callers_transaction else f"CHECK TABLE {quote(table.name)}"
        answers = session.run(checking)
        problems += (
            f"table {table.name}: {row[3]}" for row in answers if row[2].lower() == "error"
        )
    return problems or [f"{words} ({plural(n, 'row')})" for words, n in orphans(session, found)]


def not_compiling(session: MysqlSession, views: Catalog) -> list[Object]:
    """It asks for their columns, since a SELECT could run a function."""
    queries = {view: f"SHOW COLUMNS FROM {quote(view.name)}" for view in views}
    passed = len(showing.until_failure(session, list(queries.values())))
    return [view for view in views[passed:] if _fails(session, queries[view])]


def _fails(session: MysqlSession, query: str) -> bool:
    try:
        session.run(query)
    except session.Error as error:
        if errors.is_trouble(session, error):
            raise
        return True
    return False


def _tables(objects: Catalog) -> list[Object]:
    return [item for item in objects if item.type == "table" and item.sql]


def _names_any(table: Object, keys: Collection[str]) -> bool:
    text = table.sql.lower()
    return table.key in keys or any(quote(key).lower() in text for key in keys)


def orphans(
    session: MysqlSession,
    objects: Catalog,
    among: Collection[str] | None = None,
    known: Collection[str] = (),
) -> Iterator[tuple[str, int]]:
    """Rows that were written, or whose parents were removed, while foreign_key_checks was off.
    It looks at the keys that have an end `among` these tables, and none among the `known`."""
    for table in _tables(objects):
        if " FOREIGN KEY " not in table.sql or not (among is None or _names_any(table, among)):
            continue
        for key in (c for c in tables.parse(table, session.key)[0].clauses if c.target):
            ends = {table.key, key.target}
            if (among is not None and ends.isdisjoint(among)) or not ends.isdisjoint(known):
                continue
            parent, columns = tables.referenced_columns(key)
            pairs = zip(key.columns, columns, strict=True)
            match = " AND ".join(f"p.{quote(theirs)} = c.{quote(ours)}" for ours, theirs in pairs)
            present = " AND ".join(f"c.{quote(column)} IS NOT NULL" for column in key.columns)
            children = f"SELECT count(*) FROM {quote(table.name)} c WHERE {present}"
            parents = f"SELECT 1 FROM {'.'.join(map(quote, parent))} p WHERE {match}"
            query = f"{children} AND NOT EXISTS ({parents})"
            rows = session.rows_unless([errors.NO_SUCH_TABLE], query) or session.run(children)
            if count := rows[0][0]:
                yield f"foreign key of {table.name} has no parent in {parent[-1]}", count
