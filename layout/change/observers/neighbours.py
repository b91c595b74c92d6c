"""What belongs to the store's other layouts, which no step may create, change or drop."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from hashlib import sha256

from layout.change.consent import refuse
from layout.gate.verbs import readable, refusing
from layout.sql.head import DEFINES
from layout.sql.statement import Statement
from layout.store import Store
from layout.store.headers import read as read_headers


def digests(db: Store, owner: str) -> dict[str, str]:
    """Of each such thing, by its type and name."""
    with refusing(db), db.session.reading():
        if read_headers(db.session).keys() <= {owner}:  # that takes less than a reading
            return {}
    with readable(db):
        found, inventory = db.headers(), db.inventory().objects
    headers = [h for h in found.values() if h.name != owner]
    texts = {f'the header of "{header.name}"': ascii(header) for header in headers}
    layout = db.session.layout
    for header in headers:
        claim = db.claim_of(header).beside(found, header.name)
        if layout:  # what the steps are to create is theirs before any header says so
            claim = claim._replace(rivals=(*claim.rivals, db.expected.claim(layout)))
        for item in claim.select(inventory):
            texts[f"{item.type} {item.name}"] = ascii(item.sql)
    return {subject: sha256(text.encode()).hexdigest()[:16] for subject, text in texts.items()}


def spare(db: Store, subjects: Collection[str], statements: Iterable[Statement]) -> None:
    """Where DDL cannot be rolled back, refuse by its words whatever would reach one of them."""
    if not subjects or db.engine.transactional_ddl:
        return
    key = db.engine.edit.Edits(db.session).key
    theirs = {}
    for subject in subjects:
        kind, _, name = subject.partition(" ")
        theirs[_family(kind), key(name)] = subject
    reached = (
        theirs.get((_family(kind), key(name)))
        for statement in statements
        for kind, name in _targets(statement)
    )
    refuse(
        f"{subject} belongs to another layout, and would be changed or dropped"
        for subject in dict.fromkeys(reached)
        if subject
    )


def _targets(statement: Statement) -> Iterator[tuple[str, str]]:
    if statement.verb not in DEFINES:
        return
    is_harmless = statement.verb == "CREATE" and "REPLACE" not in statement.words
    for effect in statement.effects:
        if effect.table:
            yield "table", effect.table
        if not is_harmless:
            yield effect.kind, effect.key


def _family(kind: str) -> str:
    """RENAME TABLE and DROP TABLE reach these too."""
    return "table" if kind in ("view", "sequence") else kind
