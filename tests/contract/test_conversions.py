"""A draft that changes a column's type keeps each value's meaning, or refuses and changes nothing.

One table tries a type's awkward values against other types, with a column for each pair and value.
Set LAYOUT_EXAMPLES to try more pairs: 775 is enough for all.
"""

import os
import random
import re
import struct
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import product
from typing import NamedTuple
from uuid import UUID

import pytest

from layout import LayoutError

EXAMPLES = int(os.environ.get("LAYOUT_EXAMPLES", "12"))
TEXTS = ["'1'", "'007'", "'1.50'", "'ok'", "''", "'👍'", "'2020-02-29'", "'12345678901234567891'"]
MOMENTS = ["'2020-02-29 00:00:00'", "'2021-03-28 02:30:15'"]


class Matrix(NamedTuple):
    types: dict[str, list[str]]  # each with its awkward values, as SQL
    sound: list[tuple[str, str, str]]  # an old type, a new type and a value that must go through
    options: str = ""  # of the table
    readings: tuple[tuple[str, str], ...] = ()  # for the types of which a driver would lose digits
    first: str = ""  # what the table needs


MATRICES = {
    "sqlite": Matrix(
        {
            "INTEGER": ["0", "-7", "9007199254740993", "9223372036854775807", "1.5", "'ok'"],
            "REAL": ["1.0", "0.1", "0.1 + 0.2", "1e300", "9e999", "'ok'"],
            "NUMERIC": ["1", "1.5", "'007'", "x'31'"],
            "TEXT": [*TEXTS, "' 1'", "'1e3'", "'1.5'"],
            "BLOB": ["x'31'", "x'ff00'", "1", "'1'", "1.0"],
            "BOOLEAN": ["0", "1", "'true'"],
            "DATETIME": [*MOMENTS, "1582934400"],
        },
        [
            ("INTEGER", "TEXT", "-7"),
            ("INTEGER", "REAL", "-7"),
            ("REAL", "INTEGER", "1.0"),
            ("REAL", "TEXT", "0.1"),
            ("TEXT", "INTEGER", "'1'"),
            ("TEXT", "REAL", "'1.5'"),
        ],
    ),
    "mysql": Matrix(
        {
            "boolean": ["0", "1", "2"],
            "int": ["0", "1", "2", "-7", "70", "2020", "20200229", "16777217", "2147483647"],
            "int(5) zerofill": ["501"],
            "bigint unsigned": ["1", "9007199254740993", "18446744073709551615"],
            "decimal(10,2)": ["0.10", "1.00", "1.50", "-99999999.99"],
            "float": ["0.1", "1", "16777216", "1e30"],
            "double": ["0.1", "2", "0.30000000000000004", "1e300"],
            "bit(8)": ["0", "1", "49", "255"],
            "year": ["0", "2020"],
            "char(3)": ["'1'", "'007'", "'ok'"],
            "varchar(40)": [*TEXTS, "'ok '", "'b,a'", "'1.5'"],
            "varchar(40) CHARACTER SET latin1": ["'é'", "'0'"],
            "varchar(40) CHARACTER SET utf8mb3": ["'ж'"],
            "text": ["'2'", "'👍'", "'[1]'"],
            "binary(4)": ["'1'", "'abcd'"],
            "varbinary(40)": ["'1'", "x'ff00'", "'👍'"],
            "enum('0','1')": ["'0'", "'1'"],
            "enum('2','1','007')": ["'2'", "'1'", "'007'"],
            "enum('ok','👍')": ["'ok'", "'👍'"],
            "enum('OK','👎','a')": ["'OK'", "'👎'"],
            "set('a','b','1')": ["''", "'a,b'", "'1'"],
            "set('2','b','a')": ["'2'", "'b,a'"],
            "date": ["'2020-02-29'", "'1000-01-01'", "'9999-12-31'"],
            "datetime": [*MOMENTS, "'1960-01-01 12:00:00'"],
            "datetime(6)": ["'2020-02-29 23:59:59.999999'"],
            "timestamp": [*MOMENTS, "'2038-01-18 00:00:00'"],
            "time": ["'00:00:01'", "'12:30:00'", "'-838:59:59'"],
            "json": ["'1'", "'\"ok\"'", "'[1]'"],
        },
        [
            ("enum('0','1')", "boolean", "'0'"),
            ("enum('0','1')", "bit(8)", "'1'"),
            ("enum('2','1','007')", "enum('0','1')", "'1'"),
            ("int", "enum('2','1','007')", "1"),
            ("set('a','b','1')", "int", "'1'"),
            ("set('a','b','1')", "set('2','b','a')", "'a,b'"),
            ("varchar(40)", "enum('ok','👍')", "'👍'"),
            ("varchar(40)", "bit(8)", "'1'"),
            ("varchar(40)", "decimal(10,2)", "'1.50'"),
            ("decimal(10,2)", "varchar(40)", "1.50"),
            ("decimal(10,2)", "float", "0.10"),
            ("float", "decimal(10,2)", "0.1"),
            ("date", "datetime", "'2020-02-29'"),
            ("datetime", "varchar(40)", MOMENTS[0]),
            ("datetime", "timestamp", MOMENTS[1]),
            ("year", "int", "2020"),
        ],
        " DEFAULT CHARSET=utf8mb4",
        (("float", "{} + 0e0"),),
    ),
    "postgres": Matrix(
        {
            "boolean": ["true", "false"],
            "smallint": ["0", "1", "2", "-32768"],
            "int": ["1", "-7", "20200229", "16777217"],
            "bigint": ["1", "9007199254740993", "9223372036854775807"],
            "numeric(10,2)": ["0.10", "1.00", "1.50", "-99999999.99"],
            "numeric": ["1.000", "12345678901234567890.123"],
            "real": ["0.1", "1", "16777216", "1e30"],
            "double precision": ["0.1", "2", "0.30000000000000004", "1e300"],
            "char(3)": ["'1'", "'007'", "'ok'"],
            "varchar(40)": [*TEXTS, "'ok '", "'true'", "'{a,b}'"],
            "text": ["'2'", "'👍'", "'[1]'", MOMENTS[1]],
            "bytea": ["'1'", "'\\xff00'"],
            "digit": ["'0'", "'007'", "'👍'"],
            "date": ["'2020-02-29'", "'9999-12-31'"],
            "timestamp": [*MOMENTS, "'2020-02-29 23:59:59.999999'"],
            "timestamptz": ["'2020-02-29 00:00:00+00'", "'2021-03-28 02:30:15+09'"],
            "time": ["'12:30:00'"],
            "interval": ["'12:30:00'", "'5 seconds'"],
            "uuid": ["'00000000-0000-0000-0000-000000000007'"],
            "json": ["'1'", "'[1,  2]'"],
            "jsonb": ["'1'", "'true'", '\'["a", "b"]\''],
            "int[]": ["'{1}'", "'{1,NULL}'"],
            "text[]": ["'{007}'", "'{1,2}'"],
        },
        [
            ("boolean", "smallint", "true"),
            ("int", "boolean", "1"),
            ("digit", "int", "'0'"),
            ("int", "int[]", "1"),
            ("text[]", "int[]", "'{1,2}'"),
            ("real", "numeric(10,2)", "0.1"),
            ("real", "text", "0.1"),
            ("numeric(10,2)", "text", "1.50"),
            ("varchar(40)", "numeric(10,2)", "'1.50'"),
            ("numeric(10,2)", "double precision", "0.10"),
            ("timestamp", "date", MOMENTS[0]),
            ("date", "timestamptz", "'2020-02-29'"),
            ("timestamp", "timestamptz", MOMENTS[1]),
            ("timestamptz", "timestamp", "'2021-03-28 02:30:15+09'"),
        ],
        readings=(("json", "{}::text"), ("jsonb", "{}::text")),
        first="CREATE TYPE digit AS ENUM ('1', '0', '007', '👍');",
    ),
}


@pytest.fixture
def matrix(site, monkeypatch):
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    return MATRICES[site.engine]


def read(site, matrix, types):
    columns = (dict(matrix.readings).get(type, "{}").format(name) for name, type in types.items())
    return dict(zip(types, site.run(f"SELECT {', '.join(columns)} FROM t")[0], strict=True))


def meaning(value, type):
    """A number, a moment, a set of members or a text, whichever way a driver gives it."""
    if isinstance(value, list):
        members = [meaning(each, "") for each in value]
        return members[0] if len(members) == 1 else members
    if value in ("true", "false"):
        return value == "true"
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, time | UUID):
        return str(value)
    if isinstance(value, str) and type.startswith("char"):
        value = value.rstrip()
    if isinstance(value, str) and value.startswith("["):
        return value.replace(" ", "")
    if isinstance(value, bytes) and type.startswith("bit"):
        return int.from_bytes(value)
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if isinstance(value, timedelta):
        seconds = abs(int(value.total_seconds()))
        sign = "-" if value < timedelta() else ""
        value = f"{sign}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    if isinstance(value, date) or re.fullmatch(r"[1-9]\d{3}-\d\d-\d\d.*", str(value)):
        return datetime.fromisoformat(str(value))
    if isinstance(value, float) or re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?(e\+?\d+)?", str(value)):
        return Decimal(str(value))
    return value


def is_kept(old, new, types):
    before, after = map(meaning, (old, new), types)
    if all(type.startswith("set") for type in types):
        return {*old.split(",")} == {*new.split(",")}
    if "zerofill" in "".join(types) or "year" in types:  # the zeros are theirs
        before, after = (Decimal(v) if str(v).isdigit() else v for v in (before, after))
    types = [type.replace("real", "float") for type in types]
    if "float" in types and isinstance(before, Decimal) and isinstance(after, Decimal):
        # The FLOAT must be the nearest to the other, and must tell it from its neighbours.
        is_nearest = struct.pack("f", before) == struct.pack("f", after)
        return is_nearest and (types[0] == "float" or before == after or abs(before) < 2**17)
    return before == after


def convert(app, matrix, cases):
    """Upgrade, and empty each column that is refused, until it works. Returns those cases."""
    site, named = app.site, {f"c{number}": case for number, case in enumerate(cases)}
    old, new = ({name: case[side] for name, case in named.items()} for side in (0, 1))
    lists = (", ".join(f"{name} {type} NULL" for name, type in side.items()) for side in (old, new))
    before, after = (
        f"{matrix.first}CREATE TABLE t (id int PRIMARY KEY, {c}){matrix.options};" for c in lists
    )
    values = ", ".join(value for _, _, value in cases)
    app.change(
        before, after, f"INSERT INTO t VALUES (1, {values})", "INSERT INTO t (id) VALUES (2)"
    )
    assert "allow_loss" not in app.draft("--accept")
    had, refused = read(site, matrix, old), set()
    while True:
        contents = site.contents()
        try:
            app.upgrade()
            break
        except LayoutError as error:
            assert site.contents() == contents, error
            blamed = set(re.findall(r"\bc\d+\b", str(error))) - refused
            assert blamed, error
        refused |= blamed
        site.run(f"UPDATE t SET {', '.join(f'{name} = NULL' for name in blamed)}")
    has = read(site, matrix, new)
    changed = [
        (case, has[name])
        for name, case in named.items()
        if name not in refused and not is_kept(had[name], has[name], case[:2])
    ]
    assert changed == []
    assert set(site.run("SELECT * FROM t WHERE id = 2")[0]) == {2, None}
    return [named[name] for name in sorted(refused)]


def test_a_value_that_the_new_type_can_hold_is_converted(app, matrix):
    assert convert(app, matrix, matrix.sound) == []


@pytest.mark.parametrize("part", range(0, EXAMPLES, 25))
def test_each_value_keeps_its_meaning_or_the_store_is_unchanged(app, matrix, part):
    pairs = [(old, new) for old, new in product(matrix.types, repeat=2) if old != new]
    random.Random(1).shuffle(pairs)
    if not (chosen := pairs[:EXAMPLES][part : part + 25]):
        pytest.skip("every pair has been tried")
    cases = [(old, new, value) for old, new in chosen for value in matrix.types[old]]
    assert not {*convert(app, matrix, cases)} & {*matrix.sound}
