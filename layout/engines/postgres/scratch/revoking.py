"""Finding out what a layout's statements revoke.

A REVOKE of what a role did not hold leaves no trace, and on another server the role may hold it. So
each is tried out in a savepoint, as a GRANT to a role that every server has and nobody grants to.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from layout.engines.postgres.catalog.definitions import Fact, facts_from
from layout.engines.postgres.catalog.inspect import privilege_rows
from layout.engines.postgres.catalog.revocations import (
    OPTION,
    THE_OWNER,
    Held,
    Holdings,
    holdings_in,
)
from layout.engines.postgres.scratch.grant_syntax import RUNNER, Grant, grants_in
from layout.engines.postgres.session import PostgresSession
from layout.engines.postgres.statement import revokes_unseen
from layout.sql.statement import Statement
from layout.sql.tokens import Token

_STAND_IN = "pg_signal_backend"
_ROLE = "SELECT name, to_regrole(name) ISNULL FROM quote_ident(%s::name) name"
_COLUMNS = """
SELECT format(' (%%I)', attname), attnum FROM pg_catalog.pg_attribute
WHERE attrelid = split_part(%s::text, ':', 2)::oid AND attnum > 0 AND NOT attisdropped
"""
_OF_DEFAULTS = {"FUNCTIONS": "ROUTINE"}  # the others are the plurals of the kinds


class _Role(NamedTuple):
    name: str  # as facts have it
    is_missing: bool = False


class Revoking:
    """It is told of each statement. Reading privileges takes long, so REVOKEs wait to be tried
    together, for as long as their names keep their meaning."""

    def __init__(self, session: PostgresSession, attempt: Callable[[Statement], object]) -> None:
        self._session, self._attempt = session, attempt
        self._waiting: dict[_Role, list[tuple[Statement, Grant]]] = defaultdict(list)
        self._names: set[str] = set()  # that those have
        self._defaults: list[tuple[_Role, Grant]] = []
        self._roles: dict[str, _Role] = {}
        self._met: set[str] = set()
        # These two are by address, which outlasts a name.
        self._revoked: dict[str, set[Held]] = defaultdict(set)
        self._promised: dict[str, set[Held]] = defaultdict(set)  # granted to a missing role
        self._columns: dict[str, dict[str, int]] = {}  # the numbers of those that they name
        self._has_unseen = False

    def before(self, statement: Statement) -> None:
        keeps_names = statement.verb in ("CREATE", "COMMENT", "INSERT", "GRANT", "REVOKE") or (
            statement.verb == "ALTER" and statement.words.isdisjoint({"RENAME", "SCHEMA"})
        )
        is_routine = statement.verb == "CREATE" and statement.kind in ("function", "procedure")
        # Without its arguments, a routine's name may now be ambiguous.
        is_overloaded = is_routine and statement.head.key in self._names
        is_of_all = "all" in self._names and statement.verb not in ("GRANT", "REVOKE")
        if not keeps_names or is_overloaded or is_of_all:
            self._try_out()

    def after(self, statement: Statement) -> None:
        self._has_unseen |= revokes_unseen(statement)
        for grant in grants_in(statement) or ():
            roles = [r for r in map(self._role, grant.roles) if grant.is_revoke or r.is_missing]
            if roles and grant.is_default:
                self._try_out()
                self._holdings()  # what is there by now does not get this default
                self._defaults += ((role, grant) for role in roles)
            elif roles:
                self._names.update(token.key for token in grant.subject)
                for role in roles:
                    self._waiting[role].append((statement, grant))

    def facts(self) -> Iterator[Fact]:
        """After the last statement."""
        self._try_out()
        for address, holdings in self._holdings().items():
            holdings.held |= self._promised[address]
            unseen = holdings.everyones if self._has_unseen else set()
            yield from holdings.as_facts(self._revoked[address] | unseen)

    def _role(self, token: Token) -> _Role:
        if token.key == "public":
            return _Role("PUBLIC")
        if token.word in RUNNER:  # another role wherever the statements run
            return _Role(THE_OWNER)
        if token.key not in self._roles or self._roles[token.key].is_missing:
            self._roles[token.key] = _Role(*self._session.run(_ROLE, [token.key])[0])
        return self._roles[token.key]

    def _try_out(self) -> None:
        waiting, self._waiting, self._names = self._waiting, defaultdict(list), set()
        for role, grants in waiting.items():
            for is_of_option in False, True:
                opposites = [
                    statement.rewritten(grant.sql("GRANT", _STAND_IN))
                    for statement, grant in grants
                    if grant.is_revoke and grant.is_of_option == is_of_option
                ]
                for address, held in self._held_after(opposites, role):
                    if held.privilege.startswith(OPTION) == is_of_option:
                        self._note(address, held, is_revoked=True)
            if not all(grant.is_revoke for _, grant in grants):
                as_written = [
                    statement.rewritten(g.sql("REVOKE" if g.is_revoke else "GRANT", _STAND_IN))
                    for statement, g in grants
                ]
                for address, held in self._held_after(as_written, role):
                    self._note(address, held, is_revoked=False)

    def _held_after(self, statements: list[Statement], role: _Role) -> list[tuple[str, Held]]:
        if not statements:
            return []
        with self._session.transaction(keep=False):
            for statement in statements:
                self._attempt(statement)
            found = self._holdings()
        return [
            (address, held._replace(role=role.name))
            for address, holdings in found.items()
            for held in holdings.held
            if held.role == _STAND_IN
        ]

    def _note(self, address: str, held: Held, *, is_revoked: bool) -> None:
        if held.column and held.column not in self._columns.get(address, ()):
            self._columns[address] = dict(self._session.run(_COLUMNS, [address]))
        if is_revoked:
            self._revoked[address].add(held)
            self._promised[address].discard(held)
        else:
            self._promised[address].add(held)

    def _holdings(self) -> dict[str, Holdings]:
        """It also takes note of the objects that are new, and of renamed columns."""
        rows = privilege_rows(self._session)
        facts = facts_from(rows)
        addresses = {fact.identity: row[-1] for fact, row in zip(facts, rows, strict=True)}
        found = {addresses[identity]: each for identity, each in holdings_in(facts).items()}
        for address in self._columns:
            self._follow_columns(address)
        for address in found.keys() - self._met:
            self._apply_defaults(address, found[address])
        self._met.update(found)
        return found

    def _follow_columns(self, address: str) -> None:
        was = self._columns[address]
        now: dict[str, int] = dict(self._session.run(_COLUMNS, [address]))
        names = {number: name for name, number in now.items()}
        renamed = {"": "", **{old: names[number] for old, number in was.items() if number in names}}
        for noted in self._revoked, self._promised:
            kept = (held for held in noted[address] if held.column in renamed)
            noted[address] = {held._replace(column=renamed[held.column]) for held in kept}
        self._columns[address] = now

    def _apply_defaults(self, address: str, holdings: Holdings) -> None:
        for role, grant in self._defaults:
            if grant.schemas and (holdings.schema or self._session.home) not in grant.schemas:
                continue
            plural, listed = grant.subject[0].word, {token.word for token in grant.privileges}
            for privilege, column in holdings.possible(_OF_DEFAULTS.get(plural, plural[:-1])):
                if listed.isdisjoint({"ALL", privilege.split()[-1]}):
                    continue
                if grant.is_of_option:
                    held = Held(role.name, OPTION + privilege, column)
                    self._note(address, held, is_revoked=grant.is_revoke)
                if not (grant.is_of_option and grant.is_revoke):
                    held = Held(role.name, privilege, column)
                    self._note(address, held, is_revoked=grant.is_revoke)
