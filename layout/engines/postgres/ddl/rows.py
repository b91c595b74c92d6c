"""Asking a store's rows what a statement would make of them, in a transaction that is undone."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256

from layout.engines import probes
from layout.engines.postgres.catalog.definitions import sql_name
from layout.engines.postgres.ddl.conversions import only_widens, parts, type_in
from layout.engines.postgres.ddl.lookups import in_sql
from layout.engines.postgres.session import PostgresSession, search_path
from layout.engines.postgres.statement import path_set_by
from layout.engines.probes import Conversion, Misfits
from layout.model.catalog import Object
from layout.sql.dialects import POSTGRES
from layout.sql.statement import Statement
from layout.sql.tokens import literal

_MOST_LISTED, _LONGEST_LISTED = 50, 80  # values, and characters
_OF_VALUES = ("22", "23")  # the classes of the errors for which a value is to blame
# A variable takes a value as a column does: it refuses what a cast would cut short.
_ALL_AT_ONCE = """#variable_conflict use_column
DECLARE _layout_value {type};
BEGIN FOR _layout_value IN SELECT {value} FROM {table} LOOP END LOOP; END"""
_ONE_BY_ONE = """#variable_conflict use_column
DECLARE _layout_row record; _layout_rows bigint := 0; _layout_texts text[]; _layout_why text;
BEGIN
    FOR _layout_row IN
        SELECT DISTINCT ON (1) {key} COLLATE "C" AS text, ROW(t.*)::{row} AS whole,
               count(*) OVER (PARTITION BY {key} COLLATE "C") AS alike FROM {table} t
    LOOP
        BEGIN
            DECLARE _layout_value {type} := (SELECT {value} FROM (SELECT (_layout_row.whole).*) t);
            BEGIN END;
        EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN
            _layout_rows := _layout_rows + _layout_row.alike;
            _layout_why := coalesce(_layout_why, SQLERRM);
            _layout_texts := array_append(_layout_texts[:{most}], _layout_row.text);
        END;
    END LOOP;
    PERFORM set_config(
        'layout.misfits', json_build_array(_layout_rows, _layout_why, _layout_texts)::text, true);
END"""
_FORCED = """SELECT oid::regclass::text, relname::text FROM pg_catalog.pg_class
WHERE relforcerowsecurity AND row_security_active(oid) AND pg_has_role(relowner, 'USAGE')"""
_BRIEFLY = {"lock_timeout": "100ms", "statement_timeout": "1s"}
_SPELLED_BY_SQL = """bigint boolean character dec decimal double float int integer real
    smallint""".split()  # types that the catalog has under other names
_HAS_DEFAULT = "SELECT typdefault NOTNULL FROM pg_catalog.pg_type WHERE typname = %s"


class Rows(probes.Rows):
    session: PostgresSession

    @contextmanager
    def supposing(self, premises: Sequence[Statement], question: str) -> Iterator[None]:
        session = self.session
        with session.transaction(keep=False), session.connection.cancellable():
            path = search_path(*session.path)
            # A policy would hide some rows, and so make orphans of others.
            settings = {"row_security": "off", "check_function_bodies": "off", "search_path": path}
            session.configure(settings)
            names = {token.key for token in POSTGRES.tokens(question)}
            for table in (sql for sql, name in session.run(_FORCED) if name in names):
                session.configure(_BRIEFLY)  # only this shows the owner all rows, and it locks them
                session.run(f"ALTER TABLE {table} NO FORCE ROW LEVEL SECURITY")
            for statement in premises:
                session.run(session.translated(statement.sql))
            session.configure({"transaction_read_only": "on"})
            yield

    def converted(self, conversion: Conversion) -> str:
        collation = conversion.definition.removeprefix(conversion.type)
        if _changes_nothing(conversion):
            return f"({conversion.value}{collation})" if collation else conversion.value
        return f"(CAST({conversion.value} AS {conversion.type}){collation})"

    def pinned(self, table: Object, query: str) -> str:
        primary = [key for c in table.clauses if c.kind == "PRIMARY KEY" for key in c.columns]
        key = _as_text(primary or _columns_in(table, query))
        listing = f"SELECT DISTINCT {key} FROM ({query}) broken LIMIT {_MOST_LISTED + 1}"
        texts = [text for (text,) in self.session.run(listing)]
        return f"SELECT * FROM {in_sql(table)} WHERE {_among(key, texts)}"

    def failing(self, table: Object, expression: str) -> Misfits | None:
        return self._failing(table, f"({expression})::text", "text")

    def misfits(self, conversion: Conversion) -> Misfits | None:
        if _changes_nothing(conversion):
            return None
        table, column = conversion.table, sql_name(conversion.column.name)
        found = self._failing(table, conversion.value, conversion.type)
        kind, length, _ = parts(type_in(POSTGRES.tokens(conversion.type)))
        if found and kind == "character varying" and conversion.value == column:
            condition = f"length(rtrim({column}::text)) > {length}"
            return Misfits(found.number, f"SELECT * FROM {in_sql(table)} WHERE {condition}")
        return found

    def _failing(self, table: Object, value: str, type: str) -> Misfits | None:
        session, source = self.session, in_sql(table)
        session.run(f"SELECT {value} FROM {source} LIMIT 0")  # no row is to blame if this fails
        key = _as_text(_columns_in(table, value))
        row = source if table.schema else f"{sql_name(session.schema)}.{source}"
        blanks = {"table": source, "row": row, "key": key, "value": value, "type": type}
        try:
            with session.transaction(keep=False):
                session.run(f"DO {literal(_ALL_AT_ONCE.format(**blanks))}")
            return None
        except session.Error as error:
            if not (session.code_of(error) or "").startswith(_OF_VALUES):
                raise
        session.run(f"DO {literal(_ONE_BY_ONE.format(**blanks, most=_MOST_LISTED))}")
        number, why, texts = json.loads(session.value("SHOW layout.misfits"))
        if not number:
            return None
        query = f"SELECT * FROM {source} WHERE {_among(key, texts)}"
        return Misfits(number, query, f"The server says: {why}")

    def fills(self, definition: str, *, is_new: bool) -> bool:
        """A domain may have a default. One that is yet to be made is not known."""
        first, *rest = POSTGRES.tokens(definition)
        name = rest[1].key if rest and rest[0].word == "." else first.key
        found = self.session.run(_HAS_DEFAULT, [name])
        return any(has for (has,) in found) or not (found or name in _SPELLED_BY_SQL)

    def may_excuse(self, statement: Statement) -> bool:
        """Names may mean other tables from then on."""
        return path_set_by(statement) is not None


def _changes_nothing(conversion: Conversion) -> bool:
    is_as_stored = conversion.value == sql_name(conversion.column.name)
    new = type_in(POSTGRES.tokens(conversion.type))
    return is_as_stored and only_widens(conversion.column.type, new)


def _columns_in(table: Object, sql: str) -> list[str]:
    names = {token.key for token in POSTGRES.tokens(sql)}
    return [c.name for c in table.columns if c.key in names] or [table.columns[0].name]


def _as_text(columns: Sequence[str]) -> str:
    names = ", ".join(map(sql_name, columns))
    return f"{names}::text" if len(columns) == 1 else f"ROW({names})::text"


def _among(key: str, texts: list[str | None]) -> str:
    """A condition for the rows in which it has one of these values."""
    listed = sorted(text for text in texts[:_MOST_LISTED] if text is not None)
    tests = [f"{key} IS NULL"] if None in texts else []
    if any(len(text) > _LONGEST_LISTED or not text.isprintable() for text in listed):
        key = f"encode(sha256(convert_to({key}, 'UTF8')), 'hex')"
        listed = [sha256(text.encode()).hexdigest() for text in listed]
    if listed:
        tests.append(f"{key} IN ({', '.join(map(literal, listed))})")
    return " OR ".join(tests) + (" /* and more */" if len(texts) > _MOST_LISTED else "")
