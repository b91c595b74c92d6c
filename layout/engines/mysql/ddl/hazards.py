"""What a change of partitions could do to rows, which no table without rows shows."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from layout.engines.ddl import Hazard, Risk
from layout.sql.statement import Statement

if TYPE_CHECKING:
    from layout.engines.mysql.ddl.plan import Ddl

_OF_PARTITIONS = (
    (r" PARTITION BY (RANGE|LIST) ", Risk.DEPENDS_ON_ROWS, "a row may belong to no partition"),
    (r" (DROP|TRUNCATE) PARTITION ", Risk.LOSES_DATA, "a partition's rows are removed"),
)


def among(ddl: Ddl, step: Sequence[Statement]) -> Iterator[Hazard]:
    for statement in (each for each in step if each.actions):
        identity = "table", ddl.session.key(statement.head.key)
        if identity not in ddl.old or identity not in ddl.new:
            continue
        words = " ".join(token.word for token in statement.tokens)
        for form, kind, why in _OF_PARTITIONS:
            if re.search(form, words):
                yield Hazard(kind, ddl.old[identity].name, why, statement)
