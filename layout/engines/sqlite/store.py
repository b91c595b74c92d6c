"""A SQLite store, behind the engine protocol."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from layout.catalog import Catalog
from layout.claims import Claim
from layout.digests import digest
from layout.engines.protocol import Editor, Options, Row
from layout.engines.sqlite import diagnosis, headers
from layout.engines.sqlite.driver import Driver, is_statements_fault
from layout.errors import InvalidLayoutError
from layout.header import Header
from layout.memo import remember
from layout.report import Difference
from layout.source import Layout
from layout.text import plural

if TYPE_CHECKING:
    from layout.engines.sqlite.blueprint import Blueprint
    from layout.engines.sqlite.inventory import Inventory

# All of sqlite_master as a few values, which costs less than fetching its rows.
_SCHEMA = "SELECT {}, count(*), count(sql) FROM main.sqlite_master".format(
    ", ".join(
        f"CAST(group_concat({column}, '\x01') AS BLOB)"
        for column in ("sql", "name", "tbl_name", "type")
    )
)
_MOST_REMEMBERED = 256
_MOST_PROBLEMS = 10


class SqliteStore:
    """What a file and a caller's connection have in common."""

    label: str
    _db: Driver

    def __init__(self, options: Options) -> None:
        self._options = options
        self._fingerprint = ""
        self._has_header = False
        self._inventory: Inventory | None = None

    def __enter__(self) -> SqliteStore:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._release()
        if isinstance(error, sqlite3.Error | self._errors()):
            raise self._outage(error) from error

    def _outage(self, error: Exception) -> Exception:
        return diagnosis.outage(error, self.label, self._options.timeout)

    def _errors(self) -> type[Exception]:
        return sqlite3.Error

    def _release(self) -> None:
        raise NotImplementedError

    def _open(self) -> None:
        """Make `_db` ready for reading."""

    def _open_for_writing(self, *, create: bool) -> None:
        """Make `_db` ready for writing."""

    def _after_reading(self) -> None:
        """Raise if what was just read cannot be trusted."""

    # Reading the store

    @contextmanager
    def reading(self) -> Iterator[None]:
        db = None
        try:
            self._open()
            db = self._db
            # Unlike ROLLBACK, RELEASE cannot cost the caller an unfinished statement.
            outermost = not db.in_transaction
            try:
                if outermost:
                    db.run("SAVEPOINT _layout_reading")
                db.patiently(self._read_schema)
                yield
                self._after_reading()
            finally:
                if outermost:
                    db.quietly("RELEASE _layout_reading")
                    if db.in_transaction:  # RELEASE fails once SQLite has met damage
                        db.quietly("ROLLBACK")
        except (self._errors(), UnicodeDecodeError) as error:
            raise diagnosis.unfit(error, db, self.label) or error from None

    def _read_schema(self) -> None:
        *texts, rows, statements = self._db.run(_SCHEMA)[0]
        self._fingerprint = digest([b"%d %d" % (rows, statements), *(t or b"" for t in texts)])
        self._has_header = headers.AS_STORED in (texts[0] or b"")
        if not rows:
            diagnosis.check_emptiness(self._db)

    def header_rows(self) -> list[Row]:
        return headers.read_rows(self._db, known_to_exist=self._has_header)

    def vouches(self, layout: Layout, header: Header) -> bool:
        details = header.details
        sealed_for_layout = details.get("layout") == layout.digest
        if sealed_for_layout and details.get("schema") == self._fingerprint:
            return True
        if self._fingerprint in layout.cache.get("sqlite.matching", ()):
            return True
        if sealed_for_layout and "objects" in details:
            claim = Claim.of_header(header, layout.ignore)
            if details["objects"] == self._digest_of_objects(claim):
                _remember(layout, "sqlite.matching", self._fingerprint, True)
                return True
        return False

    def _digest_of_objects(self, claim: Claim) -> str:
        """The same in any order, so that VACUUM and other layouts' objects do not change it."""
        owned = sorted(claim.select(self.inventory()))
        texts = ("\0".join((*item[:5], *item.parts)) for item in owned)
        return digest(text.encode("utf-8", "surrogateescape") for text in texts)

    def inventory(self) -> Catalog:
        from layout.engines.sqlite import inventory

        if self._inventory is None or self._inventory.fingerprint != self._fingerprint:
            self._inventory = inventory.objects_of(self._rows(inventory.QUERY), {})
            self._inventory.fingerprint = self._fingerprint
        return self._inventory

    def _rows(self, query: str) -> list[Row]:
        try:
            return self._db.run(query)
        except (sqlite3.OperationalError, UnicodeDecodeError) as error:
            if "decode" not in str(error):
                raise
        # SQLite keeps whatever bytes a statement had, such as a comment in Latin-1.
        raw = self._db.run(query.replace("AS TEXT", "AS BLOB"))
        return [tuple(value.decode("utf-8", "surrogateescape") for value in row) for row in raw]

    def holds(self, name: str) -> bool:
        from layout.engines.sqlite import markers

        return markers.holds(self._db, name)

    def marker(self, query: str) -> Row | None:
        from layout.engines.sqlite import markers

        try:
            return markers.read_marker(self._db, query)
        except self._db.Error as error:
            if not is_statements_fault(error):
                raise
            return None  # the scratch run finds a wrong query, and the comparison a wrong table

    def foreign_mark(self, layout: Layout) -> str | None:
        for name in "application_id", "user_version":
            value = self._db.value(f"PRAGMA main.{name}")
            if value and str(value) != self._blueprint(layout).program.settings.get(name):
                return f"it has no objects, but its {name} is {value}"
        return None

    def unchecked(self, layout: Layout) -> tuple[str, ...]:
        return ()

    def damage(self) -> list[str]:
        from layout.engines.sqlite import markers

        found = self._db.run(f"PRAGMA main.integrity_check({_MOST_PROBLEMS})")
        if found != [("ok",)]:
            lines = [line for (text,) in found for line in text.splitlines()]
            return [line for line in lines if not line.startswith("***")]
        violations = Counter(words for words, _ in markers.foreign_key_violations(self._db))
        return [w + (f" ({plural(n, 'row')})" if n > 1 else "") for w, n in violations.items()]

    def dump(self) -> str:
        from layout.engines.sqlite.dump import dump

        return dump(self._db, self.inventory())

    # Reading a layout

    def _blueprint(self, layout: Layout) -> Blueprint:
        from layout.engines.sqlite.blueprint import blueprint_of

        return blueprint_of(layout, self._options.setup)

    def validate(self, layout: Layout) -> None:
        self._blueprint(layout)

    def declared(self, layout: Layout, header: Header | None) -> Catalog:
        return self._blueprint(layout).objects

    def catalog(self, layout: Layout) -> Catalog:
        from layout.engines.sqlite.grammar import parse_all

        return parse_all(self._blueprint(layout).objects)

    def differences(
        self,
        layout: Layout,
        header: Header | None,
        inventory: Catalog,
        claim: Claim,
        tolerate: Collection[str],
    ) -> tuple[Difference, ...]:
        from layout.engines.sqlite.comparison import find_differences

        declared = self._blueprint(layout).objects
        fingerprint = getattr(inventory, "fingerprint")  # noqa: B009
        question = fingerprint, claim, frozenset(tolerate)
        found: tuple[Difference, ...] | None = layout.cache.get("sqlite.differences", {}).get(
            question
        )
        if found is None:
            found = find_differences(declared, inventory, claim, tolerate)
            _remember(layout, "sqlite.differences", question, found)
        if not found:
            _remember(layout, "sqlite.matching", fingerprint, True)
        return found

    def script(self, layout: Layout) -> str:
        blueprint = self._blueprint(layout)
        if blueprint.flaw:
            raise InvalidLayoutError(blueprint.flaw)
        return blueprint.program.text()

    # Writing

    def prepare(self, layout: Layout) -> None:
        from layout.engines.sqlite.build import prepare_file

        blueprint = self._blueprint(layout)
        if flaw := blueprint.flaw or self._lacks(blueprint):
            raise InvalidLayoutError(flaw)
        self._open_for_writing(create=True)
        prepare_file(self._db, blueprint.program.settings)

    def _lacks(self, blueprint: Blueprint) -> str | None:
        return blueprint.lacks

    @contextmanager
    def exclusive(self, *, keep: bool = True) -> Iterator[None]:
        from layout.engines.sqlite.transactions import atomic, pinned

        self._open_for_writing(create=False)
        with pinned(self._db), atomic(self._db, keep):
            yield

    def checkpoint(self, header: Header) -> None:
        pass

    def build(self, layout: Layout) -> None:
        from layout.engines.sqlite.build import build

        build(self._db, self.label, layout, self._blueprint(layout), self._options.setup)

    def seal(self, layout: Layout, claim: Claim, *, exact: bool) -> dict[str, Any]:
        details = {"engine_version": self._db.version}
        if exact:
            details["objects"] = self._digest_of_objects(claim)
            headers.create(self._db)
            self._read_schema()
            details["schema"] = self._fingerprint
        return details

    def write_header(self, header: Header) -> None:
        headers.write(self._db, header)

    def editor(self) -> Editor:
        from layout.engines.sqlite.editor import SqliteEditor

        self._open()
        return SqliteEditor(self._db, self.label)


def _remember(layout: Layout, topic: str, question: object, answer: object) -> None:
    """Many stores with the same text are compared once."""
    remember(layout.cache.setdefault(topic, {}), question, answer, _MOST_REMEMBERED)
