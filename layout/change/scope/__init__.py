"""Taking apart only the objects that a change concerns, for that costs more than all the rest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from operator import attrgetter

from layout.change.scope.needs import Needs, bare_name
from layout.engines.ddl import Ddl
from layout.model.catalog import Catalog, Object
from layout.model.ordering import reachable
from layout.model.text import fold
from layout.source import Layout
from layout.sql.statement import Statement
from layout.store import Store

_CODE = ("view", "trigger", "function", "procedure")
# A statement names each of these that it rests on. It need not name an operator, or a cast.
_NAMED = ("table", "index", *_CODE)


def sides(
    db: Store, old: Catalog, layout: Layout, may_change: Callable[[Object], bool]
) -> tuple[Catalog, Catalog]:
    """The old objects and the layout's. Those that may change are in detail, as is whatever a
    change to them can reach or must look at. The others have no columns and no clauses."""
    ddl, new = db.engine.plan.Ddl(db.session, (), ()), db.expected.rendering(layout).objects
    both = [*old, *new]
    changed = list(filter(may_change, both))
    chosen = _Reach(ddl, both).of(changed)
    chosen |= {item.identity for item in both if item.type not in _NAMED}
    changing = {item.identity for item in changed}

    def in_detail(side: Catalog) -> Catalog:
        objects = [item for item in side if item.identity in chosen]
        unchanged = [o for o in objects if o.type in _CODE and o.identity not in changing]
        return db.engine.normalise.detailed(db.session, objects, unchanged)

    located = map(db.expected.program(layout).located, in_detail(new))
    return _with(old, in_detail(old)), _with(new, located)


def between(
    db: Store, old: Catalog, layout: Layout, names: Collection[str]
) -> tuple[Catalog, Catalog]:
    """The sides for a step, which changes what differs, and may change what has these names."""
    differing = unlike(db, old, db.expected.rendering(layout).objects)
    return sides(db, old, layout, lambda o: o.identity in differing or bare_name(o) in names)


def named(db: Store, objects: Catalog, names: Iterable[str]) -> Catalog:
    """All the objects. Those that have one of the names, or hang on one that has, are in detail.
    Any other may be an index, or `table.index`, which shows only once its table is taken apart."""
    wanted = set(map(fold, names))
    near = [o for o in objects if not wanted.isdisjoint(map(fold, (o.name, o.key, o.table)))]
    indexes = {name.rpartition(".")[2] for name in wanted}
    near = near or [o for o in objects if any(name in fold(o.sql) for name in indexes)]
    return _with(objects, db.engine.normalise.detailed(db.session, near or objects))


def names_in(statements: Iterable[Statement]) -> set[str]:
    return {fold(token.key) for each in statements for token in each.tokens}


def unlike(db: Store, old: Catalog, new: Catalog) -> set[tuple[str, str]]:
    """The identities of the objects that only one side has, or that the two spell differently."""
    had, has = ({(o.identity, o.sql, o.parts, o.parents) for o in side} for side in (old, new))
    twins, is_same = {item.identity: item for item in old}, db.engine.plan.Ddl.has_same_facts
    others = {item.identity for item in new if not is_same(twins.get(item.identity, item), item)}
    return others | {identity for identity, *_ in had ^ has}


def _with(objects: Catalog, replacements: Iterable[Object]) -> Catalog:
    """Taking a table apart may also make objects of its indexes. Those come last."""
    found = {item.identity: item for item in replacements}
    replaced = [found.pop(item.identity, item) for item in objects]
    return [*replaced, *(item for item in found.values() if item.type == "index")]


class _Reach:
    """Among the objects of both sides."""

    def __init__(self, ddl: Ddl, objects: Catalog) -> None:
        self._ddl, self._needs = ddl, Needs(ddl, objects)
        self._named: defaultdict[str, list[Object]] = defaultdict(list)
        self._hosts: defaultdict[str, list[Object]] = defaultdict(list)
        self._hanging: defaultdict[str, list[Object]] = defaultdict(list)
        for item in objects:
            self._named[bare_name(item)].append(item)
            if item.type in ("table", "view"):
                self._hosts[item.key].append(item)
            for key in (item.table, *item.parents):
                self._hanging[key].append(item)

    def of(self, changed: Catalog) -> set[tuple[str, str]]:
        """What may move with these, and what is looked at to move it. An index moves nothing."""
        hosts = (host for o in changed if o.type != "index" for host in self._hosts[o.table])
        moved = _closure([*changed, *hosts], self._moved_with)
        seen = _closure((used for o in moved for used in self._used_by(o)), self._seen_through)
        seen += (user for item in moved for user in self._needs.naming(item))
        for key in {item.table for item in changed if item.type == "index"}:
            seen += (o for host in self._hosts[key] for o in self._needs.naming(host, "table"))
        keys = {item.key for item in seen if item.type == "table"}
        seen += (o for key in keys for o in self._hanging[key] if o.type != "trigger")
        return {item.identity for item in (*moved, *seen)}

    def _moved_with(self, item: Object) -> Iterable[Object]:
        """A table that refers to another keeps its rows, so there a change stops at the key."""
        for user in self._needs.users_of(item):
            if not (item.type == "table" and self._ddl.holds_rows(user)):
                yield user
        if item.type in ("table", "view"):
            yield from self._hanging[item.key]
        for key in item.parents:
            yield from self._hosts[key]

    def _used_by(self, item: Object) -> Iterable[Object]:
        names = self._needs.names_in(item)
        return (*self._hosts[item.table], *(used for name in names for used in self._named[name]))

    def _seen_through(self, item: Object) -> Iterable[Object]:
        return () if item.type == "table" else self._used_by(item)


def _closure(first: Iterable[Object], more: Callable[[Object], Iterable[Object]]) -> list[Object]:
    """An object that the two sides spell differently counts as two."""
    return reachable(first, more, key=attrgetter("identity", "sql"))
