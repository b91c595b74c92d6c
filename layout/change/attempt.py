"""One run of one step: what it has consented to, and what it has done to names so far."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

from layout.change.consent import Consent
from layout.change.fillings import Fillings
from layout.change.steps.loading import Loaded
from layout.engines.steps.tables import Impact, Table, Tables, Threat
from layout.model.catalog import Object
from layout.model.change.loss import Loss
from layout.model.change.origins import Heir, Origins, Reshape
from layout.model.change.progress import Progress
from layout.sql import alter
from layout.sql.head import WRITES
from layout.sql.statement import Statement

_LONGEST_LOOP = 100  # statements


class Attempt:
    """The executor keeps it up to date, and every observer may look at it."""

    def __init__(self, step: Loaded, version: int, consent: Consent, tables: Tables) -> None:
        self.step, self.version, self.consent, self.tables = step, version, consent, tables
        self.resumed = Progress()  # what had committed before this attempt
        self.origins, self.fillings = Origins(), Fillings()
        self.suspected: Sequence[Threat] = ()  # what an earlier try at this transaction has shown
        self.heirs: list[Heir] = []  # of what the next statement drops
        # Of each new table, the columns that a rebuild has copied as they are.
        self.vouched: Mapping[str, Collection[str]] = {}
        # For a table's key, the keys of the columns and the texts of the clauses that are not ours.
        self.added_to: Callable[[str], list[str]] = lambda _: []
        self.group: object = None  # stands for the statements that commit together, while in them
        self._next: tuple[Statement, Impact] | None = None
        self._loop: dict[Statement, Impact] = {}  # the writes since anything else has happened
        # What the step tells of itself
        self.rows_changed = 0
        self.counts: dict[str, int] = {}
        self.notes: list[str] = []
        self.created: list[Object] = []
        self.has_walked = False  # through a table's rows, in batches

    def resume(self, progress: Progress) -> None:
        self.resumed, self.origins = progress, progress.origins

    def begin(self) -> None:
        self.suspected = self.tables.begin()

    def impact(self, statement: Statement) -> Impact:
        """Of the statement that is about to run, or is running."""
        if statement in self._loop:
            return self._loop[statement]
        if self._next is None or self._next[0] is not statement:
            self._next, self.heirs = (statement, self.tables.impact(statement)), []
            if self._next[1].is_final or statement.verb not in (*WRITES, "SELECT"):
                self.end_loop()
        return self._next[1]

    def following(self, statement: Statement) -> list[Statement]:
        """The next one, in a SQL step. Nothing is known of it in a Python step."""
        return [self._successors[statement]] if statement in self._successors else []

    @cached_property
    def _successors(self) -> dict[Statement, Statement]:
        return dict(pairwise(self.step.statements))

    def is_repeat(self, statement: Statement) -> bool:
        """Whether it is a write that can reach nothing but what it reached a moment ago."""
        return statement in self._loop

    def end_loop(self) -> None:
        self._loop.clear()

    def forecast(self, statement: Statement) -> Origins:
        return self._after(self.tables.forecast(statement))

    def ran(self, statement: Statement, rows: int) -> None:
        impact, before = self.impact(statement), self.origins
        reshape = self.tables.reshaped(statement, rows)
        self.origins = self._after(reshape)
        self.fillings.follow(reshape)
        filled = reshape.made if "SELECT" in statement.words else ()
        self.fillings.note(statement, [*impact.inserted, *filled], self.origins)
        if self.origins is not before or len(self._loop) > _LONGEST_LOOP:
            self.end_loop()
        elif rows > 0 and statement.verb in WRITES and not impact.is_final:
            self._loop[statement] = impact

    def leave(self) -> None:
        """However the statement has ended."""
        self._next, self.heirs, self.vouched = None, [], {}

    def skipped(self, statement: Statement) -> None:
        """In place of `ran`, for a statement that an earlier attempt has committed."""
        if statement.verb in ("INSERT", "REPLACE") or "SELECT" in statement.words:
            self.fillings.note(statement, [statement.head.key], self.origins)
        # Release 1 recorded no origins, so the statement itself must tell what is new.
        table, words = statement.head.key, statement.words
        if self.resumed.is_sql is not None or statement.kind != "table" or "EXISTS" in words:
            return
        known = self.origins.columns.get(table, ())
        names = (each.name for each in statement.actions if isinstance(each, alter.AddColumn))
        added = [name for name in names if name not in known]
        made = [table] if statement.verb == "CREATE" and table not in self.origins.tables else []
        self.origins = self.origins.after(Reshape(made=made, added={table: added}))

    def _after(self, reshape: Reshape) -> Origins:
        origins = self.origins
        for heir in self.heirs:
            origins = origins.with_heir(heir)
        return origins.after(reshape)

    def successor(self, origin: str) -> Table | None:
        """The table itself, the heir of its values, or else a new one of its name."""
        origins = self.origins
        if key := origins.table_holding(origin):
            return self.tables.table(key)
        names = (origin, origins.dropped.get(origin, origin))
        return next(iter(self._existing(n for n in names if origins.of_table(n) is None)), None)

    def made(self) -> list[Table]:
        return self._existing(self.origins.made)

    def _existing(self, keys: Iterable[str]) -> list[Table]:
        return [table for table in map(self.tables.table, keys) if table]

    def is_declared(self, table: Table, column: str = "", origins: Origins | None = None) -> bool:
        """Whether the step has named it: as it found it, or by a name that is new."""
        origins = origins or self.origins
        tables = [table.keeper, origins.of_table(table.key)]
        if not origins.is_reused(table.key):
            tables.append(table.key)
        columns = [origins.of_column(table.key, column) if column else ""]
        if column and not origins.is_reused(table.key, column):
            columns.append(column)
        return any(self.consent.covers(t, c or "") for t in tables if t for c in columns)

    def refuse(self, losses: Iterable[Loss]) -> None:
        self.consent.refuse(map(self._declarable, losses))

    def _declarable(self, loss: Loss) -> Loss:
        """Under the names that the step found, where its own meant something else then."""
        origins, (table, part, *_) = self.origins, loss
        if part and origins.is_reused(table, part):
            part = origins.of_column(table, part) or part
        if origins.is_reused(table):
            table = origins.of_table(table) or table
        return loss._replace(table=table, part=part)

    def owed(
        self, table: Table, columns: Iterable[str], origins: Origins | None = None
    ) -> dict[str, str]:
        """Those of the columns whose values must stay, each with its origin."""
        origins, found = origins or self.origins, {}
        for column in columns:
            origin = origins.of_column(table.key, column)
            if origin and not self.is_declared(table, column, origins):
                found[column] = origin
        return found
