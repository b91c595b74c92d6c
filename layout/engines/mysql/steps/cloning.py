"""A store's objects, made again in a scratch area so that steps can be tried on them."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from typing import NamedTuple

from layout.engines.mysql import errors
from layout.engines.mysql.beside import Beside
from layout.engines.mysql.catalog import facts, inspect, tables
from layout.engines.mysql.catalog.facts import COLLATION, SQL_MODE, TIME_ZONE
from layout.engines.mysql.catalog.inspect import HIDDEN, LEASE_TABLE, modes_of
from layout.engines.mysql.catalog.settings import collation_of
from layout.engines.mysql.confinement import reaches_out
from layout.engines.mysql.ddl import creation
from layout.engines.mysql.execution import execute
from layout.engines.mysql.session import MysqlSession, quote
from layout.engines.mysql.statement import GENERATES_KEYS, commits
from layout.model.catalog import Catalog, Object
from layout.model.errors import NoScratchError
from layout.model.header import TABLE
from layout.sql.dialects import mysql_under
from layout.sql.statement import Statement
from layout.sql.tokens import at

# Any other engine may keep its rows in another table, or on another server.
_LOCAL_ENGINES = set("INNODB MYISAM ARIA MEMORY CSV ARCHIVE BLACKHOLE ROCKSDB".split())
_PROBE = "_layout_probe"
_NAME = r"`(?:[^`]|``)*`"
_FOREIGN_KEY = re.compile(rf"  CONSTRAINT ({_NAME}) FOREIGN KEY (.*)")
_NUMBERED = re.compile(r"`(.*_ibfk_|)([0-9]+)`")


class Original(NamedTuple):
    """The store of which an area holds a copy."""

    label: str
    database: str
    names: Collection[str]  # of its objects, in lower case

    def require_out_of_reach(self, statement: Statement) -> None:
        """For a step's statement, from which the qualifiers that mean the store have been cut."""
        if self.is_in_reach(statement, may_create=commits(statement)):
            raise NoScratchError.about(
                self.label,
                "the steps cannot be tried on a copy, since this could reach "
                f"beyond it: {' '.join(statement.sql.split()):.80}",
            )

    def is_in_reach(self, statement: Statement, may_create: bool) -> bool:
        """Where a table or an alias is named like the database, the name may mean either."""
        tokens = statement.tokens
        if statement.kind == "event" and not statement.head.schema and not may_create:
            return False  # it never fires
        is_ambiguous = any(
            token.value.lower() == self.database.lower()
            and at(tokens, index + 1).word == "."
            and (may_create or at(tokens, index + 2).value.lower() in self.names)
            for index, token in enumerate(tokens)
        )
        is_table = statement.kind == "table" and commits(statement)
        is_remote = is_table and any(
            (word == "DIRECTORY" and at(tokens, index - 1).word in ("DATA", "INDEX"))
            or (
                (word, at(tokens, index + 1).word) == ("ENGINE", "=")
                and at(tokens, index + 2).value.upper() not in _LOCAL_ENGINES
            )
            or (word in ("CONNECTION", "UNION") and at(tokens, index + 1).word == "=")
            for index, word in enumerate(token.word for token in tokens)
        )
        return is_ambiguous or is_remote or reaches_out(statement)


def impossible(store: MysqlSession, reason: str) -> NoScratchError:
    return NoScratchError.about(
        store.label, f"its objects cannot be copied to a scratch area: {reason}"
    )


def clone(
    area: MysqlSession,
    store: MysqlSession,
    choose: Callable[[Catalog], Catalog] = list,
    *,
    is_same_server: bool,
) -> Catalog:
    """Returns the objects that were not chosen."""
    everything = _objects(area, store)
    objects = choose(everything)
    names = {TABLE, LEASE_TABLE, *(item.name.lower() for item in everything)}
    area.original = original = Original(store.label, store.database, names)
    for item in objects:
        if item.sql == HIDDEN:
            raise impossible(store, f"the definition of {item.type} {item.name} is hidden")
        if original.is_in_reach(_statement(item, item.sql), may_create=False):
            raise impossible(store, f"{item.type} {item.name} could reach beyond the copy")
    implicit = set(_implicit_indexes(area, store, objects, is_same_server))
    usual = current = collation_of(area)
    with area.writing(), ExitStack() as stack:
        area.set({"@@foreign_key_checks": "0", "@@explicit_defaults_for_timestamp": "1"})
        with area.unless([errors.NO_SUCH_VARIABLE, errors.NEEDS_SUPER]):
            stack.enter_context(area.scope({GENERATES_KEYS: "0"}))
        for item in creation.in_order(objects):
            known = facts.of(item)
            if (collation := known.get(COLLATION, usual)) != current:
                area.run(f"ALTER DATABASE COLLATE {quote(current := collation)}")
            mode, zone = known.get(SQL_MODE, creation.ANY_DATE), known.get(TIME_ZONE, "+00:00")
            area.assign({"@@sql_mode": mode, "@@time_zone": zone})
            for sql in _table(area, item, implicit) if item.type == "table" else [item.sql]:
                execute(area, _statement(item, sql))
        area.run(f"ALTER DATABASE COLLATE {quote(usual)}")
    made = {item.identity: item for item in inspect.current(area)}
    for item in (item for item in objects if item.type == "table"):
        copy = made[item.identity]
        if copy.sql != item.sql and _parts(area, copy) != _parts(area, item):
            raise impossible(store, f"table {item.name} comes out differently there")
    return [item for item in everything if item.identity not in made]


def _objects(area: MysqlSession, store: MysqlSession) -> Catalog:
    with ExitStack() as stack:
        if area.connection is store.connection:
            store.run(f"USE {quote(store.database)}")
            stack.callback(area.run, f"USE {quote(area.database)}")
        stack.enter_context(store.reading())
        if hidden := inspect.look(store).hidden_types:
            kind, privilege = next(iter(hidden.items()))
            raise impossible(store, f"its {kind}s are hidden without {privilege} on the database")
        return inspect.objects(store)


def _statement(item: Object, sql: str) -> Statement:
    return Statement(sql, mysql_under(modes_of(item)), f"{item.type} {item.name}", 1)


def _parts(session: MysqlSession, table: Object) -> set[object]:
    parsed, *indexes = tables.parse(table, session.key)
    return {
        tuple(column._replace(text="", clauses=()) for column in parsed.columns),
        *((c.key, each.meaning) for c in parsed.columns for each in c.clauses),
        *((c.kind, c.columns) for c in parsed.clauses),
        *(found[1] for found in _FOREIGN_KEY.finditer(table.sql)),
        *((index.name, index.key) for index in indexes),
    }


def _implicit_indexes(
    area: MysqlSession, store: MysqlSession, objects: Catalog, is_same_server: bool
) -> Iterator[tuple[str, str]]:
    """Each table and index that the server made for a foreign key, and would drop for a better one.
    No catalog tells them from the others, but CREATE TABLE … LIKE keeps the difference."""
    with ExitStack() as stack:
        session = area if is_same_server else None
        for table in (o for o in objects if o.type == "table" and " FOREIGN KEY " in o.sql):
            if not (suspects := tables.key_indexes(tables.parse(table, store.key))):
                continue
            if session is None and not store.connection.has_another:
                raise impossible(
                    store, "its foreign keys' indexes take a second connection to tell"
                )
            if session is None:
                session = stack.enter_context(Beside(store).opened())
            kind = "TABLE" if is_same_server else "TEMPORARY TABLE"
            adding = ", ".join(
                f"ADD INDEX {_PROBE}_{number} ({', '.join(map(quote, key.columns))})"
                for number, (_, key) in enumerate(suspects)
            )
            with session.reading():
                session.run(
                    f"CREATE {kind} {_PROBE} LIKE {quote(store.database)}.{quote(table.name)}"
                )
                try:
                    session.run(f"ALTER TABLE {_PROBE} {adding}")
                    left = {row[2] for row in session.run(f"SHOW INDEX FROM {_PROBE}")}
                finally:
                    session.quietly(f"DROP {kind} {_PROBE}")
            yield from ((table.key, index.name) for index, _ in suspects if index.name not in left)


def _table(area: MysqlSession, table: Object, implicit: Collection[tuple[str, str]]) -> list[str]:
    """Its statements, which leave the implicit indexes to the server. That names one after its
    foreign key unless the key has no name, so numbered keys are left to be numbered again."""
    changes = [f"ALTER {quote(name)} DROP DEFAULT" for name in tables.without_defaults(table)]
    sql = table.sql
    keyed = tables.key_indexes(tables.parse(table, area.key)) if " FOREIGN KEY " in sql else []
    if own := [(index, key) for index, key in keyed if (table.key, index.name) in implicit]:
        head, _, rest = sql.partition("\n")
        body, _, options = rest.partition("\n)")
        dropped = tuple(f"  KEY {quote(index.name)} " for index, _ in own)
        labels = {f"  {key.text}": index.name for index, key in own}
        lines, numbered, stem = [], {}, ""
        for line in (each.removesuffix(",") for each in body.split("\n")):
            key = _FOREIGN_KEY.fullmatch(line)
            number = _NUMBERED.fullmatch(key[1]) if key else None
            if key and number and all(quote(index.name) != key[1] for index, _ in own):
                # MariaDB would take the index's name for the key's too.
                label = quote(labels[line]) if line in labels and not area.is_mariadb else ""
                stem, numbered[int(number[2])] = number[1], f"  FOREIGN KEY {label} {key[2]}"
            elif not line.startswith(dropped):
                lines.append(line)
        for place in range(1, max(numbered, default=0) + 1):
            lines.append(numbered.get(place, numbered[max(numbered)]))
            if place not in numbered:
                changes.append(f"DROP FOREIGN KEY `{stem}{place}`")
        sql = head + "\n" + ",\n".join(lines) + "\n)" + options
    return [sql, *(f"ALTER TABLE {quote(table.name)} {change}" for change in changes)]
