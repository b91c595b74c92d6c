"""What an upgrade step is given to work with."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NoReturn

from layout.change.steps.batches import Walk
from layout.drivers.connection import Parameters, Row
from layout.engines.base import Rows
from layout.model.errors import UpgradeError
from layout.model.text import fold, plural, suggestion

if TYPE_CHECKING:
    from layout.change.executor import Executor
    from layout.model.catalog import Object


class Step:
    """The store, inside the upgrade's transaction. `version` is the one that the step leads to."""

    def __init__(self, executor: Executor, engine: str) -> None:
        self._executor, self._attempt = executor, executor.attempt
        self.version, self.engine = executor.attempt.version, engine
        self._renaming = executor.attempt.step.renaming

    def _sql(self, sql: str) -> str:
        return self._renaming.sql(sql) if self._renaming else sql

    def _name(self, name: str) -> str:
        return self._renaming.names(name) if self._renaming else name

    def execute(self, sql: str, parameters: Parameters = ()) -> Rows:
        """Run one statement, with the driver's own placeholders."""
        return self._executor.execute(self._sql(sql), parameters)

    def executemany(self, sql: str, rows: Iterable[Parameters]) -> None:
        """Run one statement for each row of parameters."""
        self._executor.execute_many(self._sql(sql), rows)

    def transaction(self) -> AbstractContextManager[None]:
        """The statements in the block commit together. If it raises, they are undone."""
        return self._executor.group()

    def has(self, name: str) -> bool:
        """Whether the store has this table, view or table.column now."""
        return self._executor.editor.has(self._name(name))

    def create(self, name: str) -> None:
        """Create an object as the step's own version defines it.

        A table's indexes and triggers follow when the step ends, unless it has made them by then.
        """
        for item in self._named(self._name(name)):
            self._executor.create(item)
            self._attempt.created.append(item)

    def rebuild(self, create_table_sql: str, columns: Mapping[str, str] | None = None) -> None:
        """Give a SQLite table a new definition, and keep its rows and all that depends on it.

        In place of a CREATE TABLE statement, a table's name stands for its definition in the
        step's own version. `columns` maps new columns to SQL expressions over the old row; the
        rest go by name.
        """
        self._executor.require_rebuilds()
        create_table_sql = self._sql(create_table_sql)
        sources = {self._name(name): self._sql(sql) for name, sql in dict(columns or {}).items()}
        if create_table_sql and not re.search(r"(?is)\bcreate\b.*\btable\b|\(", create_table_sql):
            create_table_sql = self._named(create_table_sql, "table")[0].sql
        self._attempt.notes += self._executor.rebuild(create_table_sql, sources)

    def _named(self, name: str, kind: str = "") -> list[Object]:
        catalog = [item for item in self._executor.definitions(name) if kind in ("", item.type)]
        found = [item for item in catalog if item.key == name]
        found = found or [
            item for item in catalog if fold(name) in (fold(item.name), fold(item.key))
        ]
        if not found:
            hint = suggestion(name, {item.name for item in catalog})
            raise UpgradeError(
                f'version {self.version} has no {kind or "object"} "{name}". {hint:.300}'
            )
        return found

    def batches(
        self,
        table: str,
        *,
        columns: Sequence[str] | None = None,
        where: str | None = None,
        parameters: Sequence[Any] = (),
        size: int = 1000,
    ) -> Iterator[list[Row]]:
        """Yield a table's rows in key order, `size` at a time. The step may write in between."""
        executor, editor, total = self._executor, self._executor.editor, 0
        self._attempt.has_walked = True
        walk = executor.read(
            lambda: Walk(editor, table, columns, where, parameters, size, self._renaming)
        )
        while rows := executor.read(lambda: walk.advance(editor)):
            yield rows
            total += len(rows)
            executor.show(f"{self._attempt.step.name}: {self._name(table)}: {plural(total, 'row')}")

    def allow_loss(self, *tables: str) -> None:
        """Declare that this step may change or remove what these tables or table.columns hold."""
        self._attempt.consent.add(tuple(map(self._name, tables)))

    def count(self, name: str, amount: int = 1) -> None:
        """Add to a named count on the receipt."""
        self._attempt.counts[name] = self._attempt.counts.get(name, 0) + int(amount)

    def note(self, text: str) -> None:
        """Add a line to the receipt."""
        self._attempt.notes.append(str(text))

    def refuse(self, message: str) -> NoReturn:
        """Stop the upgrade with this message."""
        raise UpgradeError(message)
