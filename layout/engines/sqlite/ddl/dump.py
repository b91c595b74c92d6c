"""A store's objects as a script."""

from string import whitespace

from layout.engines.rows import insertion
from layout.engines.sqlite.catalog.inspect import without_foreign_shadows
from layout.engines.sqlite.session import SqliteSession
from layout.model import header
from layout.model.catalog import Catalog, Object
from layout.sql import skim
from layout.sql.head import sqlite_head


def dump(db: SqliteSession, objects: Catalog, filled: Catalog) -> str:
    kept_by_files = ("application_id", "user_version") if "files" in db.engine.abilities else ()
    marks = {name: db.value(f"PRAGMA main.{name}") for name in kept_by_files}
    pragmas = [f"PRAGMA {name} = {value}" for name, value in marks.items() if value]
    kept = [item for item in _without_shadows(db, objects) if item.table != header.TABLE]
    statements = [
        *pragmas,
        *(_statement(item) for item in sorted(kept, key=_rank) if item.type != "trigger"),
        *(sql for table in filled for sql in _rows(db, table)),
        *(_statement(item) for item in kept if item.type == "trigger"),
    ]
    return "\n\n".join(map(skim.terminated, statements)) + "\n"


def _rows(db: SqliteSession, table: Object) -> list[str]:
    name = skim.quote(table.name)
    columns = (skim.quote(row[1]) for row in db.run(f"PRAGMA main.table_info({name})"))
    return insertion(db, name, f"main.{name}", {column: f"quote({column})" for column in columns})


def _statement(item: Object) -> str:
    sql = item.sql.rstrip(whitespace)
    if "\r" in sql and any("\r" in lexeme for lexeme in skim.lexemes(sql)):
        return (
            f"-- Read from a file, this loses a carriage return in quotes, and so differs.\n{sql}"
        )
    return sql


def _without_shadows(db: SqliteSession, objects: Catalog) -> Catalog:
    """Only a loaded module can say which tables are its own. In doubt, a table is kept."""
    if not any(item.type == "table" and item.table for item in objects):
        return objects
    listed = {row[1] for row in db.run("PRAGMA main.table_list") if row[2] == "shadow"}
    return without_foreign_shadows(objects, [o.identity for o in objects if o.name not in listed])


def _rank(item: Object) -> int:
    """A virtual table may read a table or a view as it is created; a view reads nothing yet."""
    if item.type == "table":
        return 2 if "VIRTUAL" in sqlite_head(item.sql).words else 0
    return 1 if item.type == "view" else 3
