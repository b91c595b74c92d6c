"""Privileges, comments and settings. Most are not compared, and a drop takes them all along."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from layout.engines.ddl import Change, Doubt, Stage
from layout.engines.postgres.catalog.definitions import (
    OF_PRIVILEGES,
    PRIVILEGE_KINDS,
    REPLICA_IDENTITY,
    REVOKED,
    Fact,
    facts_from,
    privileges_among,
)
from layout.engines.postgres.catalog.inspect import privilege_rows
from layout.engines.postgres.catalog.revocations import THE_OWNER, Held, holdings_in
from layout.engines.postgres.ddl.lookups import bare
from layout.engines.postgres.statement import is_about_privileges, is_about_roles, spelled
from layout.engines.program import Program, added
from layout.model.catalog import Catalog, Object
from layout.model.change.alteration import Alteration
from layout.model.text import fold

if TYPE_CHECKING:
    from layout.engines.postgres.ddl.plan import Ddl

KINDS = (*PRIVILEGE_KINDS, REPLICA_IDENTITY)

_ROLES = "SELECT quote_ident(rolname) FROM pg_catalog.pg_roles"
_GRANT = re.compile(r"(.*?)(GRANT|REVOKE) (.*) (?:TO|FROM) (.*?)(?: WITH GRANT OPTION)?", re.DOTALL)
_MAY_SEED = re.compile(r"(?is)do\b.*\binsert\s+into\b")
_SETTING = re.compile(
    r"comment on |security label |alter (?:table|index|materialized view) [^,]* "
    r"(?:replica identity|cluster on|set (?:statistics|storage|compression|\())"
)


def undoing(grant: str) -> str:
    found = _GRANT.fullmatch(grant)
    assert found is not None
    head, verb, what, role = found.groups()
    return (
        f"{head}REVOKE {what} FROM {role}" if verb == "GRANT" else f"{head}GRANT {what} TO {role}"
    )


def of_new(ddl: Ddl, item: Object) -> Iterator[Change]:
    """Those that are compared. Whoever runs the step owns what it creates."""
    for fact in privileges_among(item.facts):
        if fact.kind == REVOKED:  # `uncompared` has these
            continue
        if fact.kind != "owner" or fact.label not in ("CURRENT_ROLE", _runner(ddl)):
            yield Change(Stage.FINISH, fact.text)


def _runner(ddl: Ddl) -> str:
    return str(ddl.session.value("SELECT quote_ident(current_user)"))


def altered(ddl: Ddl, change: Alteration) -> Iterator[Change]:
    for clause in (each for each in change.lost if each.kind == "privileges"):
        # What someone has set in a store goes only with consent, unless it opened it to everyone.
        is_open = clause.text.endswith(" TO PUBLIC")
        doubts = []
        if ddl.is_repair and not is_open:
            text = f"this is undone: {clause.text}"
            doubts.append(Doubt(text, change.old.name, always_needs_consent=True))
        yield Change(Stage.FINISH, undoing(clause.text), doubts)
    for clause in change.gained:
        # A draft has the author's own statement for a replica identity.
        is_setting = clause.kind == REPLICA_IDENTITY and ddl.is_repair
        if is_setting or clause.kind in OF_PRIVILEGES.values():
            yield Change(Stage.FINISH, clause.text)


def uncompared(ddl: Ddl, earlier: Program | None, created: Catalog) -> Iterator[Change]:
    """The author's own statements, and then whatever they leave to be revoked."""
    changes = list(_authors(ddl, earlier, created))
    yield from changes
    revokes = [ddl.mentions(each.sql) for each in changes if each.sql[:6].upper() == "REVOKE"]

    def is_written(fact: Fact) -> bool:
        names = {fold(fact.name), fold(fact.label.strip('"'))}
        privilege = {"all", fold(fact.columns[0].split()[0])}
        return any(names <= words and privilege & words for words in revokes)

    revoked = (fact for item in ddl.new.values() for fact in item.facts if fact.kind == REVOKED)
    wanted = [fact for fact in revoked if not is_written(fact)]
    yield from (Change(Stage.FINISH, sql) for sql in _revoking(ddl, wanted, created))


def _revoking(ddl: Ddl, wanted: list[Fact], created: Catalog) -> Iterator[str]:
    if not wanted:
        return
    holdings = holdings_in(facts_from(privilege_rows(ddl.session)))
    for item in created:
        holdings.pop(item.identity, None)
    roles = {"PUBLIC", THE_OWNER, *(role for (role,) in ddl.session.run(_ROLES))}
    offences: dict[tuple[str, str], set[Held]] = {}
    for fact in wanted:
        found = holdings[fact.identity].offences(fact) if fact.identity in holdings else None
        if found and ddl.is_repair:
            offences.setdefault(fact.identity, set()).update(found)
        elif found or (found is None and fact.label in roles):
            yield from (fact.text, *fact.columns[1:])
    for identity, held in offences.items():
        yield from holdings[identity].mending(held)


def _authors(ddl: Ddl, earlier: Program | None, created: Catalog) -> Iterator[Change]:
    """The statements that are new, and those that concern an object which is."""
    program, names = ddl.program, {fold(bare(item)) for item in created}
    new = {*added(earlier.statements, program.statements)} if earlier else set()
    if any(item.type in ("table", "view", "sequence", "function") for item in created):
        names.add("all")  # as in ALL TABLES IN SCHEMA
    for statement in program.statements:
        words = spelled(statement)
        is_compared = ("owners" if " owner to " in words else "grants") in ddl.also_compare
        is_grant = is_about_privileges(statement) and statement.verb not in ("SET", "RESET")
        is_unseen = _SETTING.match(words) or (is_grant and not is_compared)
        subject = words.partition(" on ")[2] or words
        if is_unseen and (statement in new or names & ddl.mentions(subject)):
            yield Change(Stage.FINISH, statement.sql)
        elif statement in new and is_about_roles(statement):
            yield Change(Stage.DETACH, statement.sql)
        elif statement in new and _MAY_SEED.match(statement.sql):
            text = f"the statement at {statement.location} may write rows"
            yield Change(Stage.FILL, statement.sql, [Doubt(text)])
