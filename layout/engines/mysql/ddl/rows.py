"""What a MODIFY would make of a store's rows, asked with plain queries that lock none of them.

A row is a misfit only if a strict mode is sure to refuse it. What the server rounds or cuts in
silence is for the proof to find.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from layout.engines import probes
from layout.engines.mysql.catalog import tables
from layout.engines.mysql.ddl import widening
from layout.engines.mysql.ddl.trials import ROW_KEY, TRIAL, is_numbered, temporary, type_in
from layout.engines.mysql.ddl.widening import NUMBER, family
from layout.engines.mysql.session import MysqlSession, quote
from layout.engines.mysql.statement import variable_set_by
from layout.engines.probes import Conversion, Misfits
from layout.sql.dialects import MYSQL
from layout.sql.statement import Statement
from layout.sql.tokens import STRING, Tokens, at, find, inside, split

_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
_BYTES = {"tiny": 2**8 - 1, "": 2**16 - 1, "medium": 2**24 - 1}
_DATES = ("date", "datetime", "timestamp")
_SPATIAL = re.compile("GEOM|POINT|LINESTRING|POLYGON")
_NUMERAL = "'^[[:space:]]*[-+]?[0-9]*[.]?[0-9]*([eE][-+]?[0-9]*)?[[:space:]]*$'"
_CHECKS = ("@@foreign_key_checks", "@@check_constraint_checks", "@@unique_checks")


class _Type(NamedTuple):
    """As the server shows it."""

    text: str
    collation: str

    @property
    def family(self) -> str:
        return family(self.text)

    @property
    def sizes(self) -> list[int]:
        return [*map(int, re.findall(r"\d+", self.text)), 0, 0]

    @property
    def charset(self) -> str:
        return self.collation.partition("_")[0]

    @property
    def is_bytes(self) -> bool:
        return self.family.endswith(("binary", "blob"))

    @property
    def is_string(self) -> bool:
        """The server converts an ENUM or a SET to a number by its position."""
        return self.is_bytes or (bool(self.collation) and self.family not in ("enum", "set"))


class Rows(probes.Rows):
    session: MysqlSession

    def _types(self, conversion: Conversion) -> tuple[_Type, _Type]:
        """Of the value and of the new column. A temporary table without rows commits nothing."""
        table, new = conversion.table, type_in(MYSQL.tokens(conversion.definition))
        options = f"ENGINE=InnoDB COLLATE={tables.collation_of(table)}"
        selected = f"SELECT {conversion.value} AS o FROM {quote(table.name)} LIMIT 0"
        with (
            self.session.scope({"@@sql_mode": "''"}),
            temporary(self.session, f"({ROW_KEY}, n {new}) {options} {selected}"),
        ):
            shown = self.session.run(f"SHOW FULL COLUMNS FROM {TRIAL}")
        types = {row[0]: _Type(row[1], row[2] or "") for row in shown}
        return types["o"], types["n"]

    def converted(self, conversion: Conversion) -> str:
        value = conversion.value
        try:
            old, new = self._types(conversion)
        except self.session.Error:  # `misfits` will raise it too
            return value
        if new.collation and (old.collation != new.collation or old.is_string != new.is_string):
            return f"(CONVERT({value} USING {new.charset}) COLLATE {new.collation})"
        if widening.keeps_values(*old, *new) or old.family in ("enum", "set"):
            return value
        if new.family in (*_BITS, "decimal"):
            return f"CAST({value} AS DECIMAL(65, {new.sizes[1]}))"
        if new.is_bytes and old.collation:
            return f"CAST({value} AS BINARY)"
        return f"CAST({value} AS DATE)" if new.family == "date" else value

    def misfits(self, conversion: Conversion) -> Misfits | None:
        old, new = self._types(conversion)
        if conversion.type.upper() == "JSON":  # to MariaDB, a text with a CHECK
            new = _Type("json", "")
        if widening.keeps_values(*old, *new):
            return None
        value = conversion.value
        if new.family in ("enum", "set"):
            tests = _of_members(value, old, new, inside(MYSQL.tokens(conversion.definition)))
        elif new.collation or new.is_bytes:
            tests = _of_text(value, old, new)
        elif NUMBER.fullmatch(new.family):
            tests = _of_number(value, old, new)
        else:
            tests = _of_other(value, old, new, is_mariadb=self.session.is_mariadb)
        if not (condition := " OR ".join(tests)):
            return None
        source = quote(conversion.table.name)
        query = f"SELECT * FROM {source} WHERE {value} IS NOT NULL AND ({condition})"
        number = self.count(query)
        return Misfits(number, query) if number else None

    def fills(self, definition: str, *, is_new: bool) -> bool:
        tokens = MYSQL.tokens(definition)
        kind = tokens[0].word
        if is_numbered(tokens) or not is_new:
            return is_numbered(tokens) or kind == "TIMESTAMP"
        if not type_in(tokens).endswith(" NOT NULL"):
            return False
        if self.session.is_mariadb:
            return True
        if kind in (
            "DATE",
            "DATETIME",
        ):  # a step adds strictness to a lax mode, but allows zero dates
            mode = self.session.value("SELECT @@GLOBAL.sql_mode")
            return not ("NO_ZERO_DATE" in mode and "STRICT_" in mode)
        return not _SPATIAL.search(kind)

    def may_excuse(self, statement: Statement) -> bool:
        """A draft's own settings are for a new table, keep the mode strict, or rename a key."""
        if statement.verb != "SET":
            return statement.verb == "ALTER" and "IGNORE" in statement.head.words
        tokens = statement.tokens
        if at(tokens, 1).word == "STATEMENT":
            return True
        if any(token.text.startswith("@layout_") for token in (tokens[1], tokens[-1])):
            return False
        return any(map(_loosens, split(tokens[1:])))


def _loosens(assignment: Tokens) -> bool:
    name = variable_set_by(assignment)
    given = assignment[find(assignment, "=", ":=") + 1 :]
    value = given[0].value.upper() if len(given) == 1 else ""
    if name == "@@sql_mode":
        return not re.search("STRICT_|TRADITIONAL", value) or "INVALID_DATES" in value
    return name in _CHECKS and value not in ("1", "ON", "TRUE")


def _of_text(value: str, old: _Type, new: _Type) -> Iterator[str]:
    if not (old.collation or old.is_bytes or old.family in (*_BITS, "decimal", *_DATES, "time")):
        return  # the server fits a float's digits to the room that there is
    stored = f"CONVERT({value} USING {new.charset})" if new.collation else value
    if new.collation and old.is_bytes:
        yield f"NOT (CAST({stored} AS BINARY) <=> {value})"
    elif new.collation and old.charset not in ("", new.charset) and new.charset != "utf8mb4":
        yield f"CAST(CONVERT({stored} USING {old.charset}) AS BINARY) <> CAST({value} AS BINARY)"
    trimmed = f"RTRIM({stored})" if new.collation else value
    if new.family.endswith(("char", "binary")):
        yield f"{'CHAR_LENGTH' if new.collation else 'LENGTH'}({trimmed}) > {new.sizes[0]}"
    elif most := _BYTES.get(new.family[:-4]):
        yield f"LENGTH({trimmed}) > {most}"


def _of_members(value: str, old: _Type, new: _Type, written: Tokens) -> Iterator[str]:
    """The server takes digits that are no member for a position."""
    listed = [token.text for token in written if token.kind == STRING]
    if not old.collation or not listed:
        return
    text = f"CONVERT({value} USING {new.charset}) COLLATE {new.collation}"
    if new.family == "enum":
        is_foreign = f"RTRIM({text}) NOT IN ({', '.join(listed)})"
        is_position = f"{text} REGEXP '^[ +]*[0-9]+ *$' AND {text} + 0 <= {len(listed)}"
    else:
        known = " + ".join(f"(FIND_IN_SET({each}, RTRIM({text})) > 0)" for each in listed)
        is_foreign, is_position = f"{known} = 0", f"{text} REGEXP '^[ +]*[0-9]* *$'"
    yield f"({is_foreign} AND NOT ({is_position} OR {text} = ''))"


def _of_number(value: str, old: _Type, new: _Type) -> Iterator[str]:
    if new.family == "bit" or not (old.is_string or NUMBER.fullmatch(old.family)):
        if new.family == "bit" and old.family in (*_BITS, "bit") and new.sizes[0] < 64:
            yield f"{value} + 0 NOT BETWEEN 0 AND {2 ** new.sizes[0] - 1}"
        return
    if old.is_string:
        yield f"NOT CONVERT({value} USING utf8mb4) REGEXP {_NUMERAL} OR LENGTH({value}) = 0"
    is_unsigned = "unsigned" in new.text
    if old.family in ("float", "double"):
        rounded = f"ROUND({value}, {new.sizes[1]})"
    else:
        rounded = f"CAST({value} AS DECIMAL(65, {new.sizes[1]}))"
    if bits := _BITS.get(new.family):
        low = 0 if is_unsigned else -(2 ** (bits - 1))
        if bits < 64 or old.family not in (
            "bit",
            "float",
            "double",
        ):  # or the server may not notice
            yield f"{rounded} NOT BETWEEN {low} AND {low + 2**bits - 1}"
    elif new.family == "year":
        yield f"({rounded} NOT BETWEEN 0 AND 100 AND {rounded} NOT BETWEEN 1900 AND 2155)"
    elif new.sizes[0]:
        yield f"ABS({rounded}) >= {10 ** (new.sizes[0] - new.sizes[1])}"
    elif new.family == "float":
        yield f"ABS({value}) > 3.4028235e38"
    if is_unsigned and new.family not in _BITS:
        yield f"{value} <= -1"


def _of_other(value: str, old: _Type, new: _Type, *, is_mariadb: bool) -> Iterator[str]:
    if new.family == "json" and old.collation and old.is_string:
        yield f"NOT JSON_VALID({value})"
    if old.is_string and new.family in (*_DATES, "time"):
        kind = "TIME" if new.family == "time" else "DATETIME"
        yield f"(CAST({value} AS {kind}) IS NULL AND {value} <> '' AND NOT LOCATE('-00', {value}))"
    if new.family == "timestamp" and (old.is_string or old.family in _DATES):
        # Whatever the zone. From 11.5 on, MariaDB goes beyond 2038.
        moment = f"CAST({value} AS DATETIME)"
        yield f"(YEAR({moment}) > 0 AND {moment} < '1969-12-31')"
        beyond = f" AND UNIX_TIMESTAMP({moment}) IS NULL" if is_mariadb else ""
        yield f"({moment} > '2038-01-20'{beyond})"
