"""GRANT and REVOKE, taken apart: on their own, in ALTER DEFAULT PRIVILEGES, and in a DO block."""

from __future__ import annotations

from typing import NamedTuple

from layout.engines.postgres.statement import body_of, content_of, sets_own_defaults
from layout.sql.dialects import POSTGRES
from layout.sql.statement import Statement
from layout.sql.tokens import STRING, Token, Tokens, at, find, split, text_of

RUNNER = ("CURRENT_USER", "CURRENT_ROLE", "SESSION_USER")
_VERBS = ("GRANT", "REVOKE")
_OF_ROLES = {"PG_ROLES", "PG_USER", "PG_AUTHID", "TO_REGROLE"}
_OTHER_CONTROL = {"ELSE", "ELSIF", "ELSEIF", "CASE", "LOOP", "RETURN", "EXIT"}


class Grant(NamedTuple):
    is_revoke: bool
    is_of_option: bool
    privileges: Tokens
    subject: Tokens  # all that follows ON
    roles: list[Token]
    is_default: bool = False
    schemas: tuple[str, ...] = ()  # that a default is limited to

    def sql(self, verb: str, role: str) -> str:
        said = f"{text_of(self.privileges)} ON {text_of(self.subject)}"
        if verb == "GRANT":
            return f"GRANT {said} TO {role}{' WITH GRANT OPTION' if self.is_of_option else ''}"
        return f"REVOKE {'GRANT OPTION FOR ' if self.is_of_option else ''}{said} FROM {role}"

    @property
    def objects(self) -> list[tuple[str, str]]:
        """The schema, if it is written, and the name of each. For ALL ... IN SCHEMA, no name."""
        if self.subject[0].word == "ALL":
            return [(each[-1].key, "") for each in split(self.subject)]
        names = (each[: find(each, "(")] for each in split(self.subject))
        return [(n[-3].key if at(n, len(n) - 2).word == "." else "", n[-1].key) for n in names]


def grants_in(statement: Statement) -> list[Grant] | None:
    """None for a block in which it cannot be told what is granted and revoked."""
    if statement.verb == "DO":
        return _in_block(body_of(statement.tokens))
    if statement.verb in _VERBS:
        return _parsed(statement.tokens)
    if not sets_own_defaults(statement):
        return []
    start = find(statement.tokens, *_VERBS)
    schemas = tuple(each[-1].key for each in split(statement.tokens[3:start]))
    found = _parsed(statement.tokens[start:])
    return [each._replace(is_default=True, schemas=schemas) for each in found]


def _parsed(tokens: Tokens) -> list[Grant]:
    """Empty for a role's membership in another."""
    is_revoke, on = tokens[0].word == "REVOKE", find(tokens, "ON")
    to = find(tokens, "FROM" if is_revoke else "TO")
    if not on + 1 < to < len(tokens):
        return []
    rest = tokens[to + 1 :]
    end = find(rest, "WITH", "GRANTED", "CASCADE", "RESTRICT")
    is_of_option = tokens[1].word == "GRANT" or at(rest, end).word == "WITH"
    privileges = tokens[4 if tokens[1].word == "GRANT" else 1 : on]
    roles = [each[-1] for each in split(rest[:end])]
    return [Grant(is_revoke, is_of_option, privileges, tokens[on + 1 : to], roles)]


def _in_block(body: Tokens) -> list[Grant] | None:
    """Its conditions may ask only about roles, which each server has its own of."""
    grants: list[Grant] = []
    for part in split(body, ";"):
        if at(part, len(part) - 2).word == "EXECUTE" and part[-1].kind == STRING:
            part = [*part[:-2], *POSTGRES.tokens(content_of(part[-1]).rstrip("; "))]
        start = find(part, *_VERBS)
        head = {token.word for token in part[:start]}
        is_condition = "THEN" in head and "IF" in head
        is_dynamic = any(t.kind == STRING and _names_verb(t.text) for t in part)
        is_other = head & _OTHER_CONTROL or (is_condition and not head & _OF_ROLES)
        if is_other or is_dynamic or (start < len(part) and "ALTER" in head):
            return None
        if start < len(part):
            grants += _parsed(part[start:])
    return grants


def _names_verb(text: str) -> bool:
    return any(verb in text.upper() for verb in _VERBS)
