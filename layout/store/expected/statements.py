"""A layout's statements as they read for one store, and what is kept to spare reading them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from layout.engines.base import Session
from layout.engines.program import Origin, Program
from layout.model import header
from layout.model.memo import remember
from layout.source import Layout
from layout.store.expected import rendering_files
from layout.store.expected.memo import MOST_REMEMBERED, memo_of, programs_in_use

if TYPE_CHECKING:
    from layout.engines import Engine
    from layout.source.files import Place
    from layout.store.reading import Reader


_KEY = "digested"  # among a header's details


class Summary(NamedTuple):
    """What a comparison needs of the statements themselves, beside their rendering. The names of
    its fields are a stored format."""

    statements: str  # their digest
    span: Sequence[str]  # their extra schemas
    schemas: Sequence[str]  # that are wholly theirs


class Statements:
    def __init__(self, session: Session[Any], reader: Reader) -> None:
        self._session, self._reader = session, reader
        self._engine: Engine = session.engine
        self._from_file: dict[Layout, object] = {}  # each one's entry beside the snapshots
        self._in_use: set[Program] = set()  # these outlast the copies of a snapshot

    def written(self, layout: Layout) -> Layout:
        return layout.written_for(self._engine.name, self._session.version)

    def program(self, layout: Layout) -> Program:
        programs, database = memo_of(self._session, layout).programs, self._session.database
        key = self._engine.name, self._session.version, database
        if (program := programs.get(key)) is None:
            self._require_room_for_names(layout)
            program = remember(programs, key, self._shared(layout), MOST_REMEMBERED)
        return program

    def _shared(self, layout: Layout) -> Program:
        """Statements that never name a database read the same in each, such as in every area."""
        written, session = self.written(layout), self._session
        words = re.findall(r"\w+", session.database.lower())
        is_named = any(all(word in s.text.lower() for word in words) for s in written.scripts)
        reader = self._engine.name, session.version, session.database if is_named else None
        key = reader, written.digest, written.source, *(each.source for each in written.scripts)
        if (program := programs_in_use.get(key)) is None:
            program = self._engine.script.program(written, self._session.database)
            programs_in_use[key] = program
        self._in_use.add(program)
        return program

    def _require_room_for_names(self, layout: Layout) -> None:
        """A prefix must also fit the names that the server makes up, which no statement has."""
        renaming = self.written(layout).renaming
        if renaming and self._engine.is_server and (snapshots := layout.snapshots):
            with suppress(
                ValueError
            ):  # a file that is missing or bad is reported when it is needed
                for entry in rendering_files.entries_in(
                    rendering_files.file_for(snapshots, layout)
                ):
                    if entry.engine in (None, self._engine.name):
                        renaming.data(entry.data)

    def summary(self, layout: Layout) -> Summary:
        """Reading the statements takes long, so a server's header keeps this for each build that
        it admits. An older one then goes on writing through an upgrade without a pause. For a
        store without a header, it is kept beside the snapshots."""
        home, key = self._session.home, self.written(layout).digest
        match self._kept(layout).get(key) or self._beside_snapshots(layout):
            case {"statements": str(statements), "span": list(span), "schemas": list(schemas)}:
                elsewhere = ([str(s) for s in each if s != home] for each in (span, schemas))
                return Summary(statements, *elsewhere)
        return _summary_of(self.program(layout), home)

    def origins(self, layout: Layout, name: str) -> Iterator[Origin]:
        """A header keeps these too, with each script's number in place of its path."""
        written = self.written(layout)
        match self._kept(layout).get(written.digest):
            case {"origins": dict(kept)}:
                with suppress(LookupError, TypeError, ValueError):  # only a location is lost
                    for kind, table, schema, script, line in kept.get(_veiled(name)) or kept.get(
                        name, ()
                    ):
                        yield Origin(kind, table, schema, written.scripts[script].source, line)
            case _:
                yield from self.program(layout).origins(name)

    @property
    def snapshots(self) -> Place | None:
        opened_for = self._session.layout  # a scratch area has none, and trusts no file there
        return opened_for.snapshots if opened_for else None

    def to_keep_beside_snapshots(self, layout: Layout) -> dict[str, Any]:
        """It must hold for a store of any name."""
        if (program := self.program(layout)).depends_on_database:
            return {}
        return {self._file_key(layout): _summary_of(program, home="")._asdict()}

    def _beside_snapshots(self, layout: Layout) -> object:
        if not (self._engine.is_server and (snapshots := self.snapshots)):
            return None
        if layout not in self._from_file:
            found = rendering_files.digested_in(rendering_files.digested_file(snapshots, layout))
            self._from_file[layout] = found.get(self._file_key(layout))
        return self._from_file[layout]

    def _file_key(self, layout: Layout) -> str:
        return f"{self._engine.name} {self.written(layout).digest}"

    def prepare_for_header(self, layout: Layout) -> None:
        """Read the statements now, and not when a step's locks are holding others up."""
        if self._engine.is_server:
            self._entry(layout)
            _summary_of(self.program(layout), self._session.home)

    def to_keep_in_header(self, layout: Layout, admitted: range) -> dict[str, Any]:
        """The details for this layout, and for the earlier versions that it admits."""
        earlier = {
            digest: entry
            for digest, entry in self._kept(layout).items()
            if isinstance(entry, dict) and entry.get("version") in admitted
        }
        digest = self.written(layout).digest
        return {_KEY: {**earlier, digest: self._entry(layout), "home": self._home}}

    def _entry(self, layout: Layout) -> dict[str, Any]:
        numbers = {script.source: n for n, script in enumerate(self.written(layout).scripts)}
        origins = {
            _veiled(name): [[o.kind, o.table, o.schema, numbers[o.source], o.line] for o in found]
            for name, found in self.program(layout).all_origins.items()
        }
        return {"version": layout.version, **self.summary(layout)._asdict(), "origins": origins}

    def _kept(self, layout: Layout) -> dict[str, Any]:
        kept = self._reader.latest.details(layout).get(_KEY)
        return kept if isinstance(kept, dict) and kept.get("home") == self._home else {}

    @property
    def _home(self) -> str:
        """Under another name of the store's schema or database, the statements read differently."""
        return self._session.home or self._session.database


def _veiled(name: str) -> str:
    """A server may hide an object's name from the header's readers."""
    return header.digest([ascii(name).encode()])[:16]


def _summary_of(program: Program, home: str) -> Summary:
    return Summary(
        program.digest, sorted(program.extra_schemas(home)), sorted(program.own_schemas(home))
    )
