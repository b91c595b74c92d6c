"""Whether the builds of an earlier version can go on using a later one's store."""

from __future__ import annotations

from layout.model.report import Difference, blocking
from layout.source import Layout
from layout.source.manifest import EXTRAS
from layout.store import Store


def refused_by(db: Store, earlier: Layout, layout: Layout) -> list[Difference]:
    """What they would refuse it for, even if `compatible_from` admitted them."""
    return blocking(db.expected.between(earlier, layout.replace(also_compare=()), EXTRAS))
