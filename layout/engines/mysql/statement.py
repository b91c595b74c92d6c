"""What a statement does on MySQL: whether it commits, what it changes, and how it is run."""

from __future__ import annotations

from layout.drivers.connection import Parameters
from layout.drivers.servers import Result
from layout.engines.mysql import errors, events, facts, history, tables
from layout.engines.mysql.facts import ROW_ID
from layout.engines.mysql.session import UNICODE, MysqlSession, quote
from layout.model.catalog import Object
from layout.sql.head import DEFINES, HAVE_BODIES
from layout.sql.statement import Statement
from layout.sql.tokens import VARIABLE, Tokens, cut, find, split

RELATIONS = {"table", "view", "sequence"}  # these share their names
KINDS = {*RELATIONS, *HAVE_BODIES, "index"}
MAY_WRITE = {"INSERT", "REPLACE", "UPDATE", "DELETE", "CALL", "WITH", "SELECT", "DO"}
GENERATES_KEYS = "@@sql_generate_invisible_primary_key"
_COMMITS = {*DEFINES, "TRUNCATE", "ANALYZE", "OPTIMIZE"}
_SCOPES = {"session", "local"}


def has_body(statement: Statement) -> bool:
    return statement.kind in HAVE_BODIES and statement.verb != "DROP"


def is_temporary(statement: Statement) -> bool:
    return statement.verb in DEFINES and "TEMPORARY" in statement.head.words


def commits(statement: Statement) -> bool:
    if statement.verb == "ANALYZE":  # MariaDB's other ANALYZE runs the statement that follows it
        return not {"TABLE", "TABLES"}.isdisjoint(each.word for each in statement.tokens[:3])
    return statement.verb in _COMMITS and not is_temporary(statement)


def without_definer(statement: Statement) -> str:
    return cut(statement.sql, [statement.head.definer] if statement.head.definer else [])


def targets(statement: Statement) -> list[tuple[str, str]]:
    """The type and name of each object that it creates, changes or removes."""
    if statement.kind == "package" and "BODY" in statement.head.words:
        return [("package body", statement.head.key)]
    found = (
        ("table", effect.table) if effect.kind == "index" else (effect.kind, name)
        for effect in statement.effects
        for name in (effect.key, effect.new_key)
        if name and effect.kind in KINDS
    )
    return list(dict.fromkeys(found))


def with_clause(statement: Statement, clause: str) -> Statement:
    """An ALTER TABLE with another clause before its own."""
    start = statement.actions[0].tokens[0].start
    return statement.rewritten(f"{statement.sql[:start]}{clause}, {statement.sql[start:]}")


def variables(statement: Statement) -> list[str]:
    """The variables that it may set: `@@name`, `@@global.name` or `@name`."""
    if commits(statement):
        return []
    found = [t.text for t in statement.tokens if t.kind == VARIABLE and t.text[1] != "@"]
    if statement.verb == "SET":
        found += filter(None, map(variable_set_by, split(statement.tokens[1:])))
    if "LAST_INSERT_ID" in statement.words:
        found.append("@@last_insert_id")
    return list(dict.fromkeys(found))


def variable_set_by(item: Tokens) -> str:
    """The system variable that one item of a SET assigns, if any."""
    if item[0].word in ("NAMES", "CHARACTER", "CHARSET"):
        return "@@collation_connection"
    if item[0].kind == VARIABLE and item[0].text[1] != "@":
        return ""
    target = item[: find(item, "=", ":=")]
    path = ".".join(t.key or t.text.lstrip("@") for t in target).lower().split(".")
    return "@@" + ".".join(part for part in path if part not in _SCOPES)


def execute(
    session: MysqlSession, statement: Statement, parameters: Parameters = ()
) -> Result | None:
    """None if it was all in a comment for another server."""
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
    recorded = (o for d in history.details_of(session) for o in history.recorded_tables(session, d))
    item = Object("table", table, table, sql=sql)
    return tables.without_generated_key(item) != item and not any(
        ROW_ID in facts.of(each) for each in recorded
    )
