"""Finding out what a layout's statements revoke.

A REVOKE of what a role did not hold leaves no trace, and on another server the role may hold it. So
each is tried out in a savepoint, after the GRANT that is its opposite.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

from layout.engines.postgres.catalog.definitions import Fact, facts_from
from layout.engines.postgres.catalog.inspect import privilege_rows
from layout.engines.postgres.catalog.revocations import Held, Holdings, holdings_in
from layout.engines.postgres.session import PostgresSession
from layout.engines.postgres.statement import revokes_unseen
from layout.sql.dialects import POSTGRES
from layout.sql.statement import Statement
from layout.sql.tokens import find

_AFTER_ROLES = ("GRANTED", "CASCADE", "RESTRICT")


class Revoking:
    """It is told of each statement. Reading privileges takes long, so REVOKEs wait to be tried
    together, for as long as their names keep their meaning."""

    def __init__(self, session: PostgresSession, attempt: Callable[[Statement], object]) -> None:
        self._session, self._attempt = session, attempt
        self._waiting: list[Statement] = []
        self._revoked: dict[str, set[Held]] = defaultdict(set)  # by address, which outlasts a name
        self._has_unseen = False

    def before(self, statement: Statement) -> None:
        keeps_names = statement.verb in ("CREATE", "COMMENT", "INSERT", "GRANT", "REVOKE") or (
            statement.verb == "ALTER" and statement.words.isdisjoint({"RENAME", "SCHEMA"})
        )
        is_of_all = any("ALL" in each.words and "IN" in each.words for each in self._waiting[-1:])
        if not keeps_names or is_of_all:
            self._try_out()
        elif (statement.verb, statement.kind) in (("CREATE", "function"), ("CREATE", "procedure")):
            name = statement.head.key  # without its arguments, that may now be ambiguous
            if any(token.key == name for each in self._waiting for token in each.tokens):
                self._try_out()

    def after(self, statement: Statement) -> None:
        self._has_unseen |= revokes_unseen(statement)
        if statement.verb == "REVOKE" and "ON" in statement.words:
            self._waiting.append(statement)

    def facts(self) -> Iterator[Fact]:
        """After the last statement."""
        self._try_out()
        for address, holdings in self._holdings().items():
            unseen = holdings.everyones if self._has_unseen else set()
            yield from holdings.as_facts(self._revoked[address] | unseen)

    def _try_out(self) -> None:
        if not (waiting := self._waiting):
            return
        self._waiting = []
        with self._session.transaction(keep=False):
            for statement in waiting:
                self._attempt(_opposite(statement))
            granted = self._holdings()
            for statement in waiting:
                self._attempt(statement)
            left = self._holdings()
        # CURRENT_USER is another role wherever the statements run.
        named = {"PUBLIC", *(token.key for each in waiting for token in each.tokens)}
        for address, holdings in granted.items():
            gone = holdings.held - left[address].held
            self._revoked[address] |= {each for each in gone if _key_of(each.role) in named}

    def _holdings(self) -> dict[str, Holdings]:
        rows = privilege_rows(self._session)
        facts = facts_from(rows)
        addresses = {fact.identity: row[-1] for fact, row in zip(facts, rows, strict=True)}
        return {addresses[identity]: each for identity, each in holdings_in(facts).items()}


def _key_of(role: str) -> str:
    return role if role == "PUBLIC" else POSTGRES.tokens(role)[0].key


def _opposite(revoke: Statement) -> Statement:
    tokens, sql = revoke.tokens, revoke.sql
    is_of_option = tokens[1].word == "GRANT"
    first, source = tokens[4 if is_of_option else 1], tokens[find(tokens, "FROM")]
    ending = (t.start for t in tokens if t.start > source.start and t.word in _AFTER_ROLES)
    roles = sql[source.end : next(ending, len(sql))]
    option = " WITH GRANT OPTION" if is_of_option else ""
    return revoke.rewritten(f"GRANT {sql[first.start : source.start]} TO {roles}{option}")
