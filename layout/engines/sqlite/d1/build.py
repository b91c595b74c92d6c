"""A layout's statements as D1 and a Durable Object run them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from layout.engines.base import Options
from layout.engines.sqlite.catalog import inspect
from layout.engines.sqlite.d1.session import D1Session, Patience
from layout.engines.sqlite.scratch import area
from layout.engines.sqlite.scratch.build import names_among, sparing
from layout.engines.sqlite.scratch.script import STEERING_PRAGMAS, SqliteProgram
from layout.model.errors import InvalidLayoutError, LostCommitError, UnfitStoreError
from layout.model.header import INITIALISING
from layout.sql import skim
from layout.sql.head import WRITES
from layout.sql.statement import Statement


def build(db: D1Session, program: SqliteProgram) -> None:
    """Nothing is sent yet: the statements go with the header."""
    if _is_claimed(db):
        patience = Patience(db.options.timeout)
        while _is_claimed(db):
            if not patience.wait():
                raise UnfitStoreError("unfinished", f'its state is "{INITIALISING}"')
            db.refresh()
        raise LostCommitError.about(db.label, "others kept initialising it")
    db.pending = statements(program, names_among(db.rows))


def _is_claimed(db: D1Session) -> bool:
    """A claim can be seen only if a batch is not atomic."""
    claim = db.layout and (db.layout.name, INITIALISING)
    return claim in (db.select_header(["name", "state"]) or ())


def statements(program: SqliteProgram, theirs: dict[tuple[bool, str], str]) -> list[str]:
    off, on = (_effects(program, foreign_keys=each) for each in (False, True))
    for statement, usual, there in zip(program.statements, [*off], [*on], strict=True):
        if there != usual:
            raise statement.invalid(
                "this has another effect with foreign keys on, and Cloudflare keeps them on. "
                "Create each table in its final form, and insert the rows after that."
            )
    # PRAGMAs outlast the batch that sets them, on a connection that the application shares.
    defaults = [f"PRAGMA {name} = OFF" for name in STEERING_PRAGMAS]
    spared = filter(None, (sparing(theirs, _splittable(each)) for each in program.statements))
    deferring = "PRAGMA defer_foreign_keys"
    return [*defaults, f"{deferring} = ON", *spared, f"{deferring} = OFF", *defaults]


def _effects(program: SqliteProgram, *, foreign_keys: bool) -> Iterator[object]:
    """For each statement, all that enforcing foreign keys can change about it."""
    with area.area(Options(), None).opened() as db:
        run = area.Run(db, program, foreign_keys)
        for statement in program.statements:
            before = db.connection.total_changes
            try:
                run.run(statement)
            except InvalidLayoutError as error:
                raise InvalidLayoutError(f"{error}. Cloudflare keeps foreign keys on.") from None
            written = db.connection.total_changes - before
            if written and statement.verb == "DROP":  # it first deletes a parent's own rows
                written -= db.value("SELECT changes()")
            # Even under legacy_alter_table, enforced keys follow a parent that is renamed.
            yield written, db.run(inspect.QUERY) if statement.verb == "ALTER" else None


def _splittable(statement: Statement) -> Statement:
    """Hosted D1 is reported to cut a trigger short unless it has BEGIN in capitals, and no CRLF."""
    if (statement.verb, statement.kind) != ("CREATE", "trigger"):
        return statement
    sql, tokens = statement.sql, statement.tokens
    begin = next(
        token
        for token, following in pairwise(tokens)
        if token.word == "BEGIN" and following.word in (*WRITES, "SELECT", "WITH", "VALUES")
    )
    sql = f"{sql[: begin.start]}BEGIN{sql[begin.end :]}"
    quoted = [range(*match.span()) for match in skim.scan(sql) if "\r" in match[0]]
    return statement.rewritten(
        re.sub(r"\r(?=\n)", lambda cr: cr[0] * any(cr.start() in span for span in quoted), sql)
    )
