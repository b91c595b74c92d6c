"""Giving a table a definition that ALTER TABLE cannot, and losing nothing on the way."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

from layout.engines.sqlite import errors
from layout.engines.sqlite.catalog.inspect import rowid_alias, rowid_name, table_named
from layout.engines.sqlite.catalog.virtual import FULL_TEXT, VirtualTable
from layout.engines.sqlite.session import SqliteSession
from layout.engines.sqlite.steps.carrying import carried
from layout.engines.sqlite.steps.counters import counter_of, raise_counter
from layout.model.errors import UpgradeError
from layout.model.text import fold, plural, suggestion
from layout.sql import skim
from layout.sql.head import sqlite_head
from layout.sql.skim import quote
from layout.sql.tokens import unquote

_DRAFT = "_layout_rebuilding"


class _Column(NamedTuple):
    type: str
    generated: bool


class Rebuild:
    def __init__(
        self,
        db: SqliteSession,
        create_table: str,
        columns: Mapping[str, str],
        added_to: Callable[[str], Collection[str]] = lambda _: (),
    ) -> None:
        """`added_to` gives the parts of a table that must stay, although no definition has them."""
        statements = [sql for _, sql in skim.split(create_table)]
        head = sqlite_head(statements[0] if len(statements) == 1 else "")
        if head.verb != "CREATE" or head.words[:1] != ("TABLE",) or head.schema not in ("", "main"):
            raise UpgradeError("rebuild takes one CREATE TABLE statement")
        self._definition = statements[0][head.name.end :]
        if skim.lexemes(self._definition)[:1] != ["("]:
            raise UpgradeError("rebuild takes a CREATE TABLE that lists its columns")
        found = table_named(db, head.name.value)
        if not found or VirtualTable.read(found[1]):
            raise UpgradeError(f"rebuild: the store has no ordinary table {head.name.value}")
        self._db, self._table, self._columns = db, head.name.value, columns
        self._attaching = ""  # what is being made again, and is not in the definition
        if parts := added_to(key := fold(self._table)):
            self._definition = carried(key, found[1], statements[0], parts)[head.name.end :]
            self._attaching = f"what was added to it ({', '.join(parts)})"
        self.notes: list[str] = []
        self.exact: dict[str, set[str]] = {}  # the draft's columns whose values cannot differ

    @contextmanager
    def running(self) -> Iterator[None]:
        db, table = self._db, self._table
        db.stop_reading()
        legacy = db.value("PRAGMA legacy_alter_table")
        try:
            # Otherwise the rename trips over each view and trigger that mentions the dropped table.
            db.run("PRAGMA legacy_alter_table = ON")
            yield
        except db.Error as error:
            if self._attaching and "no such column" in str(error):
                problem = f"{self._attaching} no longer fits ({error}). Drop it before the rebuild."
                raise UpgradeError(f"rebuild of {table}: {problem}") from None
            error.args = (f"rebuild of {table}: {str(error).replace(_DRAFT, table)}",)
            raise
        finally:
            db.quietly(f"PRAGMA legacy_alter_table = {legacy}")

    def statements(self) -> Iterator[str]:
        """Create, copy, drop, rename: the other order would repoint other tables' foreign keys."""
        db, table, columns = self._db, self._table, self._columns
        attached, counter = _attached(db, table), counter_of(db, table)
        yield f"CREATE TABLE main.{_DRAFT}{_unqualified(self._definition, table)}"
        self._attaching = ""
        old, new = _columns(db, table), _columns(db, _DRAFT)
        sources = _sources(table, old, new, columns)
        if not sources:
            raise UpgradeError(f"rebuild of {table}: no column is kept or given in `columns`")
        verbatim = {
            key for key in old.keys() & new if old[key] == new[key] and not new[key].generated
        }
        verbatim -= set(map(fold, columns))
        if _add_rowid(db, table, sources, verbatim):
            verbatim.add("rowid")
        texts = [(index, _digest(db, index)) for index in _indexes_at_risk(db, table, verbatim)]

        # OR ABORT overrides the table's conflict clauses, which could drop rows in silence.
        yield (
            f"INSERT OR ABORT INTO main.{_DRAFT} ({', '.join(map(quote, sources))}) "
            f"SELECT {', '.join(sources.values())} FROM main.{quote(table)}"
        )
        rows = db.value("SELECT changes()")
        if columns:
            _require_all(db, table, rows)
        # ANY converts only outside a STRICT table, and a new rowid takes the place of a NULL.
        numbered = {rowid_alias(db, _DRAFT)} - {rowid_alias(db, table)}
        self.exact = {_DRAFT: {k for k in verbatim & new.keys() if new[k].type != "any"} - numbered}
        yield f"DROP TABLE main.{quote(table)}"
        yield f"ALTER TABLE main.{_DRAFT} RENAME TO {quote(table)}"

        if counter is not None:
            raise_counter(db, table, counter)
        for subject, sql in attached:
            self._attaching = subject
            yield sql
        for index, before in texts:  # no trigger saw the copy
            if _digest(db, index) not in (before, None):
                name = quote(index.name)
                yield f"INSERT INTO main.{name} ({name}) VALUES ('rebuild')"
        kept = set(new).union(*map(skim.mentions, columns.values()))
        dropped = [f"{table}: column {key} was dropped" for key in old if key not in kept]
        self.notes = [f"{table}: rebuilt, {plural(rows, 'row')}", *dropped]


def _attached(db: SqliteSession, table: str) -> list[tuple[str, str]]:
    """What DROP TABLE takes with it, the connection's temporary triggers too."""
    found = []
    for schema in "main", "temp":
        for kind, name, sql in db.run(
            f"SELECT +type, +name, +sql FROM {schema}.sqlite_master "
            "WHERE tbl_name = ? COLLATE NOCASE AND type IN ('index', 'trigger') AND sql NOTNULL "
            "ORDER BY rowid",
            (table,),
        ):
            at = sqlite_head(sql).name.start
            found.append((f"{kind} {name}", f"{sql[:at]} {schema}.{sql[at:]}"))
    return found


def _require_all(db: SqliteSession, table: str, copied: int) -> None:
    if copied != (rows := db.value(f"SELECT count(*) FROM main.{quote(table)}")):
        raise UpgradeError(
            f"rebuild of {table}: `columns` turns {plural(rows, 'row')} into {copied:,}. "
            "Put an aggregate in a subquery."
        )


def _columns(db: SqliteSession, table: str) -> dict[str, _Column]:
    rows = db.run(f"PRAGMA main.table_xinfo({quote(table)})")
    return {fold(row[1]): _Column(fold(row[2]), bool(row[6])) for row in rows}


def _sources(
    table: str, old: Collection[str], new: dict[str, _Column], columns: Mapping[str, str]
) -> dict[str, str]:
    """The expression that fills each of the new table's columns, where its default does not."""
    writable = [key for key, column in new.items() if not column.generated]
    sources = {key: quote(key) for key in writable if key in old}
    for name, expression in columns.items():
        if fold(name) not in writable:
            hint = suggestion(name, writable)
            raise UpgradeError(f'rebuild of {table}: it has no column "{name}" to fill. {hint}')
        if not isinstance(expression, str):
            raise UpgradeError(f"rebuild of {table}: `columns` takes SQL text, not {expression!r}")
        sources[fold(name)] = f"({_with_backticks(expression)}\n)"
    return sources


def _add_rowid(db: SqliteSession, table: str, sources: dict[str, str], verbatim: set[str]) -> bool:
    """Copy the rowids too, unless a column decides them. Returns whether they are sure to stay."""
    before, after = rowid_name(db, table), rowid_name(db, _DRAFT)
    if not (before and after):
        return False
    alias = rowid_alias(db, _DRAFT)
    if alias in sources:
        return alias in verbatim and alias == rowid_alias(db, table)
    sources[alias or after] = before
    return True


def _indexes_at_risk(db: SqliteSession, table: str, verbatim: set[str]) -> list[VirtualTable]:
    """The full-text tables whose text, in this table or behind a view, the rebuild may change."""
    rows = db.run("SELECT +type, +name, +sql FROM main.sqlite_master WHERE rootpage = 0")
    views = {fold(name) for kind, name, _ in rows if kind == "view"}
    found = []
    for index in filter(None, (VirtualTable.read(sql) for _, _, sql in rows)):
        content = fold(index.options.get("content", "")) if index.module in FULL_TEXT else ""
        if content in views or (content == fold(table) and not _read_by(db, index) <= verbatim):
            found.append(index)
    return found


def _read_by(db: SqliteSession, index: VirtualTable) -> set[str]:
    columns = index.columns or _columns(db, index.options["content"])  # FTS4 may name none
    return set(map(fold, [index.options.get("content_rowid", "rowid"), *columns]))


def _digest(db: SqliteSession, index: VirtualTable) -> int | None:
    """Of the text that a full-text table refers to; None if it cannot be read.

    Indexing afresh regardless would add the rows that the application chose to leave out.
    """
    with db.unless([errors.ERROR]):
        values = ", ".join(f"CAST({quote(key)} AS BLOB)" for key in sorted(_read_by(db, index)))
        query = f"SELECT {values} FROM main.{quote(index.options['content'])}"
        return sum(map(hash, db.connection.execute(query)))
    return None


def _with_backticks(expression: str) -> str:
    """A column that does not exist must be an error, not text."""
    for match in reversed(list(skim.scan(expression))):
        if match[0].startswith('"'):
            name = quote(unquote(match[0]))
            expression = expression[: match.start()] + name + expression[match.end() :]
    return expression


def _unqualified(definition: str, table: str) -> str:
    """CHECK (t.a > 0) would not compile under the draft's name, and means the same without it."""
    qualifiers = fold(table), "main"
    for name, dot in reversed(list(pairwise(skim.scan(definition)))):
        if dot[0] == "." and fold(unquote(name[0])) in qualifiers:
            definition = definition[: name.start()] + definition[dot.end() :]
    return definition
