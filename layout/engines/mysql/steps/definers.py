"""A routine runs with its definer's rights, so one that is made anew keeps its definer."""

from __future__ import annotations

from collections.abc import Sequence

from layout.engines.mysql import errors
from layout.engines.mysql.session import MysqlSession, quote
from layout.model.errors import UpgradeError
from layout.sql.statement import Statement

_OTHERS = """SELECT DEFINER, SECURITY_TYPE FROM information_schema.ROUTINES
WHERE ROUTINE_SCHEMA = DATABASE() AND ROUTINE_TYPE = %s AND ROUTINE_NAME = %s
    AND CAST(DEFINER AS BINARY) <> CAST(CURRENT_USER() AS BINARY)"""
_EMPTY = {"procedure": "() DO 0", "function": "() RETURNS INT DETERMINISTIC RETURN 0"}
_EXISTS = 1304


class Definers:
    def __init__(self, session: MysqlSession) -> None:
        self._session = session
        self._held: dict[tuple[str, str], str] = {}

    def kept(self, statement: Statement) -> Statement:
        """The statement that is about to run, with the definer of the routine that it replaces."""
        if _removes(statement) and (definer := self._of(statement)):
            self._held[_identity(statement)] = definer
        definer = self._held.get(_identity(statement), "")
        if not (definer and _leaves_open(statement)):
            return statement
        start = next(
            t.start for t in statement.tokens if t.word in ("AGGREGATE", statement.kind.upper())
        )
        return statement.rewritten(
            f"{statement.sql[:start]}DEFINER={definer} {statement.sql[start:]}"
        )

    def require(self, statements: Sequence[Statement]) -> None:
        """The server looks at the user's right to name a definer before it finds the name taken."""
        session, removed = self._session, {_identity(s) for s in statements if _removes(s)}
        for statement in statements:
            kind, name = statement.kind, statement.head.key
            is_remade = _leaves_open(statement) and _identity(statement) in removed
            if not (is_remade and (definer := self._of(statement))):
                continue
            try:
                with session.unless([_EXISTS]):
                    session.run(f"CREATE DEFINER={definer} {kind} {quote(name)}{_EMPTY[kind]}")
            except session.Error as error:
                if session.code_of(error) not in errors.DENIED:
                    raise
                raise UpgradeError.at(
                    statement.location,
                    f"{kind} {name} runs as {definer}, and this user may not make it so again. "
                    "Connect as that user or as an administrator. If it may run as this user, "
                    "write DEFINER = CURRENT_USER in the step, or drop it before a repair.",
                ) from None

    def _of(self, statement: Statement) -> str:
        """Nothing if it is this user, or if the routine runs as its caller."""
        rows = self._session.run(_OTHERS, [statement.kind.upper(), statement.head.key])
        for user, _, host in (name.rpartition("@") for name, rights in rows if rights == "DEFINER"):
            return f"{quote(user)}@{quote(host)}" if host else quote(user)
        return ""


def _identity(statement: Statement) -> tuple[str, str]:
    return statement.kind, statement.head.key.lower()


def _removes(statement: Statement) -> bool:
    is_removal = statement.verb == "DROP" or "REPLACE" in statement.head.words
    return statement.kind in _EMPTY and is_removal


def _leaves_open(statement: Statement) -> bool:
    return statement.verb == "CREATE" and statement.kind in _EMPTY and not statement.head.definer
