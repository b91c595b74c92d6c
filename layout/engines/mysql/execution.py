"""Sending one of the application's statements to the server."""

from __future__ import annotations

from layout.drivers.connection import Parameters
from layout.drivers.servers import Result
from layout.engines.mysql import errors
from layout.engines.mysql.catalog import events, facts, history, tables
from layout.engines.mysql.catalog.facts import ROW_ID
from layout.engines.mysql.session import UNICODE, MysqlSession, quote
from layout.engines.mysql.statement import GENERATES_KEYS, commits, with_clause, without_definer
from layout.model.catalog import Object
from layout.sql.statement import Statement


def execute(
    session: MysqlSession, statement: Statement, parameters: Parameters = ()
) -> Result | None:
    """None if it was all in a comment for another server."""
    session.outdate_view()
    declared, held = statement, session.held_events if statement.kind == "event" else None
    if held is not None:
        statement = statement.rewritten(events.disabled(statement))
    try:
        result = _despite_generated_keys(session, statement, parameters)
    except session.Error as error:
        if session.code_of(error) == errors.EMPTY_QUERY:
            return None
        if session.code_of(error) != errors.NEEDS_SUPER or not statement.head.definer:
            raise
        # A dump names whoever made the original, and only an administrator may do that.
        result = session.connection.execute(without_definer(statement), parameters)
    if held is not None:
        events.follow(held, declared)
    if statement.verb == "SET":
        session.set(UNICODE)  # whatever a script says of itself, it is sent as UTF-8
    return result


def _despite_generated_keys(
    session: MysqlSession, statement: Statement, parameters: Parameters
) -> Result:
    """sql_generate_invisible_primary_key makes MySQL refuse DDL that is sound without it. A key
    that it generated gives way to the statement's own, and none is generated where none can be."""
    send, imposed = session.connection.execute, session.imposed
    try:
        return send(statement.sql, parameters)
    except session.Error as error:
        code, table = session.code_of(error), statement.head.key
        if session.is_mariadb or statement.kind != "table" or not commits(statement):
            raise
        is_rival = code in errors.SECOND_KEY and ROW_ID not in statement.sql.lower()
        if is_rival and statement.actions and _is_generated(session, table):
            session.impose(imposed)
            statement = with_clause(statement, f"DROP PRIMARY KEY, DROP COLUMN {ROW_ID}")
            return _despite_generated_keys(session, statement, parameters)
        if code in errors.NO_KEY_GENERATED:
            with session.unless([errors.NO_SUCH_VARIABLE, errors.NEEDS_SUPER]):
                if session.connection.run(f"SELECT {GENERATES_KEYS}")[0][0]:
                    send(f"SET {GENERATES_KEYS} = 0")
                    try:
                        return send(statement.sql, parameters)
                    finally:
                        session.quietly(f"SET {GENERATES_KEYS} = 1")
        raise


def _is_generated(session: MysqlSession, table: str) -> bool:
    """Whether it has such a key, and no header says that the statements declared it."""
    with session.reading():
        sql = session.run(f"SHOW CREATE TABLE {quote(table)}")[0][1]
    recorded = (o for evidence in history.in_headers(session) for o in evidence.recorded_tables())
    item = Object("table", table, table, sql=sql)
    return tables.without_generated_key(item) != item and not any(
        ROW_ID in facts.of(each) for each in recorded
    )
