"""An assertion for stores that another tool builds."""

from layout.engines.protocol import Setup
from layout.gate import diff_layout
from layout.report import blocking, describe
from layout.source import Layout
from layout.text import plural


def assert_matches_layout(
    store: object, layout: Layout, *, setup: Setup | None = None, scratch: str | None = None
) -> None:
    """Raise AssertionError, listing the differences, unless the store has the layout's objects."""
    __tracebackhide__ = True
    differences = diff_layout(store, layout, setup=setup, scratch=scratch)
    if count := len(blocking(differences)):
        summary = f"the store has {plural(count, 'difference')} from {layout}"
        raise AssertionError(f"{summary}\n\n{describe(differences)}")
