"""Views, routines, triggers and the rarer kinds, which hold nothing but their definitions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from layout.engines.ddl import Change, Doubt, Stage
from layout.engines.postgres.catalog import definitions, normalise
from layout.engines.postgres.catalog.definitions import sql_name
from layout.engines.postgres.ddl import grants
from layout.engines.postgres.ddl.lookups import bare, in_sql, origin, said
from layout.model.catalog import Object
from layout.model.change.alteration import Alteration, traits
from layout.model.errors import UnplannableError

if TYPE_CHECKING:
    from layout.engines.postgres.ddl.plan import Ddl

_ON_TABLES = ("trigger", "rule", "policy")
_STAGES = {
    **dict.fromkeys(("schema", "extension"), Stage.PREPARE),
    **dict.fromkeys(("trigger", "rule"), Stage.FILL),
    **dict.fromkeys(("policy", "statistics", "publication member"), Stage.LINK),
    "event trigger": Stage.FINISH,
}
_POLICY = re.compile(r"CREATE (POLICY .*?)( AS \w+ FOR \w+)( TO .*)", re.DOTALL)


def create(ddl: Ddl, item: Object) -> Iterator[Change]:
    stage, made = _STAGES.get(item.type, Stage.BUILD), definitions.creation(item.facts)
    if item.type == "extension" or "presence" in said(item):
        written = origin(ddl, item)  # only that has its schema, or anything but its name
        if written:
            made = made._replace(create=written.sql)
        if not made.create:
            raise UnplannableError(f"no one statement creates {item.type} {item.name}.")
    for each in filter(None, made.statements):
        yield Change(stage, each)


def drop(ddl: Ddl, item: Object) -> Iterator[Change]:
    fact, kind, name = item.facts[0], said(item).get("form", item.type.upper()), in_sql(item)
    if item.type in ("schema", "extension"):
        yield Change(Stage.FINISH, f"DROP {kind} {sql_name(fact.name)}")
        return
    if item.type == "default privileges":
        yield from (Change(Stage.DROP, grants.undoing(each.text)) for each in item.facts)
        return
    if item.type == "publication member":
        member = re.sub(r" (\(|WHERE ).*", "", said(item)["definition"], flags=re.DOTALL)
        yield Change(Stage.DROP, member.replace(" ADD TABLE", " DROP TABLE", 1))
        return
    qualifier = (
        name.removesuffix(sql_name(fact.name)) if fact.schema != definitions.DATABASE else ""
    )
    if item.type in _ON_TABLES:
        name = f"{sql_name(fact.name)} ON {in_sql(item, fact.table)}"
    elif item.type == "operator":
        name = qualifier + fact.name + fact.key[len(fact.name) :].replace("(-,", "(NONE,")
    elif item.type == "cast" or "presence" in said(item):
        name = qualifier + fact.key
    else:
        arguments = fact.key[len(fact.name) :]
        arguments = "(*)" if (item.type, arguments) == ("aggregate", "()") else arguments
        name = qualifier + sql_name(fact.name) + arguments
    yield Change(Stage.DROP, f"DROP {kind} {name}", _of_repair(ddl, item, "dropped"))


def _of_repair(ddl: Ddl, item: Object, how: str) -> list[Doubt]:
    """One that is made again under its name would pass the proof, whatever it was before."""
    is_drift = ddl.is_repair and ddl.new.get(item.identity) != item
    if is_drift and item.type == "policy":
        text = f"policy {bare(item)} on {item.table} is {how}"
        return [Doubt(text, f"{item.table}.{bare(item)}", always_needs_consent=True)]
    if is_drift and said(item).get("form") == "MATERIALIZED VIEW":
        is_filled = "SELECT relispopulated FROM pg_catalog.pg_class WHERE oid = %s::regclass"
        if ddl.session.value(is_filled, [in_sql(item)]):
            text = f"materialized view {item.name} is {how} with its rows"
            return [Doubt(text, item.name, ddl.counting(item), shows_count=True)]
    return []


def can_alter(ddl: Ddl, change: Alteration) -> bool:
    """Whatever is not dropped keeps its privileges, and leaves no moment without it."""
    old, new = (said(side).get("definition", "") for side in (change.old, change.new))
    match change.new.type:
        case "view":
            is_plain = all(said(side)["form"] == "VIEW" for side in (change.old, change.new))
            had, has = (
                [(c.key, c.type, traits(c).get("COLLATE")) for c in side.columns]
                for side in (change.old, change.new)
            )
            return is_plain and had == has[: len(had)]
        case "function" | "procedure":
            return old.partition("\n LANGUAGE ")[0] == new.partition("\n LANGUAGE ")[0]
        case "trigger":
            are_plain = all(sql.startswith("CREATE TRIGGER") for sql in (old, new))
            return old == new or (are_plain and ddl.session.major >= 14)
        case "policy":
            heads = {found and found[2] for found in map(_POLICY.match, (old, new))}
            keeps = all(word in new for word in (" USING (", " WITH CHECK (") if word in old)
            return len(heads) == 1 and keeps
        case "publication":
            return old.partition(" WITH (")[0] == new.partition(" WITH (")[0]
    return change.new.type in ("rule", "default privileges")


def alter(ddl: Ddl, change: Alteration) -> Iterator[Change]:
    old, new, stage = change.old, change.new, _STAGES.get(change.new.type, Stage.BUILD)
    made = definitions.creation(new.facts)
    sql = made.create
    if new.type == "policy":
        yield Change(stage, _POLICY.sub(r"ALTER \1\3", sql), _of_repair(ddl, old, "changed"))
    elif new.type == "publication":
        options = sql.partition(" WITH (")[2].removesuffix(")")
        if "via_partition" not in options:
            options += ", publish_via_partition_root = false"
        yield Change(stage, f"ALTER PUBLICATION {sql_name(bare(new))} SET ({options})")
    elif sql != definitions.creation(old.facts).create:
        yield Change(stage, sql.replace("CREATE", "CREATE OR REPLACE", 1))
    for before, column in change.changed:
        if "DEFAULT" in traits(before).keys() - traits(column).keys():
            name = sql_name(column.name)
            yield Change(stage, f"ALTER VIEW {in_sql(new)} ALTER COLUMN {name} DROP DEFAULT")
    if "state" in said(old).keys() - said(new).keys():
        subject = f"{new.type.upper()} {sql_name(bare(new))}"
        yield Change(stage, f"ALTER TABLE {in_sql(new, new.facts[0].table)} ENABLE {subject}")
    yield from (Change(stage, each) for each in made.alterations)


def renamed(ddl: Ddl) -> Iterator[str]:
    """An index that has only another name is renamed, and so is a column's sequence, which keeps
    its counter. The old catalog is brought up to date with that."""
    fresh = {_essence(o): o for i, o in ddl.new.items() if i not in ddl.old and _essence(o)}
    for old in [item for identity, item in ddl.old.items() if identity not in ddl.new]:
        if (heir := fresh.pop(_essence(old), None)) is None:
            continue
        facts = (
            f._replace(name=bare(heir), key=bare(heir), text=_named(f.text, old, heir))
            for f in old.facts
        )
        del ddl.old[old.identity]
        if old.type == "index":
            ddl.old[heir.identity] = heir
        else:
            ddl.old[heir.identity] = normalise.detailed(ddl.session, definitions.objects_of(facts))[
                0
            ]
        yield f"ALTER {old.type.upper()} {in_sql(old)} RENAME TO {sql_name(bare(heir))}"


def _essence(item: Object) -> tuple[str, str] | None:
    facts = said(item)
    if item.type == "index" and "validity" not in facts:
        return item.schema, facts["definition"].replace(f" {sql_name(bare(item))} ON ", " ON ", 1)
    return (item.schema, facts["OWNED BY"]) if "OWNED BY" in facts else None


def _named(text: str, old: Object, new: Object) -> str:
    return text.replace(f"SEQUENCE {in_sql(old)} ", f"SEQUENCE {in_sql(new)} ", 1)
