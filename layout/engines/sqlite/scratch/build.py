"""Running a layout's statements on a store."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from layout.drivers.connection import Row
from layout.engines.sqlite.catalog import inspect
from layout.engines.sqlite.catalog.standins import how_to_supply, lacking
from layout.engines.sqlite.scratch import area as scratch
from layout.engines.sqlite.scratch.script import MARKS, SqliteProgram
from layout.engines.sqlite.session import SqliteSession
from layout.model.errors import InvalidLayoutError, UnfitStoreError
from layout.model.text import fold
from layout.sql import skim
from layout.sql.head import WRITES
from layout.sql.statement import Statement
from layout.sql.tokens import literal, unquote


def build(db: SqliteSession, program: SqliteProgram) -> None:
    before = db.run(inspect.QUERY)
    theirs = names_among(before)
    counters = _counters(db, theirs)
    _refuse_temp_namesakes(db, program.statements)
    enforcing = db.value("PRAGMA foreign_keys")  # in the caller's transaction it cannot go off
    if enforcing:
        _refuse_cascades(db, program)
    deferring = db.value("PRAGMA defer_foreign_keys")
    db.run(f"PRAGMA defer_foreign_keys = {enforcing or deferring}")
    try:
        for statement in program.statements:
            sql = sparing(theirs, statement) if theirs else statement.sql
            if sql and statement.head.verb == "DROP":
                sql = _confined(db, statement)
            if sql:
                _run(db, statement, sql)
    finally:
        db.quietly(f"PRAGMA defer_foreign_keys = {deferring}")
    if not before:
        for name in program.settings.keys() & MARKS:
            db.run(f"PRAGMA main.{name} = {program.settings[name]}")
    elif changed := set(before).difference(db.run(inspect.QUERY)):
        kind, name, *_ = min(changed)
        raise UnfitStoreError("foreign", f"the statements would change its {kind} {name}")
    elif _counters(db, theirs) != counters:
        raise UnfitStoreError("foreign", "the statements would change its AUTOINCREMENT counters")


def _run(db: SqliteSession, statement: Statement, sql: str) -> None:
    try:
        db.run(sql)
    except db.Error as error:
        if db.is_outage(error):
            raise
        need = lacking(error)
        raise statement.invalid(
            how_to_supply(f"the {need[0]} {need[1]}") if need else error
        ) from None


def _confined(db: SqliteSession, drop: Statement) -> str | None:
    """A name that the store lacks, SQLite would look for in the caller's attached databases."""
    head = drop.head
    if head.schema:
        return drop.sql if head.schema in ("main", "temp") else None
    query = "SELECT 1 FROM temp.sqlite_master WHERE type = ? AND name = ? COLLATE NOCASE"
    schema = "temp" if db.run(query, (head.kind, head.name.value)) else "main"
    return f"{drop.sql[: head.name.start]} {schema}.{drop.sql[head.name.start :]}"


def names_among(rows: Iterable[Row]) -> dict[tuple[bool, str], str]:
    """The names that sqlite_master's rows take. Triggers have a namespace of their own."""
    return {(kind == "trigger", fold(name)): f"{kind} {name}" for kind, name, _, _ in rows}


def sparing(theirs: Mapping[tuple[bool, str], str], statement: Statement) -> str | None:
    """The statement as it must run to leave other owners' objects alone; None to skip it."""
    head = statement.head
    taken = theirs.get((head.kind == "trigger", head.key))
    if taken is None or head.verb == "PRAGMA":
        return statement.sql
    if head.verb == "DROP" or inspect.is_hosts(head.key):
        return None
    if head.key == "sqlite_sequence" and head.verb in WRITES:
        if head.verb in ("UPDATE", "DELETE"):
            return _on_own_counters(theirs, statement)
        strings = (each for each in skim.lexemes(statement.sql) if each.startswith("'"))
        taken = next(filter(None, (theirs.get((False, fold(unquote(s)))) for s in strings)), None)
        if taken is None:
            return statement.sql
    raise UnfitStoreError(
        "foreign", f"it already has {taken}, which {statement.location} would change"
    )


def _on_own_counters(theirs: Mapping[tuple[bool, str], str], statement: Statement) -> str:
    """An UPDATE or DELETE of sqlite_sequence, with a condition that leaves out others' rows."""
    sql, depth, where, end = statement.sql, 0, None, 0
    for token in statement.tokens:
        depth += (token.text == "(") - (token.text == ")")
        if not depth and (token.word in ("RETURNING", "ORDER", "LIMIT") or token.text == ";"):
            break
        if not depth and token.word == "WHERE":
            where = token.end
        end = token.end
    names = ", ".join(literal(name) for is_trigger, name in theirs if not is_trigger)
    own = f"lower(sqlite_sequence.name) NOT IN ({names})"
    if where is None:
        return f"{sql[:end]} WHERE {own}{sql[end:]}"
    return f"{sql[:where]} {own} AND ({sql[where:end]}){sql[end:]}"


def _counters(db: SqliteSession, theirs: Mapping[tuple[bool, str], str]) -> list[Row]:
    if (False, "sqlite_sequence") not in theirs:
        return []
    rows = db.run("SELECT +name, +seq FROM main.sqlite_sequence")
    return [row for row in rows if (False, fold(str(row[0]))) in theirs]


def _refuse_temp_namesakes(db: SqliteSession, statements: list[Statement]) -> None:
    temporary = {fold(name) for (name,) in db.run("SELECT +name FROM temp.sqlite_master")}
    if not temporary:
        return
    for statement in statements:
        if statement.head.key in temporary:
            raise statement.invalid(
                f"the connection has a TEMP object named {statement.head.name.value}, which would "
                "capture the statements that refer to it. Drop it, or pass the store's path."
            )


def _refuse_cascades(db: SqliteSession, program: SqliteProgram) -> None:
    def rows_written(*, foreign_keys: bool) -> int | None:
        with scratch.area(db.options, db).opened() as area:
            try:
                scratch.run(area, program, foreign_keys=foreign_keys)
            except InvalidLayoutError:
                return None
            return area.connection.total_changes

    usual = rows_written(foreign_keys=False)
    if usual and rows_written(foreign_keys=True) != usual:
        raise program.invalid(
            "the statements would leave other rows with foreign keys on, and the connection's "
            "open transaction keeps them on. Commit first, or pass the store's path."
        )
