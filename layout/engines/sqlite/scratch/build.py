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
from layout.sql.statement import Statement
from layout.sql.tokens import literal


def build(db: SqliteSession, program: SqliteProgram) -> None:
    before = db.run(inspect.QUERY)
    theirs = names_among(before)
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
    if head.key == "sqlite_sequence":
        if head.verb == "INSERT":
            return statement.sql
        if head.verb == "DELETE" and not skim.lexemes(statement.sql, head.name.end):
            names = ", ".join(literal(name) for _, name in theirs)
            return f"DELETE FROM main.sqlite_sequence WHERE lower(name) NOT IN ({names})"
    raise UnfitStoreError(
        "foreign", f"it already has {taken}, which {statement.location} would change"
    )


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
