"""What headers and frozen files keep so that checks need no scratch area. These are stored formats.

details["postgres"] = {
    "format": 1,        evidence in any other format is left unread
    "revision": "...",  of the catalog rows; present only if there was no difference at all
    "objects": "...",   a digest of the owned objects' facts, on the same condition
    "tables": "...",    the revision of each table and view, on the same condition
    "owned": "...",     the revision of only what `owns` reaches, if that is a small part
    "span": [...],      what those four cover beyond the store's own schema
    "from_13": true,    only for a store that may have the plain calls which version 13 made
    "expected": [       this version's, then those of earlier ones that may still use the store
        {"version": 2, "statements": a digest of their tokens, "unchecked": [...],
         "server": the version that spelled it, "omits": the words of what it has no record of,
         "all_facts": base64 of zlib of JSON,
         "assumed": the objects that were there already, and whose facts are as they were found}
    ]
}

A partial entry has "facts" in place of "all_facts": only those that the first revision of the
comparison read. An entry with "facts" is complete if it has the rest under "later".
An entry without "server" is that of the header's "engine_version". One without "omits" is from
before the third revision.

A frozen file has {"schema", "offsets", "unfit_styles", "server", "omits", "unchecked", "facts"}.
Its facts are all of them, as plain JSON. The first three are its `Conditions`. "unfit_styles",
"server" and "omits" may be missing.
"""

from __future__ import annotations

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Container, Iterable, Mapping, Sequence
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from layout.engines import base
from layout.engines.postgres.catalog import fingerprints, revisions
from layout.engines.postgres.catalog.definitions import (
    REFERENCES,
    REPLICA_IDENTITY,
    Fact,
    extra_schemas_of,
    facts_from,
    facts_of,
    objects_of,
)
from layout.engines.postgres.session import PostgresSession
from layout.engines.program import Rendering, Seal
from layout.model.catalog import Catalog, Object
from layout.model.ownership import Claim

if TYPE_CHECKING:
    from layout.engines.postgres.scratch.script import PostgresProgram
    from layout.source import Layout

_KEY = "postgres"
_FORMAT = 1
_FEW_OBJECTS = 40
_OF_THIRD_REVISION = ["REVOKE", "REPLICA IDENTITY"]
# A server that is made anew can have other objects in rows with the same ids. The settings decide
# how the statements' constants are read.
_IN_CIRCUMSTANCES = """
SELECT concat(({})), concat(extract(epoch FROM pg_catalog.pg_postmaster_start_time()),
    current_setting('TimeZone'), current_setting('DateStyle'), current_setting('IntervalStyle'))
"""


def fingerprint(session: PostgresSession) -> base.Fingerprint:
    query = fingerprints.query(session.schema, session.extra_schemas)
    return base.Fingerprint(*session.run(_IN_CIRCUMSTANCES.format(query))[0])


class Evidence(base.Evidence["PostgresSession", "PostgresProgram"]):
    revision = 3

    def __init__(self, session: PostgresSession, details: Mapping[str, Any]) -> None:
        found = details.get(_KEY)
        is_known = isinstance(found, dict) and found.get("format") == _FORMAT
        super().__init__(session, found if found and is_known else {})
        self._of_header = details
        self.fingerprint = self.details.get("revision")
        writer = {"server": details.get("engine_version", "")}
        self.entries = [writer | entry for entry in _listed(self.details, "expected", dict)]
        self.extra_schemas = frozenset(_listed(self.details, "span", str))

    def confirms(self, objects: Catalog, claim: Claim) -> bool:
        return self.details.get("objects") == _digest_of(claim.select(objects))

    def is_untouched(self, layout: Layout) -> bool:
        if not (layout.owns and (sealed := self.details.get("owned"))):
            return False
        self.session.note_apart(layout)
        return bool(sealed == self._owned(layout.owns, self.session.extra_schemas))

    def _owned(self, patterns: Iterable[str], extra_schemas: frozenset[str]) -> object:
        query = fingerprints.query(self.session.schema, extra_schemas, frozenset(patterns))
        return self.session.value(query)

    def touched(self) -> tuple[Rendering, Catalog] | None:
        from layout.engines.postgres import schemas
        from layout.engines.postgres.catalog import inspect

        if not (self.entries and isinstance(sealed := self.details.get("tables"), str)):
            return None
        if self.entries[0]["server"] != self.session.version:  # it may have to be rendered again
            return None
        if schemas.unseen(self.session):
            return None
        now = revisions.read(self.session, self.session.extra_schemas)
        same = revisions.untouched(now, sealed.split())
        if not same or (rendering := self.rendering(self.entries[0], same)) is None:
            return None
        names = [o for o in rendering.objects if o.key in same and _is_table(o.type, o.schema)]
        return rendering, [*names, *inspect.objects_beyond(self.session, same)]

    def rendering(self, entry: Mapping[str, Any], skipped: Container[str] = ()) -> Rendering | None:
        """Of a `skipped` table or view, it has only the name."""
        is_partial = "all_facts" not in entry and "later" not in entry
        try:
            rows = [
                row
                for pack in _packs_of(entry)
                for row in json.loads(zlib.decompress(b64decode(pack)))
                if not (skipped and _is_part_of(skipped, *row))
            ]
            found = self._rendering(rows, entry)._replace(is_partial=is_partial)
        except (LookupError, TypeError, ValueError, zlib.error):
            return None
        return found if rows or found.unchecked else None

    def narrowed(self, program: PostgresProgram, objects: Catalog) -> tuple[Catalog, Sequence[str]]:
        facts = facts_of(objects)
        seen = objects_of(f for f in facts if f.is_of_first_revision)
        known = {item.identity for item in seen}
        unseen = [
            f"{fact.type} {fact.key}: its {fact.kind}"
            if (fact.type, fact.key) in known
            else f"{fact.type} {fact.key}"
            for fact in facts
            if not (fact.is_of_first_revision or fact.schema or fact.is_privilege)
        ]
        named = program.extra_schemas(self.session.home)
        unseen += (f"table {o.key}" for o in objects if o.parents and o.schema not in ("", *named))
        return seen, sorted({*unseen, *program.beyond_first_revision(self.session.home)})

    def sealing(self, seal: Seal) -> dict[str, Any]:
        # It reads SQL, which a usual open never does.
        from layout.engines.postgres.catalog import calls, privileges

        session, rendering = self.session, seal.rendering
        if seal.exact is not None and rendering.server not in ("", session.version):
            rendering = _respelled(rendering, seal.claim.select(seal.exact), session.version)
        facts = facts_of(privileges.resolved(rendering.objects, seal.found))
        current = {
            "version": seal.version,
            "statements": seal.program.digest,
            "server": rendering.server,
            "omits": rendering.omits,
        }
        if rendering.is_partial:
            current["facts"] = _packed(facts)
        else:
            current["all_facts"] = _packed(facts)
            current["unchecked"], current["assumed"] = rendering.unchecked, rendering.assumed
        extra = rendering.extra_schemas | seal.program.extra_schemas(session.home)
        extra |= seal.claim.named_schemas | (session.extra_schemas & {REFERENCES})
        extra |= extra_schemas_of(seal.claim.select(seal.found))
        extra |= {item.schema for item in seal.found if item.schema and item.parents}
        known = {"format": _FORMAT, "expected": [current, *seal.earlier], "span": sorted(extra)}
        if calls.is_from_13(self._of_header) or calls.are_kept(seal.found, rendering.objects):
            known[calls.FROM_13] = True
        if seal.exact is not None and not rendering.is_incomplete:
            known["objects"] = _digest_of(seal.claim.select(seal.exact))
            short_cuts = self._short_cuts(seal, extra)
            if fingerprint(session).objects == seal.fingerprint:  # DDL takes no advisory lock
                known |= short_cuts
        return {_KEY: known}

    def _short_cuts(self, seal: Seal, extra_schemas: frozenset[str]) -> dict[str, object]:
        session, last = self.session, self.session.description
        if last and last.objects is seal.found and last.extra_schemas == extra_schemas:
            whole, tables = seal.fingerprint, last.revisions
        else:
            whole = session.value(fingerprints.query(session.schema, extra_schemas))
            tables = revisions.read(session, extra_schemas)
        found: dict[str, object] = {"revision": whole}
        if not seal.rendering.assumed:
            found["tables"] = " ".join(sorted(tables.values()))
            if _is_apart(seal, extra_schemas):
                found["owned"] = self._owned(seal.claim.patterns or (), extra_schemas)
        return found

    def to_frozen(self, program: PostgresProgram, rendering: Rendering) -> dict[str, Any]:
        from layout.engines.postgres.scratch import conditions

        rows = [fact.row for fact in facts_of(rendering.objects)]
        held = conditions.of(self.session, program, rendering.objects)
        return {
            "schema": held.schema,
            "offsets": held.offsets,
            "unfit_styles": held.unfit_styles,
            "server": str(self.session.major),
            "omits": rendering.omits,
            "unchecked": rendering.unchecked,
            "facts": rows,
        }

    def from_frozen(self, data: Mapping[str, Any]) -> Rendering | str:
        from layout.engines.postgres.scratch import conditions

        found = self._rendering(data["facts"], data)
        held = conditions.Conditions(data["schema"], data["offsets"], data.get("unfit_styles", {}))
        return conditions.unmet(self.session, found.objects, held) or found

    def _rendering(self, rows: Iterable[list[Any]], entry: Mapping[str, Any]) -> Rendering:
        objects = objects_of(facts_from(rows), self.session.made)
        unchecked, assumed = (tuple(_listed(entry, key, str)) for key in ("unchecked", "assumed"))
        return Rendering(
            objects,
            str(entry.get("server", "")),
            unchecked=unchecked,
            extra_schemas=extra_schemas_of(objects),
            assumed=assumed,
            omits=tuple(_listed({"omits": _OF_THIRD_REVISION, **entry}, "omits", str)),
        )


def _is_apart(seal: Seal, extra_schemas: frozenset[str]) -> bool:
    """Whether its patterns find all of a layout's objects, and following those up is worth it."""
    patterns = seal.claim.patterns
    if not patterns or seal.claim.declared or not fingerprints.can_narrow(patterns, extra_schemas):
        return False
    return len(seal.rendering.objects) <= max(_FEW_OBJECTS, len(seal.found) // 5)


def _respelled(rendering: Rendering, matching: Catalog, server: str) -> Rendering:
    """As this server has the same objects. What a store may add of its own stays out."""

    def is_the_statements(fact: Fact) -> bool:
        return fact.is_privilege or fact.kind == REPLICA_IDENTITY

    def respelled(ours: Object) -> list[Object]:
        theirs = found.get(ours.identity, ours)
        if theirs.facts == ours.facts:
            return [ours]
        facts = [fact for fact in theirs.facts if not is_the_statements(fact)]
        if rendering.is_partial:
            facts = [fact for fact in facts if fact.is_of_first_revision]
        return objects_of([*facts, *filter(is_the_statements, ours.facts)])

    found = {item.identity: item for item in matching}
    objects = [each for item in rendering.objects for each in respelled(item)]
    return rendering._replace(objects=objects, server=server)


def _is_table(type: str, schema: str) -> bool:
    """Or a view, in the store's own schema."""
    return type in ("table", "view") and not schema


def _is_part_of(tables: Container[str], *row: Any) -> bool:
    """Whether a stored fact says more of one of these than that it is there."""
    type, _, key, table, _, kind, _, _, _, _, *schema = row
    return not schema and kind != "form" and revisions.is_covered(tables, type, key, table)


def _listed(details: Mapping[str, Any], key: str, kind: type) -> list[Any]:
    found = details.get(key)
    return [each for each in found if isinstance(each, kind)] if isinstance(found, list) else []


def _packs_of(entry: Mapping[str, Any]) -> list[str]:
    if "all_facts" in entry:
        return [entry["all_facts"]]
    if "later" in entry:
        return [entry["facts"], entry["later"]]
    return [entry["facts"]]


def _packed(facts: Iterable[Fact]) -> str:
    return b64encode(zlib.compress(json.dumps([fact.row for fact in facts]).encode())).decode()


def _digest_of(objects: Catalog) -> str:
    def place(fact: Fact) -> tuple[object, ...]:
        said = fact.kind, fact.label, fact.text, fact.columns, fact.target
        return fact.type, fact.schema, fact.key, () if fact.column else said  # columns keep order

    rows = [fact.row for fact in sorted(facts_of(objects), key=place)]
    return sha256(json.dumps(rows).encode()).hexdigest()
