"""Proving that each value which a step found is still there, in the same row.

Only what a statement can reach is looked at. What it is about to drop is proved where it stands.
What it may change is copied first, and compared before the commit. A statement that no rollback
would undo is proved before it runs, or refused.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from layout.change.attempt import Attempt
from layout.change.observer import Observer
from layout.change.proof.copies import Copies, Kept
from layout.change.proof.drops import Drops
from layout.engines.steps.tables import Harm, Table, Threat
from layout.engines.steps.values import UnreadableError, Values
from layout.model.change.loss import Loss
from layout.model.change.origins import Origins
from layout.sql.head import WRITES
from layout.sql.statement import Statement
from layout.sql.writes import INSERT, writes_in

_OVERWRITES = (Harm.UPDATE, Harm.CONVERT)
_REMOVALS = (Harm.DROP, Harm.DROP_COLUMNS, Harm.REMOVE)


class Proof(Observer):
    def __init__(self, values: Values) -> None:
        self._values = values

    def begin_step(self, attempt: Attempt) -> None:
        self.attempt, self._at_start = attempt, attempt.origins
        self._copies, self._drops = Copies(attempt, self._values), Drops(attempt, self._values)
        self._written_later = _written_after_inserts(attempt)

    def begin(self) -> None:
        self._at_start = self.attempt.origins
        for threat in concerning(self.attempt, self.attempt.suspected):
            with self._reading():
                self._keep(threat)

    def foresee(self, statement: Statement) -> None:
        threats = concerning(self.attempt, self.attempt.impact(statement).threats)
        self.prove(statement, [each for each in threats if each.harm is not Harm.CONVERT])

    def before(self, statement: Statement) -> None:
        attempt = self.attempt
        self._values.expect(statement)
        impact = attempt.impact(statement)
        attempt.consent.refuse(e for e in impact.unprovable if not attempt.consent.covers(e.table))
        threats = concerning(attempt, impact.threats)
        if impact.is_final and threats:
            dropped = (each.table for each in threats if each.harm is Harm.DROP)
            heirs = [heir for table in dropped for heir in self._drops.candidates(table)]
            attempt.tables.hold(statement, [*(each.table for each in threats), *heirs])
            self.prove(statement, threats)
        elif not impact.is_final:
            for threat in *threats, *concerning(attempt, self._early(impact.inserted)):
                with self._reading():
                    self._guard(threat, _going(threats))

    def prove(self, statement: Statement, threats: Sequence[Threat]) -> list[Threat]:
        """Refuse what a statement is sure to lose. Returns what shows only once it runs."""
        losses, unknown = [], []
        self.attempt.heirs.clear()
        for threat in threats:
            with self._reading():
                if threat.harm is not Harm.CONVERT:
                    losses += self._drops.losses(threat, _going(threats))
                    continue
                owed = self.attempt.owed(threat.table, threat.columns)
                found = self._values.converting(statement, threat._replace(columns=owed))
            losses += found or []
            unknown += [threat] if found is None else []
        self.attempt.refuse(losses)
        if threats and (writer := self.attempt.tables.beyond_hold()):
            problem = f"no lock keeps {writer} from adding a value to be lost, so stop those first"
            self.attempt.refuse(
                Loss(table.key, column, f"{_named(table, column)}: {problem}")
                for _, table, columns, *_ in threats
                for column in (self.attempt.owed(table, columns) if columns else [""])
            )
        return unknown

    def _early(self, inserted: Collection[str]) -> Iterator[Threat]:
        """A copy that came after an INSERT would hold the step to its own rows."""
        for key in self._written_later.keys() & inserted:
            if table := self.attempt.tables.table(key):
                columns = self._written_later[key]
                if columns is None:
                    yield Threat(Harm.DELETE, table)
                else:
                    yield Threat(Harm.UPDATE, table, [c for c in table.stored if c in columns])

    def _guard(self, threat: Threat, going: Collection[str]) -> None:
        if self._is_kept(threat, self.attempt.origins):
            return
        self._rule_out_surprises()  # what is copied or proved now must be as the step found it
        if threat.harm in _REMOVALS:
            with self._values.reading():
                self._values.lock(threat.table)
            if not self._drops.losses(threat, going):
                return
        self._keep(threat)  # a later statement may yet put the values back

    def _columns(self, threat: Threat) -> Collection[str]:
        is_counted = not self.attempt.step.directives.proves_overwrites
        if threat.harm in (Harm.DELETE, Harm.REMOVE) and is_counted:
            return ()
        return threat.columns or threat.table.stored

    def _keep(self, threat: Threat) -> None:
        origins = self.attempt.origins
        origin = origins.of_table(threat.table.key)
        if origin and not self._is_kept(threat, origins):
            owed = self.attempt.owed(threat.table, self._columns(threat))
            self._copies.keep(origin, threat.table, owed)

    def _is_kept(self, threat: Threat, origins: Origins) -> bool:
        table = threat.table
        owed = self.attempt.owed(table, self._columns(threat), origins)
        return self._copies.has(origins.of_table(table.key) or "", owed.values())

    def _rule_out_surprises(self) -> None:
        attempt, origins = self.attempt, self._at_start
        threats = concerning(attempt, attempt.tables.unforeseen(), origins)
        attempt.consent.refuse(
            Loss(table.key, column, f"{_named(table, column)} was dropped by a CASCADE")
            for harm, table, columns, *_ in threats
            if harm is Harm.CASCADE
            for column in (attempt.owed(table, columns, origins) if columns else [""])
        )
        if unguarded := [each for each in threats if not self._is_kept(each, origins)]:
            attempt.tables.start_again(unguarded)
            problem = "was changed in a way that cannot be followed"
            keys = (each.table.key for each in unguarded)
            attempt.consent.refuse(Loss(key, "", f"table {key} {problem}") for key in keys)

    @property
    def can_commit(self) -> bool:
        return not self._copies.kept

    def before_commit(self) -> None:
        self._rule_out_surprises()
        with self._reading():
            self.attempt.refuse(self._copies.settle())

    def state(self) -> Mapping[str, Kept]:
        return self._copies.kept

    def restore(self, state: Mapping[str, Kept]) -> None:
        self._copies.back_to(state)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UnreadableError as error:
            text = f"the values of table {error.table} cannot be proved, since {error}"
            self.attempt.consent.refuse([Loss(error.table, "", text)])


def concerning(
    attempt: Attempt, threats: Iterable[Threat], origins: Origins | None = None
) -> list[Threat]:
    """Those that reach something which the step found, and has not declared."""
    origins, found = origins or attempt.origins, []
    for threat in threats:
        table, is_partial = threat.table, threat.harm in _OVERWRITES or bool(threat.columns)
        if origins.of_table(table.key) is None or attempt.is_declared(table, "", origins):
            continue
        if threat.harm in _OVERWRITES and not attempt.step.directives.proves_overwrites:
            continue
        if not is_partial or attempt.owed(table, threat.columns, origins):
            found.append(threat)
    return found


def _going(threats: Sequence[Threat]) -> set[str]:
    return {threat.table.key for threat in threats if threat.harm is Harm.DROP}


def _named(table: Table, column: str) -> str:
    return f"column {table.key}.{column}" if column else f"table {table.key}"


def _written_after_inserts(attempt: Attempt) -> dict[str, frozenset[str] | None]:
    """Of a SQL step: the columns that it updates, or None, in each table that it has added to."""
    inserted: set[str] = set()
    found: dict[str, frozenset[str] | None] = {}
    for statement in attempt.step.statements:
        if attempt.step.directives.is_online or statement.verb not in (*WRITES, "WITH", "TRUNCATE"):
            continue
        for event, _, table, columns in writes_in(statement.tokens, statement.dialect):
            if event == INSERT:
                inserted.add(table)
            elif table in inserted:
                earlier = found.get(table, frozenset())
                found[table] = None if earlier is None or columns is None else earlier | columns
    return found
