"""What one ALTER TABLE demands of a table's rows, and what it makes of its columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from layout.change.rows.demands import Demand, Demands
from layout.change.rows.future import BLANK, Future
from layout.engines.probes import Conversion, Rows
from layout.model.catalog import Clause
from layout.model.change.alteration import is_generated, traits
from layout.model.text import fold
from layout.sql import alter, items
from layout.sql.tokens import CONSTANT, STRING, Tokens, at, find, text_of


class Altering:
    def __init__(self, future: Future, demands: Demands, rows: Rows) -> None:
        self._future, self._demands, self._rows = future, demands, rows
        self._tested: list[Clause] = []

    def demands(self, actions: Sequence[alter.Action]) -> Iterator[Demand]:
        for action in actions:
            yield from self._of_action(action)
        for clause in self._tested:  # each holds for the columns as the whole statement leaves them
            self._future.note_unvalidated(clause)
            yield from self._demands.of_clause(clause)
            if clause.kind == "PRIMARY KEY":
                yield from map(self._demands.of_required, clause.columns)

    def _of_action(self, action: alter.Action) -> Iterator[Demand]:
        future, words = self._future, [token.word for token in action.tokens]
        if words[0] == "ADD" and "EXISTS" in words[:7]:  # it may do nothing
            future.may_have_changed = True
        match action:
            case alter.AddColumn(item=item):
                yield from self._of_new_column(items.column(item, future.dialect))
            case alter.RedefineColumn(name=name, item=item):
                column = items.column(item, future.dialect)
                future.rename(future.key(name), column.key)
                yield from self._of_redefined(column)
            case alter.AlterColumn(name=name, change=change) if action.sets_type:
                yield from self._of_type(future.key(name), change)
            case alter.AlterColumn(name=name) if words[-3:] == ["SET", "NOT", "NULL"]:
                yield self._demands.of_required(name)
            case alter.AlterColumn(name=name) if "EXPRESSION" in words:
                future.forget([future.key(name)])
            case alter.AddConstraint(item=item):
                self._tested += items.constraints(item, future.dialect)
            case alter.DropConstraint():
                future.keys = []
            case alter.DropColumn(name=name):
                future.drop(future.key(name))
            case alter.RenameColumn(name=name, new_name=new):
                future.rename(future.key(name), future.key(new))
            case alter.Other(tokens=tokens) if words[0] == "VALIDATE":
                if clause := future.unvalidated.get(fold(tokens[-1].key)):
                    self._tested.append(clause)
            case alter.Partitions():
                future.may_have_changed = True
            case alter.Other() if words[0] == "CONVERT":  # every text has another collation
                future.may_have_changed = True

    def _of_new_column(self, column: items.ColumnItem) -> Iterator[Demand]:
        future = self._future
        self._tested += column.constraints
        value: str | None = BLANK
        if column.formula:
            value = future.rewritten(f"({column.formula})")
            future.computed.add(column.key)
        elif column.default:
            value = f"({text_of(column.default)})" if _is_constant(column.default) else None
        elif column.is_numbered or self._rows.fills(column.definition, is_new=True):
            value = None
        future.values[column.key] = value
        if column.is_required and (value == BLANK or column.formula):
            yield self._demands.of_required(column.name, is_new=value == BLANK)

    def _of_redefined(self, column: items.ColumnItem) -> Iterator[Demand]:
        future = self._future
        self._tested += column.constraints
        if column.formula or column.is_numbered:
            future.forget([column.key])
            return
        origin, value = future.origins.get(column.key), future.values.get(column.key)
        was_required = origin is not None and "NOT NULL" in traits(origin)
        is_filled = self._rows.fills(column.definition, is_new=False)
        if column.is_required and not (was_required or is_filled):
            yield self._demands.of_required(column.name)
        if origin and value:
            conversion = Conversion(future.table, origin, value, column.type, column.definition)
            yield self._of_conversion(column.key, conversion)

    def _of_type(self, key: str, change: Tokens) -> Iterator[Demand]:
        future, start, using = self._future, find(change, "TYPE") + 1, find(change, "USING")
        origin, value = future.origins.get(key), future.values.get(key)
        if using < len(change):
            value = future.rewritten(text_of(change[using + 1 :]))
        if origin is None or value is None or is_generated(origin):
            future.forget([key])
            return
        kind = text_of(change[start : find(change, "COLLATE", "USING")])
        definition = text_of(change[start:using])
        yield self._of_conversion(key, Conversion(future.table, origin, value, kind, definition))

    def _of_conversion(self, key: str, conversion: Conversion) -> Demand:
        future = self._future
        before, future.values[key] = future.values[key], self._rows.converted(conversion)
        if future.values[key] != before:  # two values may now be one
            self._tested += (each for each in future.keys if key in future.named_in(each.text))
        rule = f"type {conversion.type} of {conversion.column.name}"
        return Demand(future.table, [key], rule, "", conversion=conversion)


def _is_constant(default: Tokens) -> bool:
    """Anything else may be another in each row, or have effects."""
    is_cast = at(default, 1).word == "::"
    plain = default[:1] if is_cast else [t for t in default if t.word not in tuple("()+-")]
    return len(plain) == 1 and (
        plain[0].kind in (STRING, CONSTANT) or plain[0].word in ("TRUE", "FALSE", "NULL")
    )
