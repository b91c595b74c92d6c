"""Whether the builds of an earlier version can go on using a later one's store."""

from __future__ import annotations

from layout.model.compare import compare
from layout.model.report import Difference, blocking
from layout.source import Layout
from layout.source.manifest import EXTRAS
from layout.store import Store


def refused_by(db: Store, earlier: Layout, layout: Layout) -> list[Difference]:
    """What they would refuse it for, even if `compatible_from` admitted them."""
    expected = db.expected
    theirs, ours = expected.catalog(earlier), expected.catalog(layout.replace(also_compare=()))
    compared = expected.claims.whole(earlier, expected.claim(earlier)).select
    return blocking(compare(compared(theirs), compared(ours), EXTRAS))
