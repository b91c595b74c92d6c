"""What Cloudflare's SQLite denies, in D1 and in a Durable Object alike."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from layout.engines.base import Options
from layout.engines.sqlite.catalog.virtual import VirtualTable
from layout.engines.sqlite.scratch import area
from layout.engines.sqlite.scratch.script import SqliteProgram
from layout.model.errors import InvalidLayoutError
from layout.model.text import fold
from layout.sql.head import sqlite_head
from layout.sql.statement import Statement
from layout.sql.tokens import STRING, at

_STATEMENT_BYTES, _PATTERN_BYTES = 100_000, 50
# By SQLite's name for each limit: its value, and what it counts.
_LIMITS = {
    "COLUMN": (100, "columns"),
    "COMPOUND_SELECT": (5, "terms in a compound SELECT"),
    "EXPR_DEPTH": (100, "levels in an expression"),
    "FUNCTION_ARG": (127, "arguments of a function"),
}
_MODULES = ("fts5", "fts5vocab", "rtree", "rtree_i32")
_DENIED_FUNCTIONS = frozenset(
    """ceiling fts5_source_id if json_array_insert json_error_position json_pretty
    jsonb_array_insert load_extension log10 median percentile percentile_cont percentile_disc power
    soundex sqlite_compileoption_get sqlite_compileoption_used sqlite_log sqlite_source_id
    sqlite_version subtype unistr unistr_quote""".split()
)
# Cloudflare has these and SQLite's jsonb functions, which an older SQLite here may lack.
_LATER_FUNCTIONS = frozenset(
    """acos acosh asin asinh atan atan2 atanh ceil concat concat_ws cos cosh degrees exp floor
    format ln log log2 mod octet_length pi pow radians sign sin sinh sqrt string_agg tan tanh
    timediff trunc unhex unixepoch""".split()
)
# After these, a name with a parenthesis is that of a table or the like, and calls nothing.
_BEFORE_A_NAME = ("TABLE", "VIEW", "EXISTS", "INTO", "REFERENCES", "WITH", "RECURSIVE", ".")


def vet(program: SqliteProgram) -> None:
    for name in program.settings:
        raise program.setters[name][1].invalid(f"Cloudflare's SQLite denies PRAGMA {name}")
    if (query := sqlite_head(program.version_query or "")).verb == "PRAGMA":
        raise program.invalid(f"`version_query`: Cloudflare's SQLite denies PRAGMA {query.key}")
    shadows: set[str] = set()
    for statement in program.statements:
        for problem in (*_denied(statement, shadows), *_denied_inside(statement)):
            raise statement.invalid(f"Cloudflare's SQLite denies {problem}")
        if table := VirtualTable.read(statement.sql):
            shadows |= table.shadows()
    _try_within_limits(program)


def _denied(statement: Statement, shadows: set[str]) -> Iterator[str]:
    head, tokens = statement.head, statement.tokens
    if (size := len(statement.sql.encode())) > _STATEMENT_BYTES:
        yield f"a statement of more than {_STATEMENT_BYTES:,} bytes, and this one has {size:,}"
    if head.verb in ("SAVEPOINT", "RELEASE", "ROLLBACK"):
        yield "savepoints"
    if head.verb == "CREATE" and (head.schema == "temp" or head.is_temporary):
        yield "TEMP objects"
    is_renaming = head.verb == "ALTER" and [t.word for t in tokens[-3:-1]] == ["RENAME", "TO"]
    if (tokens[-1].key if is_renaming else head.key).startswith("_cf_"):
        yield "names that begin with _cf_"
    if head.key in shadows:
        yield f"changes to {head.name.value}, which a virtual table keeps for itself"
    if (table := VirtualTable.read(statement.sql)) and table.module not in _MODULES:
        yield f"the module {table.module}. It has {', '.join(_MODULES)}."


def _denied_inside(statement: Statement) -> Iterator[str]:
    """A view, a trigger or a CHECK may be created with one of these, and fails when it is used."""
    tokens = statement.tokens
    before_a_name = (*_BEFORE_A_NAME, "ON") if statement.kind == "index" else _BEFORE_A_NAME
    for index, token in enumerate(tokens):
        before, after = at(tokens, index - 1), at(tokens, index + 1)
        is_call = after.word == "(" and before.word not in before_a_name
        if is_call and token.key in _DENIED_FUNCTIONS:
            yield f"the function {token.key}"
        is_pattern = before.word in ("LIKE", "GLOB") and token.kind == STRING
        if is_pattern and len(token.value.encode()) > _PATTERN_BYTES:
            yield f"a {before.word} pattern of more than {_PATTERN_BYTES} bytes"


def _try_within_limits(program: SqliteProgram) -> None:
    """Without `setup`, since nothing can be added to Cloudflare's SQLite."""
    with area.area(Options(), None).opened() as db:
        ours: Any = db.connection
        ours.limit({name: most for name, (most, _) in _LIMITS.items()})
        run = area.Run(db, program, foreign_keys=False)
        try:
            run.rendering()
        except InvalidLayoutError as error:
            limits = ", ".join(f"{most} {what}" for most, what in _LIMITS.values())
            raise InvalidLayoutError(f"{error}. Cloudflare's SQLite allows {limits}.") from None
    for (kind, name), statement in run.needs.items():
        is_later = fold(name) in _LATER_FUNCTIONS or fold(name).startswith("jsonb")
        if not (kind == "function" and is_later):
            raise statement.invalid(f"Cloudflare's SQLite has no {kind} {name}")
