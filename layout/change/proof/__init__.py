"""Nothing is lost without consent: no value, no counter and no protection."""

from __future__ import annotations

from layout.change.observer import Observer
from layout.change.proof.privileges import Privileges
from layout.change.proof.safeguards import Safeguards
from layout.change.proof.values import Proof
from layout.source import Layout
from layout.store import Store

__all__ = ["Privileges", "Proof", "Safeguards", "provers"]


def provers(db: Store, layout: Layout) -> list[Observer]:
    values = db.engine.values.Values(db.session)
    safeguards = Safeguards(is_public="header" in db.engine.abilities)
    return [Proof(values), safeguards, Privileges(layout.also_compare)]
