"""Taking a store back from an unfinished upgrade."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from layout.change.consent import Consent
from layout.change.editor import Editor
from layout.change.executor import Executor
from layout.change.observers.record import resolved
from layout.change.plan import renames
from layout.change.plan.renames import Renames
from layout.change.steps.directives import Directives, directives_of
from layout.change.steps.loading import Loaded
from layout.engines.ddl import Ddl
from layout.gate.verbs import readable
from layout.model.catalog import Object
from layout.model.change.origins import Origins
from layout.model.change.progress import (
    LASTING,
    Lasting,
    Mark,
    Progress,
    as_json,
    lasting_in,
    with_progress,
)
from layout.model.header import Header
from layout.model.text import fold
from layout.source import Layout
from layout.source.steps import find_steps
from layout.sql.statement import Statement
from layout.store import Store


def backing_out(db: Store, progress: Progress, version: int) -> Progress:
    """The record from now on. No upgrade resumes from it, and it has only the later renames."""
    if progress.pending and "announcements" in db.engine.abilities:
        has_run = db.engine.announcements.has_run(db.session, progress.pending.evidence, None)
        progress = resolved(progress, has_run is not False)
    found = [each for each in progress.renames if progress.is_backing_out or each[0] > version]
    if progress.has_begun:
        found.append((version + 1, progress.origins))
    return progress.for_next_step()._replace(is_backing_out=True, renames=found, variables={})


def renames_back(db: Store, goal: Layout, progress: Progress) -> list[str]:
    """The statements that give tables and columns the names under which the upgrade found them."""
    history = [origins for _, origins in reversed(progress.renames)]
    if not any(_has_renames(origins) for origins in history):
        return []
    with readable(db):
        old = db.engine.normalise.detailed(db.session, db.inventory(goal).objects)
    new = db.expected.catalog(goal)
    had, has = renames.tables_of(old), renames.tables_of(new)
    tables, columns = {}, defaultdict[str, dict[str, str]](dict)
    for name, table in had.items():
        origin, moved = _traced(table, history)
        if origin is not None and fold(origin) in has:
            tables[name] = fold(origin)
            wanted = renames.columns_of(has[fold(origin)])
            pairs = {fold(now): fold(was) for now, was in moved.items() if fold(was) in wanted}
            columns[name] = _with_room(pairs, renames.columns_of(table))
    ddl = db.engine.plan.Ddl(db.session, old, new)
    return list(renames.statements(ddl, Renames(_with_room(tables, had), columns)))


def _has_renames(origins: Origins) -> bool:
    names = (origins.tables, *origins.columns.values())
    return any(origin not in (None, name) for each in names for name, origin in each.items())


def _traced(table: Object, history: Sequence[Origins]) -> tuple[str | None, dict[str, str]]:
    """Its first name, and that of each of its columns. None for what the upgrade has made."""
    name, columns = table.key, {column.key: column.key for column in table.columns}
    for origins in history:
        earlier = {now: origins.of_column(name, then) for now, then in columns.items()}
        columns = {now: then for now, then in earlier.items() if then}
        if not (origin := origins.of_table(name)):
            return None, {}
        name = origin
    return name, columns


def _with_room(names: dict[str, str], existing: Collection[str]) -> dict[str, str]:
    """What the upgrade has made under a name that is needed moves aside, and is then an extra."""
    pairs = {now: first for now, first in names.items() if now != first}
    in_the_way = (name for name in pairs.values() if name in existing and name not in pairs)
    return {**{name: f"{name}_new" for name in in_the_way}, **pairs}


def rename(db: Store, goal: Layout, header: Header, progress: Progress, sql: Iterable[str]) -> None:
    """They are recorded like a step's, so that a repair which is cut short knows what is left."""
    executor = Executor(db, goal, [], header=header, progress=progress)
    groups = [[Statement(each, executor.editor.dialect, "repair", 0)] for each in sql]
    executor.run([Loaded(header.layout_version, "repair", Directives(), groups)])
    db.writer.record(with_progress(header, executor.record.progress))


def declared_since(db: Store, layout: Layout, ddl: Ddl, versions: range) -> list[Lasting]:
    """A finished upgrade keeps no record, but its steps have named what they could change."""
    dialect = db.engine.script.DIALECT
    found: list[Lasting] = []
    for version, step in find_steps(layout.for_engine(db.engine.name)).items():
        if version in versions:
            names = [*directives_of(step, dialect, {}).losses]
            for arguments in re.findall(r"allow_loss\(([^)]*)\)", step.script.text):
                names += re.findall(r"[\"']([^\"',]+)[\"']", arguments)
            found += (Lasting(version, Mark("", "a write"), *ddl.parts_of(name)) for name in names)
    return found


def still_lasting(
    db: Store, lasting: Iterable[Lasting], version: int, undone: Collection[str]
) -> list[Lasting]:
    """The changes to rows that a store of this version keeps. `undone` has what was dropped."""
    gone = Consent(Editor(db.session).edits, undone)
    return [e for e in lasting if e.version > version and not gone.covers(e.table, e.column)]


def remember(db: Store, header: Header, lasting: Sequence[Lasting]) -> None:
    details = {key: value for key, value in header.details.items() if key != LASTING}
    if lasting != lasting_in(header):
        db.writer.record(
            header._replace(details=details | ({LASTING: as_json(lasting)} if lasting else {}))
        )
