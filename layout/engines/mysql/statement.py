"""What a statement does on MySQL: whether it commits, and what it changes."""

from __future__ import annotations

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
        for effect in statement.quick_effects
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
