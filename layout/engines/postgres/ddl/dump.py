"""A script that creates a store's objects, with its own in whichever schema it is run."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from layout.engines.postgres import errors
from layout.engines.postgres.catalog import definitions, normalise, privileges
from layout.engines.postgres.catalog.definitions import REPLICA_IDENTITY, Fact
from layout.engines.postgres.catalog.dependencies import Graph
from layout.engines.postgres.catalog.inspect import privilege_rows, query_in, rendered
from layout.engines.postgres.scratch import area, script
from layout.engines.postgres.session import PostgresSession, quote
from layout.engines.rows import insertion, unreadable
from layout.model.catalog import Catalog, Object
from layout.model.compare import compare
from layout.model.errors import InvalidLayoutError, NoScratchError, WrongStoreError
from layout.model.ordering import cycle_among, in_dependency_order
from layout.model.ownership import Claim
from layout.source import Layout
from layout.sql.statement import line_blamed
from layout.sql.tokens import literal

# Nothing needs these in order to be created. They come after the rows, on which none may fire.
_LAST = ("index", "statistics", "trigger", "rule", "policy", "publication member", "event trigger")
_KEYS = ("PRIMARY KEY", "UNIQUE", "EXCLUDE")
_ROUTINES = ("function", "procedure")  # their bodies may name later objects
_EXTENSIONS = """
SELECT extname::text, nspname::text FROM pg_catalog.pg_extension
JOIN pg_catalog.pg_namespace n ON n.oid = extnamespace WHERE nspname NOT IN (%s, 'pg_catalog')
"""
_COLUMNS = """
SELECT attname::text, attidentity <> '', pg_get_serial_sequence(attrelid::regclass::text, attname)
FROM pg_catalog.pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
ORDER BY attnum
"""
_MAPPINGS = "SELECT srvname::text, usename::text FROM pg_catalog.pg_user_mappings ORDER BY 1, 2"
# Code may read any table or view, and the server notes no such need. So each view has as many tries
# as there are views, and one that cannot be filled is left for the application to refresh.
_REFRESH = """
DECLARE
    unfilled regclass[] := ARRAY[{}];
    one regclass;
BEGIN
    FOR attempt IN 1..cardinality(unfilled) LOOP
        FOREACH one IN ARRAY unfilled LOOP
            BEGIN
                EXECUTE format('REFRESH MATERIALIZED VIEW %s', one);
                unfilled := array_remove(unfilled, one);
            EXCEPTION WHEN OTHERS THEN
                RAISE NOTICE '% is not populated: %', one, SQLERRM;
            END;
        END LOOP;
    END LOOP;
END
"""
_PORTABLE_VALUES = {"DateStyle": "ISO", "TimeZone": "UTC", "bytea_output": "hex"}


class Written(NamedTuple):
    text: str
    to_confirm: Catalog  # what a scratch server must make of it, if there is one to ask


def dump(session: PostgresSession, objects: Catalog, filled: Catalog) -> str:
    text, to_confirm = written(session, objects, filled)
    if to_confirm:
        _try_out(session, text, to_confirm)
    return text


def written(session: PostgresSession, objects: Catalog, filled: Catalog) -> Written:
    also = session.layout.also_compare if session.layout else ()
    objects = privileges.kept(objects, also) or objects
    writer, omitted = _Writer(session, objects), _mappings(session, objects)
    if problems := [problem for item in objects for problem in writer.problems(item)]:
        raise _cannot(session, "; ".join(problems))
    statements = []
    if any(item.type in _ROUTINES for item in objects):
        statements.append("SET check_function_bodies = off")
    statements += writer.creations()
    later = writer.alterations()
    keys = [sql for sql in later if " FOREIGN KEY (" in sql]  # these may need a unique index
    statements += (sql for sql in later if " FOREIGN KEY (" not in sql)
    for table in filled:
        if (rows := _rows(session, table)) is None:
            omitted.append(unreadable(table.name))
        statements += rows or ()
    statements += [*writer.refreshes(), *writer.attachments(), *keys]
    facts = definitions.facts_of(objects)
    statements += (fact.text for fact in facts if fact.kind == REPLICA_IDENTITY)
    statements += (fact.text for fact in definitions.privileges_among(facts))
    if "grants" not in also:
        statements += _closed_to_everyone(session, objects)
    notes = [f"-- Left out: {' '.join(item.split())}" for item in omitted]
    text = "\n\n".join([*notes, *(f"{sql};" for sql in statements)]) + "\n"
    return Written(text, objects if session.options.scratch and writer.is_whole else ())


def _closed_to_everyone(session: PostgresSession, objects: Catalog) -> list[str]:
    """Without these REVOKEs, a new store would be open where this one is not."""
    dumped = {item.identity for item in objects if item.type != "default privileges"}
    return sorted(
        fact.text
        for fact in definitions.facts_from(privilege_rows(session))
        if fact.identity in dumped and fact.label == "PUBLIC" and fact.text.startswith("REVOKE ")
    )


def _mappings(session: PostgresSession, objects: Catalog) -> list[str]:
    servers = {item.name for item in objects if item.type == "server"}
    return [
        f"the user mapping for {user} on server {server}, which may hold credentials"
        for server, user in session.run(_MAPPINGS)
        if server in servers
    ]


def _try_out(session: PostgresSession, text: str, objects: Catalog) -> None:
    """Load the script on the scratch server, and compare what it makes with the store."""
    try:
        made = area.objects_made(session, script.program(Layout(text), ""))
    except NoScratchError as error:
        logging.getLogger("layout").warning("the dump was not tried out: %s", error)
        return
    except InvalidLayoutError as error:
        opening = line_blamed(error, "<statements>", text)
        problem = str(error) if opening is None else f"{opening:.120}: {error.problem}"
        problem = problem.partition("\n")[0]
        raise _cannot(session, f"a script that loads ({problem})") from None
    require_alike(session, objects, made)


def require_alike(session: PostgresSession, objects: Catalog, made: Catalog) -> None:
    claim = Claim(None).including([*made, *objects])
    if found := compare(*normalise.comparable(session, objects, made, claim, False)):
        names = ", ".join(dict.fromkeys(f"{each.type} {each.name}" for each in found))
        raise _cannot(session, f"{names} in a form that loads as the store has it")


def _cannot(session: PostgresSession, problem: str) -> WrongStoreError:
    return WrongStoreError.about(
        session.label,
        f"no dump was made, because it cannot write {problem}. "
        "Start the layout from the output of `pg_dump --schema-only` instead.",
    )


class _Writer:
    def __init__(self, session: PostgresSession, objects: Catalog) -> None:
        self._session, self._graph = session, Graph(session)
        # Views come last where nothing says otherwise: the server does not note a need for a cast.
        ordered = sorted(objects, key=lambda item: (item.type == "view", item.type != "cast"))
        self._objects = {self._graph.addresses[item.identity]: item for item in ordered}
        self._tables = {item.key: item for item in objects if item.type == "table"}
        self._particulars: dict[tuple[Object, str], list[str]] = defaultdict(list)
        query = query_in("scope") + query_in("particulars")
        for address, purpose, needs, text in rendered(session, query):
            if address in self._objects and needs in self._objects:
                self._particulars[self._objects[address], purpose].append(text)
        # A key is listed as an index too while some partition lacks it, and is written as that.
        self._indexes = {(o.table, o.facts[0].name) for o in objects if o.type == "index"}
        self._facts = {item: self._as_written(item) for item in objects}
        self._unfilled = self._views_that_run_code()

    @property
    def is_whole(self) -> bool:
        """Whether the objects need none that another file of the layout creates."""
        needed = {need.earlier for need in self._graph.needs if need.later in self._objects}
        return needed & self._graph.known <= self._objects.keys()

    def _views_that_run_code(self) -> list[Object]:
        """The materialized views that cannot safely be filled when they are created."""
        objects, needs = self._objects, self._graph.needs
        found = {a for a, o in objects.items() if o.type in _ROUTINES or _is(o, "FOREIGN TABLE")}
        while new := {n.later for n in needs if n.earlier in found and not n.clause} - found:
            found |= new
        return [o for a, o in objects.items() if a in found and _is(o, "MATERIALIZED VIEW")]

    def refreshes(self) -> Iterator[str]:
        if names := [literal(o.facts[0].in_sql(o.facts[0].name)) for o in self._unfilled]:
            body, tag = _REFRESH.format(", ".join(names)), "$refresh$"
            while tag in body:
                tag = f"{tag[:-1]}_$"
            yield f"DO {tag}{body}{tag}"

    def problems(self, item: Object) -> Iterator[str]:
        for fact in item.facts:
            if fact.kind == "presence":
                yield f"{item.type} {item.name}"
            elif fact.kind == "enforcement":
                yield f"{fact.text} on {item.type} {item.name}"
            elif fact.kind == "validity" and not self._particulars[item, "instead"]:
                yield f"index {item.name}, which is invalid: rebuild or drop it"

    def creations(self) -> Iterator[str]:
        """Objects that need each other are first created without what can wait. A domain must
        have its CHECKs before a column holds an array of it."""
        free = {a: o for a, o in self._objects.items() if o.type not in _LAST and o.sql}
        needs = [
            n for n in self._graph.needs if {*n[:2]} <= free.keys() and n.clause != "FOREIGN KEY"
        ]
        split: set[str] = set()
        while True:
            domains = [a for a in free if a in split and free[a].type == "domain"]
            keys = sorted(free, key=lambda a: bool(domains) and free[a].type in ("table", "view"))
            binding = [n[:2] for n in needs if not (n.clause and n.later in split)]
            cycle = cycle_among(keys, binding)
            if not cycle:
                break
            tables = {n.later for n in needs if n.clause and {n.later, n.earlier} <= cycle} - split
            if not tables:
                names = " and ".join(sorted(free[address].key for address in cycle))
                raise _cannot(self._session, f"{names}, which each need the other to exist first")
            split |= tables
        order = in_dependency_order(keys, binding)
        made = {address: self._creation(free[address], address in split) for address in order}
        postponed: dict[str, list[str]] = defaultdict(list)  # by the object that they follow
        for address in filter(split.__contains__, order):
            earlier = [address, *(need.earlier for need in needs if need.later == address)]
            last = max(earlier, key=order.index) if address in domains else order[-1]
            postponed[last] += made[address].postponed
        for address in order:
            yield from self._creating(free[address], made[address].create)
            yield from postponed[address]

    def _creation(self, item: Object, is_in_cycle: bool) -> definitions.Creation:
        facts = self._facts[item]
        waiting = [fact for fact in facts if is_in_cycle and definitions.can_wait(fact)]
        return definitions.creation(facts, waiting)

    def _creating(self, item: Object, sql: str) -> Iterator[str]:
        if item.type == "extension":
            elsewhere: dict[str, str] = dict(self._session.run(_EXTENSIONS, [self._session.schema]))
            sql += f" SCHEMA {quote(elsewhere[item.name])}" if item.name in elsewhere else ""
        elif item.type == "schema":
            is_used = any(other.schema == item.name and other is not item for other in self._facts)
            if not (is_used and self._session.home == "public"):  # others may well share it
                sql = sql.replace("SCHEMA", "SCHEMA IF NOT EXISTS", 1)
        elif item in self._unfilled:
            sql += "\nWITH NO DATA"
        yield sql
        yield from self._particulars[item, "with the table"]

    def alterations(self) -> list[str]:
        """A constraint that a parent gains must find its children in place."""
        free = [item for item in self._objects.values() if item.type not in _LAST]
        later = [sql for item in free for sql in definitions.alterations(self._facts[item])]
        later += (sql for item in free for sql in self._particulars[item, "own clause"])
        return sorted(later, key=lambda sql: " ADD CONSTRAINT " in sql)

    def attachments(self) -> Iterator[str]:
        last = (item for item in self._objects.values() if item.type in _LAST)
        for item in sorted(last, key=lambda item: _LAST.index(item.type)):
            made = definitions.creation(item.facts)
            yield from self._particulars[item, "instead"] or [made.create]
            yield from made.alterations
        for item in self._objects.values():
            yield from self._particulars[item, "afterwards"]

    def _as_written(self, item: Object) -> list[Fact]:
        facts = [self._named(item, fact) for fact in _less_implied(item)]
        columns = definitions.columns(item.facts)
        facts = [
            f for f in facts if f.kind not in _KEYS or (item.key, f.label) not in self._indexes
        ]
        parents = [self._tables.get(fact.target) for fact in facts if fact.kind == "parent"]
        theirs = [fact for parent in parents if parent for fact in _less_implied(parent)]
        from_parents = {(f.label, f.text) for f in theirs}
        names = self._particulars[item, "inherited constraint"]
        inherited = [f for f in facts if f.label in names and (f.label, f.text) in from_parents]
        order = list(dict.fromkeys(fact.column for fact in (*theirs, *facts) if fact.column))
        is_natural = order == [column[0].column for column in columns]
        if not (parents and all(parents) and is_natural) or any(
            f.kind == "partition bound" for f in facts
        ):
            return [
                fact for fact in facts if not (fact in inherited and definitions.must_wait(fact))
            ]
        return self._inheriting(item, [fact for fact in facts if fact not in inherited], theirs)

    def _named(self, item: Object, fact: Fact) -> Fact:
        """With the name of its sequence or constraint, where the server would choose another."""
        for name in self._particulars.get((item, f"{fact.kind} of {fact.column}"), ()):
            is_identity = fact.kind == "IDENTITY"
            text = fact.text.replace("(", f"({name} ", 1) if is_identity else f"{name} {fact.text}"
            return fact._replace(text=text)
        return fact

    def _inheriting(self, item: Object, facts: list[Fact], theirs: list[Fact]) -> list[Fact]:
        """With INHERITS, and without the columns that the table has only from its parents."""
        names = self._particulars[item, "inherited column"]
        ours, given = (
            {(f.column, f.kind): f for f in side if f.column and f.kind in ("DEFAULT", "NOT NULL")}
            for side in (_less_implied(item), theirs)
        )
        for place, fact in ours.items():
            if fact.column in names and (place not in given or given[place].text != fact.text):
                self._particulars[item, "own clause"].append(definitions.addition(fact))
        for column, kind in sorted(given.keys() - ours.keys()):
            dropped = facts[0]._replace(column=column, text=kind)
            self._particulars[item, "own clause"].append(definitions.addition(dropped, "DROP"))
        parents = [fact for fact in facts if fact.kind == "parent"]
        clause = parents[0]._replace(
            kind="INHERITS", text=f"INHERITS ({', '.join(f.text for f in parents)})"
        )
        return [clause, *(f for f in facts if f.kind != "parent" and f.column not in names)]


def _rows(session: PostgresSession, table: Object) -> list[str] | None:
    """None if they may not be read. A row that brings its id does not move the sequence on."""
    name = table.facts[0].in_sql(table.facts[0].name)
    with session.unless([errors.DENIED]), session.transaction(keep=False):
        session.configure(_PORTABLE_VALUES)
        columns = session.run(_COLUMNS, [name])
        literals = {quote(column): f"quote_nullable({quote(column)})" for column, *_ in columns}
        has_identity = any(is_identity for _, is_identity, _ in columns)
        clause = "OVERRIDING SYSTEM VALUE" if has_identity else ""
        statements = insertion(session, name, name, literals, clause)
        if not statements:
            return []
        for column in [column for column, _, sequence in columns if sequence]:
            sequence = f"pg_get_serial_sequence({literal(name)}, {literal(column)})"
            last = f"greatest(max({quote(column)}), 1)"
            statements.append(f"SELECT setval({sequence}, {last}) FROM {name}")
        return statements
    return None


def _is(item: Object, form: str) -> bool:
    return any((fact.kind, fact.text) == ("form", form) for fact in item.facts)


def _less_implied(item: Object) -> list[Fact]:
    """A NOT NULL constraint that is NOT VALID marks its column too, where it must not be said."""
    marked = {fact.columns[0] for fact in item.facts if fact.kind == "NOT NULL" and not fact.column}
    return [fact for fact in item.facts if fact.kind != "NOT NULL" or fact.column not in marked]
