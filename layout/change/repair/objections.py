"""What stands in a repair's way: values that it would lose, and rows that break a constraint."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from layout.change.consent import Consent
from layout.change.plan.constraints import Demand, demands
from layout.change.plan.planner import Plan
from layout.model.text import plural, printable
from layout.store import Store


def objections(db: Store, plan: Plan, consent: Consent, *, may_create: bool, to_rows: bool) -> str:
    """In words, with the way out. `to_rows` has every new constraint tried on the rows. Where a
    failure can be rolled back, the engine's own word decides, and that only explains it."""
    paragraphs = []
    if lacking := list(_without_consent(db, plan, consent, may_create)):
        flags = " ".join(dict.fromkeys(flag for _, flag in lacking))
        paragraphs += [
            "A repair needs your consent to this:",
            "\n".join(f"  {printable(text)}" for text, _ in lacking),
            f"If that is right, and no backup has anything better, repeat it with {flags}",
        ]
    tried = (each for each in _demands(plan) if each.query and (to_rows or each.lacks_value))
    if broken := list(filter(None, (_broken(db, demand) for demand in tried))):
        paragraphs += [
            "A repair cannot restore a constraint that rows break:",
            "\n".join(broken),
            "Each query finds those rows. Correct them, and repair again.",
        ]
    return "\n\n".join(paragraphs)


def _without_consent(
    db: Store, plan: Plan, consent: Consent, may_create: bool
) -> Iterator[tuple[str, str]]:
    """Each with the flag that gives it."""
    for doubt in plan.doubts:
        if not (doubt.query or doubt.always_needs_consent):
            continue
        if consent.covers(*plan.ddl.parts_of(doubt.name)):
            continue
        lost = _count(db, doubt.query) if doubt.query else 0
        if lost or doubt.always_needs_consent:
            text = doubt.text
            if lost > 0 and doubt.shows_count:
                text += f" ({lost:,})"
            if doubt.rename:
                text += f". If it is {doubt.rename[1]} under another name, rename it back"
            yield text, f"--allow-loss {shlex.quote(doubt.name)}"
    if may_create:
        return
    for name in plan.missing:
        yield f"{name} is missing, so data may be lost. It is created empty", "--create-missing"


def _demands(plan: Plan) -> Iterator[Demand]:
    for identity, table in plan.ddl.new.items():
        if table.type == "table" and identity in plan.ddl.old:
            yield from demands(plan.ddl, plan.ddl.old[identity], table)


def _broken(db: Store, demand: Demand) -> str:
    try:
        count = _count(db, f"SELECT count(*) FROM ({demand.query}) broken")
    except db.session.Error as error:  # it may need a function or a type that is yet to be made
        if db.session.is_outage(error):
            raise
        return ""
    rows = f"{plural(count, 'row')} {'breaks' if count == 1 else 'break'}"
    words = f"  table {demand.table.name}: {rows} {demand.rule}\n    {demand.query};"
    if demand.lacks_value:
        words += "\n    Add the column by hand without NOT NULL, and fill it."
    return words if count else ""


def _count(db: Store, query: str) -> int:
    return int((db.session.first_row(query) or (0,))[0])
