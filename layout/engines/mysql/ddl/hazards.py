"""The statements for which InnoDB rebuilds a table, or holds off its writers."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from layout.engines.ddl import Hazard, Risk
from layout.engines.mysql.ddl import widening
from layout.model.catalog import Object
from layout.model.change.alteration import traits
from layout.sql.alter import Action, RedefineColumn
from layout.sql.head import name_after
from layout.sql.statement import Statement

if TYPE_CHECKING:
    from layout.engines.mysql.ddl.plan import Ddl

_COPY = Risk.REWRITES_TABLE, Risk.BLOCKS_WRITES
_REBUILD, _LOCK = _COPY[:1], _COPY[1:]
# These match a clause's words, in which a quoted name is left blank.
_CLAUSES = (
    (r"ADD (CONSTRAINT \S* ?)?(CHECK|FOREIGN)\b(?!.*NOT ENFORCED)", _COPY, "the table is copied"),
    (r"ADD .*\b(AUTO_INCREMENT|STORED)\b|CONVERT TO|.*PARTITION BY", _COPY, "the table is copied"),
    (r"ADD (FULLTEXT|SPATIAL)", _LOCK, "the index is built under a lock"),
    (r"(ADD (CONSTRAINT \S* ?)?|DROP )PRIMARY|ENGINE|FORCE|ROW_FORMAT", _REBUILD, "it is rebuilt"),
)
_OF_PARTITIONS = (
    (r" PARTITION BY (RANGE|LIST) ", Risk.DEPENDS_ON_ROWS, "a row may belong to no partition"),
    (r" (DROP|TRUNCATE) PARTITION ", Risk.LOSES_DATA, "a partition's rows are removed"),
)


def among(ddl: Ddl, step: Sequence[Statement]) -> Iterator[Hazard]:
    for statement in step:
        is_index = (statement.verb, statement.kind) == ("CREATE", "index")
        name = name_after(statement.tokens, "ON") if is_index else statement.head.key
        identity = "table", ddl.session.key(name)
        if identity not in ddl.old or identity not in ddl.new:
            continue
        old, new = ddl.old[identity], ddl.new[identity]
        if is_index and {"FULLTEXT", "SPATIAL"} & {*statement.head.words}:
            yield Hazard(Risk.BLOCKS_WRITES, old.name, "the index is built under a lock", statement)
        for action in statement.actions:
            kinds, why = _of(action, old, new)
            yield from (Hazard(kind, old.name, why, statement) for kind in kinds)
        if statement.verb != "ALTER":
            continue
        words = " ".join(token.word for token in statement.tokens)
        for form, kind, why in _OF_PARTITIONS:
            if re.search(form, words):
                yield Hazard(kind, old.name, why, statement)


def _of(action: Action, old: Object, new: Object) -> tuple[Sequence[Risk], str]:
    words = " ".join(token.word for token in action.tokens)
    if isinstance(action, RedefineColumn):
        keys = action.name.lower(), action.new_name.lower()
        before, after = (
            next((column for column in table.columns if column.key == key), None)
            for table, key in zip((old, new), keys, strict=True)
        )
        if before and after and widening.is_copied(before, after):
            return _COPY, "the table is copied to convert a column"
        is_stricter = (
            before and after and ("NOT NULL" in traits(before)) != ("NOT NULL" in traits(after))
        )
        if is_stricter or re.search(r"\b(AFTER|FIRST)\b", words):
            return _REBUILD, "it is rebuilt"
    return next(((kinds, why) for form, kinds, why in _CLAUSES if re.match(form, words)), ((), ""))
