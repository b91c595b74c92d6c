"""What statements ask of stored values, other than by a table's own constraints."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from layout.engines.ddl import Hazard, Risk
from layout.engines.postgres.ddl import counters, lookups
from layout.engines.postgres.ddl.kinds import types
from layout.engines.postgres.statement import spelled
from layout.model.catalog import Catalog
from layout.model.change.grouping import grouped
from layout.model.text import fold
from layout.sql.statement import Statement

if TYPE_CHECKING:
    from layout.engines.postgres.ddl.plan import Ddl

_STRICTER_DOMAIN = r"alter domain .* (set not null$|add (?!.* not valid$))"


def among(ddl: Ddl, step: Sequence[Statement]) -> Iterator[Hazard]:
    staying = (item for item in ddl.old.values() if item.identity in ddl.new)
    by_name = grouped(staying, lambda item: [fold(lookups.bare(item))])
    for statement in step:
        named = [
            item for name in sorted(ddl.mentions(statement.sql)) for item in by_name.get(name, ())
        ]
        for name, why in _demands(ddl, statement, named):
            yield Hazard(Risk.DEPENDS_ON_ROWS, name, why, statement)


def _demands(ddl: Ddl, statement: Statement, named: Catalog) -> Iterator[tuple[str, str]]:
    words = spelled(statement)
    if words.startswith("create unique index "):
        for view in ddl.new.of_type("view"):
            for index in ddl.new.attached_to(view.key):
                if index.type == "index" and lookups.bare(index) == statement.head.key:
                    yield view.name, f"a row may break unique index {index.name}"
    for old in named:
        new = ddl.new[old.identity]
        if old.type == "domain" and re.match(_STRICTER_DOMAIN, words):
            yield old.name, "a stored value may break the domain's new constraint"
        elif old.type == "enum" and re.match("alter table .* type ", words):
            if {*types.labels(ddl, old)} - {*types.labels(ddl, new)}:
                yield old.name, "a row may hold a value that the type no longer has"
        elif old.type == "sequence" and words.startswith("alter sequence "):
            (_, least, most), (_, low, high) = counters.bounds(old.sql), counters.bounds(new.sql)
            if (low > least or high < most) and "RESTART" not in statement.words:
                yield old.name, "its counter may be outside the new bounds"
        elif old.type == "table" and re.search(r" (partition of|attach partition) ", words):
            for child in lookups.children(ddl.old, old):
                if lookups.said(child).get("partition bound") == "DEFAULT":
                    yield child.name, "a row of the default partition may belong to the new one"
