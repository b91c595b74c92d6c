"""The part of a database that a claim can reach, so that a library need not read its host's."""

from __future__ import annotations

import re

from layout.engines.mysql.session import MysqlSession
from layout.model.catalog import Object
from layout.model.ownership import Claim

EVERYTHING = Claim(None)


def has(session: MysqlSession, claim: Claim, kind: str, name: str, table: str = "") -> bool:
    return claim.patterns is None or claim.owns(session.keyed(Object(kind, name, name, table)))


def relations(claim: Claim, column: str) -> str:
    """A condition that holds for each name that it reaches, and perhaps for more. MariaDB tests it
    before it opens a table's files."""
    if claim.patterns is None:
        return "TRUE"
    names = *claim.patterns, *(label.partition(" ")[2] for label in claim.declared)
    likes = {re.sub("[^A-Za-z0-9_]+", "%", name).lower() for name in names}
    return "(" + " OR ".join(f"LOWER({column}) LIKE '{like}'" for like in sorted(likes)) + ")"


def hosts_of_triggers(claim: Claim, column: str) -> str:
    """A trigger that is claimed by its own name may be on any table."""
    is_named = any(label.startswith("trigger ") for label in claim.declared)
    return relations(EVERYTHING if is_named else claim, column)
