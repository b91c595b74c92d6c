"""What the statements revoke. A store has drift if it grants any of that again.

A rendering has a fact for each privilege that a role must not hold on an object. Its label is the
role, and its columns are the privilege and then the GRANTs that the statements leave on single
columns, which a REVOKE takes along. Its target is OWNER if the role was the owner.
A privilege on an identity column's sequence counts as one on the column: `SEQUENCE USAGE (id)`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from layout.engines.postgres.catalog.definitions import OF_IDENTITY, REVOKED, Fact

OWNER = "owner"
THE_OWNER = "CURRENT_USER"  # as a role
OPTION = "GRANT OPTION FOR "
_SEQUENCE = "SEQUENCE "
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

    @property
    def plain(self) -> Held:
        return self._replace(privilege=self.privilege.removeprefix(OPTION))


class Holdings:
    """Who may do what with one object, by the facts of its owner and its privileges."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        self._owner = owner = next(fact for fact in facts if fact.kind == "owner")
        subject = owner.text.removeprefix("ALTER ").removesuffix(f" OWNER TO {owner.label}")
        self._subject = re.sub(r"^SERVER ", "FOREIGN SERVER ", subject)
        self._kind, self.schema = subject.partition(" ")[0], owner.schema
        owners, everyones = _USUAL.get(self._kind, ((), ()))
        self.everyones = {Held("PUBLIC", each) for each in everyones}
        self.held = self.everyones | {Held(owner.label, each) for each in owners}
        self._sequences = {f.columns[0]: f.columns[1] for f in facts if f.kind == OF_IDENTITY}
        for fact in (each for each in facts if each.kind in ("privileges", OF_IDENTITY)):
            if fact.text.startswith("GRANT "):
                self.held.update(self._listed(fact))
            else:
                self.held.difference_update(self._listed(fact))

    def _listed(self, fact: Fact) -> Iterator[Held]:
        role, column = self._named(fact.label), fact.columns[0]
        listed = fact.text.replace(column, "").partition(" ON ")[0].partition(" ")[2]
        prefix = _SEQUENCE if fact.kind == OF_IDENTITY else ""
        for privilege in listed.split(", "):
            if privilege != "MAINTAIN":  # ALL includes it only from version 17 on
                yield Held(role, prefix + privilege, column)
                if fact.text.endswith(" WITH GRANT OPTION"):
                    yield Held(role, OPTION + prefix + privilege, column)

    def _named(self, role: str) -> str:
        return self._owner.label if role == THE_OWNER else role

    def possible(self, kind: str) -> list[tuple[str, str]]:
        """Each privilege, with its column, that default privileges on this kind can give here."""
        privileges = _USUAL.get(kind, ((), ()))[0]
        if kind == self._kind:
            return [(each, "") for each in privileges]
        columns = self._sequences if kind == "SEQUENCE" else {}
        return [(_SEQUENCE + each, column) for column in columns for each in privileges]

    def as_facts(self, revoked: Iterable[Held]) -> Iterator[Fact]:
        """Of those that nobody has granted again."""
        for each in sorted(set(revoked)):
            role = self._named(each.role)
            if not self.held.isdisjoint({Held(role, *each[1:]), Held(role, each.privilege)}):
                continue
            if _SEQUENCE in each.privilege and each.column not in self._sequences:
                continue
            left = [] if each.column else self._on_columns(role, each.privilege)
            yield self._owner._replace(
                kind=REVOKED,
                label=each.role,
                text=self._revoke(each),
                columns=(each.privilege + each.column, *map(self._grant, left)),
                target=OWNER if role == self._owner.label else "",
            )

    def offences(self, revoked: Fact) -> set[Held]:
        """What is held although this says that it must not be."""
        role, (said, *allowed) = self._named(revoked.label), revoked.columns
        if role == self._owner.label and revoked.target != OWNER:  # it has been given the object
            return set()
        privilege = said.partition(" (")[0]
        found = self.held & {Held(role, privilege, said[len(privilege) :]), Held(role, privilege)}
        if said == privilege:
            found |= {h for h in self._on_columns(role, privilege) if self._grant(h) not in allowed}
        return found

    def mending(self, offences: set[Held]) -> Iterator[str]:
        """The statements that take these away, and nothing else but what they were passed on as.
        Only its grantor can revoke a grant. So whoever may be that loses the grant option for a
        moment, and the owner grants again what goes with that."""
        rest = {h for h in self.held - offences if h.plain not in offences}
        options = {(OPTION + each.plain.privilege) for each in offences}
        grantors = {h for h in rest if h.privilege in options and h.role != self._owner.label}
        yield from (f"{self._revoke(each)} CASCADE" for each in sorted(offences | grantors))
        shaken = {each.plain.privilege for each in grantors}
        of_tables = {each.plain[:2] for each in offences if not each.column}
        for each in sorted(rest):
            went_along = each.column and each.plain[:2] in of_tables
            if went_along or (each.plain.privilege in shaken and each.role != self._owner.label):
                yield self._grant(each)

    def _on_columns(self, role: str, privilege: str) -> list[Held]:
        return sorted(each for each in self.held if each.column and each[:2] == (role, privilege))

    def _revoke(self, held: Held) -> str:
        return f"REVOKE {'' if held == held.plain else OPTION}{self._on(held)} FROM {held.role}"

    def _grant(self, held: Held) -> str:
        option = "" if held == held.plain else " WITH GRANT OPTION"
        return f"GRANT {self._on(held)} TO {held.role}{option}"

    def _on(self, held: Held) -> str:
        _, privilege, column = held.plain
        if privilege.startswith(_SEQUENCE):
            return f"{privilege.removeprefix(_SEQUENCE)} ON SEQUENCE {self._sequences[column]}"
        return f"{privilege}{column} ON {self._subject}"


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
