"""Indexes. On a table that is in use each is built concurrently, and before the old one goes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from layout.engines.ddl import Change, Stage
from layout.engines.postgres.catalog.definitions import sql_name
from layout.engines.postgres.ddl import lookups, phases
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
    is_later = _is_built_later(ddl, item)
    if not (host and is_partitioned(host)):
        written = _as_written(ddl, item)
        yield _building(written.sql if written else sql, is_later)
        return
    # The server attaches each partition's own index, and builds only those that are lacking.
    kind, rest = sql.partition(" INDEX ")[0], sql.partition(f" ON {in_sql(host)} ")[2]
    for leaf in leaves(ddl, host):
        share, is_online = _share(ddl, item, leaf), is_later and is_in_use(ddl, leaf)
        had = () if leaf.identity in ddl.going else ddl.old.attached_to(leaf.key)
        if share is None and is_online:
            yield _building(f"{kind} INDEX ON {in_sql(leaf)} {rest}", is_online)
        elif share and not any(_is_named(old, share) for old in had):
            yield _building(share.sql, is_online)
    yield Change(Stage.CONSTRAIN, sql, is_online=is_later)


def _is_built_later(ddl: Ddl, item: Object) -> bool:
    host = lookups.table(ddl.new, item.table)
    if not (host and is_in_use(ddl, host)) or item.identity in ddl.going:
        return False
    return not _is_unique(item) or phases.keys_can_wait(ddl, host)


def _is_unique(index: Object) -> bool:
    return index.sql.startswith("CREATE UNIQUE")


def _building(sql: str, is_online: bool) -> Change:
    return Change(Stage.CONSTRAIN, concurrently(sql) if is_online else sql, is_online=is_online)


def _is_named(item: Object, statement: Statement) -> bool:
    return item.type == statement.kind == "index" and bare(item) == statement.head.key


def _as_written(ddl: Ddl, index: Object) -> Statement | None:
    """Its author's statement, unless another has had a hand in it."""
    about = ddl.written.about("index", bare(index))
    return about[0] if len(about) == 1 and ddl.written.keeps_its_names else None


def _share(ddl: Ddl, index: Object, partition: Object) -> Statement | None:
    """The statement of a partition's index that has become part of its parent's, and so is no
    object of its own."""
    if not ddl.written.keeps_its_names:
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
        above = (o for key in host.parents for o in ddl.new.attached_to(key) if o.type == "index")
        shares = (_share(ddl, each, host) for each in above if each.identity in ddl.awaited)
        if any(share and _is_named(item, share) for share in shares):
            return  # its parent's new index takes it over
    sql = f"DROP INDEX {in_sql(item)}"
    if _can_wait(ddl, item) and bare(item) not in ddl.taken:
        yield Change(Stage.CLEAR, concurrently(sql), is_online=True)
    else:
        yield Change(Stage.DROP, sql)


def _can_wait(ddl: Ddl, item: Object) -> bool:
    """Whether all that it rests on stays as it is."""
    old, new = (lookups.table(side, item.table) for side in (ddl.old, ddl.new))
    if not (old and new and is_in_use(ddl, old)) or is_partitioned(old):
        return False
    return phases.can_outlast(ddl, new, item.sql) and (
        not _is_unique(item) or phases.keys_can_wait(ddl, new)
    )


def is_of_partitioned(ddl: Ddl, index: Object) -> bool:
    host = lookups.table(ddl.old, index.table)
    return index.type == "index" and host is not None and is_partitioned(host)


def can_alter(ddl: Ddl, change: Alteration) -> bool:
    is_in_place = change.old.table == change.new.table and "validity" not in said(change.old)
    return is_in_place and _can_wait(ddl, change.old) and _is_built_later(ddl, change.new)


def alter(ddl: Ddl, change: Alteration) -> Iterator[Change]:
    """The old one serves until the new one is ready, and they then change names in one go."""
    name = bare(change.old)
    aside, old = lookups.suffixed(name, "_new"), lookups.suffixed(name, "_old")
    (building,) = create(ddl, change.new)
    token = Statement(building.sql, ddl.dialect, "", 0).head.name
    sql = building.sql[: token.start] + sql_name(aside) + building.sql[token.end :]
    yield building._replace(sql=sql)
    for before, after in (name, old), (aside, name):
        sql = f"ALTER INDEX {in_sql(change.old, before)} RENAME TO {sql_name(after)}"
        yield Change(Stage.CONSTRAIN, sql, is_online=True, joins_previous=before == aside)
    yield Change(Stage.CLEAR, f"DROP INDEX CONCURRENTLY {in_sql(change.old, old)}", is_online=True)


def ahead(ddl: Ddl) -> Iterator[tuple[str, str]]:
    """Those that are missing or invalid, and rest on nothing that the repair changes."""
    changed = {i for i, item in ddl.new.items() if ddl.old.get(i) != item or i in ddl.going}
    taken = {name for o in ddl.old.values() for f in o.facts for name in (f.name, f.label)}
    premises = {each for each in changed if each[0] not in ("table", "view", "index")}
    for index in (ddl.new[identity] for identity in sorted(changed) if identity[0] == "index"):
        host, old = lookups.table(ddl.new, index.table), ddl.old.get(index.identity)
        if host is None or host.identity not in ddl.old or host.identity in ddl.going:
            continue
        if not phases.can_outlast(ddl, host, index.sql) or is_partitioned(host):
            continue
        new_columns = {fold(c.key) for c in {*host.columns} - {*ddl.old[host.identity].columns}}
        if new_columns & ddl.mentions(index.sql) or lookups.names_any(
            ddl, index.sql, premises, ddl.new
        ):
            continue
        if old and "validity" in said(old) and said(old)["definition"] == said(index)["definition"]:
            yield f"REINDEX INDEX CONCURRENTLY {in_sql(index)}", ""
        elif bare(index) not in taken:
            (building,) = create(ddl, index)
            yield concurrently(building.sql), f"DROP INDEX CONCURRENTLY {in_sql(index)}"


def of_changed_routines(ddl: Ddl) -> Iterator[Change]:
    """An index holds what a function once returned."""
    kept = ddl.old.keys() - ddl.going
    changed = {each for each in kept if ddl.new[each].sql != ddl.old[each].sql}
    routines = {each for each in changed if each[0] == "function"}
    if not routines:
        return
    for identity in sorted(kept - changed):
        index, host = ddl.new[identity], lookups.table(ddl.new, ddl.new[identity].table)
        is_plain = index.type == "index" and host and not is_partitioned(host)
        if is_plain and lookups.names_any(ddl, index.sql, routines, ddl.new):
            yield Change(Stage.CONSTRAIN, f"REINDEX INDEX {in_sql(index)}")
