"""Indexes. On a table that is in use each is built concurrently, and before the old one goes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from layout.engines.ddl import Change, Stage
from layout.engines.postgres.catalog.definitions import sql_name
from layout.engines.postgres.ddl import lookups
from layout.engines.postgres.ddl.lookups import bare, in_sql, is_in_use, is_partitioned, said
from layout.model.catalog import Object
from layout.model.change.alteration import Alteration
from layout.model.text import fold
from layout.sql.head import name_after
from layout.sql.statement import Statement
from layout.sql.tokens import Tokens, at, find

if TYPE_CHECKING:
    from layout.engines.postgres.ddl.plan import Ddl


def create(ddl: Ddl, item: Object) -> Iterator[Change]:
    sql, host = said(item)["definition"], lookups.table(ddl.new, item.table)
    if not (host and is_partitioned(host)):
        written = _as_written(ddl, item)
        yield _building(written.sql if written else sql, is_in_use(ddl, host))
        return
    # The server attaches each partition's own index, and builds only those that are lacking.
    kind, rest = sql.partition(" INDEX ")[0], sql.partition(f" ON {in_sql(host)} ")[2]
    for leaf in leaves(ddl, host):
        share = _share(ddl, item, leaf)
        had = (
            o for o in ddl.old.values() if o.table == leaf.key and leaf.identity not in ddl.going
        )
        if share is None and is_in_use(ddl, leaf):
            yield _building(f"{kind} INDEX ON {in_sql(leaf)} {rest}", is_online=True)
        elif share and not any(_is_named(old, share) for old in had):
            yield _building(share.sql, is_in_use(ddl, leaf))
    yield Change(Stage.CONSTRAIN, sql)


def _building(sql: str, is_online: bool) -> Change:
    return Change(Stage.CONSTRAIN, concurrently(sql) if is_online else sql, is_online=is_online)


def _is_named(item: Object, statement: Statement) -> bool:
    return item.type == statement.kind == "index" and bare(item) == statement.head.key


def _as_written(ddl: Ddl, index: Object) -> Statement | None:
    """Its author's statement, unless another has had a hand in it."""
    about = [each for each in ddl.program.statements if _is_named(index, each)]
    return about[0] if len(about) == 1 and lookups.keeps_its_names(ddl) else None


def _share(ddl: Ddl, index: Object, partition: Object) -> Statement | None:
    """The statement of a partition's index that has become part of its parent's, and so is no
    object of its own."""
    if not lookups.keeps_its_names(ddl):
        return None
    shape = _shape(ddl.dialect.tokens(index.sql))
    for each in ddl.program.statements:
        is_on_it = each.verb == "CREATE" and name_after(each.tokens, "ON") == bare(partition)
        if each.kind == "index" and each.head.key and is_on_it and _shape(each.tokens) == shape:
            return None if any(_is_named(item, each) for item in ddl.new.values()) else each
    return None


def _shape(tokens: Tokens) -> list[str]:
    """Enough to tell that two indexes on plain columns are alike."""
    method = at(tokens, find(tokens, "USING") + 1).key or "btree"
    return [tokens[1].word, method, *(t.key or t.text for t in tokens[find(tokens, "(") :])]


def leaves(ddl: Ddl, table: Object) -> Iterator[Object]:
    """The partitions, at any depth, that hold rows themselves."""
    for child in lookups.children(ddl.new, table):
        if is_partitioned(child):
            yield from leaves(ddl, child)
        elif ddl.holds_rows(child):
            yield child


def concurrently(sql: str) -> str:
    return re.sub(r"(?i)\bINDEX\b", r"\g<0> CONCURRENTLY", sql, count=1)


def drop(ddl: Ddl, item: Object) -> Iterator[Change]:
    if host := lookups.table(ddl.new, item.table):
        above = (o for o in ddl.new.values() if o.type == "index" and o.table in host.parents)
        shares = (_share(ddl, each, host) for each in above if each.identity in ddl.awaited)
        if any(share and _is_named(item, share) for share in shares):
            return  # its parent's new index takes it over
    stage = Stage.CLEAR if _can_wait(ddl, item) and not _is_taken(ddl, item) else Stage.DROP
    yield _dropping(ddl, item, stage, bare(item))


def _dropping(ddl: Ddl, item: Object, stage: Stage, name: str) -> Change:
    host, sql = lookups.table(ddl.old, item.table), f"DROP INDEX {in_sql(item, name)}"
    is_online = bool(host and is_in_use(ddl, host) and not is_partitioned(host))
    return Change(stage, concurrently(sql) if is_online else sql, is_online=is_online)


def _is_taken(ddl: Ddl, item: Object) -> bool:
    names = (name for o in ddl.new.values() for f in o.facts for name in (f.name, f.label))
    return bare(item) in names


def _can_wait(ddl: Ddl, item: Object) -> bool:
    """Whether all that it rests on stays as it is."""
    old, new = (lookups.table(side, item.table) for side in (ddl.old, ddl.new))
    if not (old and new and is_in_use(ddl, old)) or is_partitioned(old):
        return False
    names = ddl.mentions(item.sql)
    changed = {fold(column.key) for column in {*old.columns} - {*new.columns}}
    return names.isdisjoint(changed) and not lookups.names_any(ddl, item.sql, ddl.going, ddl.old)


def can_alter(ddl: Ddl, change: Alteration) -> bool:
    return _can_wait(ddl, change.old) and "validity" not in said(change.old)


def alter(ddl: Ddl, change: Alteration) -> Iterator[Change]:
    aside = lookups.suffixed(bare(change.old), "_old")
    yield Change(Stage.DETACH, f"ALTER INDEX {in_sql(change.old)} RENAME TO {sql_name(aside)}")
    yield from create(ddl, change.new)
    yield _dropping(ddl, change.old, Stage.CLEAR, aside)
