"""AUTO_INCREMENT and MariaDB's sequences. A level is the last number that was given out."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from layout.drivers.connection import Row
from layout.engines.mysql import errors, waits
from layout.engines.mysql.catalog import inspect
from layout.engines.mysql.ddl.trials import is_numbered
from layout.engines.mysql.session import MysqlSession, quote
from layout.engines.mysql.statement import targets
from layout.engines.steps.tables import Table
from layout.model.change.loss import COUNTER, Safeguard
from layout.sql import alter
from layout.sql.statement import Statement
from layout.sql.tokens import Tokens, at, find

_COLUMN = """SELECT COLUMN_NAME FROM information_schema.COLUMNS
WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = %s AND EXTRA LIKE '%%auto_increment%%'"""
_SEQUENCE = """SELECT 1 FROM information_schema.TABLES
WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = %s AND TABLE_TYPE = 'SEQUENCE'"""
_USED = "SELECT abs(next_not_cached_value - start_value), next_not_cached_value, increment FROM {}"


def of_table(session: MysqlSession, key: str) -> Safeguard | None:
    for (column,) in session.run(_COLUMN, [key]):
        with session.reading():
            sql, _ = inspect.definition(session, "table", key) or ("", "")
        return Safeguard(COUNTER, key, column.lower(), inspect.counter_of(sql) - 1)
    return None


def raise_to(session: MysqlSession, wanted: Safeguard) -> None:
    now = of_table(session, wanted.table)
    if now and now.level < wanted.level:
        sql = f"ALTER TABLE {quote(wanted.table)} AUTO_INCREMENT = {wanted.level + 1}"
        waits.alter_leniently(session, sql)


def doomed(session: MysqlSession, statement: Statement) -> Iterator[Safeguard]:
    if statement.kind == "sequence" or (session.is_mariadb and statement.verb == "DROP"):
        for kind, name in targets(statement):
            if kind in ("sequence", "table"):  # DROP TABLE takes a sequence too
                yield from _of_sequence(session, statement, session.key(name))
        return
    may_lower = any(isinstance(a, alter.RedefineColumn | alter.Other) for a in statement.actions)
    if statement.verb != "TRUNCATE" and not may_lower:
        return
    counter = of_table(session, session.key(statement.head.key))
    if counter and (statement.verb == "TRUNCATE" or _is_lowered(session, statement, counter)):
        yield counter


def _is_lowered(session: MysqlSession, statement: Statement, counter: Safeguard) -> bool:
    for action in statement.actions:
        if isinstance(action, alter.RedefineColumn) and action.name.lower() == counter.part:
            if not is_numbered(action.item):
                return True
        elif isinstance(action, alter.Other):
            start = _number_after(action.tokens, "AUTO_INCREMENT")
            if start is not None and start <= counter.level:  # it never goes below the rows
                last = session.value(
                    f"SELECT max({quote(counter.part)}) FROM {quote(counter.table)}"
                )
                return bool((last or 0) < counter.level)
    return False


def _of_sequence(session: MysqlSession, statement: Statement, key: str) -> Iterator[Safeguard]:
    restarts = statement.verb == "ALTER" and "RESTART" in statement.words
    if not (restarts or statement.verb == "DROP" or "REPLACE" in statement.head.words):
        return
    for used, following, increment in _state(session, key):
        start = _number_after(statement.tokens, "RESTART") if restarts else None
        if start is None or (start < following if increment >= 0 else start > following):
            yield Safeguard(COUNTER, key, "", int(used))


def is_overwritten(
    session: MysqlSession, statement: Statement, table: Callable[[str], Table | None]
) -> bool:
    """Whether it is an INSERT into a sequence, which sets all of its state at once."""
    key = session.key(statement.head.key)
    may_be = session.is_mariadb and statement.verb in ("INSERT", "REPLACE") and not table(key)
    return may_be and bool(session.run(_SEQUENCE, [key]))


def of_sequence(session: MysqlSession, key: str) -> list[Safeguard]:
    return [Safeguard(COUNTER, key, "", int(used)) for used, *_ in _state(session, key)]


def _state(session: MysqlSession, key: str) -> list[Row]:
    with session.reading():
        sql = _USED.format(quote(key))
        return session.rows_unless({errors.NO_SUCH_COLUMN, *errors.NO_SUCH_OBJECT}, sql)


def _number_after(tokens: Tokens, word: str) -> int | None:
    rest = [token for token in tokens if token.word not in ("=", "WITH")]
    text = at(rest, find(rest, word) + 1).text
    return int(text) if text.isdecimal() else None
