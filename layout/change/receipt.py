"""What an upgrade did."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from layout.model.report import Report, not_checked
from layout.model.text import plural, printable


class StepRecord(NamedTuple):
    version: int  # the version that the step led to
    source: str
    seconds: float
    rows_changed: int  # inserted, updated or deleted by the step's own statements
    rows: dict[str, tuple[int | None, int | None]]  # by table: before and after; None if absent
    counts: dict[str, int]
    notes: tuple[str, ...]
    dropped: tuple[str, ...] = ()  # tables, and table.columns
    renamed: dict[str, str] = {}  # noqa: RUF012 (never changed). The new name of each table.

    @classmethod
    def of_json(cls, fields: Mapping[str, Any]) -> StepRecord:
        """As a header keeps it while the upgrade is unfinished."""
        record = cls(**{name: fields[name] for name in cls._fields if name in fields})
        rows = {table: (before, after) for table, (before, after) in record.rows.items()}
        return record._replace(rows=rows, notes=tuple(record.notes), dropped=tuple(record.dropped))

    def lines(self) -> Iterator[str]:
        changed = f"{plural(self.rows_changed, 'row')} changed"
        yield f"  version {self.version}  {self.source}  {self.seconds:.2f} s, {changed}"
        yield from (f"    {old}: renamed to {new}" for old, new in self.renamed.items())
        followed = {
            self.renamed.get(table, table): rows[0]
            for table, rows in self.rows.items()
            if rows[0] is not None
        }
        for table, (_, after) in self.rows.items():
            before = followed.get(table)
            if before is None and after is None:
                continue
            if before is None:
                yield f"    {table}: new, {plural(after or 0, 'row')}"
            elif after is None:
                yield f"    {table}: gone, had {plural(before, 'row')}"
            elif before != after:
                yield f"    {table}: from {before:,} to {plural(after, 'row')}"
        if self.dropped:
            yield f"    dropped: {', '.join(self.dropped)}"
        yield from (f"    {name}: {count:,}" for name, count in self.counts.items())
        yield from (f"    {note}" for note in self.notes)


class Receipt(NamedTuple):
    action: str  # "current", "initialised", "adopted", "upgraded" or "repaired"
    store: str
    from_version: int | None  # None for a fresh store, or one of no known version
    to_version: int
    steps: tuple[StepRecord, ...] = ()
    backup: str | None = None
    dry_run: bool = False
    unchecked: tuple[str, ...] = ()
    restamped: bool = False  # nothing changed but the header
    statements: tuple[str, ...] = ()  # the SQL of a repair, or of a dry run

    @classmethod
    def of(cls, action: str, report: Report, dry_run: bool) -> Receipt:
        """The receipt for a compatible store on which no step ran."""
        assert report.header is not None
        version = report.header.layout_version
        start = None if action == "initialised" else version
        return cls(
            action, report.store, start, version, dry_run=dry_run, unchecked=report.unchecked
        )

    def __str__(self) -> str:
        return f"{printable(self.store)}: {self.unlabelled()}"

    def unlabelled(self) -> str:
        """The text that follows the store's label."""
        start = f"version {self.from_version}" if self.from_version else "no known version"
        outcome = {
            "current": f"nothing to do at version {self.to_version}",
            "initialised": f"initialised at version {self.to_version}",
            "adopted": f"adopted as version {self.to_version}",
            "upgraded": f"upgraded from {start} to version {self.to_version}",
            "repaired": f"repaired as version {self.to_version}",
        }[self.action]
        if self.restamped:
            outcome = f"restamped at version {self.to_version}, with no change to its objects"
        pretended = self.dry_run and (self.action != "current" or self.restamped)
        lines = [f"would be {outcome}" if pretended else outcome]
        for sql in self.statements:
            lines += (f"  {line}" for line in sql.expandtabs(4).split("\n"))
        for step in self.steps:  # a repair's SQL stands for its one step
            lines += list(step.lines())[self.action == "repaired" :]
        if self.backup:
            lines.append(f"  backup: {self.backup}")
        lines += not_checked(self.unchecked)
        if pretended:
            lines.append("This was a dry run. The store was not changed.")
        return "\n".join(map(printable, lines))
