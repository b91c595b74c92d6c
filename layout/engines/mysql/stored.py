"""What statements became on a server, kept so that a check need not run them.

details["renderings"] is a list of `entries`, this version's first.
details["schema"] is a digest of what was shown within the claim, if there was no difference at all.
Earlier releases took it of all that was shown.
details["collations"] lists those that may have been the database's default. It may be missing.
details["defaults"] lists the default settings under which triggers, routines and events were made.

A frozen file has

    {"format": 1, "server": "8.4.0", "depends_on": {setting: value}, "objects": [row, ...],
     "other_collations": [{"character_sets": [...], "objects": [row, ...]}, ...]}

A row there is [type, name, table, [line, ...], sql_mode, facts].
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

from layout.engines import base
from layout.engines.mysql.catalog import events, facts, inspect
from layout.engines.mysql.catalog.claimed import EVERYTHING
from layout.engines.mysql.catalog.facts import REPLICATED, SETTINGS, SPARE, SQL_MODE
from layout.engines.mysql.catalog.inspect import HIDDEN, modes_of, new_object
from layout.engines.mysql.secrecy import entries
from layout.engines.mysql.session import MysqlSession
from layout.engines.program import Rendering, Seal
from layout.model.catalog import Catalog, Object
from layout.model.header import digest
from layout.model.ownership import Claim

if TYPE_CHECKING:
    from layout.engines.mysql.frozen import Definition
    from layout.engines.mysql.scratch.script import MysqlProgram
    from layout.sql.statement import Statement

_MASKED_MEMBER = r"(?m)^  `(.*?)` (?:enum|set)\((?:'[^'?]*',?)*'[^'?]*\?"
_KEY = "renderings"
_FROZEN_FORMAT = 1
_MORE_TYPES = ("event", "package", "package body")


def fingerprint(session: MysqlSession) -> base.Fingerprint:
    """The server counts no changes to a schema, so this takes reading it. The defaults come
    second: they decide what statements become, but nothing about objects that a header records."""
    claim = session.claim
    view = inspect.look(session, claim if session.reads_only_claim else EVERYTHING)
    return base.Fingerprint(_digest(session, claim), f"{view.defaults} {claim.digest}")


def _digest(session: MysqlSession, claim: Claim) -> str:
    view = session.view
    seen = ascii((inspect.shown_of(session, claim), view.hidden_types, view.libraries))
    return digest([session.database.encode(), seen.encode()])


class Evidence(base.Evidence["MysqlSession", "MysqlProgram"]):
    revision = 3

    def __init__(self, session: MysqlSession, details: Mapping[str, Any]) -> None:
        super().__init__(session, details)
        found = details.get(_KEY)
        self.fingerprint = details.get("schema")
        self.entries = list(filter(entries.is_sound, found)) if isinstance(found, list) else []

    @cached_property
    def _own(self) -> entries.Entry | None:
        """The first entry, opened, if it is of the layout's own version."""
        layout = self.session.layout
        if layout and self.entries and self.entries[0]["version"] == layout.version:
            return entries.opened(self.session, self.entries[0])
        return None

    def rendering(self, entry: Mapping[str, Any]) -> Rendering | None:
        if (found := entries.opened(self.session, entry)) is None:
            return None
        return Rendering(self._objects(found), entry["server"], is_partial="facts" not in found)

    def _objects(self, entry: entries.Entry) -> list[Object]:
        known = entry.get("facts", {})
        return [
            facts.added(new_object(self.session, *row), known.get(f"{row[0]} {row[1]}", {}))
            for row in entries.rows_of(entry)
        ]

    def recorded_tables(self) -> list[Object]:
        """They have only their names and facts."""
        known = entries.table_facts(self.entries[0]) if self.entries else {}
        return [facts.added(new_object(self.session, "table", n), known[n]) for n in known]

    def recorded_collations(self) -> list[object] | None:
        found = self.details.get("collations")
        return found if isinstance(found, list) else None

    def recorded_defaults(self) -> list[dict[str, str]]:
        found = self.details.get("defaults")
        if not isinstance(found, list):
            return []
        return [
            each
            for each in found
            if isinstance(each, dict) and all(isinstance(each.get(name), str) for name in SETTINGS)
        ]

    def narrowed(self, program: MysqlProgram, objects: Catalog) -> tuple[Catalog, Sequence[str]]:
        ignore = self.session.layout.ignore if self.session.layout else ()
        declared = Claim(None, ignore=ignore).select(list(map(self.session.keyed, program.names)))
        dropping = (s for s in program.statements if s.verb == "ALTER" and s.kind == "table")
        in_doubt = {item.key for item in objects if item.type == "table" and item.facts}
        if not self.session.is_mariadb:
            in_doubt |= {self.session.key(s.head.key) for s in dropping if _drops_default(s)}
        words = []
        for item in {item.identity: item for item in (*declared, *objects)}.values():
            lack = f"{item.type} {item.name}: the header has no record of"
            if item.type in _MORE_TYPES:
                words.append(f"{lack} {item.type.removesuffix(' body')}s")
            elif item.type in ("trigger", "procedure", "function"):
                words.append(f"{lack} its sql_mode and database collation")
            elif item.type == "table" and item.key in in_doubt:
                words.append(f"{lack} DROP DEFAULT on TEXT and BLOB columns")
        return [o._replace(facts=()) for o in objects if o.type not in _MORE_TYPES], words

    def to_frozen(self, program: MysqlProgram, rendering: Rendering) -> dict[str, Any]:
        from layout.engines.mysql import frozen  # it runs statements, which a usual open never does

        made = frozen.freeze(self.session, program, rendering)
        return {
            "format": _FROZEN_FORMAT,
            "server": made.server,
            "depends_on": made.depends_on,
            "objects": _to_frozen_rows(made.definitions),
            "other_collations": [
                {
                    "character_sets": each.character_sets,
                    "objects": _to_frozen_rows(each.definitions),
                }
                for each in made.variants
            ],
        }

    def flavour_of(self, data: Mapping[str, Any]) -> str:
        from layout.engines.mysql import frozen

        return frozen.flavour_of(data["server"])

    def from_frozen(self, data: Mapping[str, Any]) -> Rendering | str:
        from layout.engines.mysql import frozen

        if data["format"] != _FROZEN_FORMAT:
            return f"it has format {data['format']}, which this release cannot read"
        variants = [
            frozen.Variant(each["character_sets"], _from_frozen_rows(each["objects"]))
            for each in data["other_collations"]
        ]
        definitions = _from_frozen_rows(data["objects"])
        found = frozen.Frozen(data["server"], dict(data["depends_on"]), definitions, variants)
        return frozen.thaw(self.session, found)

    def confirms(self, objects: Catalog, claim: Claim) -> bool:
        if not self._own or "facts" not in self._own:
            return False
        sealed = claim.select(self._objects(self._own))
        wanted = {item.identity: item for item in inspect.visible(self.session, sealed)}
        found = claim.select(objects)
        return len(found) == len(wanted) and all(
            item.identity in wanted and (item.sql == HIDDEN or item == wanted[item.identity])
            for item in found
        )

    def unchecked(self, ignore: tuple[str, ...]) -> Iterator[str]:
        view: inspect.View = self.session.view
        for privilege in dict.fromkeys(view.hidden_types.values()):
            kinds = [f"{kind}s" for kind, needs in view.hidden_types.items() if needs == privilege]
            yield f"{', '.join(kinds)} that are hidden without {privilege} on the database"
        is_certain = bool(self.entries) and self.entries[0].get("is_certain")
        sealed = entries.rows_of(self._own) if not is_certain and self._own else []
        unknown = {(kind, name) for kind, name, _, sql, _ in sealed if sql == HIDDEN}
        shown = inspect.shown_of(self.session, self.session.claim)
        doubtful = [s for s in shown if s.sql == HIDDEN or (s.type, s.name) in unknown]
        objects = [new_object(self.session, s.type, s.name, s.table, s.sql) for s in doubtful]
        select = Claim(None, ignore=ignore).select
        for item in select(objects):
            if item.sql == HIDDEN:
                yield f"{item.type} {item.name}: its definition is hidden from this user"
            else:
                yield f"{item.type} {item.name}: its definition was hidden from whoever made it"
        for item in select([new_object(self.session, "library", name) for name in view.libraries]):
            yield f"library {item.name}: libraries are not compared"
        masking = (s for s in view.shown if s.type == "table" and "?" in s.sql)
        for item in select([new_object(self.session, s.type, s.name, sql=s.sql) for s in masking]):
            for column in re.findall(_MASKED_MEMBER, item.sql):
                yield f"column {item.name}.{column}: a ? may stand for any 4-byte character"
        timed = [new_object(self.session, *row) for row in sealed if row[0] == "event"]
        for each in shown:
            if REPLICATED in dict(each.facts):
                item = new_object(self.session, each.type, each.name, sql=each.sql)
                timed.append(item._replace(facts=each.facts))
        yield from events.unchecked(select(timed))

    def sealing(self, seal: Seal) -> dict[str, Any]:
        from layout.engines.mysql.catalog import history, settings

        session, rendering, server = self.session, seal.rendering, seal.rendering.server
        objects = settings.aligned(session, rendering.objects, inspect.objects(session))
        # Later checks will meet the store's own spelling. That could include an ignored index.
        if seal.exact is not None and not seal.claim.ignore:
            found = {o.identity: o for o in seal.exact if o.sql and o.type != "event"}
            compared = {item.identity for item in seal.claim.select(objects)} & found.keys()
            objects = [
                _respelled(session, o, found[o.identity]) if o.identity in compared else o
                for o in objects
            ]
            server = session.version
        current: dict[str, Any] = {
            "format": entries.OPEN,
            "statements": seal.program.digest,
            "version": seal.version,
            "server": server,
            "objects": [[o.type, o.name, o.table, o.sql, modes_of(o)] for o in objects],
        }
        if not rendering.is_partial:
            current["facts"] = {f"{o.type} {o.name}": facts.of(o) for o in objects if o.facts}
        program = cast("MysqlProgram", seal.program)
        earlier_entries = (entries.carried_over(session, entry) for entry in seal.earlier)
        kept = [entries.concealed(current, program.key, program.key_of_text), *earlier_entries]
        collations = {
            *history.past(session, [self]).collations,
            settings.collation_of(session),
        }
        details: dict[str, Any] = {_KEY: list(filter(None, kept)), "collations": sorted(collations)}
        if rendering.is_partial:
            return details
        if any(SQL_MODE in facts.of(item) for item in objects):
            earlier, present = self.recorded_defaults(), settings.defaults(session)
            details["defaults"] = [present, *(each for each in earlier if each != present)]
        if seal.exact is not None:
            details["schema"] = _digest(session, Claim(seal.claim.patterns, seal.claim.declared))
        return details


def _respelled(session: MysqlSession, expected: Object, actual: Object) -> Object:
    from layout.engines.mysql.catalog import expressions

    if expected.type == "table" and expected.sql not in (HIDDEN, actual.sql):
        sides = (expressions.parse(session, each, actual) for each in (expected, actual))
        wanted, got = ({item.key for item in side} for side in sides)
        expected = facts.added(expected, {SPARE + key: "" for key in got - wanted})
    return actual._replace(facts=expected.facts) if expected.sql else actual


def _drops_default(statement: Statement) -> bool:
    return ("DROP", "DEFAULT") in pairwise(token.word for token in statement.tokens)


def _to_frozen_rows(definitions: list[Definition]) -> list[list[Any]]:
    return [
        [each.type, each.name, each.table, each.sql.split("\n"), each.modes, each.facts]
        for each in definitions
    ]


def _from_frozen_rows(rows: Any) -> list[Definition]:
    from layout.engines.mysql.frozen import Definition

    return [
        Definition(kind, name, table, "\n".join(lines), modes, dict(known))
        for kind, name, table, lines, modes, known in rows
    ]
