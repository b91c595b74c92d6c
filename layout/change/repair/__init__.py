"""Bringing a drifted store back to its own version."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

from layout.change.receipt import Receipt
from layout.engines import require_changeable
from layout.engines.base import Options, Setup
from layout.model.errors import InvalidLayoutError
from layout.source import Layout
from layout.store import connect


def repair_layout(
    store: object,
    layout: Layout,
    *,
    version: int | None = None,
    allow_loss: Iterable[str] = (),
    create_missing: bool = False,
    backup: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    progress: Callable[[str], object] | None = None,
    timeout: float = 5.0,
    setup: Setup | None = None,
    scratch: str | None = None,
    schema: str | None = None,
) -> Receipt:
    """Bring a drifted store back to the version in its header, or to `version`. It loses no value
    unless `allow_loss` names its table or table.column, and creates a table or a column only with
    `create_missing`."""
    from layout.change.repair.run import Repair  # only a repair needs the planner

    is_list = isinstance(allow_loss, Iterable) and not isinstance(allow_loss, str)
    names = list(allow_loss) if is_list else [allow_loss]
    if len(losses := [name for name in names if isinstance(name, str)]) < len(names):
        raise InvalidLayoutError(f"allow_loss takes tables and table.columns, not {names!r:.80}")
    if version is not None and (type(version) is not int or version < 1):
        raise InvalidLayoutError(f"version must be a whole number from 1 up, not {version!r:.80}")
    options = Options(timeout, setup, scratch, recover=True, schema=schema)
    with connect(store, layout, options) as db:
        require_changeable(db.engine, "a repair")
        repair = Repair(db, layout, version, losses, create_missing, dry_run)
        return repair.run(None if backup is None else os.fspath(backup), progress)
