"""One store's outcome, and the formats that many of them are printed in."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from layout.commands.drift import summed_up
from layout.commands.output import EXIT_CODES, Printer, exit_code, gravest, progress, say
from layout.commands.targets import Target
from layout.model.errors import (
    InvalidLayoutError,
    LayoutError,
    StoreUnavailableError,
    UpgradeError,
    WrongStoreError,
)
from layout.model.report import Difference, Report, Verdict
from layout.model.text import file_and_line, plural, printable

if TYPE_CHECKING:
    from layout.change.upgrade import Receipt

_MOST_LISTED = 20


class Outcome(NamedTuple):
    store: str
    code: int
    word: str  # what it is counted as
    text: Callable[[], str]  # without the store's label
    fields: Callable[[], dict[str, Any]]
    differences: Sequence[Difference] = ()
    notable: bool = False  # worth printing even among many, although nothing is wrong
    drift: Report | None = None  # among many, such stores are summed up by their differences
    change: str = ""  # what a command that writes has done to the store, if anything
    is_labelled: bool = True  # an error may begin with something else, and its text is then whole

    def message(self) -> str:
        return _message(self.store, self.text(), self.is_labelled)

    @classmethod
    def of_report(cls, report: Report) -> Outcome:
        return cls(
            report.store,
            EXIT_CODES[report.verdict],
            str(report.verdict),
            report.unlabelled,
            partial(fields_of, report),
            report.differences,
            notable=bool(report.unchecked),
            drift=report if report.offers_repair else None,
        )

    @classmethod
    def of_receipt(cls, receipt: Receipt) -> Outcome:
        def fields() -> dict[str, Any]:
            return {**receipt._asdict(), "steps": [step._asdict() for step in receipt.steps]}

        action = "restamped" if receipt.restamped else receipt.action
        return cls(
            receipt.store,
            0,
            receipt.action,
            receipt.unlabelled,
            fields,
            notable=action != "current" or bool(receipt.unchecked),
            change="" if action == "current" or receipt.dry_run else action,
        )

    @classmethod
    def of_error(cls, store: str, error: LayoutError) -> Outcome:
        message, report, code = str(error), error.report, exit_code(error)
        label = printable(store if report is None else report.store)
        is_labelled = error.label == label
        text = error.unlabelled if is_labelled else message
        if report is None:
            blank: dict[str, Any] = {
                **dict.fromkeys(Report(Verdict.FRESH).documented()),
                "differences": [],
                "unchecked": [],
            }
            fields = {**blank, "store": store, "created": False, "adopted": False, "error": message}
            return cls(
                store, code, "unavailable", lambda: text, lambda: fields, is_labelled=is_labelled
            )
        outcome = cls.of_report(report)
        return outcome._replace(
            drift=outcome.drift if text == report.unlabelled() else None,
            code=code,
            text=lambda: text,
            is_labelled=is_labelled,
            fields=lambda: {**fields_of(report), "error": message},
        )


def fields_of(report: Report) -> dict[str, Any]:
    header = None
    if report.header:
        header = report.header._asdict()
        del header["details"]
    differences = [difference.documented() for difference in report.differences]
    return {
        "store": report.store,
        **report.documented(),
        "header": header,
        "differences": differences,
    }


class _Remark(NamedTuple):
    """What is said of a store. Among many, the stores with the same remark are listed together."""

    text: str
    is_labelled: bool


class _Entry(NamedTuple):
    """As much of an outcome as is printed."""

    store: str
    word: str
    code: int
    change: str
    lines: Sequence[str] = ()  # printed at once
    remark: _Remark | None = None
    drift: Report | None = None


def for_each(
    stores: Sequence[Target],
    visit: Callable[[Target], Outcome],
    style: str,
    jobs: int = 1,
    *,
    writes: bool = True,
) -> int:
    """Visit every store, whatever is wrong with some, and print. Returns the exit code.
    With several jobs, `visit` is pickled."""
    many = len(stores) > 1
    attempt, printer = partial(_attempt, visit, style, many), Printer()
    run: AbstractContextManager[Iterator[_Entry]]
    if many and jobs > 1:
        from layout.commands.pool import in_parallel  # one job is spared multiprocessing

        lost = partial(_failed, style, many)
        run = in_parallel(stores, attempt, lost, printer, jobs=jobs, writes=writes)
    else:
        run = nullcontext(_in_turn(stores, attempt, printer))
    tally: Counter[tuple[str, int]] = Counter()
    groups: dict[_Remark, list[str]] = {}
    drifted: list[Report] = []
    changes: list[str] = []  # that are not known to have been reported
    with run as entries:
        try:
            for entry in entries:
                tally[entry.word, entry.code] += 1
                if writes and entry.change:
                    changes.append(f"{entry.store}: {entry.change}")
                if style != "text" or not many:
                    for line in entry.lines:
                        printer.say(line)
                    if not printer.failure:
                        changes.clear()
                elif entry.drift:
                    drifted.append(entry.drift)
                elif entry.remark:
                    groups.setdefault(entry.remark, []).append(entry.store)
        finally:  # even an interrupted run says what it has done
            for remark, members in groups.items():
                printer.say(_grouped(remark, members) + "\n")
            for paragraph in summed_up(drifted):
                printer.say(paragraph + "\n")
            if printer.failure and changes:
                listed = "".join(f"\n  {printable(change)}" for change in changes)
                say(f"The output failed before these stores were reported:{listed}", err=True)
    if printer.failure:
        raise printer.failure
    if style == "github" or (style == "text" and many):
        counts = ", ".join(f"{count:,} {word}" for (word, _), count in sorted(tally.items()))
        say(f"{plural(len(stores), 'store')}: {counts}")
    return gravest(code for _, code in tally)


def _in_turn(
    stores: Sequence[Target],
    attempt: Callable[[Target], _Entry],
    printer: Printer,
) -> Iterator[_Entry]:
    for number, store in enumerate(stores, 1):
        if printer.failure:
            return
        if len(stores) > 1:
            progress.show(f"store {number:,} of {len(stores):,}")
        yield attempt(store)


def _attempt(visit: Callable[[Target], Outcome], style: str, many: bool, store: Target) -> _Entry:
    try:
        outcome = visit(store)
    except InvalidLayoutError as error:
        if not (many and isinstance(error, WrongStoreError)):
            raise
        named = InvalidLayoutError.about(printable(store.label), str(error))
        outcome = Outcome.of_error(store.label, named)._replace(word="not checked")
    except LayoutError as error:
        return _failed(style, many, store, error)
    return _entry(outcome, style, many)


def _failed(style: str, many: bool, store: Target, error: LayoutError) -> _Entry:
    outcome = Outcome.of_error(store.label, error)
    if isinstance(error, UpgradeError | StoreUnavailableError):  # the others are refusals
        outcome = outcome._replace(change="failed, and may or may not have been changed")
    return _entry(outcome, style, many)


def _entry(outcome: Outcome, style: str, many: bool) -> _Entry:
    counted = outcome.store, outcome.word, outcome.code, outcome.change
    if style != "text" or not many:
        return _Entry(*counted, lines=list(_lines(outcome, style)))
    if outcome.drift:
        return _Entry(*counted, drift=outcome.drift)
    if outcome.code or outcome.notable:
        return _Entry(*counted, remark=_Remark(outcome.text(), outcome.is_labelled))
    return _Entry(*counted)


def _message(store: str, text: str, is_labelled: bool) -> str:
    return f"{printable(store)}: {text}" if is_labelled else text


def _grouped(remark: _Remark, stores: list[str]) -> str:
    if len(stores) == 1 or not remark.is_labelled:
        return "\n".join(_message(store, remark.text, remark.is_labelled) for store in stores)
    listed = [f"    {printable(store)}" for store in stores[:_MOST_LISTED]]
    if more := stores[_MOST_LISTED:]:
        listed.append(f"    and {len(more):,} more, which --format json lists")
    headline, _, body = remark.text.partition("\n")
    return "\n".join([f"{plural(len(stores), 'store')}: {headline}", *listed, body]).rstrip()


def _lines(outcome: Outcome, style: str) -> Iterator[str]:
    if style == "json":
        yield json.dumps(outcome.fields())
    elif style == "text":
        yield outcome.message()
    else:
        for difference in outcome.differences:
            level = "notice" if difference.tolerated else "error"
            message = str(difference._replace(location=None))
            yield annotation(
                level, f"{outcome.store}: {outcome.word}", message, difference.location
            )
        if outcome.code:
            yield annotation("error", f"{outcome.store}: {outcome.word}", outcome.message())


def annotation(level: str, title: str, message: str, location: str | None = None) -> str:
    """A GitHub Actions workflow command."""
    properties = {"title": title}
    if location and not location.startswith("<"):
        file, line = file_and_line(location)
        place = {"file": os.path.relpath(file).replace(os.sep, "/")}
        if line is not None:
            place["line"] = str(line)
        properties = {**place, **properties}
    listed = ",".join(f"{key}={_escaped(value, ':,')}" for key, value in properties.items())
    return f"::{level} {listed}::{_escaped(message)}"


def _escaped(text: str, also: str = "") -> str:
    special = "%\r\n" + also
    return "".join(f"%{ord(c):02X}" if c in special else c for c in text)
