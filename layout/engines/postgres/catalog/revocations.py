"""What the statements revoke. A store has drift if it grants any of that again.

A rendering has a fact for each privilege that a role must not hold on an object. Its label is the
role, and its columns are the privilege and then the GRANTs that the statements leave on single
columns, which a REVOKE takes along. Its target is OWNER if the role was the owner.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from layout.engines.postgres.catalog.definitions import REVOKED, Fact

OWNER = "owner"
_OPTION = "GRANT OPTION FOR "
_OF_A_TABLE = ("SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "REFERENCES", "TRIGGER")
# By the word for a kind of object: what its owner holds at first, and what everyone does.
_USUAL = {
    "TABLE": (_OF_A_TABLE, ()),
    "SEQUENCE": (("SELECT", "UPDATE", "USAGE"), ()),
    "ROUTINE": (("EXECUTE",), ("EXECUTE",)),
    "TYPE": (("USAGE",), ("USAGE",)),
    "SCHEMA": (("CREATE", "USAGE"), ()),
}


class Held(NamedTuple):
    role: str
    privilege: str
    column: str = ""  # as it follows the privilege in SQL


class Holdings:
    """Who may do what with one object, by the facts of its owner and its privileges."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        self._owner = owner = next(fact for fact in facts if fact.kind == "owner")
        subject = owner.text.removeprefix("ALTER ").removesuffix(f" OWNER TO {owner.label}")
        self._subject = re.sub(r"^SERVER ", "FOREIGN SERVER ", subject)
        owners, everyones = _USUAL.get(subject.partition(" ")[0], ((), ()))
        self.everyones = {Held("PUBLIC", each) for each in everyones}
        self.held = self.everyones | {Held(owner.label, each) for each in owners}
        for fact in (each for each in facts if each.kind == "privileges"):
            if fact.text.startswith("GRANT "):
                self.held.update(self._listed(fact))
            else:
                self.held.difference_update(self._listed(fact))

    def _listed(self, fact: Fact) -> Iterator[Held]:
        role = self._owner.label if fact.label == "CURRENT_USER" else fact.label
        (column,) = fact.columns
        listed = fact.text.replace(column, "").partition(" ON ")[0].partition(" ")[2]
        for privilege in listed.split(", "):
            if privilege != "MAINTAIN":  # ALL includes it only from version 17 on
                yield Held(role, privilege, column)
                if fact.text.endswith(" WITH GRANT OPTION"):
                    yield Held(role, _OPTION + privilege, column)

    def as_facts(self, revoked: Iterable[Held]) -> Iterator[Fact]:
        """Of those that nobody has granted again."""
        for role, privilege, column in sorted(set(revoked) - self.held):
            yield self._owner._replace(
                kind=REVOKED,
                label=role,
                text=f"REVOKE {privilege}{column} ON {self._subject} FROM {role}",
                columns=(privilege + column, *self._on_columns(role, privilege + column)),
                target=OWNER if role == self._owner.label else "",
            )

    def keeps_to(self, revoked: Fact) -> bool:
        role, (privilege, *allowed) = revoked.label, revoked.columns
        if role == self._owner.label and revoked.target != OWNER:  # it has been given the object
            return True
        is_held = any((h.role, h.privilege + h.column) == (role, privilege) for h in self.held)
        return not is_held and set(self._on_columns(role, privilege)) <= set(allowed)

    def _on_columns(self, role: str, privilege: str) -> Iterator[str]:
        for each in sorted(self.held):
            if each.column and (each.role, each.privilege) == (role, privilege):
                option = " WITH GRANT OPTION" if privilege.startswith(_OPTION) else ""
                granted = privilege.removeprefix(_OPTION) + each.column
                yield f"GRANT {granted} ON {self._subject} TO {role}{option}"


def holdings_in(facts: Iterable[Fact]) -> dict[tuple[str, str], Holdings]:
    """By identity, of each object that has an owner."""
    grouped: dict[tuple[str, str], list[Fact]] = {}
    for fact in facts:
        if fact.is_privilege:
            grouped.setdefault(fact.identity, []).append(fact)
    return {
        identity: Holdings(its)
        for identity, its in grouped.items()
        if any(fact.kind == "owner" for fact in its)
    }
