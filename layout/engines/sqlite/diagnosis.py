"""What an error from SQLite means: a verdict, or that none is possible."""

from __future__ import annotations

import json
import os
import sqlite3
from contextlib import suppress

from layout import header
from layout.engines.protocol import UnfitStoreError
from layout.engines.sqlite.driver import Driver, code_of, extended_code_of
from layout.engines.sqlite.opening import unavailable, wal_holds_data
from layout.errors import InvalidLayoutError, LayoutError

_READONLY_ROLLBACK, _READONLY_DIRECTORY = 776, 1544


def outage(error: BaseException, label: str, timeout: float | None = None) -> LayoutError:
    code = code_of(error)
    if not code and type(error).__name__ in ("ProgrammingError", "ConnectionClosedError"):
        return InvalidLayoutError(f"the connection cannot be used: {error}")
    problem = str(error)
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        waited = "" if timeout is None else f" after {timeout:g} s"
        problem = f"still locked{waited} ({error}). Try again, or allow a longer timeout."
    elif extended_code_of(error) == _READONLY_ROLLBACK:
        problem = (
            "a crash left a transaction unfinished, and reading alone cannot undo it. "
            "Keep the -journal file; the application or `layout init` recovers on opening."
        )
    elif code == sqlite3.SQLITE_CANTOPEN or extended_code_of(error) == _READONLY_DIRECTORY:
        problem += ". Check the permissions of the file and its folder."
    return unavailable(label, problem)


def unfit(error: BaseException, db: Driver | None, label: str) -> Exception | None:
    """The verdict that an error in reading stands for, if any."""
    if code_of(error) == sqlite3.SQLITE_NOTADB:
        return UnfitStoreError("not-a-database", "it is not a SQLite database")
    if isinstance(error, UnicodeDecodeError):  # SQLite's complaint quotes the damaged bytes
        problem = error.object.decode("utf-8", "replace")
    elif code_of(error) == sqlite3.SQLITE_CORRUPT:
        problem = str(error)
    else:
        return None
    # Syntax from a later SQLite draws the same complaint as damage.
    if db and "malformed database schema" in problem:
        if writer := _later_writer(db):
            too_old = f"SQLite {writer} wrote it; {db.version} is too old"
            return unavailable(label, f"{too_old}: {problem}")
        if "syntax error" in problem:
            problem += f" (unless a SQLite later than {db.version} wrote that statement)"
    return UnfitStoreError("damaged", f"it is damaged: {problem}")


def check_length(db: Driver, path: str, size: int) -> None:
    """SQLite misses a cut inside the last page, and reads zeros there."""
    page_size = db.value("PRAGMA main.page_size")
    if size % page_size == 0:
        return
    with suppress(OSError):
        if wal_holds_data(path):
            return  # an unfinished checkpoint leaves part of a page, and the -wal has all of it
        pages, rest = divmod(os.path.getsize(path), page_size)  # recovery may have resized it
        if rest and pages < db.value("PRAGMA main.page_count"):
            raise UnfitStoreError("damaged", "it is damaged: the file has been cut short")


def check_emptiness(db: Driver) -> None:
    """A damaged first page can read as a schema with nothing in it."""
    if (
        db.value("PRAGMA main.page_count") > 1
        and (found := db.value("PRAGMA main.quick_check(1)")) != "ok"
    ):
        raise UnfitStoreError("damaged", f"it is damaged: {found.splitlines()[-1]}")


def _later_writer(db: Driver) -> str | None:
    def number(version: str) -> list[int]:
        return [int(part) for part in version.split(".")]

    try:
        db.run("PRAGMA writable_schema = ON")  # only so that what does not parse is skipped
        rows = db.run(f"SELECT +details FROM main.{header.TABLE}")
        writer = max((json.loads(details)["engine_version"] for (details,) in rows), key=number)
        return str(writer) if number(writer) > number(db.version) else None
    except (db.Error, ValueError, KeyError, TypeError, AttributeError):
        return None
    finally:
        db.quietly("PRAGMA writable_schema = RESET")
