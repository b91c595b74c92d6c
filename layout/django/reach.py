"""How a migration's SQL could reach beyond its scratch database, on each vendor.

Each function takes Django's connection, the SQL, and the names of the project's real databases.
It yields what the SQL does, in words.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import closing
from typing import Any

from layout.sql.dialects import MYSQL, POSTGRES, SQLITE
from layout.sql.head import head_of
from layout.sql.tokens import STRING, VARIABLE, Tokens, at, find, split

_OTHER_DATABASES = """SELECT LOWER(SCHEMA_NAME) FROM information_schema.SCHEMATA
WHERE SCHEMA_NAME NOT IN (DATABASE(), 'information_schema', 'performance_schema')"""
_TABLE = """SELECT 1 FROM information_schema.TABLES
WHERE LOWER(TABLE_SCHEMA) = %s AND LOWER(TABLE_NAME) = %s"""
_DYNAMIC_PROCEDURES = """SELECT ROUTINE_NAME FROM information_schema.ROUTINES
WHERE ROUTINE_SCHEMA = DATABASE() AND UPPER(ROUTINE_DEFINITION) REGEXP 'PREPARE|IMMEDIATE'"""
_BEFORE_A_DATABASE = {"USE", "DATABASE", "SCHEMA", "EXISTS"}
_BEFORE_AN_OBJECT = set(
    "CALL EVENT EXISTS FUNCTION PROCEDURE SEQUENCE TABLE TO TRIGGER VIEW".split()
)
_UNREADABLE = "runs a statement that cannot be read beforehand"


def on_sqlite(connection: Any, sql: str, real: Collection[str]) -> Iterator[str]:
    for statement in split(SQLITE.tokens(sql), ";"):
        file = at(statement, 1 + (at(statement, 1).word == "DATABASE"))
        if statement[0].word == "ATTACH" and file.text not in ("''", "':memory:'"):
            yield "attaches another database"


def on_postgres(connection: Any, sql: str, real: Collection[str]) -> Iterator[str]:
    """Only a statement about a whole database, or a connection of the server's own, can name one.
    Either may stand in the body of a DO or of a function."""
    for name in real:
        quoted = rf"""['"]*{re.escape(name)}(?![\w$])"""
        about = r"\b(ALTER|DROP|ON)\s+DATABASE\s+(IF\s+EXISTS\s+)?|\bdbname\s*=?\s*"
        if re.search(rf"(?i)({about}){quoted}", " ".join(t.text for t in POSTGRES.tokens(sql))):
            yield f"names the database {name}"


def on_mysql(connection: Any, sql: str, real: Collection[str]) -> Iterator[str]:
    """A query, a view or a foreign key may refer to a database that is not the project's."""
    tokens = MYSQL.tokens(sql)
    statements = split(tokens, ";")
    for statement in statements:
        for index in _databases(connection, statement):
            name, only_refers = statement[index].key, _only_refers(statement, index)
            if name.lower() in map(str.lower, real) or not only_refers:
                yield f"names the database {name}"
    if head_of(tokens, MYSQL).kind != "procedure":  # its body is looked at when it is called
        for statement in statements:
            yield from _dynamic(connection, statement, real, is_alone=len(statements) == 1)


def _only_refers(statement: Tokens, index: int) -> bool:
    head, verb = head_of(statement, MYSQL), statement[0].word
    if (verb, head.kind) == ("CREATE", "view"):
        return statement[index].start > head.name.start
    return verb == "SELECT" or at(statement, index - 1).word == "REFERENCES"


def _databases(connection: Any, statement: Tokens) -> Iterator[int]:
    """The positions of the names that stand for another database."""
    is_about_one = at(statement, 0).word == "USE" or at(statement, 1).word in ("DATABASE", "SCHEMA")
    named = [
        index
        for index, token in enumerate(statement)
        if token.key and at(statement, index - 1).word != "."
        if at(statement, index + 1).word == "."
        or (is_about_one and at(statement, index - 1).word in _BEFORE_A_DATABASE)
    ]
    others = {name for (name,) in _rows(connection, _OTHER_DATABASES)} if named else set()
    bare = {token.key.lower() for index, token in enumerate(statement) if index not in named}
    for index in named:
        name = statement[index].key.lower()
        # A table or an alias may have a database's name, and qualify a column.
        if name in others and (name not in bare or _qualifies_object(connection, statement, index)):
            yield index


def _qualifies_object(connection: Any, statement: Tokens, index: int) -> bool:
    if at(statement, index - 1).word in _BEFORE_AN_OBJECT or at(statement, index + 3).word == "(":
        return True
    names = [at(statement, place).key.lower() for place in (index, index + 2)]
    return bool(_rows(connection, _TABLE, names))


def _dynamic(
    connection: Any, statement: Tokens, real: Collection[str], *, is_alone: bool
) -> Iterator[str]:
    """What a PREPARE, an EXECUTE IMMEDIATE or a procedure with one would do."""
    words = [token.word for token in statement]
    if words[0] == "CALL":
        for (name,) in _rows(connection, _DYNAMIC_PROCEDURES):
            yield f"may call procedure {name}, which {_UNREADABLE}"
    if words[0] == "PREPARE":
        source = statement[3:]
    elif words[:2] == ["EXECUTE", "IMMEDIATE"]:
        source = statement[2 : find(statement, "USING")]
    else:
        return
    # An earlier statement of the same query may yet set the variable.
    if len(source) == 1 and (source[0].kind == STRING or (source[0].kind == VARIABLE and is_alone)):
        ((text,),) = _rows(connection, f"SELECT CONVERT({source[0].text} USING utf8mb4)")
        yield from on_mysql(connection, text or "", real)
    else:
        yield _UNREADABLE


def _rows(connection: Any, sql: str, parameters: list[str] | None = None) -> list[Any]:
    """Past Django's wrappers, from which this is called."""
    with closing(connection.connection.cursor()) as cursor:
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())
