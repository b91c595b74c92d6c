"""What a statement is about to remove is proved where it stands, and needs no copy."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from layout.change.attempt import Attempt
from layout.change.proof.comparison import Comparison, dropped_column, removed_rows
from layout.engines.steps.tables import Harm, Table, Threat
from layout.engines.steps.values import Before, Values
from layout.model.change.loss import Loss
from layout.model.change.origins import Heir
from layout.model.text import plural

_UNPROVABLE = "could lose or change values of {} through a write that cannot be rolled back"


class Drops:
    """Values may go if the step has put them all into a table or a column of its own making. That
    one then becomes their heir."""

    def __init__(self, attempt: Attempt, values: Values) -> None:
        self._attempt, self._values = attempt, values

    def losses(self, threat: Threat, going: Collection[str]) -> list[Loss]:
        """`going` has the keys of all the tables that the statement drops."""
        if threat.harm is Harm.DROP:
            return self._of_table(threat.table, going)
        with self._values.reading(threat.table):
            if threat.harm is Harm.DROP_COLUMNS:
                return list(self._of_columns(threat.table, threat.columns))
            return self._of_rows(threat)

    def candidates(self, table: Table) -> list[Table]:
        """For its heir, with the likeliest first."""
        shared = [(len(each.columns.keys() & table.stored), each) for each in self._attempt.made()]
        return [each for count, each in sorted(shared, key=lambda it: -it[0]) if count]

    def _in_place(self, table: Table, source: str = "") -> Before:
        owed, key = self._attempt.owed(table, table.stored), self._values.unique_key(table)
        rows = table._replace(source=source or table.source)
        return self._values.in_place(rows, owed, key if owed.keys() >= {*key} else ())

    def _of_rows(self, threat: Threat) -> list[Loss]:
        table, source = threat.table, threat.source or threat.table.source
        if not (rows := self._values.count(source)):
            return []
        text = f"table {table.key} {(threat.words or _UNPROVABLE).format(plural(rows, 'row'))}"
        if threat.harm is Harm.UPDATE:
            return [Loss(table.key, c, text) for c in self._attempt.owed(table, threat.columns)]
        return [removed_rows(self._values, self._in_place(table, source), table.key, text)]

    def _of_columns(self, table: Table, columns: Collection[str]) -> Iterator[Loss]:
        attempt, values = self._attempt, self._values
        whole = table._replace(source=table.history or table.source)
        spare = [
            column
            for column in table.stored
            if column not in columns and attempt.origins.of_column(table.key, column) is None
        ]
        for column, origin in attempt.owed(table, columns).items():
            if not (held := values.count(whole.source, values.quote(column))):
                continue
            if heir := next((new for new in spare if values.in_one_row(whole, column, new)), None):
                spare.remove(heir)
                self._bequeath(table, table, {heir: origin})
            else:
                before = values.in_place(whole, table.columns, values.unique_key(table))
                yield dropped_column(values, before, table.key, column, held)

    def _of_table(self, table: Table, going: Collection[str]) -> list[Loss]:
        values, taken = self._values, {*going, *(heir.table for heir in self._attempt.heirs)}
        with values.reading(table):
            if not (rows := values.count(table.history or table.source)):
                return []
            before = self._in_place(table)
            has_history = bool(table.history) and rows > values.count(table.source)
        found: list[Loss] = []
        for candidate in self.candidates(table):
            if candidate.key in taken or has_history:
                continue
            with values.reading(table, candidate):
                if not (losses := self._against(before, table, candidate)):
                    return []
            if not found and len(candidate.columns.keys() & before.columns) * 2 > len(
                before.columns
            ):
                found = losses
        if found:
            return found
        with values.reading(table):
            text = f"table {table.key} was dropped with {plural(rows, 'row')}"
            whole = before._replace(source=table.history or table.source)
            return [removed_rows(values, whole, table.key, text)]

    def _against(self, before: Before, table: Table, heir: Table) -> list[Loss]:
        attempt = self._attempt
        heirs = {column: column if column in heir.columns else None for column in before.columns}
        spare = [column for column in heir.stored if column not in table.columns]
        # A generated column that is to be stored must keep its values too.
        frozen = attempt.owed(table, (c for c in table.derived if c in heir.stored))
        names = {column: self._values.quote(column) for column in frozen}
        before = before._replace(columns={**before.columns, **names})
        heirs |= {column: column for column in frozen}
        comparison = Comparison(self._values, before, heir, table.key, heirs, spare)
        is_vouched = heir.key in attempt.vouched and all(
            old in attempt.vouched[heir.key] for old, _ in comparison.pairs
        )
        overwrites = attempt.step.directives.proves_overwrites and not is_vouched
        losses = list(comparison.losses(overwrites=overwrites))
        if not losses and attempt.fillings.is_copy(heir.key, attempt.origins.of_table(table.key)):
            losses = comparison.revivals()
        if not losses:
            sources = {**{c: c for c in table.columns}, **{n: o for o, n in comparison.pairs}}
            origins = attempt.origins
            columns = {
                column: origins.of_column(table.key, sources[column]) if column in sources else None
                for column in heir.columns
            }
            self._bequeath(table, heir, columns)
        return losses

    def _bequeath(self, table: Table, heir: Table, columns: dict[str, str | None]) -> None:
        if origin := self._attempt.origins.of_table(table.key):
            self._attempt.heirs.append(Heir(heir.key, origin, columns))
