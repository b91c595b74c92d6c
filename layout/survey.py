"""Everything that a verdict needs from a store, read in one consistent view."""

from typing import NamedTuple

from layout.catalog import Catalog
from layout.engines.protocol import Row, Store, UnfitStoreError
from layout.header import Header, NewerHeaderError, from_row
from layout.source import Layout


class Marker(NamedTuple):
    """What `version_query` says."""

    version: int
    record_format: str | None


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
    if not row or row[0] is None:
        return None
    digits = _text(row[0]).strip()
    if not (digits.isascii() and digits.isdigit() and len(digits) < 20):
        raise UnfitStoreError("bad-header", f"version_query gives {row[0]!r:.60}, not a version")
    record_format = _text(row[1]) if len(row) > 1 and row[1] is not None else None
    return Marker(int(digits), record_format) if int(digits) else None


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
