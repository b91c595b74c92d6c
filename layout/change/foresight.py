"""Finding out on the real rows, before anything commits, what the steps are sure to lose.

A statement can be judged ahead of its turn unless one before it could change the answer.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from layout.change.attempt import Attempt
from layout.change.consent import Consent
from layout.change.editor import Editor
from layout.change.executor import Executor
from layout.change.policies import OneTransaction
from layout.change.proof.safeguards import Safeguards
from layout.change.proof.values import Proof, concerning
from layout.change.steps.loading import Loaded
from layout.engines.steps.tables import Harm, Impact, Table, Threat
from layout.model.errors import LossError, UpgradeError
from layout.source import Layout
from layout.sql import alter
from layout.sql.head import DEFINES, WRITES
from layout.sql.statement import Statement
from layout.store import Store

_OF_WRITES = (Harm.UPDATE, Harm.DELETE)


class Foresight:
    def __init__(self, db: Store, layout: Layout, *, only_reads: bool) -> None:
        """Unless it `only_reads`, it needs the write lock, and tries writes that it rolls back."""
        self._db, self._layout, self._only_reads = db, layout, only_reads
        self._editor = Editor(db.session)
        self._changed: set[str] = set()  # the tables that earlier statements write or reshape
        self._has_filled = False  # a new table, which may be the heir of an old one
        self.unproved: list[str] = []  # what shows only when the steps run, in words

    def look(self, steps: Sequence[Loaded]) -> None:
        """Raises UpgradeError. Nothing is known of what follows a Python step."""
        for step in steps:
            if not step.is_sql:
                self.unproved.append(f"the values that {step.name} and any later step could change")
                return
            self._look(step)

    def _look(self, step: Loaded) -> None:
        db, edits, version = self._db, self._editor.edits, step.version or self._layout.version
        consent = Consent(edits, step.directives.losses, by_flags=step.is_repair)
        self._attempt = attempt = Attempt(
            step, version, consent, db.engine.tables.Tables(db.session, version)
        )
        self._values = db.engine.values.Values(db.session)
        self._proof, self._safeguards = Proof(self._values), Safeguards()
        # Of the tables that the step has only added to, converted or updated: what it overwrote.
        self._overwritten: dict[str, set[str]] = {}
        for observer in self._proof, self._safeguards:
            observer.begin_step(attempt)
        attempt.begin()
        statements = step.statements
        for number, statement in enumerate(statements):
            try:
                self._judge(statement, islice(statements, number, None), step)
            except UpgradeError as error:
                raise type(error).at(statement.location, str(error)) from None
            finally:
                attempt.leave()

    def _judge(self, statement: Statement, rest: Iterable[Statement], step: Loaded) -> None:
        impact = self._attempt.impact(statement)
        threats = concerning(self._attempt, impact.threats)
        is_settled = all(map(self._is_settled, threats))
        if not is_settled:
            self._cannot_tell(statement, threats)
        elif not any(threat.harm in _OF_WRITES for threat in threats) or impact.is_final:
            self._cannot_tell(statement, self._proof.prove(statement, threats))
        elif self._only_reads:
            self._cannot_tell(statement, threats)
        else:
            self._try(step, rest)
        if impact.is_final and statement.head.key not in self._changed:
            self._safeguards.foresee(statement)
        self._follow_values(statement, impact)
        self._note(statement, impact)

    def _follow_values(self, statement: Statement, impact: Impact) -> None:
        """So that a conversion which takes several statements is judged as a whole."""
        key, known = self._editor.edits.key(statement.head.key), self._overwritten
        only_updates = statement.verb == "UPDATE" and not impact.inserted
        if only_updates and all(threat.harm is Harm.UPDATE for threat in impact.threats):
            for _, table, columns, *_ in impact.threats:
                known.get(table.key, set()).update(columns or table.columns)
        elif statement.actions and all(map(_adds_or_converts, statement.actions)):
            self._values.suppose(statement)
            if key not in self._changed:
                known[key] = set()
        elif statement.verb in DEFINES:
            for effect in statement.effects:
                known.pop(self._editor.edits.key(effect.key), None)
        elif statement.verb == "SET":
            self._values.suppose(statement)
        else:
            known.clear()

    def _is_settled(self, threat: Threat) -> bool:
        if threat.harm is Harm.CONVERT and threat.table.key in self._overwritten:
            return self._overwritten[threat.table.key].isdisjoint(threat.columns)
        return threat.table.key not in self._changed and not (
            threat.harm is Harm.DROP and self._has_filled
        )

    def _cannot_tell(self, statement: Statement, threats: Collection[Threat]) -> None:
        for table in dict.fromkeys(threat.table.key for threat in threats):
            self.unproved.append(f"the values of {table}, which {statement.location} could change")

    def _try(self, step: Loaded, rest: Iterable[Statement]) -> None:
        """Run the writes up to the next DDL, one of which could put back what another has taken."""
        run = []
        for statement in rest:
            if statement.verb not in WRITES and statement.verb not in DEFINES:
                return  # it may set what a later one needs
            if statement.verb in DEFINES:
                break
            if self._attempt.tables.impact(statement).is_final or "@" in statement.sql:
                return
            run.append([statement])
        executor = Executor(
            self._db, self._layout, [Proof(self._db.engine.values.Values(self._db.session))]
        )
        try:
            executor.run([step._replace(groups=run)], OneTransaction)
        except LossError as error:
            raise error.__cause__ or error from None  # without the place, which it is given again
        except UpgradeError:
            pass  # it may need what an earlier statement makes
        finally:
            self._db.writer.roll_back()

    def _note(self, statement: Statement, impact: Impact) -> None:
        tables, key = self._attempt.tables, self._editor.edits.key
        self._changed |= {*impact.inserted, *(threat.table.key for threat in impact.threats)}
        if statement.verb not in DEFINES or "SELECT" in statement.words:
            self._has_filled |= statement.verb != "SET"
            named = (key(token.key) for token in statement.tokens[:200] if token.key)
            self._changed.update(named if statement.verb not in ("SET", "CREATE") else ())
        elif statement.kind == "table" and not _leaves_columns(
            statement, tables.table(key(statement.head.key))
        ):
            self._changed.update(
                key(name) for e in statement.effects for name in (e.key, e.new_key)
            )


def _adds_or_converts(action: alter.Action) -> bool:
    if isinstance(action, alter.RedefineColumn):
        return action.name == action.new_name
    return isinstance(action, alter.AddColumn | alter.AddConstraint | alter.DropConstraint)


def _leaves_columns(statement: Statement, table: Table | None) -> bool:
    """Whether it leaves the table's columns as they are, and makes no copy of one."""
    columns = table.columns if table else {}
    is_computed = statement.words & {"AS", "DEFAULT"} and any(
        t.key.lower() in columns for t in statement.tokens
    )
    additions = (
        isinstance(each, alter.AddColumn | alter.AddConstraint | alter.DropConstraint)
        for each in statement.actions
    )
    return bool(statement.actions) and not is_computed and all(additions)
