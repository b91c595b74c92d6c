"""SQLite's keys in a header: `schema`, a digest of all of sqlite_master, and `objects`.

A store on D1 has these, and those of `d1.stored`.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from layout.engines import base
from layout.model.header import digest
from layout.model.ownership import Claim

if TYPE_CHECKING:
    from layout.engines.program import Seal
    from layout.engines.sqlite.scratch.script import SqliteProgram
    from layout.engines.sqlite.session import SqliteSession
    from layout.model.catalog import Catalog

    _Evidence = base.Evidence[SqliteSession, SqliteProgram]
else:
    _Evidence = base.Evidence  # quoted names would be compiled: see `model.tuples`


def fingerprint(session: SqliteSession) -> base.Fingerprint:
    return base.Fingerprint(session.schema_digest)


def writers_version(details: str) -> str:
    """That of the SQLite which sealed a header. It takes the column's text, since the header of a
    store whose schema does not parse cannot be read in the usual way."""
    version: str = json.loads(details)["engine_version"]
    return version


class Evidence(_Evidence):
    revision = 2

    def __init__(self, session: SqliteSession, details: Mapping[str, Any]) -> None:
        super().__init__(session, details)
        self.fingerprint = details.get("schema")

    def confirms(self, objects: Catalog, claim: Claim) -> bool:
        return self.details.get("objects") == _digest_of(objects, claim)

    def sealing(self, seal: Seal) -> dict[str, Any]:
        if seal.exact is None:
            return {}
        return {"schema": seal.fingerprint, "objects": _digest_of(seal.exact, seal.claim)}


def _digest_of(objects: Catalog, claim: Claim) -> str:
    """The same in any order, so that VACUUM and other layouts' objects do not change it."""
    texts = ("\0".join(item.stored) for item in sorted(claim.select(objects)))
    return digest(text.encode("utf-8", "surrogateescape") for text in texts)
