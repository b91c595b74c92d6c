"""What a header keeps so that later checks need no scratch area. This is a stored format.

details["postgres"] = {
    "format": 1,        evidence in any other format is left unread
    "revision": "...",  of the catalog rows; present only if there was no difference at all
    "objects": "...",   a digest of the owned objects' facts, on the same condition
    "elsewhere": [...], the other schemas that the statements create, which are not compared
    "expected": [       this version's, then those of earlier ones that may still use the store
        {"version": 2, "statements": a digest of their tokens, "facts": base64 of zlib of JSON}
    ]
}
"""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

from layout.catalog import Object
from layout.claims import Claim
from layout.engines.postgres.facts import Fact, facts_from
from layout.header import Header
from layout.source import Layout

KEY = "postgres"
FORMAT = 1


def evidence_of(header: Header | None) -> dict[str, Any]:
    found = header.details.get(KEY) if header else None
    return found if isinstance(found, dict) and found.get("format") == FORMAT else {}


def digest_of(facts: Iterable[Fact], claim: Claim) -> str:
    """The sort is stable, so columns keep their order."""
    listed = list(facts)
    names = {Object(fact.type, fact.name, fact.key, fact.table) for fact in listed}
    owned = {item.identity for item in claim.select(list(names))}
    chosen = [fact for fact in listed if (fact.type, fact.key) in owned]
    chosen.sort(key=lambda f: (f.type, f.key, ()) if f.column else (f.type, f.key, f[5:]))
    return sha256(json.dumps(chosen).encode()).hexdigest()


def expectations(layout: Layout, facts: list[Fact], before: Header | None) -> list[dict[str, Any]]:
    from layout.engines.postgres import script

    packed = b64encode(zlib.compress(json.dumps(facts).encode())).decode()
    current = {"version": layout.version, "statements": script.digest_of(layout), "facts": packed}
    admitted = range(layout.compatible_from or layout.version, layout.version)
    return [current, *(entry for entry in _entries(before) if entry.get("version") in admitted)]


def expected_facts(layout: Layout, header: Header | None) -> list[Fact] | None:
    """What these statements created when the header was written, if it knows them."""
    from layout.engines.postgres import script

    digest = script.digest_of(layout)
    for entry in _entries(header):
        if entry.get("statements") == digest:
            try:
                return facts_from(json.loads(zlib.decompress(b64decode(entry["facts"]))))
            except (LookupError, TypeError, ValueError, zlib.error):
                return None  # the statements can still be run
    return None


def schemas_elsewhere(header: Header | None) -> list[str]:
    names = evidence_of(header).get("elsewhere")
    return list(map(str, names)) if isinstance(names, list) else []


def _entries(header: Header | None) -> list[dict[str, Any]]:
    entries = evidence_of(header).get("expected")
    return [e for e in entries if isinstance(e, dict)] if isinstance(entries, list) else []
