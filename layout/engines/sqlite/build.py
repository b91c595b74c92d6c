"""Running a layout's statements on a store."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial

from layout import advice
from layout.engines.protocol import Setup
from layout.engines.sqlite import inventory, lexical
from layout.engines.sqlite.blueprint import Blueprint, rehearse
from layout.engines.sqlite.driver import Driver, is_statements_fault
from layout.engines.sqlite.script import Statement
from layout.engines.sqlite.standins import how_to_supply, lacking
from layout.errors import InvalidLayoutError
from layout.report import Report, Verdict
from layout.source import Layout
from layout.text import fold


def prepare_file(db: Driver, settings: Mapping[str, str]) -> None:
    """Apply the settings that SQLite silently ignores inside a transaction."""
    early = [name for name in ("page_size", "encoding", "auto_vacuum") if name in settings]
    if db.in_transaction or not (early or "journal_mode" in settings):
        return
    if db.patiently(lambda: _is_empty(db)):
        for name in early:
            # Compiling these prepares the first page. Running auto_vacuum would also rewrite
            # that of a store which a racer has made meanwhile.
            db.patiently(partial(db.run, f"EXPLAIN PRAGMA main.{name} = {settings[name]}"))
        if "journal_mode" in settings and db.file:
            db.patiently(lambda: _switch_to_wal_if_empty(db))


def _switch_to_wal_if_empty(db: Driver) -> None:
    """The switch changes the file but cannot share a transaction with the look that allows it.
    Exclusive locking carries the write lock across, so no racer's new store is switched."""
    locking = db.value("PRAGMA main.locking_mode")
    with ExitStack() as cleanup:
        cleanup.callback(db.quietly, f"PRAGMA main.locking_mode = {locking}")
        cleanup.callback(db.quietly, "ROLLBACK")
        db.run("BEGIN IMMEDIATE")
        wanted = _is_empty(db) and db.value("PRAGMA main.journal_mode") != "wal"
        if wanted:
            db.run("PRAGMA main.locking_mode = EXCLUSIVE")
    if wanted:
        db.run("PRAGMA main.journal_mode = WAL")


def _is_empty(db: Driver) -> bool:
    return not db.run("SELECT 1 FROM main.sqlite_master LIMIT 1")


def build(
    db: Driver, label: str, layout: Layout, blueprint: Blueprint, setup: Setup | None
) -> None:
    program = blueprint.program
    before = db.run(inventory.QUERY)
    theirs = {(kind == "trigger", fold(name)): f"{kind} {name}" for kind, name, _, _ in before}
    _refuse_temp_namesakes(db, program.statements)
    enforcing = db.value("PRAGMA foreign_keys")  # in the caller's transaction it cannot go off
    if enforcing:
        _refuse_cascades(layout, blueprint, setup)
    deferring = db.value("PRAGMA defer_foreign_keys")
    db.run(f"PRAGMA defer_foreign_keys = {enforcing or deferring}")
    try:
        for statement in program.statements:
            sql = _sparing(theirs, statement, label) if theirs else statement.sql
            if sql and statement.head.verb == "DROP":
                sql = _confined(db, statement)
            if sql:
                _run(db, statement, sql)
    finally:
        db.quietly(f"PRAGMA defer_foreign_keys = {deferring}")
    if not before:
        for name in program.settings.keys() & {"user_version", "application_id"}:
            db.run(f"PRAGMA main.{name} = {program.settings[name]}")
    elif changed := set(before).difference(db.run(inventory.QUERY)):
        kind, name, *_ = min(changed)
        _refuse(label, f"the statements would change its {kind} {name}")


def _run(db: Driver, statement: Statement, sql: str) -> None:
    try:
        db.run(sql)
    except db.Error as error:
        if not is_statements_fault(error):
            raise
        need = lacking(error)
        raise statement.invalid(
            how_to_supply(f"the {need[0]} {need[1]}") if need else error
        ) from None


def _confined(db: Driver, drop: Statement) -> str | None:
    """A name that the store lacks, SQLite would look for in the caller's attached databases."""
    head = drop.head
    if head.schema:
        return drop.sql if head.schema in ("main", "temp") else None
    query = "SELECT 1 FROM temp.sqlite_master WHERE type = ? AND name = ? COLLATE NOCASE"
    schema = "temp" if db.run(query, (head.type, head.name)) else "main"
    return f"{drop.sql[: head.start]} {schema}.{drop.sql[head.start :]}"


def _sparing(
    theirs: Mapping[tuple[bool, str], str], statement: Statement, label: str
) -> str | None:
    """The statement as it must run to leave other owners' objects alone; None to skip it."""
    head = statement.head
    taken = theirs.get((head.type == "trigger", head.key))
    if taken is None or head.verb == "PRAGMA":
        return statement.sql
    if head.verb == "DROP" or inventory.is_hosts(head.key):
        return None
    if head.key == "sqlite_sequence":
        if head.verb == "INSERT":
            return statement.sql
        if head.verb == "DELETE" and not lexical.lexemes(statement.sql, head.end):
            names = ", ".join(lexical.literal(name) for _, name in theirs)
            return f"DELETE FROM main.sqlite_sequence WHERE lower(name) NOT IN ({names})"
    _refuse(label, f"it already has {taken}, which {statement.location} would change")
    return None


def _refuse(label: str, summary: str) -> None:
    way_out = f"{advice.UNCHANGED} {advice.BY_REASON['foreign']}"
    report = Report(Verdict.INCOMPATIBLE, "foreign", store=label, summary=summary, advice=way_out)
    report.require_compatible()


def _refuse_temp_namesakes(db: Driver, statements: list[Statement]) -> None:
    temporary = {fold(name) for (name,) in db.run("SELECT +name FROM temp.sqlite_master")}
    for statement in statements if temporary else ():
        if statement.head.key in temporary:
            raise statement.invalid(
                f"the connection has a TEMP object named {statement.head.name}, which would "
                "capture the statements that refer to it. Drop it, or pass the store's path."
            )


def _refuse_cascades(layout: Layout, blueprint: Blueprint, setup: Setup | None) -> None:
    if not blueprint.rows_written:
        return
    try:
        same = rehearse(layout, setup, foreign_keys=True).rows_written == blueprint.rows_written
    except InvalidLayoutError:
        same = False
    if not same:
        raise InvalidLayoutError(
            f"{layout.source}: the statements would leave other rows with foreign keys on, and the "
            "connection's open transaction keeps them on. Commit first, or pass the store's path."
        )
