"""What stands in a repair's way: values that it would lose, and rows that break a constraint."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from layout.change.consent import Consent
from layout.change.plan.planner import Plan
from layout.change.rows.look import Look, of_catalogs
from layout.model.text import printable
from layout.source import Layout
from layout.sql.statement import Statement
from layout.store import Store


def objections(
    db: Store, goal: Layout, plan: Plan, consent: Consent, *, may_create: bool, to_rows: bool
) -> str:
    """In words, with the way out. `to_rows` has every new constraint tried on the rows. Where a
    failure can be rolled back, the engine's own word decides, and that only explains it."""
    paragraphs = list(_names_taken(db, goal, plan))
    if lacking := list(_without_consent(db, plan, consent, may_create)):
        flags = " ".join(dict.fromkeys(flag for _, flag in lacking))
        paragraphs += [
            "A repair does this only if you allow it:",
            "\n".join(f"  {printable(text)}" for text, _ in lacking),
            f"If that is right, and no backup has anything better, repeat it with {flags}",
        ]
    look = Look(db, goal)
    look.at(each for each in of_catalogs(plan.ddl) if to_rows or each.lacks_value)
    if to_rows and not look.broken:  # only the statements say how values are converted
        look.at_statements([Statement(c.sql, plan.ddl.dialect, "", 0) for c in plan.changes])
    if look.broken:
        paragraphs += [
            "A repair cannot restore a constraint that rows break:",
            "\n".join(look.broken),
            "Each query finds those rows. Correct them, and repair again.",
        ]
    return "\n\n".join(paragraphs)


def _names_taken(db: Store, goal: Layout, plan: Plan) -> Iterator[str]:
    """An index or a trigger goes with its table, whatever its name."""
    staying = {item.key for item in plan.ddl.new.values() if not item.table}
    theirs = staying - {item.key for item in db.expected.rendering(goal).objects if not item.table}
    for identity, found in plan.ddl.old.items():
        wanted = plan.ddl.new.get(identity)
        if wanted and found.table in theirs and found.table != wanted.table:
            yield printable(
                f"The layout needs the name of {found.type} {found.name}, which is on "
                f"{found.table}. Rename or drop that {found.type} first."
            )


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


def _count(db: Store, query: str) -> int:
    return int((db.session.first_row(query) or (0,))[0])
