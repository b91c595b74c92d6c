"""Writing a header with all that lets later checks take a short cut."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from layout.engines.base import Inventory
from layout.engines.program import Seal
from layout.model.header import Header
from layout.model.ownership import ADDITIONS, label
from layout.model.parts import digests_of
from layout.source import Layout, frozen
from layout.store import headers
from layout.store.writer import REPAIR

if TYPE_CHECKING:
    from layout.store import Store


def seal(store: Store, layout: Layout, header: Header) -> None:
    """Needs the write lock."""
    session, engine = store.session, store.engine
    is_batched = "batch" in engine.abilities
    if journal := store.writer.journal:
        journal.begin(header)
    elif not is_batched:
        headers.create(session)  # a fingerprint may cover it
    with store.reading():
        inventory = store.inventory(layout)
    details = {
        "layout": store.digest(layout),
        "snapshot": frozen.digest_of(layout, store.expected.program(layout).text()),
        "comparison": engine.stored.Evidence.revision,
        "engine_version": session.version,
        **_evidence(store, layout, inventory),
    }
    if found := store.reader.latest.headers.get(layout.name):
        details |= _carried_over(found, header.layout_version)
    if "header" in engine.abilities:
        engine.header.protect(session)  # an earlier release may have made the table
    write = engine.batch.commit if is_batched else headers.write
    write(session, header._replace(details=details))


def _evidence(store: Store, layout: Layout, inventory: Inventory) -> dict[str, Any]:
    """What the header keeps of the layout, and of how the store compares with it."""
    expected = store.expected
    claim, evidence = expected.claim(layout), store.reader.evidence(layout)
    inventory = store.reader.widened(inventory, expected.rendering(layout).extra_schemas)
    is_exact = not expected.differences(layout, inventory, claim, layout.tolerate)
    rendering, claim = expected.rendering(layout), expected.claims.whole(layout, claim)
    # What an earlier version claimed is forgotten only once it has gone.
    claim = claim._replace(outside=claim.outside.intersection(map(label, inventory.objects)))
    # The builds that `compatible_from` admits need no scratch area either.
    admitted = range(layout.compatible_from or layout.version, layout.version)
    sealed = Seal(
        expected.program(layout),
        layout.version,
        rendering,
        [entry for entry in evidence.entries if entry.get("version") in admitted],
        claim,
        inventory.objects,
        inventory.objects if is_exact else None,
        inventory.fingerprint,
    )
    names = expected.renderings.not_checked(layout, rendering)
    unchecked = {"unchecked": names} if names else {}
    details = {**claim.stored(), **unchecked, **evidence.sealing(sealed)}
    if claim.yielded(inventory.objects):
        details["beside"] = [rival.digest for rival in claim.rivals]
    if store.engine.is_server:
        details |= expected.statements.to_keep_in_header(layout, admitted)
    if ADDITIONS in layout.tolerate:
        details |= _declarations(store, layout)
    return details


def _declarations(store: Store, layout: Layout) -> dict[str, Any]:
    """By these, an upgrade that lacks this version's snapshot can tell what the owner has added.
    A file has nothing to hide from its readers, and its initialisation parses nothing."""
    if store.engine.is_server:
        return {"parts": digests_of(store.expected.catalog(layout))}
    return {"rendering": [item.stored[:5] for item in store.expected.rendering(layout).objects]}


def _carried_over(found: Header, version: int) -> dict[str, Any]:
    """The details that outlast a new seal."""
    from layout.model.change import progress  # an initialisation has no header to take them from

    details = {REPAIR: found.details[REPAIR]} if REPAIR in found.details else {}
    if lasting := [each for each in progress.lasting_in(found) if each.version > version]:
        details[progress.LASTING] = progress.as_json(lasting)
    return details
