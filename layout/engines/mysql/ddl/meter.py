"""The server's own word on what a statement costs.

Told to use a cheaper way than it can, the server refuses a statement and changes nothing. So on a
scratch copy each statement is sent with the cheapest way first, until one is accepted.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar
from weakref import WeakKeyDictionary

from layout.engines import probes
from layout.engines.ddl import Risk
from layout.engines.mysql.beside import Beside
from layout.engines.mysql.session import MysqlSession, quote
from layout.engines.probes import Cost
from layout.sql import alter
from layout.sql.head import name_after
from layout.sql.statement import Statement
from layout.sql.tokens import Token, at, outermost

_ALGORITHMS = ("INSTANT", "NOCOPY", "INPLACE", "COPY")
_SYNTAX, _REBUILT_SINCE_SNAPSHOT = 1064, 1412
_T = TypeVar("_T")

_armed: WeakKeyDictionary[MysqlSession, Meter] = WeakKeyDictionary()


def run(session: MysqlSession, statement: Statement, send: Callable[[Statement], _T]) -> _T:
    """Send a step's statement, through the meter that waits for it if there is one."""
    meter = _armed.pop(session, None)
    return meter.run(statement, send) if meter else send(statement)


class Meter(probes.Meter):
    def __init__(self, session: MysqlSession) -> None:
        self._session = session
        self._costs: list[Cost] = []

    def before(self, statement: Statement) -> None:
        self._costs = []
        _armed[self._session] = self

    def after(self, statement: Statement) -> list[Cost]:
        return self._costs

    def run(self, statement: Statement, send: Callable[[Statement], _T]) -> _T:
        session, table = self._session, _table_of(statement)
        if not table:
            return send(statement)
        is_understood = False
        for algorithm, lock in self._ways(statement):
            try:
                return self._attempt(statement, send, algorithm, lock)
            except session.Error as error:
                if session.is_outage(error):
                    raise
                is_understood |= session.code_of(error) != _SYNTAX
        result = send(statement)
        if is_understood:  # MariaDB takes no such clause beside one that manages partitions
            self._note(table, "COPY", "DEFAULT", is_rebuilt=False)
        return result

    def _attempt(
        self, statement: Statement, send: Callable[[Statement], _T], algorithm: str, lock: str
    ) -> _T:
        """INPLACE may or may not rebuild the table. On MariaDB it does, if NOCOPY was refused."""
        session, told = self._session, _told(statement, algorithm, lock)
        if algorithm != "INPLACE" or session.is_mariadb:
            result, is_rebuilt = send(told), algorithm == "INPLACE"
        else:
            with _reader(session) as reader:
                result = send(told)
                session.connection.run("UNLOCK TABLES")  # a proof's, which has done its job
                is_rebuilt = _is_rebuilt(reader, statement)
        self._note(_table_of(statement), algorithm, lock, is_rebuilt=is_rebuilt)
        return result

    def _ways(self, statement: Statement) -> Iterator[tuple[str, str]]:
        """Each algorithm and lock that the statement allows, with the cheapest first."""
        said = {name: token.word for name, token in _clauses(statement) if token.word != "DEFAULT"}
        words = {word for _, word in outermost(statement.tokens)}
        if self._session.is_mariadb and words & {"PARTITION", "PARTITIONING"}:
            said["ALGORITHM"] = "COPY"  # it accepts any other there, and copies all the same
        for algorithm in [said["ALGORITHM"]] if "ALGORITHM" in said else _ALGORITHMS:
            if algorithm == "NOCOPY" and not self._session.is_mariadb:
                continue
            for lock in [said["LOCK"]] if "LOCK" in said else ["NONE", "DEFAULT"]:
                yield algorithm, lock

    def _note(self, table: str, algorithm: str, lock: str, *, is_rebuilt: bool) -> None:
        key = self._session.key(table)
        if algorithm == "COPY" or is_rebuilt:
            why = "the table is copied" if algorithm == "COPY" else "it is rebuilt"
            self._costs.append(Cost(Risk.REWRITES_TABLE, key, why))
        if algorithm != "INSTANT" and lock != "NONE":
            why = "the table is copied" if algorithm == "COPY" else "it is changed under a lock"
            self._costs.append(Cost(Risk.BLOCKS_WRITES, key, why))


def _table_of(statement: Statement) -> str:
    if statement.kind == "index" and statement.verb in ("CREATE", "DROP"):
        return name_after(statement.tokens, "ON")
    return statement.head.key if statement.actions else ""


def _clauses(statement: Statement) -> Iterator[tuple[str, Token]]:
    """The statement's own ALGORITHM and LOCK, each with the token of its value."""
    tokens = statement.tokens
    values = {"DEFAULT", "NONE", "SHARED", "EXCLUSIVE", *_ALGORITHMS}
    for index, word in outermost(tokens):
        value = at(tokens, index + 1 + (at(tokens, index + 1).word == "="))
        if word in ("ALGORITHM", "LOCK") and value.word in values:
            yield word, value


def _told(statement: Statement, algorithm: str, lock: str) -> Statement:
    sql, missing = statement.sql, {"ALGORITHM": algorithm, "LOCK": lock}
    for name, token in reversed(list(_clauses(statement))):
        sql = sql[: token.start] + missing.pop(name, token.text) + sql[token.end :]
    clauses = [f"{name}={value}" for name, value in missing.items()]
    if not (statement.actions and clauses):
        return statement.rewritten(" ".join([sql, *clauses]))
    first = statement.actions[0].tokens[0]
    comma = "" if first.word in ("PARTITION", "REMOVE") else ","
    return statement.rewritten(
        f"{sql[: first.start]}{', '.join(clauses)}{comma} {sql[first.start :]}"
    )


@contextmanager
def _reader(session: MysqlSession) -> Iterator[MysqlSession]:
    """Another connection, with a snapshot from before the statement."""
    with Beside(session).opened() as reader:
        reader.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        reader.run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        yield reader


def _is_rebuilt(reader: MysqlSession, statement: Statement) -> bool:
    """A rebuilt table has no rows from before. Its id would tell too, but that takes PROCESS."""
    names = [each.new_name for each in statement.actions if isinstance(each, alter.RenameTable)]
    table = quote(names[-1] if names else _table_of(statement))
    with reader.unless([_REBUILT_SINCE_SNAPSHOT]):
        reader.run(f"SELECT 1 FROM {table} USE INDEX () LIMIT 1")
        return False
    return True
