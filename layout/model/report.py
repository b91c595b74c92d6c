"""The answer to "does this store fit this layout?", and how it reads."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from layout.model.errors import (
    CorruptStoreError,
    IncompatibleStoreError,
    LayoutDriftError,
    LayoutError,
)
from layout.model.header import Header
from layout.model.text import printable

_MOST_TABLES = 10
_HAVE_BODIES = ("function", "procedure", "trigger", "view", "rule", "event")


class Verdict(StrEnum):
    COMPATIBLE = "compatible"
    CORRUPT = "corrupt"
    INCOMPATIBLE = "incompatible"
    FRESH = "fresh"


class Wording(NamedTuple):
    """How to speak of the two sides of a comparison."""

    missing: str
    extra: str
    expected: str
    actual: str


OF_STORE = Wording("is missing", "is not in the layout", "expected", "found")
OF_TWO_STORES = OF_STORE._replace(extra="is extra")
OF_SNAPSHOT = Wording("is gone", "is new", "frozen", "now")


class Difference(NamedTuple):
    """One way in which a store departs from a layout."""

    kind: str  # "missing", "extra" or "changed"
    type: str
    name: str
    detail: str = ""  # the column or clause; empty for the object as a whole
    expected: str | None = None
    actual: str | None = None
    tolerated: bool = False
    location: str | None = None  # "file:line" of the layout's statement
    column: str | None = None  # the name of the column, if it concerns one
    table: str | None = None  # the table or view of an index, a trigger or the like

    def documented(self) -> dict[str, Any]:
        """The fields that users are told of, and find in JSON."""
        fields = self._asdict()
        del fields["column"]
        return fields

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.documented().items())
        return f"Difference({fields})"

    def __str__(self) -> str:
        return describe([self], indent="")


class Report(NamedTuple):
    """The verdict on one store, with the evidence."""

    verdict: Verdict
    reason: str | None = None
    header: Header | None = None
    differences: tuple[Difference, ...] = ()
    created: bool = False
    adopted: bool = False
    store: str = ""
    summary: str = ""
    advice: str = ""
    unchecked: tuple[str, ...] = ()
    offers_repair: bool = False  # whether the advice is to repair these differences

    def documented(self) -> dict[str, Any]:
        """The fields that users are told of, and find in JSON."""
        fields = self._asdict()
        del fields["offers_repair"]
        return fields

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.documented().items())
        return f"Report({fields})"

    def require_compatible(self) -> "Report":
        """Return this report if the store is compatible; otherwise raise the refusal."""
        if self.verdict is Verdict.COMPATIBLE:
            return self
        refusal: type[LayoutError] = IncompatibleStoreError
        if self.verdict is Verdict.CORRUPT:
            refusal = LayoutDriftError if self.reason == "drift" else CorruptStoreError
        raise refusal.of(self)

    def __str__(self) -> str:
        return f"{printable(self.store)}: {self.unlabelled()}"

    def unlabelled(self) -> str:
        """The text that follows the store's label."""
        paragraphs = (
            printable(f"{self.verdict}: {self.summary}"),
            describe(self.differences),
            "\n".join(not_checked(self.unchecked)),
            printable(self.advice, keep="\n"),
        )
        return "\n\n".join(filter(None, paragraphs))


def not_checked(unchecked: Sequence[str]) -> list[str]:
    return [printable(f"  not checked: {item}") for item in unchecked]


def blocking(differences: Sequence[Difference]) -> list[Difference]:
    return [difference for difference in differences if not difference.tolerated]


def describe(
    differences: Sequence[Difference], wording: Wording = OF_STORE, indent: str = "  "
) -> str:
    """List differences, with their statements' locations in one column. One that many tables
    have is listed once."""
    groups: dict[Difference, list[Difference]] = {}
    for difference in differences:
        groups.setdefault(_as_on_any_table(difference), []).append(difference)
    titled = [(title_of(group[0], wording), group) for group in groups.values()]
    width = min(max((len(title) for title, group in titled if group[0].location), default=0), 60)
    lines = []
    for title, group in titled:
        location = printable(group[0].location or "")
        lines.append(f"{indent}{title:<{width}}    {location}".rstrip())
        lines += (f"{indent}  {line}" for line in (*_tables(group), *_sides(group[0], wording)))
    return "\n".join(lines)


def _as_on_any_table(difference: Difference) -> Difference:
    if difference.table is None:
        return difference
    if not difference.detail:  # its text is not shown
        difference = difference._replace(expected=None, actual=None)
    return difference._replace(table=None, location=None)


def _tables(group: Sequence[Difference]) -> Iterator[str]:
    tables = [difference.table for difference in group if difference.table]
    if len(group) == 1 and group[0].kind == "missing":
        return  # its statement says where it belongs
    if tables:
        yield f"{'on':<8}  {some_of(tables, _MOST_TABLES)}"


def some_of(names: Sequence[str], most: int) -> str:
    rest = len(names) - most
    return printable(", ".join(names[:most])) + (f" and {rest:,} more" if rest > 0 else "")


def _sides(difference: Difference, wording: Wording) -> Iterator[str]:
    from layout.model.lines import changed_lines  # the usual open describes nothing

    if not difference.detail:
        return
    expected, actual = difference.expected, difference.actual
    has_bodies = difference.type in _HAVE_BODIES
    if has_bodies and expected and actual and (changes := changed_lines(expected, actual)):
        yield f"- {wording.expected}, + {wording.actual}"
        yield from map(printable, changes)
        return
    for label, text in (wording.expected, expected), (wording.actual, actual):
        if text or (text is not None and difference.kind == "changed"):
            yield f"{label:<8}  {printable(text) or '(nothing)'}"


def title_of(difference: Difference, wording: Wording) -> str:
    title = f"{difference.type} {difference.name}"
    if difference.detail:
        title += f", {difference.detail}"
    if state := {"missing": wording.missing, "extra": wording.extra}.get(difference.kind):
        title += f" {state}"
    if difference.tolerated:
        title += " (tolerated)"
    return printable(title)
