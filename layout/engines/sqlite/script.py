"""Scripts as applications ship them, reduced to the statements that make a store."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from layout import header
from layout.engines.sqlite import lexical
from layout.engines.sqlite.lexical import WRITES, Head
from layout.engines.sqlite.virtual import VirtualTable
from layout.errors import InvalidLayoutError
from layout.source.files import MAX_OBJECTS, Script
from layout.text import fold

TRANSACTION_VERBS = ("BEGIN", "COMMIT", "END")

_SCHEMA_TABLES = ("sqlite_master", "sqlite_schema")
_WITHOUT_LASTING_EFFECT = ("ANALYZE", "EXPLAIN", "REINDEX", "VACUUM")
# These change what the statements after them do, so they run in their place.
_STEERING_PRAGMAS = ("legacy_alter_table", "recursive_triggers")
_STORED_PRAGMAS = {
    "page_size": {str(2**n) for n in range(9, 17)},
    "auto_vacuum": {"0", "1", "2", "none", "full", "incremental"},
    "encoding": {"utf-8", "utf8", "utf-16", "utf16", "utf-16le", "utf16le", "utf-16be", "utf16be"},
    "journal_mode": {"wal", "delete", "truncate", "persist", "memory", "off"},
    "user_version": None,
    "application_id": None,
}


class Statement(NamedTuple):
    sql: str
    source: str
    line: int
    head: Head

    @property
    def location(self) -> str:
        return f"{self.source}:{self.line}"

    def invalid(self, problem: object) -> InvalidLayoutError:
        return InvalidLayoutError(f"{self.location}: {problem}")

    def rewritten(self, sql: str) -> Statement:
        return self._replace(sql=sql, head=lexical.head(sql))


class Program(NamedTuple):
    statements: list[Statement]
    settings: dict[str, str]  # the PRAGMAs that the file stores

    def text(self) -> str:
        pragmas = [f"PRAGMA {name} = {value}" for name, value in self.settings.items()]
        statements = [*pragmas, *(statement.sql for statement in self.statements)]
        return "\n\n".join(map(lexical.terminated, statements)) + "\n"


def statements_of(script: Script) -> Iterator[Statement]:
    text, line, counted = script.text, 1, 0
    try:
        for start, sql in lexical.split(text):
            line, counted = line + text.count("\n", counted, start), start
            statement = Statement(sql, script.source, line, lexical.head(sql))
            if sql.startswith("."):
                command = sql.split()[0]
                raise statement.invalid(f"{command} is a command of the sqlite3 shell, not SQL")
            yield statement
    except ValueError:
        problem = "the text has a NUL character or is not valid Unicode"
        raise InvalidLayoutError(f"{script.source}:{line}: {problem}") from None


def is_rollback(head: Head) -> bool:
    return head.verb == "ROLLBACK" and "TO" not in head.words[:3]


def read_program(scripts: Iterable[Script]) -> Program:
    statements, settings, objects = [], {}, 0
    for script in scripts:
        for statement in statements_of(script):
            head = statement.head
            if head.verb == "PRAGMA" and head.key not in _STEERING_PRAGMAS:
                settings.update(_setting(statement))
            elif kept := _reduce(statement):
                statements.append(kept)
                objects += (kept.head.verb == "CREATE") - (kept.head.verb == "DROP")
                if objects > MAX_OBJECTS:
                    raise statement.invalid(
                        f"the layout passes the limit of {MAX_OBJECTS:,} objects"
                    )
    if settings.get("journal_mode") != "'wal'":
        settings.pop("journal_mode", None)
    in_order = {name: settings[name] for name in _STORED_PRAGMAS if name in settings}
    return Program(_with_shadows_tamed(statements), in_order)


def _reduce(statement: Statement) -> Statement | None:
    head = statement.head
    # What the shell prints of SQLite's own tables, and of the header, is no part of a layout.
    if head.verb in ("CREATE", *WRITES) and head.key.startswith(("sqlite_", header.TABLE)):
        return _of_internal_table(statement)
    if head.verb in ("ATTACH", "DETACH") or (head.verb == "VACUUM" and "INTO" in head.words):
        verb = "VACUUM INTO" if head.verb == "VACUUM" else head.verb
        raise statement.invalid(f"{verb} reaches outside the store, so a layout cannot use it")
    if is_rollback(head):
        raise statement.invalid("ROLLBACK would undo the layout. Did the dump end in an error?")
    if head.verb in TRANSACTION_VERBS and len(head.words) > 3:
        raise statement.invalid(f'a semicolon is missing after "{head.verb}"')
    if head.verb in TRANSACTION_VERBS + _WITHOUT_LASTING_EFFECT:
        _require_alone(statement)
        return None
    return statement


def _of_internal_table(statement: Statement) -> Statement | None:
    head = statement.head
    if head.verb == "INSERT" and head.key in _SCHEMA_TABLES:
        return _dumped_virtual_table(statement)
    printed = head.key == header.TABLE or head.key.startswith("sqlite_stat")
    printed |= head.key == "sqlite_sequence" and head.verb == "CREATE"
    return None if printed and head.type == "table" else statement


def _require_alone(statement: Statement) -> None:
    """A statement that is not run is never parsed, so it could hide the next one."""
    hidden = {"CREATE", "INSERT", "ALTER", "DROP", "PRAGMA"}
    if statement.head.verb != "EXPLAIN":
        for lexeme in lexical.lexemes(statement.sql)[1:]:
            if lexeme.upper() in hidden:
                raise statement.invalid(f'a semicolon is missing before "{lexeme}"')


def _setting(statement: Statement) -> dict[str, str]:
    _require_alone(statement)
    name, rest = statement.head.key, lexical.lexemes(statement.sql, statement.head.end)
    if name not in _STORED_PRAGMAS or not rest or statement.head.schema not in ("", "main"):
        return {}
    value = "".join(lexical.unquote(lexeme) for lexeme in rest if lexeme not in "=()").lower()
    if (choices := _STORED_PRAGMAS[name]) is None:
        try:
            number = int(value, 16 if "x" in value else 10)
        except ValueError:
            number = 2**31
        if -(2**31) <= number < 2**31:
            return {name: str(number)}
    elif value in choices:
        return {name: value if value.isdigit() else lexical.literal(value)}
    raise statement.invalid(f"PRAGMA {name} cannot be {value!r}")


def _dumped_virtual_table(statement: Statement) -> Statement:
    """`.dump` writes a virtual table as a row of sqlite_schema."""
    text = lexical.unquote(lexical.lexemes(statement.sql)[-2])
    if VirtualTable.read(text) is None:
        raise statement.invalid("a layout cannot write to sqlite_schema")
    return statement.rewritten(text)


def _with_shadows_tamed(statements: list[Statement]) -> list[Statement]:
    """The shell prints shadow tables too, after VACUUM even ahead of their virtual table. Let the
    module make them first, and let dumped rows replace the ones that it starts with."""
    virtual = [
        (statement, table, table.shadows())
        for statement in statements
        if "VIRTUAL" in statement.head.words and (table := VirtualTable.read(statement.sql))
    ]
    if not virtual:
        return statements
    keepers = {shadow: creation for creation, _, shadows in virtual for shadow in shadows}
    foreign = [(creation, table) for creation, table, _ in virtual if not table.is_known]
    result, placed, shadows = [], set(), set()
    for statement in statements:
        head, sql = statement.head, statement.sql
        if head.verb == "CREATE" and head.type == "table" and "VIRTUAL" not in head.words:
            keeper = keepers.get(head.key)
            keeper = keeper or next((c for c, table in foreign if table.may_keep(head.key)), None)
            if keeper and sql[head.start] in "'\"":  # modules quote these names
                if id(keeper) not in placed:
                    placed.add(id(keeper))
                    result.append(keeper)
                shadows.add(head.key)
                statement = statement.rewritten(f"CREATE TABLE IF NOT EXISTS {sql[head.start :]}")
        elif head.verb == "INSERT" and fold(head.name) in shadows:
            statement = statement.rewritten(f"INSERT OR REPLACE INTO {sql[head.start :]}")
        elif "VIRTUAL" in head.words:
            if id(statement) in placed:
                continue
            placed.add(id(statement))
        result.append(statement)
    return result
