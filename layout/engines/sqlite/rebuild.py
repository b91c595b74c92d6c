"""Giving a table a definition that ALTER TABLE cannot, and losing nothing on the way."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise

from layout.engines.sqlite import lexical
from layout.engines.sqlite.driver import Driver
from layout.engines.sqlite.editor import rowid_name
from layout.engines.sqlite.lexical import quote
from layout.engines.sqlite.virtual import FULL_TEXT, VirtualTable
from layout.errors import UpgradeError
from layout.text import fold, suggestion

_DRAFT = "_layout_rebuilding"


def rebuild(db: Driver, create_table: str, columns: Mapping[str, str]) -> list[str]:
    statements = [sql for _, sql in lexical.split(create_table)]
    head = lexical.head(statements[0] if len(statements) == 1 else "")
    if head.verb != "CREATE" or head.words[:1] != ("TABLE",) or head.schema not in ("", "main"):
        raise UpgradeError("rebuild takes one CREATE TABLE statement")
    query = "SELECT +sql FROM main.sqlite_master WHERE type = 'table' AND name = ? COLLATE NOCASE"
    found = db.run(query, (head.name,))
    if not found or VirtualTable.read(found[0][0]):
        raise UpgradeError(f"rebuild: the store has no ordinary table {head.name}")
    legacy = db.value("PRAGMA legacy_alter_table")
    db.run("SAVEPOINT _layout_rebuild")  # a step may catch the error and go on
    try:
        # Otherwise the rename trips over each view and trigger that mentions the dropped table.
        db.run("PRAGMA legacy_alter_table = ON")
        return _replace(db, head.name, statements[0][head.end :], columns)
    except BaseException:
        db.quietly("ROLLBACK TO _layout_rebuild")
        raise
    finally:
        db.quietly(f"PRAGMA legacy_alter_table = {legacy}", "RELEASE _layout_rebuild")


def _replace(db: Driver, table: str, definition: str, columns: Mapping[str, str]) -> list[str]:
    """Create, copy, drop, rename: the other order would repoint other tables' foreign keys."""
    attached = db.run(
        "SELECT +type, +name, +sql FROM main.sqlite_master WHERE tbl_name = ? COLLATE NOCASE "
        "AND type IN ('index', 'trigger') AND sql NOTNULL ORDER BY rowid",
        (table,),
    )
    counter = _counter(db, table)
    db.run(f"CREATE TABLE main.{_DRAFT}{_unqualified(definition, table)}")
    old, new = _columns(db, table), _columns(db, _DRAFT)
    sources = _sources(table, old, new, columns)
    keeps_rowids = _add_rowid(db, table, sources)
    if not sources:
        raise UpgradeError(f"rebuild of {table}: no column is kept or given in `columns`")
    # OR ABORT overrides the table's conflict clauses, which could drop rows in silence.
    db.run(
        f"INSERT OR ABORT INTO main.{_DRAFT} ({', '.join(map(quote, sources))}) "
        f"SELECT {', '.join(sources.values())} FROM main.{quote(table)}"
    )
    db.run(f"DROP TABLE main.{quote(table)}")
    db.run(f"ALTER TABLE main.{_DRAFT} RENAME TO {quote(table)}")
    if counter is not None and "autoincrement" in map(fold, lexical.lexemes(definition)):
        counter = max(counter, _counter(db, table) or 0)
        db.run("DELETE FROM main.sqlite_sequence WHERE name = ?", (table,))
        db.run("INSERT INTO main.sqlite_sequence VALUES (?, ?)", (table, counter))
    for kind, name, sql in attached:
        try:
            db.run(sql)
        except db.Error as error:
            if "no such column" not in str(error):
                raise
            problem = f"{kind} {name} no longer fits ({error}). Drop it before the rebuild."
            raise UpgradeError(f"rebuild of {table}: {problem}") from None
    _reindex_text(db, table, set(new), set(map(fold, columns)), keeps_rowids)
    read = set().union(*map(lexical.mentions, columns.values()))
    return [f"{table}: column {key} was dropped" for key in old if key not in {*new, *read}]


def _columns(db: Driver, table: str) -> dict[str, bool]:
    """Each column's key, and whether it can be written to."""
    return {fold(row[1]): not row[6] for row in db.run(f"PRAGMA main.table_xinfo({quote(table)})")}


def _sources(
    table: str, old: dict[str, bool], new: dict[str, bool], columns: Mapping[str, str]
) -> dict[str, str]:
    sources = {key: quote(key) for key, writable in new.items() if writable and key in old}
    for name, expression in columns.items():
        if not new.get(fold(name)):
            hint = suggestion(name, (key for key in new if new[key]))
            raise UpgradeError(f'rebuild of {table}: it has no column "{name}" to fill. {hint}')
        if not isinstance(expression, str):
            raise UpgradeError(f"rebuild of {table}: `columns` takes SQL text, not {expression!r}")
        sources[fold(name)] = f"({_with_backticks(expression)}\n)"
    return sources


def _add_rowid(db: Driver, table: str, sources: dict[str, str]) -> bool:
    """Copy the rowids too, unless a column decides them. Returns whether they stay the same."""
    before, after = rowid_name(db, table), rowid_name(db, _DRAFT)
    if not (before and after):
        return False
    alias = _rowid_alias(db, _DRAFT)
    if alias not in sources:
        sources[alias or after] = before
        return True
    moved = f"SELECT 1 FROM main.{quote(table)} WHERE {before} IS NOT {sources[alias]} LIMIT 1"
    return (sources[alias] == quote(alias) and alias == _rowid_alias(db, table)) or not db.run(
        moved
    )


def _rowid_alias(db: Driver, table: str) -> str:
    key = [fold(row[1]) for row in db.run(f"PRAGMA main.table_info({quote(table)})") if row[5]]
    indexed = any(row[3] == "pk" for row in db.run(f"PRAGMA main.index_list({quote(table)})"))
    return key[0] if len(key) == 1 and not indexed else ""


def _counter(db: Driver, table: str) -> int | None:
    if not db.run("SELECT 1 FROM main.sqlite_master WHERE name = 'sqlite_sequence'"):
        return None
    query = "SELECT max(seq) FROM main.sqlite_sequence WHERE name = ? COLLATE NOCASE"
    counter: int | None = db.run(query, (table,))[0][0]
    return counter


def _reindex_text(
    db: Driver, table: str, present: set[str], rewritten: set[str], keeps_rowids: bool
) -> None:
    """No trigger saw the copy, so an index of the table's text is stale if that text moved."""
    for (sql,) in db.run(
        "SELECT +sql FROM main.sqlite_master WHERE type = 'table' AND rootpage = 0"
    ):
        index = VirtualTable.read(sql)
        if (
            index
            and index.module in FULL_TEXT
            and fold(index.options.get("content", "")) == fold(table)
        ):
            own_key = fold(index.options.get("content_rowid", "rowid"))
            read = {*map(fold, index.columns), own_key} - {"rowid"}
            moved = own_key == "rowid" and not keeps_rowids
            if read <= present and (moved or rewritten & (read or present)):
                db.run(
                    f"INSERT INTO main.{quote(index.name)} ({quote(index.name)}) VALUES ('rebuild')"
                )


def _with_backticks(expression: str) -> str:
    """A column that does not exist must be an error, not text."""
    for match in reversed(list(lexical.scan(expression))):
        if match[0].startswith('"'):
            name = quote(lexical.unquote(match[0]))
            expression = expression[: match.start()] + name + expression[match.end() :]
    return expression


def _unqualified(definition: str, table: str) -> str:
    """CHECK (t.a > 0) would not compile under the draft's name, and means the same without it."""
    for name, dot in reversed(list(pairwise(lexical.scan(definition)))):
        if dot[0] == "." and fold(lexical.unquote(name[0])) == fold(table):
            definition = definition[: name.start()] + definition[dot.end() :]
    return definition
