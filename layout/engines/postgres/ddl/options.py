"""Storage options and extensions' versions, which only the statements show: none is compared."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from layout.engines.ddl import Change, Stage
from layout.engines.postgres.catalog.definitions import sql_name
from layout.engines.postgres.ddl.lookups import bare, in_sql, said
from layout.engines.program import Program, added
from layout.model.catalog import Object
from layout.sql.statement import Statement
from layout.sql.tokens import at, find, inside, outermost, split, text_of

if TYPE_CHECKING:
    from layout.engines.postgres.ddl.plan import Ddl


def changes(ddl: Ddl, earlier: Program) -> Iterator[Change]:
    """Of the objects that stay, and whose CREATE has changed."""
    before = {_subject(each): each for each in earlier.statements if each.verb == "CREATE"}
    kept = [ddl.new[identity] for identity in ddl.old.keys() - ddl.going]
    by_name = {(item.type, item.schema, bare(item)): item for item in kept}
    for statement in added(earlier.statements, ddl.program.statements):
        kind, schema, name = subject = _subject(statement)
        item = by_name.get(subject) or by_name.get((kind, "", name))
        if (statement.verb, kind) == ("ALTER", "extension") and "UPDATE" in statement.words:
            yield Change(Stage.PREPARE, statement.sql)
        elif statement.verb != "CREATE" or subject not in before:
            continue
        elif kind == "extension":
            yield from _of_extension(before[subject], statement)
        elif item and schema in (item.schema, ddl.session.home):
            yield from _of_storage(item, before[subject], statement)


def _subject(statement: Statement) -> tuple[str, str, str]:
    return statement.kind, statement.head.schema, statement.head.key


def _of_extension(old: Statement, new: Statement) -> Iterator[Change]:
    had, has = (at(each.tokens, find(each.tokens, "VERSION") + 1) for each in (old, new))
    if had.value != has.value:
        version = f" TO {has.text}" if has.text else ""
        yield Change(Stage.PREPARE, f"ALTER EXTENSION {sql_name(new.head.key)} UPDATE{version}")


def _of_storage(item: Object, old: Statement, new: Statement) -> Iterator[Change]:
    kind = "MATERIALIZED VIEW" if said(item).get("form") == "MATERIALIZED VIEW" else item.type
    if kind not in ("table", "index", "MATERIALIZED VIEW"):
        return
    head, had, has = f"ALTER {kind.upper()} {in_sql(item)}", _options(old), _options(new)
    if gone := [name for name in had if name not in has]:
        yield Change(Stage.BUILD, f"{head} RESET ({', '.join(gone)})")
    if changed := [text for name, text in has.items() if had.get(name) != text]:
        yield Change(Stage.BUILD, f"{head} SET ({', '.join(changed)})")


def _options(creation: Statement) -> dict[str, str]:
    tokens = creation.tokens
    starts = (
        i for i, word in outermost(tokens) if word == "WITH" and at(tokens, i + 1).word == "("
    )
    listed = split(inside(tokens[next(starts, len(tokens)) :]))
    return {text_of(each[: find(each, "=")]).lower(): text_of(each) for each in listed}
