"""Scripts as applications ship them, reduced to the statements that make a store."""

from __future__ import annotations

from collections.abc import Iterator

from layout.engines.program import Program
from layout.engines.sqlite.catalog.virtual import VirtualTable
from layout.engines.sqlite.opening import KEY_PRAGMAS
from layout.model import header
from layout.source import Layout
from layout.sql import reader, skim
from layout.sql.dialects import SQLITE
from layout.sql.head import WRITES, Head
from layout.sql.statement import Statement
from layout.sql.tokens import literal, unquote

DIALECT = SQLITE
MARKS = ("application_id", "user_version")
TRANSACTION_VERBS = ("BEGIN", "COMMIT", "END")

_SCHEMA_TABLES = ("sqlite_master", "sqlite_schema")
_WITHOUT_LASTING_EFFECT = ("ANALYZE", "EXPLAIN", "REINDEX", "VACUUM")
# These change what the statements after them do, so they run in their place.
STEERING_PRAGMAS = ("legacy_alter_table", "recursive_triggers")
_STORED_PRAGMAS = {
    "page_size": {str(2**n) for n in range(9, 17)},
    "auto_vacuum": {"0", "1", "2", "none", "full", "incremental"},
    "encoding": {"utf-8", "utf8", "utf-16", "utf16", "utf-16le", "utf16le", "utf-16be", "utf16be"},
    "journal_mode": {"wal", "delete", "truncate", "persist", "memory", "off"},
    "user_version": None,
    "application_id": None,
}


def program(layout: Layout, database: str) -> SqliteProgram:
    return SqliteProgram(layout)


class SqliteProgram(Program):
    def __init__(self, layout: Layout) -> None:
        self.setters: dict[str, tuple[str, Statement]] = {}  # each PRAGMA's last value, and where
        super().__init__(layout, SQLITE, _effective(layout, self.setters))
        self.statements = _with_shadows_tamed(self.statements)
        self.version_query = layout.version_query
        self.keying = self.setters.pop("key", (None, None))[1]  # its PRAGMA key, which is not run
        found = {name: value for name, (value, _) in self.setters.items()}
        if found.get("journal_mode") != "'wal'":
            found.pop("journal_mode", None)
        # The PRAGMAs that the file stores.
        self.settings = {name: found[name] for name in _STORED_PRAGMAS if name in found}

    def text(self) -> str:
        pragmas = [f"PRAGMA {name} = {value}" for name, value in self.settings.items()]
        statements = [*pragmas, *(statement.sql for statement in self.statements)]
        return "\n\n".join(map(skim.terminated, statements)) + "\n"

    def _only_reads(self, query: Statement) -> bool:
        if query.verb == "PRAGMA" and query.head.key in (*MARKS, "schema_version"):
            return not skim.lexemes(query.sql, query.head.name.end)
        return super()._only_reads(query)


def is_rollback(head: Head) -> bool:
    return head.verb == "ROLLBACK" and "TO" not in head.words[:3]


def _effective(layout: Layout, setters: dict[str, tuple[str, Statement]]) -> Iterator[Statement]:
    has_counters = False
    for statement in (each for script in layout.scripts for each in reader.read(script, SQLITE)):
        head = statement.head
        if head.verb == "PRAGMA" and head.key not in STEERING_PRAGMAS:
            setters.update({name: (to, statement) for name, to in _setting(statement).items()})
        elif head.verb in WRITES and head.key == "sqlite_sequence" and not has_counters:
            continue  # the shell dumps that table even after the last one that needed it has gone
        elif kept := _reduce(statement):
            if not has_counters and head.verb == "CREATE" and "AUTOINCREMENT" in kept.sql.upper():
                has_counters = "AUTOINCREMENT" in kept.words
            yield kept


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
    return None if printed and head.kind == "table" else statement


def _require_alone(statement: Statement) -> None:
    """A statement that is not run is never parsed, so it could hide the next one."""
    hidden = {"CREATE", "INSERT", "ALTER", "DROP", "PRAGMA"}
    if statement.head.verb != "EXPLAIN":
        for lexeme in skim.lexemes(statement.sql)[1:]:
            if lexeme.upper() in hidden:
                raise statement.invalid(f'a semicolon is missing before "{lexeme}"')


def _setting(statement: Statement) -> dict[str, str]:
    _require_alone(statement)
    name, rest = statement.head.key, skim.lexemes(statement.sql, statement.head.name.end)
    if name in KEY_PRAGMAS and rest:
        return {"key": ""}
    if name not in _STORED_PRAGMAS or not rest or statement.head.schema not in ("", "main"):
        return {}
    value = "".join(unquote(lexeme) for lexeme in rest if lexeme not in "=()").lower()
    if (choices := _STORED_PRAGMAS[name]) is None:
        try:
            number = int(value, 16 if "x" in value else 10)
        except ValueError:
            number = 2**31
        if -(2**31) <= number < 2**31:
            return {name: str(number)}
    elif value in choices:
        return {name: value if value.isdigit() else literal(value)}
    raise statement.invalid(f"PRAGMA {name} cannot be {value!r}")


def _dumped_virtual_table(statement: Statement) -> Statement:
    """`.dump` writes a virtual table as a row of sqlite_schema."""
    text = unquote(skim.lexemes(statement.sql)[-2])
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
    foreign = {c.head.key: c for c, table, _ in reversed(virtual) if not table.is_known}
    result, placed, shadows = [], set(), set()
    for statement in statements:
        head, sql = statement.head, statement.sql
        if head.verb == "CREATE" and head.kind == "table" and "VIRTUAL" not in head.words:
            stems = (head.key[:at] for at, letter in enumerate(head.key) if letter == "_")
            keeper = keepers.get(head.key) or next(filter(None, map(foreign.get, stems)), None)
            if keeper and head.name.text[0] in "'\"":  # modules quote these names
                if id(keeper) not in placed:
                    placed.add(id(keeper))
                    result.append(keeper)
                shadows.add(head.key)
                statement = statement.rewritten(
                    f"CREATE TABLE IF NOT EXISTS {sql[head.name.start :]}"
                )
        elif head.verb == "INSERT" and head.key in shadows:
            statement = statement.rewritten(f"INSERT OR REPLACE INTO {sql[head.name.start :]}")
        elif "VIRTUAL" in head.words:
            if id(statement) in placed:
                continue
            placed.add(id(statement))
        result.append(statement)
    return result
