"""From the server's text to the columns and clauses that every engine shares."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping

from layout.engines.mysql.catalog import (
    columns,
    events,
    expressions,
    facts,
    history,
    inspect,
    partitions,
    settings,
    tables,
)
from layout.engines.mysql.catalog.facts import ROW_ID, SPARE, SQL_MODE
from layout.engines.mysql.catalog.inspect import HIDDEN, modes_of
from layout.engines.mysql.catalog.meaning import meaning
from layout.engines.mysql.session import MysqlSession
from layout.model.catalog import Catalog, Clause, Object
from layout.model.ownership import Claim
from layout.sql.dialects import MYSQL, mysql_under

_ROUTINE_COMMENT = re.compile(r"\n    COMMENT '(?:[^'\\]|\\.|'')*'(?=\n)")
_POSITIONAL = re.compile(
    r"(?:INSERT|REPLACE) (?:IGNORE )?(?:INTO )?(\S+) (?:VALUES?|(?:\( )?SELECT) "
)


def detailed(session: MysqlSession, objects: Catalog, unchanged: Catalog = ()) -> Catalog:
    names = {item.name.lower() for item in objects if item.type in ("table", "view")}
    objects = _without_generated_keys(objects, objects)
    itself = {item.identity: item for item in objects}
    kept = {item.identity: item for item in unchanged}
    parsed = _parsed(session, objects, names, _idle(set(unchanged), objects), itself)
    return [kept.get(item.identity, item) for item in parsed]


def comparable(
    session: MysqlSession, expected: Catalog, actual: Catalog, claim: Claim, tolerates: bool
) -> tuple[Catalog, Catalog]:
    expected, actual = claim.select(inspect.visible(session, expected)), claim.select(actual)
    actual = list(map(facts.as_shown, actual))  # it may be a rendering too
    expected, actual = events.aligned(session, settings.aligned(session, expected, actual), actual)
    expected, actual = (_without_generated_keys(side, expected) for side in (expected, actual))
    if tolerates and partitions.are_tolerated(session):
        actual = list(partitions.set_apart(expected, actual))
    if (alike := set(expected) & set(actual)) == {*expected, *actual}:
        return (), ()
    # Of an object whose definition either side cannot see, only its presence is compared.
    unseen = {item.identity for item in (*expected, *actual) if item.sql == HIDDEN}
    names = {item.name.lower() for item in (*expected, *actual) if item.type in ("table", "view")}
    sides = (
        [
            item._replace(sql=HIDDEN, clauses=()) if item.identity in unseen else item
            for item in side
        ]
        for side in (expected, actual)
    )
    theirs = _respelled([item for item in expected if item not in alike], actual)
    idle = _idle(alike, [*expected, *actual])
    wanted, got = (claim.select(_parsed(session, side, names, idle, theirs)) for side in sides)
    # An index is part of its table's statement: when the table is missing, that says it all.
    shared = {item.key for item in wanted} & {item.key for item in got}
    wanted, got = (
        [item for item in side if item.type != "index" or item.table in shared]
        for side in (wanted, got)
    )
    spare = _spare(session, wanted, got)
    wanted, got = ([item for item in side if item.identity not in spare] for side in (wanted, got))
    return wanted, got


def _respelled(expected: Catalog, actual: Catalog) -> dict[tuple[str, str], Object]:
    """The store's tables whose expressions are not written as they are expected to be."""
    ours = {item.identity: item for item in expected if item.type == "table" and item.sql}
    shared = (item for item in actual if item.identity in ours and item.sql)
    return {o.identity: o for o in shared if expressions.differ(ours[o.identity], o)}


def as_in_store(session: MysqlSession, expected: Catalog, actual: Catalog) -> list[Object]:
    """Tables, taken apart. What the statements leave open is as the store has it."""
    aligned = settings.aligned(session, expected, actual)
    if partitions.are_tolerated(session):
        aligned = list(partitions.with_added(aligned, actual))
    return [
        ours if ours.sql == item.sql else expressions.parse(session, item, item)[0]
        for ours, item in zip(expected, aligned, strict=True)
    ]


def _spare(session: MysqlSession, wanted: Catalog, got: Catalog) -> set[tuple[str, str]]:
    """The indexes that only one side has, because a restore has made a foreign key's permanent.
    One that a header has recorded as such stays so when its foreign key has gone."""

    def noted(objects: Catalog) -> set[str]:
        names = (name for item in objects for name, _ in item.facts)
        return {name.removeprefix(SPARE) for name in names if name.startswith(SPARE)}

    ours, theirs = ({o.key: o.table for o in side if o.type == "index"} for side in (wanted, got))
    keys = noted(wanted) - theirs.keys()
    if extra := theirs.keys() - ours.keys():
        for evidence in history.in_headers(session):
            keys |= extra & noted(evidence.recorded_tables())
        hosts = {theirs[key] for key in extra}
        for table in (item for item in got if item.type == "table" and item.key in hosts):
            keys |= extra & {o.key for o in tables.spare_indexes(tables.parse(table, session.key))}
    return {("index", key) for key in keys}


def _without_generated_keys(objects: Catalog, expected: Catalog) -> list[Object]:
    declared = {item.identity for item in expected if ROW_ID in facts.of(item)}
    return [o if o.identity in declared else tables.without_generated_key(o) for o in objects]


def _parsed(
    session: MysqlSession,
    objects: Catalog,
    names: Collection[str],
    idle: Collection[Object],
    settling: Mapping[tuple[str, str], Object],
) -> list[Object]:
    """The `idle` ones are left as they are. `settling` has the tables whose expressions the server
    is to be asked about, each with the table whose columns decide."""
    catalog = []
    for item in objects:
        if item.sql == HIDDEN:
            catalog.append(item._replace(harmless=item.type == "view"))
        elif item.partition_of or item in idle:
            catalog.append(item)
        elif item.type == "table" and item.identity in settling:
            catalog += expressions.parse(session, item, settling[item.identity])
        elif item.type == "table":
            catalog += tables.parse(item, session.key)
        else:
            catalog.append(_with_definition(item, () if session.folds_names else names))
    positional = set(_filled_by_position(catalog))
    return [
        item._replace(positional=True) if item.name.lower() in positional else item
        for item in catalog
    ]


def _idle(alike: set[Object], objects: Catalog) -> set[Object]:
    """Those that are alike on both sides, unless they may insert into a table that is not."""
    tables = {item.name.lower() for item in objects if item.type == "table" and item not in alike}
    return {item for item in alike if not _may_fill(item, tables)}


def _may_fill(item: Object, tables: Collection[str]) -> bool:
    if item.type in ("table", "view"):
        return False
    text = item.sql.lower()
    is_named = (name in text or not name.isidentifier() for name in tables)
    return ("insert" in text or "replace" in text) and any(is_named)


def _with_definition(item: Object, names: Collection[str]) -> Object:
    modes, event = modes_of(item), events.parse(item)
    sql = event.body if event else _ROUTINE_COMMENT.sub("", item.sql, count=1)
    tokens = mysql_under(modes).tokens(sql.removesuffix(";"))  # which an earlier release kept
    said = meaning(tokens, names, modes)
    if item.type in ("view", "procedure"):
        said += repr((columns.of_view if item.type == "view" else columns.of_procedure)(tokens))
    clauses = [Clause("definition", said, " ".join(sql.split()))]
    whole = () if event else tokens  # an event's are only those of its body
    clauses += settings.clauses(item, whole) if SQL_MODE in facts.of(item) else item.clauses
    if event:
        clauses += (
            Clause("schedule", meaning(MYSQL.tokens(event.schedule)), event.schedule),
            Clause("ON COMPLETION", event.completion, event.completion),
            Clause("status", event.status.replace("SLAVE", "REPLICA"), event.status),
        )
    return item._replace(clauses=tuple(clauses), harmless=item.type == "view")


def _filled_by_position(catalog: Catalog) -> Iterator[str]:
    for item in catalog:
        if item.type not in ("table", "index", "view") and item.clauses:
            for name in _POSITIONAL.findall(item.clauses[0].meaning):
                yield name.strip("`'").lower()
