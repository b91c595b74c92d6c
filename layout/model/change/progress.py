"""The record of an unfinished upgrade, which its header keeps. FORMATS.md is its contract."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from layout.model.change.loss import Safeguard
from layout.model.change.origins import Origins
from layout.model.header import UPGRADING, Header

KEY = "upgrade"
LASTING = "lasting"  # among the details of a store that was taken back from an unfinished upgrade
_NONE: Mapping[str, Any] = MappingProxyType({})
_WITHHELD = {
    "rows_changed": 0,
    "rows": {},
    "counts": {},
    "notes": ["an earlier attempt ran this step, and its counts and notes were not kept"],
}
_EARLIER_KEYS = ("step", "legacy", "audit", "records", "running", "ran", "progress")


class Mark(NamedTuple):
    """One statement. Its text may hold secrets, and so is not kept."""

    digest: str  # empty, if the release that ran it only counted
    label: str = ""  # its first words, and where it stands


class Lasting(NamedTuple):
    """A change to rows that has committed, and that no repair takes back."""

    version: int
    statement: Mark  # without a digest, it stands for all the writes of a Python step
    table: str
    column: str = ""

    @property
    def name(self) -> str:
        return f"{self.table}.{self.column}" if self.column else self.table


class Pending(NamedTuple):
    """A statement that no transaction can hold, and that may have begun."""

    statement: Mark
    evidence: Mapping[str, Any]  # by which the engine tells whether it has run
    origins: Origins | None = None  # once it has
    lasting: Sequence[Lasting] = ()


class Baseline(NamedTuple):
    """The store as the upgrade found it, to which the result is held."""

    faults: Mapping[str, int]  # broken foreign keys, views and triggers, in words
    scanned: Sequence[str] | None  # the tables whose keys that covers, or None for all
    neighbours: Mapping[str, str]  # a digest of each thing that is another layout's
    extra_columns: Sequence[str]  # tolerated in the store, and so unknown to the steps
    rows: Mapping[str, int] = _NONE  # that an earlier release of this library still held tables to


class Progress(NamedTuple):
    # Of the whole upgrade
    since: str = ""
    start: int | None = None  # the version that it found, if that is known
    is_legacy: bool = False  # the store had no known version, and its step is not complete
    baseline: Baseline | None = None
    records: Sequence[Mapping[str, Any]] = ()  # the receipt's, of the complete steps
    lasting: Sequence[Lasting] = ()
    renames: Sequence[tuple[int, Origins]] = ()  # each complete step's version and origins
    is_backing_out: bool = False  # a repair has begun to take it back
    # Of the step that was begun last
    step: str = ""
    is_sql: bool | None = None  # None, if the release that began it did not say
    is_complete: bool = False  # and the header has its version
    at: str = ""  # the statement that comes next, or that failed
    committed: Sequence[Mark] = ()  # of a Python step, only the statements that define objects
    has_written: bool | None = False  # whether rows have committed. None, if it was not recorded.
    pending: Pending | None = None
    variables: Mapping[str, Any] = _NONE  # that its statements have set in the session
    origins: Origins = Origins()
    safeguards: Sequence[Safeguard] = ()  # that its statements could have weakened, as they were
    privileges: Sequence[Any] = ()  # of the objects that it has dropped, and may make again

    @property
    def has_begun(self) -> bool:
        """Whether a part of a step has committed, or may have."""
        return not self.is_complete and bool(
            self.committed or self.pending or self.has_written is not False
        )

    def for_next_step(self) -> Progress:
        whole = {name: getattr(self, name) for name in self._fields[: self._fields.index("step")]}
        return Progress(**whole, variables=self.variables)


def progress_in(header: Header | None) -> Progress | None:
    """None unless an upgrade is unfinished, and its record can be read."""
    if header is None or header.state != UPGRADING:
        return None
    try:
        if KEY in header.details:
            return _progress(header.details[KEY])
        progress = _of_release_1(header.details)
        versions = [record["version"] - 1 for record in progress.records]
        start = min([header.layout_version, *versions])
        return progress._replace(start=None if progress.is_legacy else start)
    except (AttributeError, LookupError, TypeError, ValueError):
        return None


def with_progress(header: Header, progress: Progress | None) -> Header:
    details = {k: v for k, v in header.details.items() if k not in (KEY, *_EARLIER_KEYS)}
    if progress is not None:
        details[KEY] = as_json(progress)
    return header._replace(details=details)


def for_everyone(header: Header) -> Header:
    """For a header that any role may read: without what the steps have learnt of the rows."""
    if (progress := progress_in(header)) is None or KEY not in header.details:
        return header
    records = [{**record, **_WITHHELD} for record in progress.records]
    return with_progress(header, progress._replace(records=records))


def lasting_in(header: Header | None) -> list[Lasting]:
    return _lasting(header.details.get(LASTING, ())) if header else []


def as_json(value: Any) -> Any:
    if isinstance(value, str | int):  # most are, in a record that is written for each statement
        return value
    if hasattr(value, "_fields"):
        return dict(zip(value._fields, map(as_json, value), strict=True))
    if isinstance(value, Mapping):
        return {key: as_json(each) for key, each in value.items()}
    return [as_json(each) for each in value] if isinstance(value, list | tuple) else value


def _progress(data: Mapping[str, Any]) -> Progress:
    found = Progress(**{name: data[name] for name in Progress._fields if name in data})
    pending = data.get("pending")
    if pending:
        origins = Origins(**pending["origins"]) if pending["origins"] else None
        lasting = _lasting(pending["lasting"])
        pending = Pending(Mark(**pending["statement"]), pending["evidence"], origins, lasting)
    return found._replace(
        baseline=Baseline(**data["baseline"]) if data.get("baseline") else None,
        lasting=_lasting(data["lasting"]),
        renames=[(version, Origins(**each)) for version, each in data["renames"]],
        committed=[Mark(**each) for each in data["committed"]],
        pending=pending,
        origins=Origins(**data["origins"]),
        safeguards=[Safeguard(**each) for each in data["safeguards"]],
    )


def _lasting(data: Sequence[Mapping[str, Any]]) -> list[Lasting]:
    return [Lasting(**{**each, "statement": Mark(**each["statement"])}) for each in data]


def _of_release_1(details: Mapping[str, Any]) -> Progress:
    """It counted a SQL step's statements, and kept digests only of a Python step's DDL."""
    journal, running = details.get("progress", {}), details.get("running")
    *earlier, last = journal.get("announced") or [None]
    digests = [*details.get("ran", ()), *(digest for digest, _ in earlier)]
    pending = None
    if running:
        pending = Pending(Mark(running["digest"]), running)
    elif last:
        pending = Pending(Mark(last[0]), announced_by_release_1(journal))
    committed = [Mark(each) for each in digests] or [Mark("")] * details["step"]
    is_on_postgres = "progress" not in details  # there each write committed, and left no record
    return Progress(
        is_legacy=bool(details.get("legacy")),
        baseline=_baseline_of_release_1(details["audit"]) if details.get("audit") else None,
        records=details.get("records", ()),
        committed=committed,
        has_written=None if is_on_postgres else False,
        pending=pending,
        variables=journal.get("variables", {}),
    )


def announced_by_release_1(journal: Mapping[str, Any]) -> dict[str, Any]:
    """The evidence for the statement that a MySQL store's header announced last."""
    entry = journal["announced"][-1]
    witnessed, rows = journal.get("witness") or (None, None)
    return {"before": entry[1], "rows": rows if witnessed == entry else None}


def _baseline_of_release_1(audit: Mapping[str, Any]) -> Baseline:
    """A loss could commit, and was then refused at the end."""
    rows = dict(audit["rows"] if "watch" not in audit else (audit["watch"] or {}).get("had", {}))
    rows |= {table: had for _, table, had in audit["losses"]}
    return Baseline(audit["faults"], audit.get("scanned"), audit["theirs"], audit["columns"], rows)
