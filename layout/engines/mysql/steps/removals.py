"""The rows that DDL removes, each with a source from which they can be counted beforehand."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from layout.engines.mysql.session import MysqlSession, quote
from layout.engines.steps.tables import Harm, Table, Threat
from layout.sql import alter
from layout.sql.statement import Statement
from layout.sql.tokens import Tokens, at, find, inside, split, text_of

_PARTITIONS = """
SELECT PARTITION_NAME, SUBPARTITION_NAME, PARTITION_METHOD, PARTITION_EXPRESSION
FROM information_schema.PARTITIONS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = %s"""
_HISTORY = """SELECT COLUMN_NAME FROM information_schema.COLUMNS
WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = %s AND GENERATION_EXPRESSION = 'ROW END'"""
_KEEP_ROWS = {"INNODB", "MYISAM", "ARIA", "ARCHIVE", "CSV", "ROCKSDB", "MEMORY", "HEAP"}
_SURE, _UNKNOWN = (
    "would lose {}",
    "could lose or change any of its {}, which cannot be known beforehand",
)


def of(
    session: MysqlSession, statement: Statement, table: Table, lookup: Callable[[str], Table | None]
) -> Iterator[Threat]:
    if statement.verb == "TRUNCATE":
        yield Threat(Harm.REMOVE, table, (), table.history or table.source, _SURE)
    if statement.verb == "ALTER" and "IGNORE" in statement.head.words:
        yield Threat(Harm.REMOVE, table, (), table.source, f"under ALTER IGNORE {_UNKNOWN}")
    for action in statement.actions:
        if isinstance(action, alter.Partitions):
            yield from _of_partitions(session, action, table)
            if action.verb == "EXCHANGE" and (other := lookup(session.key(action.table))):
                yield Threat(Harm.REMOVE, other, (), other.source, _SURE)
        elif isinstance(action, alter.Other):
            yield from _of_options(session, action.tokens, table, lookup)


def of_new_key(statement: Statement, table: Table) -> Iterator[Threat]:
    """Outside strict mode, a primary key turns each NULL into its type's zero."""
    for action in statement.actions:
        if isinstance(action, alter.AddConstraint) and find(action.item, "PRIMARY") < len(
            action.item
        ):
            names = (each[0].key.lower() for each in split(inside(action.item)))
            if tests := [f"{quote(name)} IS NULL" for name in names if name in table.columns]:
                source = f"{table.source} WHERE {' OR '.join(tests)}"
                yield Threat(Harm.REMOVE, table, (), source, "would have a NULL filled in {}")


def of_history(session: MysqlSession, table: Table) -> Iterator[Threat]:
    if table.history:
        end = next((quote(name) for (name,) in session.run(_HISTORY, [table.key])), "ROW_END")
        past = f"(SELECT * FROM {table.history} WHERE {end} < NOW(6)) history"
        yield Threat(Harm.REMOVE, table, (), past, "would lose {} of its history")


def _of_options(
    session: MysqlSession, tokens: Tokens, table: Table, lookup: Callable[[str], Table | None]
) -> Iterator[Threat]:
    words = [token for token in tokens if token.word != "="]
    opening = words[0].word, at(words, 1).word
    engine = at(words, find(words, "ENGINE") + 1).value.upper()
    if engine not in ("", *_KEEP_ROWS) or opening[0] in ("DISCARD", "IMPORT"):
        yield Threat(Harm.REMOVE, table, (), table.source, _SURE)
    elif opening == ("DROP", "SYSTEM"):
        yield from of_history(session, table)
    elif opening == ("CONVERT", "TABLE") and (other := lookup(session.key(at(words, 2).key))):
        yield Threat(Harm.REMOVE, other, (), other.source, _SURE)


def _of_partitions(
    session: MysqlSession, action: alter.Partitions, table: Table
) -> Iterator[Threat]:
    if not action.names:
        if action.verb != "REORGANIZE":
            yield Threat(Harm.REMOVE, table, (), table.source, _SURE)
        return
    partitions = session.run(_PARTITIONS, [table.key])
    there = {name.lower() for row in partitions for name in row[:2] if name}
    if not (names := [quote(name) for name in action.names if name.lower() in there]):
        return
    source = f"{table.source} PARTITION ({', '.join(names)})"
    if action.verb == "REORGANIZE":
        if not partitions[0][2].startswith("LIST"):  # ranges must cover what they did
            return
        source += f" WHERE NOT ({_is_listed(partitions[0][3], action.tokens)})"
    yield Threat(Harm.REMOVE, table, (), source, _SURE)


def _is_listed(expression: str, definitions: Tokens) -> str:
    """REORGANIZE PARTITION deletes the rows that no new list has, with no warning."""
    tests = []
    for definition in split(inside(definitions)):
        if find(definition, "DEFAULT") < len(definition):
            return "TRUE"
        for value in split(inside(definition)):
            is_any = value[0].word == "DEFAULT"
            tests.append("TRUE" if is_any else f"({expression}) <=> ({text_of(value)})")
    return " OR ".join(tests) or "TRUE"
