"""Under `tolerate = ["additions"]`, what the database's owner has added outlives every step."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from layout.change.attempt import Attempt
from layout.change.consent import refuse
from layout.change.observer import Observer
from layout.engines.base import Rows
from layout.gate.verbs import readable
from layout.gate.verdicts import Assessment, as_version
from layout.model.catalog import Catalog, Clause, Column, Object
from layout.model.change.additions import Addition, Stock, mentions, parts_beyond
from layout.model.change.origins import Origins, Reshape
from layout.model.errors import NoScratchError
from layout.model.header import Header, digest, names_in
from layout.model.ownership import ADDITIONS, Claim
from layout.model.parts import only_with
from layout.model.text import fold
from layout.source import Layout
from layout.sql.alter import AddColumn, column_changes
from layout.sql.head import WRITES
from layout.sql.statement import Statement
from layout.store import Store


class Additions(Observer):
    """It refuses a step that would take one away or break it. No step can consent to that for the
    owner, unless it names a whole table of theirs."""

    def __init__(self, db: Store, found: Sequence[Addition] = (), goal: Catalog = ()) -> None:
        self._db, self._found, self._goal = db, found, goal
        self._is_due = False

    @classmethod
    def of_upgrade(cls, db: Store) -> Additions:
        """Those that the store has beyond the version that it is."""
        layout = db.session.layout
        if layout is None or ADDITIONS not in layout.tolerate:
            return cls(db)
        with readable(db):
            header = db.headers().get(layout.name)
        if header:
            version = header.layout_version
        elif recognised := Assessment(db, layout).recognise():
            version = recognised[-1]
        else:  # all that a store of no known version has is the legacy step's to deal with
            return cls(db)
        if version != layout.version and (snapshot := layout.snapshot_of(version)):
            with suppress(NoScratchError):
                frozen = db.expected.rendering(as_version(layout, snapshot))
                return cls._beyond(db, layout, frozen.objects)
        if header and (digests := set(names_in(header, "parts"))):
            return cls._unrecorded(db, layout, header, digests)
        recorded = [Object(*row) for row in header.details.get("rendering", ())] if header else []
        return cls._beyond(db, layout, recorded or db.expected.rendering(layout).objects)

    @classmethod
    def of_repair(cls, db: Store, goal: Layout) -> Additions:
        if ADDITIONS not in goal.tolerate:
            return cls(db)
        return cls._beyond(db, goal, db.expected.rendering(goal).objects)

    @classmethod
    def _beyond(cls, db: Store, layout: Layout, declared: Catalog) -> Additions:
        normalise, session = db.engine.normalise, db.session
        claim = db.expected.claims.whole(layout, db.expected.claim(layout))
        claim = claim.including(declared).creating(declared)
        with readable(db):
            objects = db.inventory(layout).objects
            sides = normalise.comparable(session, declared, objects, claim, True)
            declared = normalise.detailed(session, declared)
        return cls._found_in(db, layout, claim, declared, sides)

    @classmethod
    def _unrecorded(
        cls, db: Store, layout: Layout, header: Header, digests: Collection[str]
    ) -> Additions:
        with readable(db):
            claim = db.claim_of(header).beside(db.headers(), header.name)
            got = db.engine.normalise.detailed(db.session, claim.select(db.inventory().objects))
        declared = list(only_with(got, digests))
        return cls._found_in(db, layout, claim, declared, (declared, got))

    @classmethod
    def _found_in(
        cls, db: Store, layout: Layout, claim: Claim, declared: Catalog, sides: Sequence[Catalog]
    ) -> Additions:
        """Those that the two sides of a comparison show, and those beyond the claim."""
        with readable(db):
            if "schemas" in db.engine.abilities:  # CASCADE reaches into any of them
                db.read(db.engine.schemas.dependent(db.session))
            objects = db.inventory(layout).objects
            beyond = _concerning([item for item in objects if not claim.owns(item)], declared)
            beyond = db.engine.normalise.detailed(db.session, beyond)
        parts = parts_beyond(sides[0], [*sides[1], *beyond])
        tables = {
            o.key: [c.key for c in o.columns] for o in declared if o.type in ("table", "view")
        }
        stock = Stock(objects, ())
        found = [
            stock.addition(o, part, tables) for o, part in parts if o.name not in layout.retired
        ]
        return cls(db, found, db.expected.catalog(layout) if found else ()).within(db)

    def within(self, db: Store, marks: Collection[str] | None = None) -> Additions:
        """Those that this store has whole, and that have one of the `marks` if there are any."""
        found = [each for each in self._found if marks is None or _mark(each) in marks]
        if found:
            stock = self._stock(db, found)
            found = [each for each in found if stock.holding(each)]
        return Additions(db, found, self._goal)

    @property
    def marks(self) -> list[str]:
        """By these, an upgrade that resumes tells them from what its own steps have made."""
        return list(map(_mark, self._found))

    def begin_step(self, attempt: Attempt) -> None:
        self.attempt = attempt
        attempt.added_to = self._added_to

    def _added_to(self, table: str) -> list[str]:
        found = [each for each in self._now() if not isinstance(each.part, Object)]
        if not (found := [each for each in found if each.table == table]):
            return []
        parts = map(self._stock(self._db, found).holding, found)
        kept = [part for part in parts if isinstance(part, Column | Clause)]
        return [part.key if isinstance(part, Column) else part.text for part in kept]

    def foretell(self, statements: Sequence[Statement]) -> None:
        """Where DDL commits by itself, refuse by the statements' words before any of them runs."""
        if not self._found:
            return
        origins = Origins()
        for statement in statements:
            origins = origins.after(self._reshape(statement))
        left = {"", *(item.key for item in self._goal)}
        stranded = [
            each
            for each in self._found
            if each.is_code and any(table not in {*left, each.table} for table, _ in each.uses)
        ]
        _refuse([*stranded, *(each for each in self._found if each.is_doomed(origins))])
        made = {name for statement in statements for name in _made_by(statement)}
        refuse(
            f"{each.title} was added by the database's owner, and a step needs its name. "
            "Rename it first."
            for each in self._found
            if each.name in made
        )

    def before(self, statement: Statement) -> None:
        if self._found and not self._db.engine.transactional_ddl:
            origins = self.attempt.origins.after(self._reshape(statement))
            _refuse(each for each in self._found if each.is_doomed(origins))

    def _reshape(self, statement: Statement) -> Reshape:
        if statement.verb not in ("ALTER", "DROP", "RENAME"):
            return Reshape()
        key = self._db.engine.edit.Edits(self._db.session).key
        renamed, dropped = column_changes(statement.actions)
        effects = [each for each in statement.effects if each.kind == "table"]
        tables: dict[str, str | None] = {key(e.key): key(e.new_key) for e in effects if e.new_key}
        tables |= {key(e.key): None for e in effects if e.action == "DROP"}
        columns = {**renamed, **dict.fromkeys(dropped)}
        return Reshape(tables, columns={key(statement.head.key): columns} if columns else {})

    def after(self, statement: Statement, rows: Rows) -> None:
        self._is_due |= statement.verb not in WRITES

    def before_commit(self) -> None:
        if self._is_due and self._db.engine.transactional_ddl:
            self._is_due = False
            self._require(self._now())

    def end_step(self) -> None:
        self._found = self._now()

    def verify(self) -> None:
        self._require(self._found)

    def _now(self) -> list[Addition]:
        """Under their present names, and less the owner's tables that the step has named."""
        parts, covers = (each.part for each in self._found), self.attempt.consent.covers
        tables = (part for part in parts if isinstance(part, Object) and part.type == "table")
        named = {table.key: table for table in tables if covers(table.name)}
        left = (e for e in self._found if e.table not in named and e.part not in named.values())
        return [each.after(self.attempt.origins) for each in left]

    def _require(self, additions: Sequence[Addition]) -> None:
        if additions:
            stock = self._stock(self._db, additions)
            _refuse(each for each in additions if not stock.holding(each))

    def _stock(self, db: Store, additions: Sequence[Addition]) -> Stock:
        """Only the tables that are concerned are taken apart."""
        keys = {table for each in additions for table, _ in (*each.uses, (each.table, ""))}
        with readable(db):
            objects = db.inventory().objects
            hosts = [o for o in objects if o.key in keys and o.type in ("table", "view")]
            detailed = db.engine.normalise.detailed(db.session, hosts)
        return Stock([*objects, *detailed], self._goal)


def _made_by(statement: Statement) -> Iterator[tuple[str, str]]:
    """As `Addition.name` has them. IF NOT EXISTS takes what is there."""
    if "EXISTS" in statement.words or statement.verb not in ("CREATE", "ALTER", "RENAME"):
        return
    for effect in statement.effects:
        if effect.new_key:
            yield "", fold(effect.new_key)
        elif effect.action == "CREATE":
            yield fold(effect.table) if effect.kind == "index" else "", fold(effect.key)
    if statement.verb == "ALTER":
        added = (action for action in statement.actions if isinstance(action, AddColumn))
        yield from ((fold(statement.head.key), fold(action.name)) for action in added)


def _concerning(objects: Catalog, declared: Catalog) -> Catalog:
    """The objects that name something of the layout's."""
    names = {item.local_name.partition("(")[0] for item in declared if not item.table}
    return [item for item in objects if mentions(item.sql, *names)]


def _mark(addition: Addition) -> str:
    return f"addition {digest([ascii(addition.title).encode()])[:16]}"


def _refuse(additions: Iterable[Addition]) -> None:
    refuse(
        f"{title} was added by the database's owner, and would be lost or broken. "
        "Drop it first, and afterwards make it again if it still fits."
        for title in dict.fromkeys(each.title for each in additions)
    )
