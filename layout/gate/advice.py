"""The way out of each refusal."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from layout.model.text import plural

if TYPE_CHECKING:
    from layout.model.catalog import Catalog
    from layout.model.change.progress import Progress
    from layout.model.report import Difference
    from layout.source import Layout


UNCHANGED = "The store was not changed."

BY_REASON = {
    "bad-header": "Restore a backup, or undo the edit to its header or version marker.",
    "damaged": "Keep a copy of it and of any files beside it, then restore a backup.",
    "not-a-database": "Check the path. If the store is encrypted, name it as sqlite+pysqlcipher:///PATH.",
    "older": "Run `layout upgrade`, or call upgrade_layout(), to bring it to this version.",
    "newer": "Use the release of the application that wrote it, or a later one.",
    "record-format": "Use a release that reads that format, "
    "or raise `version` and add an upgrade step that rewrites the records.",
    "header-format": "Install a newer release of ensure-layout.",
    "foreign": "Check that this is the right store. Layouts share one only if at most one lacks "
    "`owns`, and their claims do not overlap.",
    "unfinished": "Start the release that began this again: ensure_layout() finishes an "
    "initialisation, and `layout upgrade` resumes an upgrade.",
}
NOT_CREATED = "Check the name. With --create, or create=True, an upgrade initialises a fresh store."
FRESH = "Check the name. `layout init`, or ensure_layout(), initialises a fresh store."
UNMIGRATED = (
    "If migrations are pending, run them. If the layout changed, add one.\n"
    "If the store was changed by hand, undo that change."
)
NEVER_MIGRATED = "Check the name. If it is right, run the migrations."
FOREIGN_KEYS = "Correct those rows, or restore a backup."
DANGLING = (
    "Drop each of those, or make it again so that it names a table that exists.\n"
    "If the statements made it so, correct them, raise `version` and do that in an upgrade step."
)

_MIGRATION_TOOLS = {"alembic_version": "Alembic", "django_migrations": "Django"}


def for_user(layout: Layout | None, way_out: str) -> str:
    """The manifest's `advice`, if it has any, in place of a way out that is for its author."""
    return layout.advice if layout and layout.advice else way_out


def for_anyone(layout: Layout | None, way_out: str) -> str:
    """A way out that holds whoever wrote the layout, and then the manifest's `advice`."""
    return f"{way_out}\n{layout.advice}" if layout and layout.advice else way_out


def command(verb: str, *arguments: str, **options: str | None) -> str:
    import shlex  # a usual open has no use for it

    flags = {"-l" if name == "layout" else f"--{name}": value for name, value in options.items()}
    given = (part for flag, value in flags.items() if value for part in (flag, value))
    return shlex.join(["layout", verb, *arguments, *given])


def for_drift(command: str, differences: Iterable[Difference], *, is_older: bool = False) -> str:
    """The command is safe to paste: what it would take to lose a value stands apart from it."""
    stored = [
        (each.kind, each.name if each.column is None else f"{each.name}.{each.column}")
        for each in differences
        if each.type == "table"
        and not each.tolerated
        and (each.column is not None or not each.detail)
    ]
    lost = [name for kind, name in stored if kind == "extra"]
    lines = [
        "First bring it back to its own version, and then run `layout upgrade`:"
        if is_older
        else "If the statements changed, raise `version` and add an upgrade step.\n"
        "If the store changed, or this version is not released yet, repair it:",
        f"\n  {command}\n",
        "With --dry-run, that only shows its SQL.",
    ]
    if lost:
        lines.append(f"It drops no value unless you name it, as in --allow-loss {lost[0]}.")
    if any(kind == "missing" for kind, _ in stored):
        lines.append("It creates a missing table or column only with --create-missing.")
    return "\n".join(lines)


def for_branch(name: str, version: int, repair: str, is_direct: bool) -> str:
    opening = f"Version {version} has {name}, so this store may come from another branch."
    if is_direct:
        how = "To keep those values, take it straight to that version:"
        return f"{opening}\n{how}\n\n  {repair} --version {version} --create-missing"
    how = (
        f"To keep those values, do by hand whatever it lacks of the steps up to version {version}, "
        "and then say that it is there:"
    )
    return f"{opening}\n{how}\n\n  {repair} --version {version}"


def unfinished(version: int, progress: Progress) -> str:
    since = f" since {progress.since}" if progress.since else ""
    step = progress.step or (
        "the legacy step" if progress.is_legacy else f"the step after version {version}"
    )
    if progress.is_backing_out:
        return f"a repair has begun to take it back from an upgrade, which is unfinished{since}"
    if progress.is_complete:
        return f"an upgrade is unfinished{since}: it has run {step}, and is at version {version}"
    done = f"{plural(len(progress.committed), 'statement')} of it"
    place = f", at {progress.at}" if progress.at else ""
    return f"an upgrade from version {version} is unfinished{since}: in {step}{place}, after {done}"


def for_unfinished(progress: Progress, upgrade: str, repair: str) -> str:
    back = f"{repair} --version {progress.start or 'N'}"
    if progress.is_backing_out:
        return f"Finish the repair:\n\n  {back}"
    return (
        "Unless the upgrade is still running, correct what stopped it, and go on:\n\n"
        f"  {upgrade}\n\nOr go back:\n\n  {back}"
    )


def for_retired(present: Sequence[str], ways_out: Mapping[str, str]) -> str:
    return "\n".join(["The way out:", *(f"  {name}: {ways_out[name]}" for name in present)])


def for_headerless(matches: bool, recognised: Sequence[int], inventory: Catalog) -> str:
    if matches:
        way_out = "Its objects match, so `layout adopt` or adopt_layout() can add the header."
    elif len(recognised) > 1:
        way_out = (
            "Only its rows could tell these apart. Say which it is: `layout adopt --version N`."
        )
    elif recognised:
        way_out = (
            f"`layout adopt --version {recognised[0]}` gives it a header, "
            "and `layout upgrade` then brings it to this one."
        )
    else:
        way_out = (
            "If it is this application's, `layout repair --version N` makes it match and adopts "
            "it.\nOr write upgrades/legacy.py and run `layout upgrade`."
        )
    for item in inventory:
        if tool := _MIGRATION_TOOLS.get(item.key):
            return (
                f"{way_out}\n{tool} manages this store ({item.name}). To keep it that way, "
                "use `layout diff` or require_layout(), which need no header."
            )
    return way_out
