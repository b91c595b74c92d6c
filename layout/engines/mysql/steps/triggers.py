"""What would make a trigger fail, as far as that shows without firing it.

The server checks a body only when it runs. So each of its statements is prepared on its own, with
NULL for whatever only the trigger knows. An error counts only if NULL cannot have caused it.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from layout.engines.mysql import errors
from layout.engines.mysql.catalog import facts
from layout.engines.mysql.catalog.facts import SQL_MODE
from layout.engines.mysql.catalog.inspect import modes_of
from layout.engines.mysql.session import MysqlSession, quote
from layout.model.catalog import Catalog, Object
from layout.sql.dialects import mysql_under
from layout.sql.tokens import VARIABLE, Tokens, at, find, inside, outermost, split, text_of

_VERBS = ("INSERT", "REPLACE", "UPDATE", "DELETE", "SELECT", "WITH", "CALL")
_BEFORE_A_STATEMENT = ("BEGIN", "ATOMIC", "THEN", "ELSE", "DO", "LOOP", "REPEAT", "FOR")
_MODIFIERS = ("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "INTO")
_WRONG_COUNT, _UNEVEN_UNION = 1136, 1222
_BROKEN = {errors.NO_SUCH_TABLE, errors.NO_SUCH_COLUMN, _WRONG_COUNT}


def filled_plainly(objects: Catalog) -> set[str]:
    """The tables without a trigger that may give a value to a column which an INSERT leaves out."""
    filled = {o.table for o in objects if o.type == "trigger" and "` BEFORE INSERT " in o.sql}
    return {item.key for item in objects if item.type == "table"} - filled


def faults(session: MysqlSession, trigger: Object, plain: set[str]) -> list[str]:
    problems = dict.fromkeys(_problems(session, trigger, plain)) if trigger.sql else ()
    return [f"trigger {trigger.name} does not compile: {problem}" for problem in problems]


def _problems(session: MysqlSession, trigger: Object, plain: set[str]) -> Iterator[str]:
    modes = modes_of(trigger)
    tokens = mysql_under(modes).tokens(trigger.sql)
    start = find(tokens, "EACH") + 2
    body = tokens[start + 2 * (at(tokens, start).word == "FOLLOWS") :]
    columns = {row[0].lower() for row in _columns(session, trigger.table)}
    if columns:
        for index in range(len(body)):
            if _is_field(body, index) and (name := body[index + 2].value).lower() not in columns:
                yield f"its table has no column {name}"
    if "ORACLE" in modes or _handles_errors(body):
        return
    local = set(_declared(body))
    temporary = "TEMPORARY" in (token.word for token in body)
    is_strict = "STRICT_" in facts.of(trigger).get(SQL_MODE, "")
    for statement in _statements(body):
        code, words = _prepared(session, _standing_alone(statement, local), modes)
        named = re.search(r"'([^'.]*)", words)
        is_local = code == errors.NO_SUCH_COLUMN and named and named[1].lower() in local
        if code in _BROKEN and not (is_local or temporary):
            yield words.replace(f"{session.database}.", "")
        elif not code and statement[0].word in ("INSERT", "REPLACE"):
            if session.is_mariadb:
                yield from _miscounted(session, statement, local, modes)
            yield from _unfilled(session, statement, plain, is_strict)


def _columns(session: MysqlSession, table: str) -> list[tuple[str, ...]]:
    unseen = {errors.NO_SUCH_TABLE, *errors.DENIED}
    return session.rows_unless(unseen, f"SHOW COLUMNS FROM {quote(table)}")


def _is_field(tokens: Tokens, index: int) -> bool:
    is_row = tokens[index].key.lower() in ("new", "old") and at(tokens, index - 1).word != "."
    is_column = at(tokens, index + 2).key and at(tokens, index + 3).word not in (".", "(")
    return is_row and at(tokens, index + 1).word == "." and bool(is_column)


def _handles_errors(body: Tokens) -> bool:
    """Such a body may be meant to work without a table."""
    return any(t.word == "HANDLER" and at(body, i + 2).word != "NOT" for i, t in enumerate(body))


def _declared(body: Tokens) -> Iterator[str]:
    for index, token in enumerate(body):
        if token.word == "FOR" and at(body, index + 2).word == "IN":
            yield body[index + 1].key.lower()
        elif token.word == "DECLARE":
            yield at(body, index + 1).key.lower()
            while at(body, index + 2).word == ",":
                index += 2
                yield at(body, index + 1).key.lower()
            if at(body, index + 2).word == "CURSOR" and at(body, index + 3).word == "(":
                yield from (each[0].key.lower() for each in split(inside(body[index:])))


def _statements(body: Tokens) -> Iterator[Tokens]:
    """Those that use tables, and the queries inside conditions and assignments."""
    for piece in split(body, ";"):
        starts = (
            index
            for index, word in outermost(piece)
            if word in _VERBS
            and (not index or piece[index - 1].word in _BEFORE_A_STATEMENT)
            and (word == "SELECT" or at(piece, index + 1).word != "(")
        )
        start = next(starts, len(piece))
        end = 0
        for index, (token, following) in enumerate(pairwise(piece[:start])):
            if index >= end and token.word == "(" and following.word in ("SELECT", "WITH"):
                yield (query := inside(piece[index:]))
                end = index + len(query)
        if start < len(piece):
            yield piece[start:]


def _target(statement: Tokens) -> int:
    index = 1
    while at(statement, index).word in _MODIFIERS:
        index += 1
    return index


def _standing_alone(statement: Tokens, local: set[str]) -> str:
    tokens, index, kept = list(statement), 0, 0
    if tokens[0].word in ("INSERT", "REPLACE"):  # its table and its list of columns are no values
        kept = _target(tokens) + 1
        if at(tokens, kept).word == "(" and at(tokens, kept + 1).word != "SELECT":
            kept = find(tokens, ")")
    elif (into := find(tokens, "INTO")) < len(tokens):
        end = into + 2
        while at(tokens, end).word == ",":
            end += 2
        del tokens[into:end]
    while index < len(tokens):
        token, before, after = tokens[index], at(tokens, index - 1), at(tokens, index + 1)
        is_assigned = after.word == "=" and before.word in ("SET", "UPDATE", ",")
        is_name = "." in (before.word, after.word) or after.word == "(" or is_assigned
        is_local = token.kind != VARIABLE and token.key.lower() in local and not is_name
        if index >= kept and ((is_field := _is_field(tokens, index)) or is_local):
            tokens[index : index + 1 + 2 * is_field] = [token._replace(text=" NULL ", word="NULL")]
        index += 1
    return text_of(tokens)


def _prepared(session: MysqlSession, sql: str, modes: str) -> tuple[int, str]:
    """The server's complaint, if it has one."""
    try:
        with session.scope({"@@sql_mode": f"'{modes}'"}):
            session.run("PREPARE _layout_trigger FROM %s", [sql])
    except session.Error as error:
        if errors.is_trouble(session, error):
            raise
        return session.code_of(error), session.driver.words_of(error)
    session.run("DEALLOCATE PREPARE _layout_trigger")
    return 0, ""


def _miscounted(
    session: MysqlSession, insert: Tokens, local: set[str], modes: str
) -> Iterator[str]:
    """MariaDB counts the values of INSERT … SELECT only as it runs, but a UNION's beforehand."""
    index = _target(insert)
    table, query = insert[index].key, insert[index + 1 :]
    if at(query, 0).word == "(" and at(query, 1).word not in ("SELECT", "WITH", "("):
        count, query = len(split(inside(query))), query[find(query, ")") + 1 :]
    else:
        count = sum("INVISIBLE" not in row[5] for row in _columns(session, table))
    if count and at(query, 0).word in ("SELECT", "("):
        ends = (i - 1 for i, word in outermost(query) if word == "DUPLICATE")
        sql = _standing_alone(query[: next(ends, len(query))], local)
        union = f"SELECT {', '.join('1' * count)} UNION ALL ({sql})"
        if _prepared(session, union, modes)[0] == _UNEVEN_UNION:
            yield f"it gives {table} the wrong number of values"


def _unfilled(
    session: MysqlSession, insert: Tokens, plain: set[str], is_strict: bool
) -> Iterator[str]:
    """What the server finds only as an INSERT runs: a column that needs a value and gets none."""
    index = _target(insert)
    table, rest = insert[index].key, insert[index + 1 :]
    if at(rest, 0).word == "SET":
        given = split(rest[1 : find(rest, "ON")])
    elif at(rest, 0).word == "(" and at(rest, 1).word not in ("SELECT", "WITH", "("):
        given = split(inside(rest))
    else:
        return
    if not is_strict or session.key(table) not in plain or find(insert, "IGNORE") < index:
        return
    names = {token.key.lower() for each in given for token in each[: find(each, "=")]}
    if not names:
        return
    for name, kind, nullable, _, default, extra in _columns(session, table):
        is_needed = nullable == "NO" and default is None and not extra
        if is_needed and not kind.startswith(("enum", "timestamp")) and name.lower() not in names:
            yield f"it gives no value to {table}.{name}, which has no default"
