"""A store's objects in full detail, for planning."""

from layout.gate.verbs import readable
from layout.model.catalog import Catalog
from layout.source import Layout
from layout.store import Store


def objects_in(db: Store, layout: Layout) -> Catalog:
    """All that the store holds, with columns and clauses."""
    with readable(db):
        return db.engine.normalise.detailed(db.session, db.inventory(layout).objects)
