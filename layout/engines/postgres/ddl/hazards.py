"""What statements ask of stored values, other than by a table's own constraints."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from layout.engines.ddl import Hazard, Risk
from layout.engines.postgres.ddl import counters, lookups, types
from layout.engines.postgres.statement import spelled
from layout.model.text import fold
from layout.sql.statement import Statement

if TYPE_CHECKING:
    from layout.engines.postgres.ddl.plan import Ddl

_STRICTER_DOMAIN = r"alter domain .* (set not null$|add (?!.* not valid$))"


def among(ddl: Ddl, step: Sequence[Statement]) -> Iterator[Hazard]:
    for statement in step:
        for name, why in _demands(ddl, statement):
            yield Hazard(Risk.DEPENDS_ON_ROWS, name, why, statement)


def _demands(ddl: Ddl, statement: Statement) -> Iterator[tuple[str, str]]:
    words, names = spelled(statement), ddl.mentions(statement.sql)
    if words.startswith("create unique index "):
        for index in (o for o in ddl.new.values() if o.type == "index"):
            host = (
                lookups.table(ddl.new, index.table)
                if lookups.bare(index) == statement.head.key
                else None
            )
            if host and host.type == "view":
                yield host.name, f"a row may break unique index {index.name}"
    named = [
        o for o in ddl.old.values() if o.identity in ddl.new and fold(lookups.bare(o)) in names
    ]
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
