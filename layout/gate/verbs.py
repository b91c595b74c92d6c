"""The gate: accept a store, initialise it, or refuse it unchanged."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from layout.engines.base import Inventory, Options, Setup
from layout.gate import advice
from layout.gate.verdicts import Assessment, as_version, is_due_for_renewal, judge, refusal
from layout.model.errors import InvalidLayoutError, UnfitStoreError
from layout.model.header import FORMAT, INITIALISING, READY, Header
from layout.model.log import tell
from layout.model.ownership import is_pattern
from layout.model.report import Difference, Report, Verdict, blocking, describe
from layout.model.text import plural
from layout.source import Layout
from layout.store import Store, connect


def ensure_layout(
    store: object,
    layout: Layout,
    *,
    timeout: float = 5.0,
    setup: Setup | None = None,
    scratch: str | None = None,
    schema: str | None = None,
) -> Report:
    """Initialise a fresh store, accept a compatible one, and raise for any other."""
    with connect(
        store, layout, Options(timeout, setup, scratch, recover=True, schema=schema)
    ) as db:
        return ensure(db, layout)


def check_layout(
    store: object,
    layout: Layout,
    *,
    integrity: bool = False,
    timeout: float = 5.0,
    setup: Setup | None = None,
    scratch: str | None = None,
    schema: str | None = None,
) -> Report:
    """Give the verdict, and write nothing. `integrity` also has the engine check every row."""
    with connect(store, layout, Options(timeout, setup, scratch, schema=schema)) as db:
        report = judge(db, layout)
        if integrity and report.verdict is not Verdict.FRESH:
            return _damage(db, report) or report
        return report


def diff_layout(
    store: object,
    layout: Layout,
    *,
    timeout: float = 5.0,
    setup: Setup | None = None,
    scratch: str | None = None,
    schema: str | None = None,
) -> list[Difference]:
    """List how a store's objects differ from the layout's, whatever its header says."""
    with connect(store, layout, Options(timeout, setup, scratch, schema=schema)) as db:
        return list(judge_objects(db, layout).differences)


def require_layout(
    store: object,
    layout: Layout,
    *,
    timeout: float = 5.0,
    setup: Setup | None = None,
    scratch: str | None = None,
    schema: str | None = None,
) -> Report:
    """Raise LayoutDriftError unless the store has the layout's objects. It needs no header and
    writes nothing, so it suits a store that another tool migrates."""
    with connect(store, layout, Options(timeout, setup, scratch, schema=schema)) as db:
        db.expected.validate(layout)
        with readable(db):
            db.cover(layout)
            if (known := db.expected.comparer.known_compatible(layout)) is not None:
                return Report(
                    Verdict.COMPATIBLE,
                    differences=known.differences,
                    store=db.label,
                    summary=str(layout),
                    unchecked=known.unchecked,
                )
            inventory, unchecked = db.inventory(layout), db.unchecked(layout)
        report = _on_objects(db, layout, inventory, unchecked).require_compatible()
        db.expected.comparer.note_compatible(layout, report)
        return report


def read_header(
    store: object,
    layout: Layout,
    *,
    timeout: float = 5.0,
    setup: Setup | None = None,
    scratch: str | None = None,
    schema: str | None = None,
) -> Header:
    """Return a compatible store's header, and raise for any other. Never initialises."""
    report = check_layout(
        store, layout, timeout=timeout, setup=setup, scratch=scratch, schema=schema
    )
    header = report.require_compatible().header
    assert header is not None
    return header


def adopt_layout(
    store: object,
    layout: Layout,
    *,
    version: int | None = None,
    timeout: float = 5.0,
    setup: Setup | None = None,
    scratch: str | None = None,
    schema: str | None = None,
) -> Report:
    """Add the header to a headerless store that matches the layout, or its snapshot `version`."""
    with connect(
        store, layout, Options(timeout, setup, scratch, recover=True, schema=schema)
    ) as db:
        if version is not None and version != layout.version:
            layout = _as_it_was(db, layout, version)
        report = judge(db, layout)
        is_adoptable = _is_adoptable(db, layout, report, version)
        if is_adoptable and (version or _is_plainly_current(db, layout)):
            _require_writable_header(db)
            report = db.exclusively(lambda: _adopt(db, layout, version))
    return report.require_compatible()


def _as_it_was(db: Store, layout: Layout, version: int) -> Layout:
    """A version without a snapshot may have had the objects of a later one."""
    from layout.gate.adoption import look_alikes  # it reads the steps

    frozen = layout.frozen_versions()
    later = min((v for v in (*frozen, layout.version) if v > version), default=0)
    if version in frozen or version not in look_alikes(db, layout, later, frozen):
        return frozen_version(layout, version)
    known = layout if later == layout.version else frozen_version(layout, later)
    return known.replace(version=version, compatible_from=None)


def _adopt(db: Store, layout: Layout, version: int | None) -> Report:
    report = judge(db, layout)  # another adopter may have won
    if not _is_adoptable(db, layout, report, version):
        return report
    tell("%s: adopting it as %s", db.label, layout)
    return stamp(db, layout).require_compatible()._replace(adopted=True)


def ensure(db: Store, layout: Layout) -> Report:
    _vet(db, layout)
    report = judge(db, layout)
    if awaits_initialisation(db, report, layout):
        prepare(db, layout)
        report = db.exclusively(lambda: _initialise_if_first(db, layout))
    return report.require_compatible()


def _vet(db: Store, layout: Layout) -> None:
    """Before anything is sent to a host, refuse statements that it would not run."""
    if "batch" in db.engine.abilities:
        db.expected.validate(layout)
        db.engine.batch.vet(db.expected.program(layout))


def prepare(db: Store, layout: Layout) -> None:
    """Find out what would stop an initialisation, and do what must precede its transaction."""
    from layout.source.choosing import require_nothing_forgotten  # a usual open has no use for it

    require_nothing_forgotten(layout)
    known = db.expected.validate(layout)
    # The caller's connection, or a host, may well have what the scratch area lacked.
    has_more = db.session.is_borrowed or db.engine.is_hosted
    if known and (flaw := known.flaw or (None if has_more else known.lacks)):
        raise InvalidLayoutError(flaw)
    if is_pattern(schema := db.session.options.schema or ""):
        raise InvalidLayoutError(
            f'no schema is created for "{schema}": only --schema takes a pattern, and only '
            "for schemas that exist"
        )
    if "files" in db.engine.abilities:
        db.engine.files.create(db.session, db.expected.program(layout))
    _require_writable_header(db)


def _require_writable_header(db: Store) -> None:
    """Only beside another layout can a new one find a header table that is not its role's."""
    if "header" in db.engine.abilities and db.reader.latest.headers:
        db.engine.header.require_writable(db.session)


def _initialise_if_first(db: Store, layout: Layout) -> Report:
    report = judge(db, layout)  # another opener may have won
    return initialise(db, layout) if awaits_initialisation(db, report, layout) else report


def awaits_initialisation(db: Store, report: Report, layout: Layout) -> bool:
    """Fresh, or claimed by these very statements on an engine whose DDL cannot roll back."""
    if report.reason == "unfinished" and report.header and report.header.state == INITIALISING:
        return report.header.details.get("building") == db.digest(layout)
    return report.verdict is Verdict.FRESH


def initialise(db: Store, layout: Layout) -> Report:
    db.writer.claim(new_header(layout, INITIALISING, building=db.digest(layout)))
    with refusing(db):
        _build(db, layout)
    report = _sealed(db, layout, new_header(layout, READY))
    if report.verdict is not Verdict.COMPATIBLE:
        problem = f"{layout.source}: a store built from these statements is refused"
        listing = describe(report.differences)
        raise InvalidLayoutError(f"{problem}: {report.summary}\n\n{listing}".rstrip())
    tell("%s: created the objects of %s", db.label, layout)
    return report._replace(created=True)


def _build(db: Store, layout: Layout) -> None:
    made = db.engine.build.build(db.session, db.expected.program(layout))
    if made is not None:
        db.expected.note_built(layout, made)
    if db.writer.journal and db.writer.journal.is_resumed:
        # Anyone could have changed it since the interruption.
        db.expected.renderings.confirm(layout)


def stamp(db: Store, layout: Layout) -> Report:
    """Write the header, then read everything back and judge it. Needs the write lock."""
    db.require_room_for_header()
    return _sealed(db, layout, new_header(layout, READY))


def renew(db: Store, layout: Layout) -> Report:
    """Write a compatible store's header again, with what this server makes of the statements."""

    def work() -> Report:
        report = judge(db, layout)  # another may have come first
        if report.header and is_due_for_renewal(db, report, layout):
            report = _sealed(db, layout, report.header)
        return report.require_compatible()

    db.expected.renderings.complete(layout)
    return db.exclusively(work)


def _sealed(db: Store, layout: Layout, header: Header) -> Report:
    from layout.store.sealing import seal  # the usual open writes nothing

    with refusing(db):
        seal(db, layout, header)
    return judge(db, layout)


def new_header(of: Layout, state: str, /, **details: object) -> Header:
    return Header(
        of.name, of.version, of.record_format, FORMAT, state, of.owns, of.compatible_from, details
    )


def judge_objects(db: Store, layout: Layout) -> Report:
    """The verdict on the objects alone, whatever a header says."""
    db.expected.validate(layout)
    with readable(db):
        inventory, unchecked = db.inventory(layout), db.unchecked(layout)
    return _on_objects(db, layout, inventory, unchecked)


def _on_objects(
    db: Store, layout: Layout, inventory: Inventory, unchecked: tuple[str, ...]
) -> Report:
    from layout.model.bookkeeping import less_tools_tables  # the usual open has no use for it

    claim = db.expected.claim(layout)
    compared = db.expected.comparer.compare(layout, inventory, claim, layout.tolerate)
    found = less_tools_tables(compared.differences, inventory.objects)
    unchecked = tuple(dict.fromkeys([*unchecked, *compared.unchecked]))
    if not (count := len(blocking(found))):
        report = Report(Verdict.COMPATIBLE, store=db.label, summary=str(layout))
    elif any(not item.schema or item.type == "table" for item in inventory.objects):
        summary = f"{plural(count, 'difference')} from {layout}"
        report = refusal(db, "drift", summary, advice.UNMIGRATED)
    else:
        summary = f"it is missing or empty, so it has nothing of {layout}"
        report = refusal(db, "drift", summary, advice.NEVER_MIGRATED)
    return report._replace(differences=found, unchecked=unchecked)


@contextmanager
def readable(db: Store) -> Iterator[None]:
    """Read a store for a verb that gives no verdict: one that cannot be read is refused."""
    with refusing(db), db.reading():
        yield


@contextmanager
def refusing(db: Store) -> Iterator[None]:
    try:
        yield
    except UnfitStoreError as unfit:
        refusal(db, unfit.reason, str(unfit)).require_compatible()


def frozen_version(layout: Layout, version: int) -> Layout:
    if (snapshot := layout.snapshot_of(version)) is None:
        snapshots = layout.frozen_versions()
        known = f"{layout.snapshots} has {', '.join(map(str, snapshots)) or 'none'}."
        raise InvalidLayoutError(
            f'layout "{layout.name}" has no snapshot of version {version!r}: '
            + (known if layout.snapshots else "name their folder with `snapshots` in layout.toml.")
        )
    return as_version(layout, snapshot)


def _is_adoptable(db: Store, layout: Layout, report: Report, version: int | None) -> bool:
    header = report.header
    is_older = version and header and header.state == READY and header.layout_version < version
    if is_older and not db.is_changeable:  # only another tool can have brought it to this version
        assessment = Assessment(db, layout)
        assessment.survey = assessment.survey._replace(header=None)
        report = assessment.report()
    if report.reason != "unversioned":
        return False
    # A report also lacks differences if there was no scratch area in which to find them.
    return not blocking(report.differences or Assessment(db, layout).differences(layout))


def _is_plainly_current(db: Store, layout: Layout) -> bool:
    """Stamping a store that an older version fits as well would skip a step for good."""
    assessment = Assessment(db, layout)
    return bool(assessment.survey.marker) or assessment.recognise() == [layout.version]


def _damage(db: Store, report: Report) -> Report | None:
    if report.reason in ("damaged", "not-a-database"):
        return None
    try:
        with db.reading():
            faults, dangling = db.damage(), db.dangling(db.inventory().objects)
    except UnfitStoreError as unfit:
        faults, dangling = [str(unfit)], []
    if not (problems := [*faults, *map(str, dangling)]):
        return None
    only_keys = all(fault.startswith("foreign key") for fault in faults)
    way_out = (
        db.engine.ways_out.get("dangling", advice.DANGLING) if dangling else advice.FOREIGN_KEYS
    )
    summary = f"the integrity check found {plural(len(problems), 'problem')}: {'; '.join(problems)}"
    damaged = refusal(db, "damaged", summary, way_out if only_keys else None)
    return damaged._replace(header=report.header, differences=report.differences)


def assert_matches_layout(
    store: object,
    layout: Layout,
    *,
    setup: Setup | None = None,
    scratch: str | None = None,
    schema: str | None = None,
) -> None:
    """Raise AssertionError, listing the differences, unless the store has the layout's objects."""
    __tracebackhide__ = True
    differences = diff_layout(store, layout, setup=setup, scratch=scratch, schema=schema)
    if count := len(blocking(differences)):
        summary = f"the store has {plural(count, 'difference')} from {layout}"
        raise AssertionError(f"{summary}\n\n{describe(differences)}")
