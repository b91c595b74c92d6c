"""A script that creates a store's objects, in whichever schema it is run."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from layout.engines.postgres import definitions
from layout.engines.postgres.facts import Fact, rendered
from layout.engines.postgres.objects import grouped
from layout.engines.postgres.session import Session
from layout.engines.protocol import WrongStoreError

_ATTACHED = ("index", "trigger", "rule", "policy")
_EXTENSIONS = """
SELECT 'CREATE EXTENSION IF NOT EXISTS ' || quote_ident(extname) FROM pg_catalog.pg_extension
WHERE extnamespace = to_regnamespace(quote_ident(%s)) ORDER BY oid
"""


def dump(session: Session, facts: list[Fact], unchecked: tuple[str, ...]) -> str:
    groups = list(grouped(facts).values())
    free = {group[0].key: group for group in groups if group[0].type not in _ATTACHED}
    attached = [group for group in groups if group[0].type in _ATTACHED]
    statements = [sql for (sql,) in session.run(_EXTENSIONS, [session.schema])]
    if any(fact.type in ("function", "procedure") for fact in facts):
        statements.append("SET check_function_bodies = off")  # bodies may name later objects
    statements += (definitions.creation(free[key]) for key in _in_order(session, list(free)))
    later = [sql for group in free.values() for sql in definitions.alterations(group)]
    keys = [sql for sql in later if " FOREIGN KEY (" in sql]  # these may need a unique index
    statements += (sql for sql in later if " FOREIGN KEY (" not in sql)
    for group in attached:
        statements += definitions.creation(group), *definitions.alterations(group)
    omitted = (item for item in unchecked if not item.startswith("extension "))
    notes = [f"-- Left out: {' '.join(item.split())}" for item in omitted]
    return "\n\n".join([*notes, *(f"{sql};" for sql in [*statements, *keys])]) + "\n"


def _in_order(session: Session, keys: list[str]) -> Iterator[str]:
    place = {key: index for index, key in enumerate(keys)}
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(keys, ()))
    for later, earlier in rendered(session, "dependencies.sql"):
        if later in place and earlier in place:
            sorter.add(later, earlier)
    try:
        sorter.prepare()
    except CycleError as error:
        raise WrongStoreError(
            f"{session.label}: {' and '.join(sorted(set(error.args[1])))} each need the other to "
            "exist first. Start the layout from the output of `pg_dump --schema-only` instead."
        ) from None
    while ready := sorted(sorter.get_ready(), key=place.__getitem__):
        yield from ready
        sorter.done(*ready)
