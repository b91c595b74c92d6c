"""A serial column's sequence, which keeps its name when its table or its column is renamed."""

from __future__ import annotations

from layout.engines.postgres.catalog.definitions import Fact, objects_of
from layout.model.catalog import Clause, Object
from layout.sql.tokens import literal

Objects = dict[tuple[str, str], Object]


def named_alike(wanted: Objects, got: Objects) -> tuple[Objects, dict[tuple[str, str], str]]:
    """The store's objects, where each column's sequence has the name that it has in the statements.
    Also the real name of each that was changed."""
    missing, extra = _by_column(wanted, got), _by_column(got, wanted)
    got, names = dict(got), {}
    for column in missing.keys() & extra.keys():
        old, new = got.pop(extra[column].identity), missing[column]
        before, after = old.facts[0], new.facts[0]
        facts = (fact._replace(name=after.name, key=after.key) for fact in old.facts)
        got[new.identity] = objects_of(_renamed(fact, before, after) for fact in facts)[0]
        names[new.identity] = old.name
        for table in [o for o in got.values() if any("nextval(" in f.text for f in o.facts)]:
            got[table.identity] = objects_of(_renamed(f, before, after) for f in table.facts)[0]
    return got, names


def with_name(sequence: Object, name: str) -> Object:
    """Its name then counts as a constraint's does."""
    return sequence._replace(clauses=(*sequence.clauses, Clause("sequence", "", name, name)))


def _by_column(objects: Objects, others: Objects) -> dict[str, Object]:
    """The sequences that belong to a column, and that the others lack."""
    lacking = (o for o in objects.values() if o.type == "sequence" and o.identity not in others)
    return {fact.text: item for item in lacking for fact in item.facts if fact.kind == "OWNED BY"}


def _renamed(fact: Fact, old: Fact, new: Fact) -> Fact:
    before, after = old.in_sql(old.name), new.in_sql(new.name)
    text = fact.text.replace(f"SEQUENCE {before} ", f"SEQUENCE {after} ")
    return fact._replace(text=text.replace(f"({literal(before)}::", f"({literal(after)}::"))
