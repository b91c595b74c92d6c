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
        SELECT DISTINCT ON (1) {column}::text COLLATE "C" AS text, ROW(t.*)::{row} AS whole,
               count(*) OVER (PARTITION BY {column}::text COLLATE "C") AS alike FROM {table} t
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
_SPELLED_BY_SQL = """bigint boolean character dec decimal double float int integer real
    smallint""".split()  # types that the catalog has under other names
_HAS_DEFAULT = "SELECT typdefault NOTNULL FROM pg_catalog.pg_type WHERE typname = %s"


class Rows(probes.Rows):
    session: PostgresSession

    @contextmanager
    def supposing(self, premises: Sequence[Statement]) -> Iterator[None]:
        session = self.session
        with session.transaction(keep=False), session.connection.cancellable():
            path = search_path(*session.path)
            # A policy would hide some rows, and so make orphans of others.
            settings = {"row_security": "off", "check_function_bodies": "off", "search_path": path}
            session.configure(settings)
            for statement in premises:
                session.run(session.translated(statement.sql))
            session.configure({"transaction_read_only": "on"})
            yield

    def converted(self, conversion: Conversion) -> str:
        collation = conversion.definition.removeprefix(conversion.type)
        if _changes_nothing(conversion):
            return f"({conversion.value}{collation})" if collation else conversion.value
        return f"(CAST({conversion.value} AS {conversion.type}){collation})"

    def misfits(self, conversion: Conversion) -> Misfits | None:
        if _changes_nothing(conversion):
            return None
        session = self.session
        try:
            with session.transaction(keep=False):
                self._do(_ALL_AT_ONCE, conversion)
            return None
        except session.Error as error:
            if not (session.code_of(error) or "").startswith(_OF_VALUES):
                raise
        self._do(_ONE_BY_ONE, conversion)
        number, why, texts = json.loads(session.value("SHOW layout.misfits"))
        if not number:
            return None
        condition, is_whole = _finding(conversion, texts)
        remark = f"The server says: {why}." + ("" if is_whole else " The query finds only some.")
        return Misfits(
            number, f"SELECT * FROM {in_sql(conversion.table)} WHERE {condition}", remark
        )

    def _do(self, block: str, conversion: Conversion) -> None:
        table = in_sql(conversion.table)
        code = block.format(
            table=table,
            row=table if conversion.table.schema else f"{sql_name(self.session.schema)}.{table}",
            column=sql_name(conversion.column.name),
            value=conversion.value,
            type=conversion.type,
            most=_MOST_LISTED,
        )
        self.session.run(f"DO {literal(code)}")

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


def _finding(conversion: Conversion, texts: list[str | None]) -> tuple[str, bool]:
    """A condition for the rows that have these values, and whether it finds all that fail."""
    column = sql_name(conversion.column.name)
    kind, length, _ = parts(type_in(POSTGRES.tokens(conversion.type)))
    if kind == "character varying" and conversion.value == column:
        return f"length(rtrim({column}::text)) > {length}", True
    listed = [text for text in texts if text is not None]
    if all(len(text) <= _LONGEST_LISTED and text.isprintable() for text in listed):
        test = f"{column}::text IN ({', '.join(map(literal, listed))})"
    else:
        digests = ", ".join(literal(sha256(text.encode()).hexdigest()) for text in listed)
        test = f"encode(sha256(convert_to({column}::text, 'UTF8')), 'hex') IN ({digests})"
    tests = [test] if listed else []
    if None in texts:
        tests.append(f"{column} IS NULL")
    return " OR ".join(tests), len(texts) <= _MOST_LISTED
