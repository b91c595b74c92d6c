"""A session's objects, and what each of them needs."""

from __future__ import annotations

from typing import NamedTuple

from layout.engines.postgres.catalog.definitions import facts_from, objects_of
from layout.engines.postgres.catalog.inspect import fact_rows, query_in
from layout.engines.postgres.session import PostgresSession


class Need(NamedTuple):
    later: str
    earlier: str
    clause: str | None  # DEFAULT, CHECK or FOREIGN KEY, if only such a clause has the need


class Graph:
    """By address, which is a catalog's id and that of a row in it."""

    def __init__(self, session: PostgresSession) -> None:
        rows = fact_rows(session)
        facts = facts_from(rows)
        self.objects = objects_of(facts)
        self.addresses = {fact.identity: row[-1] for fact, row in zip(facts, rows, strict=True)}
        self.known = set(self.addresses.values())
        edges = session.run(query_in("dependencies"))
        self._wholes: dict[str, str] = {}
        for part, whole, how, _ in sorted(edges, key=lambda edge: "eian".index(edge[2])):
            if how != "n" and part != whole:  # a partition key depends on its own table
                self._wholes.setdefault(part, whole)
            if how == "i" and part in self.known and whole not in self.known:
                self._wholes[whole] = part  # a composite type goes by its relation
        needs = (
            Need(self._whole(part), self._whole(other), clause)
            for part, other, how, clause in edges
            if how == "n"
        )
        self.needs = {need for need in needs if need.later != need.earlier}

    def _whole(self, address: str) -> str:
        """The object of which this is a part: the table of a default, the extension of a type."""
        passed: set[str] = set()
        while address not in self.known and address in self._wholes and address not in passed:
            passed.add(address)
            address = self._wholes[address]
        return address
