"""The answer to "does this store fit this layout?", and how it reads."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from layout.errors import CorruptStoreError, IncompatibleStoreError, LayoutDriftError, LayoutError
from layout.header import Header
from layout.text import printable


class Verdict(StrEnum):
    COMPATIBLE = "compatible"
    CORRUPT = "corrupt"
    INCOMPATIBLE = "incompatible"
    FRESH = "fresh"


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

    @property
    def title(self) -> str:
        subject = f"{self.type} {self.name}" + (f", {self.detail}" if self.detail else "")
        state = {"missing": " is missing", "extra": " is not in the layout"}.get(self.kind, "")
        return printable(subject + state + (" (tolerated)" if self.tolerated else ""))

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

    def require_compatible(self) -> "Report":
        """Return this report if the store is compatible; otherwise raise the refusal."""
        if self.verdict is Verdict.COMPATIBLE:
            return self
        refusal: type[LayoutError] = IncompatibleStoreError
        if self.verdict is Verdict.CORRUPT:
            refusal = LayoutDriftError if self.reason == "drift" else CorruptStoreError
        raise refusal(str(self), self)

    def __str__(self) -> str:
        paragraphs = (
            printable(f"{self.store}: {self.verdict}: {self.summary}"),
            describe(self.differences),
            "\n".join(printable(f"  not checked: {item}") for item in self.unchecked),
            printable(self.advice, keep="\n"),
        )
        return "\n\n".join(filter(None, paragraphs))


def blocking(differences: Sequence[Difference]) -> list[Difference]:
    return [difference for difference in differences if not difference.tolerated]


def describe(differences: Sequence[Difference], indent: str = "  ") -> str:
    """List differences, with their statements' locations in one column."""
    width = min(max((len(d.title) for d in differences if d.location), default=0), 60)
    lines = []
    for difference in differences:
        location = printable(difference.location or "")
        lines.append(f"{indent}{difference.title:<{width}}    {location}".rstrip())
        if difference.detail:
            for label, text in ("expected", difference.expected), ("found", difference.actual):
                if text is not None:
                    lines.append(f"{indent}  {label:<8}  {printable(text) or '(nothing)'}")
    return "\n".join(lines)
