"""Running a layout's statements, and finding out what they have made anywhere in the database."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy

from layout.engines.postgres.catalog import privileges
from layout.engines.postgres.catalog.definitions import (
    PRIVILEGES,
    REPLICA_IDENTITY,
    REVOKED,
    extra_schemas_of,
    facts_of,
    is_constraint,
    objects_of,
)
from layout.engines.postgres.catalog.inspect import (
    described,
    query_in,
    read_facts,
    schemas_of_children,
)
from layout.engines.postgres.scratch.declarations import IF_MISSING
from layout.engines.postgres.scratch.execution import run_all
from layout.engines.postgres.scratch.found import require_declared_columns
from layout.engines.postgres.scratch.grant_syntax import grants_in
from layout.engines.postgres.scratch.script import PostgresProgram
from layout.engines.postgres.scratch.side_schema import SideSchema
from layout.engines.postgres.session import XID8, PostgresSession, quote
from layout.engines.postgres.statement import is_about_privileges, revokes_unseen, spelling
from layout.engines.program import Rendering
from layout.model.catalog import Catalog, Object
from layout.model.errors import unavailable
from layout.model.ownership import label
from layout.sql.dialects import POSTGRES
from layout.sql.statement import Statement
from layout.sql.tokens import text_of

# Each relation's file, which TRUNCATE replaces; its columns, and how many have been dropped; and
# the rows that this session has updated or deleted.
_RELATIONS = """
SELECT c.oid::bigint, format('%I.%I', nspname, relname), relfilenode::bigint, relnatts,
       (SELECT count(*) FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attisdropped),
       pg_stat_get_xact_tuples_updated(c.oid) + pg_stat_get_xact_tuples_deleted(c.oid)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm') AND nspname !~ '^pg_'
"""
_LOCKED = """
SELECT relation::bigint FROM pg_catalog.pg_locks
WHERE pid = pg_backend_pid() AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
"""
_IS_MISSING = "SELECT to_regnamespace(quote_ident(%s)) IS NULL"
_IS_OURS = f"SELECT pg_xact_status({XID8.format('%s::text')}) = 'in progress'"
_NOT_OURS_TO_GRANT = ("schema ", "database ", "foreign ", "language ", "tablespace ", "parameter ")
# A database has each of these only once, and it serves whoever made it.
_MADE_ONCE = ("extension", "schema", "default privileges")


class _TakeBackError(Exception):
    """Rolls back to the last savepoint."""


def build(session: PostgresSession, program: PostgresProgram) -> Rendering:
    """Initialise a store, and harm nothing that the database held before."""
    _require_schema(session, program)
    _wait_for_others(session, program)
    relations = set(session.run(_RELATIONS))
    session.widen({schema for schema, _ in _subjects(session, program, "ALTER", "DROP")})
    before, after = run(session, program, _read_for_seal)
    now = {item.identity: item for item in after}
    harmed = [label(item) for item in before if _is_harmed(item, now.get(item.identity))]
    if not harmed and (changed := relations - set(session.run(_RELATIONS))):
        ours = {oid for (oid,) in session.run(_LOCKED)}
        harmed = [f"table {name}" for oid, name, *_ in sorted(changed) if oid in ours]
    if harmed:
        raise program.invalid(
            f"the statements change or drop {harmed[0]}, which was there before and is not theirs"
        )
    require_declared_columns(session, program, before)
    return rendering(session, program, before, after)


def _read(session: PostgresSession) -> Catalog:
    return objects_of(read_facts(session), session.made)


def _read_for_seal(session: PostgresSession) -> Catalog:
    """So that the tables need not be described again for the header."""
    with session.reading():
        return described(session)


def run(
    session: PostgresSession,
    program: PostgresProgram,
    read_result: Callable[[PostgresSession], Catalog] = _read,
) -> tuple[Catalog, Catalog]:
    """Returns the objects before and after. If code among the statements turns out to reach a
    schema that they do not name, they are run again with that one in sight."""
    _require_home(session, program)
    session.widen(program.extra_schemas(session.home))
    if not session.is_store and not isinstance(session, SideSchema):
        # As the store's host would.
        provide(session, program.extra_schemas(session.home) - program.schemas)
    while True:
        before, earlier = _read(session), set(session.run(query_in("written")))
        with suppress(_TakeBackError), session.transaction(keep=True):
            with session.settings.keeping():
                needed = _less_needless(program, before) if session.is_store else program
                traceless = run_all(session, needed)
            seen = {*session.extra_schemas, session.schema}
            written = set(session.run(query_in("written"))) - earlier
            unseen = {s for s, id in written if s not in seen and session.value(_IS_OURS, [id])}
            unseen |= schemas_of_children(session) - seen
            if not unseen:
                facts = facts_of(read_result(session))
                return before, objects_of([*facts, *traceless], session.made)
            session.widen(unseen)
            raise _TakeBackError


def _less_needless(program: PostgresProgram, there: Catalog) -> PostgresProgram:
    """The server wants the right to create a schema or a table even if it will find it there."""
    places = {(item.type, *_place(item)) for item in there if item.schema}

    def is_needless(statement: Statement) -> bool:
        head = statement.head
        place = head.kind, head.key if head.kind == "schema" else head.schema, head.key
        is_conditional = head.verb == "CREATE" and "IF" in head.words
        return is_conditional and head.kind in ("schema", "table") and place in places

    shorter = copy(program)
    shorter.statements = [each for each in program.statements if not is_needless(each)]
    return shorter


def provide(session: PostgresSession, schemas: Iterable[str]) -> None:
    """Create those of the schemas that are missing."""
    for schema in schemas:
        if not schema.startswith("pg_") and session.value(_IS_MISSING, [schema]):
            session.run(f"CREATE SCHEMA {quote(schema)}")


def rendering(
    session: PostgresSession, program: PostgresProgram, before: Catalog, after: Catalog
) -> Rendering:
    """What is new, and what the statements would have made if it had not been there."""
    old, declared = {item.identity: item for item in before}, program.elsewhere(session.home)
    names = {(each.schema, each.name): each.condition for each in declared}
    extensions = {each.name for each in declared if each.kind == "extension"}
    ordinary = [item for item in after if item.type not in _MADE_ONCE]
    # A host's table that the statements make the child of another goes with its new parent.
    found = {
        item.identity: item
        for item in ordinary
        if item.identity in old
        if _place(item) in names or item.parents != old[item.identity].parents
    }
    hosts = {item.key for item in found.values() if item.type in ("table", "view")}
    made = [
        item
        for item in ordinary
        if item.identity not in old or item.table in hosts or item.identity in found
    ]
    # Those that an extension brings along are not the layout's, and may be there already.
    used = {item.schema for item in made}
    made += (
        item
        for item in after
        if (item.type == "extension" and item.name in extensions)
        or (item.type == "schema" and item.name in program.schemas)
        or (item.type == "schema" and item.name in used and item.identity not in old)
        or (item.type == "default privileges" and item != old.get(item.identity))
    )
    objects = objects_of(facts_of(privileges.as_rendered(session, program, made)), session.made)
    assumed = tuple(label(o) for o in found.values() if names.get(_place(o)) == IF_MISSING)
    altered, ours = _subjects(session, program, "ALTER"), {item.identity for item in made}
    theirs = [
        item
        for item in after
        if item.schema and item.identity in old and item.identity not in ours
        if _place(item) in altered or _essence(item) != _essence(old[item.identity])
    ]
    unchecked = tuple(_unchecked(session, program, objects, theirs))
    return Rendering(
        objects,
        session.version,
        unchecked=unchecked,
        extra_schemas=extra_schemas_of(objects),
        assumed=assumed,
    )


def _subjects(
    session: PostgresSession, program: PostgresProgram, *verbs: str
) -> set[tuple[str, str]]:
    """The schema and name of each object outside the home schema that such statements name."""
    heads = (s.head for s in program.statements if s.verb in verbs and not is_about_privileges(s))
    elsewhere = (head for head in heads if head.schema not in ("", session.home))
    return {(head.schema, head.key) for head in elsewhere if not head.schema.startswith("pg_")}


def _unchecked(
    session: PostgresSession, program: PostgresProgram, made: Catalog, theirs: Catalog
) -> Iterator[str]:
    yield from program.never_compared
    for item in made:
        if item.facts[0].kind == "presence":
            yield f"{item.type} {item.name}: only its presence is compared"
    for item in theirs:
        yield f"{label(item)}: the statements change it, but it is not theirs"
    if not made and any(map(is_about_privileges, program.statements)):
        yield "privileges, which are all that the statements set"
    if "grants" not in program.also:
        for statement in program.statements:
            if statement.verb == "ALTER" and {"DEFAULT", "PRIVILEGES", "REVOKE"} <= statement.words:
                yield "default privileges"
                break
        for statement in filter(revokes_unseen, program.statements):
            if grants_in(statement) is None:
                yield f"what the block at {statement.location} revokes"
    if "grants" in program.also or program.revokes:
        yield from (f"privileges on {each}" for each in sorted(_not_ours(session, program, made)))


def _not_ours(session: PostgresSession, program: PostgresProgram, made: Catalog) -> set[str]:
    """The subjects of those GRANTs and REVOKEs that would be compared if they were the layout's."""
    home = session.home
    own = {f"schema {name}" for name in program.own_schemas(home)}
    own |= {f"foreign server {item.name}" for item in made if item.type == "server"}
    own |= {label(item) for item in made if item.type == "foreign data wrapper"}
    # A name may have been changed since, and an identity column's sequence is no object.
    places = {_place(item) for item in made} | {(d.schema, d.name) for d in program.declared}
    sequences = {
        POSTGRES.tokens(fact.text.rpartition(" FROM ")[0])[-1].key
        for fact in facts_of(made)
        if fact.kind == REVOKED and "SEQUENCE " in fact.columns[0]
    }
    names = {"", *sequences, *(name for _, name in places)}
    schemas = {"", home, *(schema for schema, _ in places)}
    subjects = set()
    for grant in (g for each in program.statements for g in grants_in(each) or ()):
        if grant.is_default or (program.revokes and not grant.is_revoke):
            continue
        subject = " ".join(map(spelling, grant.subject))
        if subject.startswith(_NOT_OURS_TO_GRANT):
            subjects.add(subject)
        elif any(schema not in schemas or name not in names for schema, name in grant.objects):
            subjects.add(text_of(grant.subject))
    return subjects - own


def _place(item: Object) -> tuple[str, str]:
    return item.schema, item.facts[0].name


def _is_harmed(before: Object, after: Object | None) -> bool:
    """Outside the home schema, statements may change a host's object, but drop no part of it."""
    if after is None:
        return True
    if not before.schema:
        return _essence(after) != _essence(before)
    had, has = ({fact.label for fact in o.facts if is_constraint(fact)} for o in (before, after))
    return not had <= has


def _essence(item: Object) -> object:
    facts = [
        fact for fact in item.facts if not (fact.is_privilege or fact.kind == REPLICA_IDENTITY)
    ]
    return item.sql, set(facts)  # they come in any order


def _wait_for_others(session: PostgresSession, program: PostgresProgram) -> None:
    """Stores that share a schema or an extension take turns, for as long as there is anything to
    create. Two who did so at once would both find it missing."""
    extra_schemas = program.extra_schemas(session.home)
    session.widen(extra_schemas)
    if not (shared := sorted(extra_schemas - {PRIVILEGES})):
        return
    with suppress(_TakeBackError), session.transaction(keep=True):
        for schema in shared:
            session.take_lock("pg_advisory_xact_lock", schema)
        there = set(map(_place, _read(session)))
        if all(
            (each.schema, each.name) in there
            and (each.condition == IF_MISSING or each.kind in _MADE_ONCE)
            for each in program.elsewhere(session.home)
        ):
            raise _TakeBackError


def _require_home(session: PostgresSession, program: PostgresProgram) -> None:
    """A dump of `public` names that schema throughout, and would leave this store empty."""
    home = session.home
    in_public = (e for e in program.elsewhere(home) if e.schema == "public" and e.kind == "table")
    if any(in_public) and not program.is_at_home(home):
        raise program.invalid(
            f'the statements are for schema "public", but the store is schema "{home}". '
            "Leave the schema out of them, or choose it with --schema public (schema= in Python)."
        )


def _require_schema(session: PostgresSession, program: PostgresProgram) -> None:
    if session.options.schema or session.schema in program.schemas:
        provide(session, [session.schema])
    elif session.value(_IS_MISSING, [session.schema]):
        raise unavailable(session.label, f'it has no schema "{session.schema}"')
