"""Digests of objects, columns and clauses, by which a header can say what a layout declares
without showing it."""

from collections.abc import Collection, Iterator

from layout.model.catalog import Catalog, Clause, Column, Object
from layout.model.header import digest


def digests_of(catalog: Catalog) -> list[str]:
    found = {_digest(item, item) for item in catalog}
    found |= {_digest(item, column) for item in catalog for column in item.columns}
    found |= {_digest(item, clause) for item in catalog for clause in item.clauses}
    return sorted(found)


def only_with(catalog: Catalog, digests: Collection[str]) -> Iterator[Object]:
    """A detailed catalog, less whatever has none of these digests."""
    for item in catalog:
        if _digest(item, item) in digests:
            columns = tuple(each for each in item.columns if _digest(item, each) in digests)
            clauses = tuple(each for each in item.clauses if _digest(item, each) in digests)
            yield item._replace(columns=columns, clauses=clauses)


def _digest(item: Object, part: Object | Column | Clause) -> str:
    """Of a body it tells nothing, so that no secret in one can be guessed."""
    said: tuple[str, ...] = ()
    if isinstance(part, Column):
        said = (part.key,)
    elif isinstance(part, Clause) and item.type == "table":
        said = part.kind, part.meaning
    return digest([ascii((item.identity, said)).encode()])[:12]
