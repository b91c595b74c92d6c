"""One consistent look at a store, on an engine that has no snapshot of its schema."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from layout.catalog import Catalog, Object
from layout.claims import Claim
from layout.engines.mysql import failures, headers, inventory, sight
from layout.engines.mysql.inventory import COMPARED, HIDDEN
from layout.engines.mysql.session import Session
from layout.engines.protocol import Row, UnfitStoreError
from layout.header import Header, from_row

_ATTEMPTS = 20


class View:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._unfit: UnfitStoreError | None = None
        self._hidden_types = sight.hidden_types(session)
        # Whoever changes the objects changes the header's state before, and again after.
        self._rows = self._read_header()
        for _ in range(_ATTEMPTS):
            self._objects = inventory.read(session)
            before, self._rows = self._rows, self._read_header()
            if [row[:5] for row in before] == [row[:5] for row in self._rows]:
                break
        else:
            raise failures.unavailable(session.label, "it kept changing while it was read")
        self.inventory = [item for item in self._objects if item.type in COMPARED]

    def _read_header(self) -> list[Row]:
        try:
            return headers.read(self._session) or []
        except UnfitStoreError as unfit:  # a diff or a dump does not mind
            self._unfit = unfit
            return []

    def header_rows(self) -> list[Row]:
        if self._unfit:
            raise self._unfit
        return self._rows

    def header(self, name: str) -> Header | None:
        with suppress(ValueError):
            return next((from_row(row) for row in self._rows if row[0] == name), None)
        return None

    def holds(self, name: str) -> bool:
        from layout.engines.mysql.tables import parse

        tables = {item.name.lower(): item for item in self.inventory if item.type == "table"}
        owner, _, column = name.lower().rpartition(".")
        if (table := tables.get(owner)) is None or table.sql == HIDDEN:
            return name.lower() in tables
        return any(each.key == column for each in parse(table, self._session.key)[0].columns)

    def visible(self, expected: Catalog) -> list[Object]:
        """Those of the objects that this user would see if they were there."""
        present = {item.identity for item in self.inventory}
        return [item for item in expected if item.identity in present or self._is_missing(item)]

    def _is_missing(self, item: Object) -> bool:
        if item.type not in self._hidden_types:
            return True
        # Asked for by name, the server says "denied" or "no such table". Not so for the rest.
        is_relation = item.type in ("table", "view", "sequence")
        return is_relation and inventory.definition(self._session, "table", item.name) is None

    def shows_exactly(self, expected: Catalog, claim: Claim) -> bool:
        wanted = {item.identity: item for item in self.visible(expected)}
        found = claim.select(self.inventory)
        return len(found) == len(wanted) and all(
            item.identity in wanted and (item.sql == HIDDEN or item == wanted[item.identity])
            for item in found
        )

    def unchecked(self, ignore: tuple[str, ...] = (), unknown: Catalog = ()) -> Iterator[str]:
        """`unknown` has the objects whose expected definition was never seen."""
        for privilege in dict.fromkeys(self._hidden_types.values()):
            kinds = [
                f"{kind}s" for kind, needed in self._hidden_types.items() if needed == privilege
            ]
            yield f"{', '.join(kinds)} that are hidden without {privilege} on the database"
        for item in Claim(None, ignore=ignore).select(self._objects):
            if item.type not in COMPARED:
                yield f"{item.type} {item.name}: {item.type}s are not compared"
            elif item.sql == HIDDEN:
                yield f"{item.type} {item.name}: its definition is hidden from this user"
            elif any(item.identity == other.identity for other in unknown):
                yield f"{item.type} {item.name}: its definition was hidden from whoever made it"
