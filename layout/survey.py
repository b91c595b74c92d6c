"""Everything that a verdict needs from a store, read in one consistent view."""

from typing import NamedTuple

from layout import marker
from layout.catalog import Catalog
from layout.engines.protocol import Row, Store, UnfitStoreError
from layout.header import Header, NewerHeaderError, from_row
from layout.marker import Marker
from layout.source import Layout


class Survey(NamedTuple):
    header: Header | None
    neighbours: list[Header]  # the headers of other layouts in the store
    inventory: Catalog | None  # None if digests already show that the objects match
    marker: Marker | None
    retired: list[str]
    foreign_mark: str | None
    unchecked: tuple[str, ...]


def take_survey(store: Store, layout: Layout) -> Survey:
    with store.reading():
        neighbours = read_headers(store)
        header = neighbours.pop(layout.name, None)
        inventory = None if header and store.vouches(layout, header) else store.inventory()
        is_bare = not (header or neighbours or inventory)
        return Survey(
            header,
            list(neighbours.values()),
            inventory,
            _marker(store.marker(layout.version_query)) if layout.version_query else None,
            [name for name in layout.retired if store.holds(name)],
            store.foreign_mark(layout) if is_bare else None,
            store.unchecked(layout),
        )


def read_headers(store: Store) -> dict[str, Header]:
    try:
        headers = [from_row(row) for row in store.header_rows()]
    except NewerHeaderError as error:
        raise UnfitStoreError("header-format", str(error)) from None
    except ValueError as error:
        raise UnfitStoreError("bad-header", str(error)) from None
    by_name = {header.name: header for header in headers}
    if len(by_name) < len(headers):
        raise UnfitStoreError("bad-header", "the header has two rows for one layout")
    return by_name


def _marker(row: Row | None) -> Marker | None:
    try:
        return marker.from_row(row)
    except ValueError as error:
        raise UnfitStoreError("bad-header", str(error)) from None
