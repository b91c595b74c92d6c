"""What a process remembers of each layout, so that many stores cost little more than one."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from layout.engines.base import Session, Setup
from layout.engines.program import Program, Rendering
from layout.model.memo import remember
from layout.source import Layout

if TYPE_CHECKING:
    from layout.store.expected.comparison import Comparison


MOST_REMEMBERED = 256


class Memo:
    def __init__(self, setup: Setup | None, earlier: Memo | None) -> None:
        self.setup = setup  # under another, the statements may become something else
        self.era = object()  # in the key of each comparison that holds only under this setup
        self.programs: dict[Hashable, Program] = earlier.programs if earlier else {}
        self.extra_schemas: dict[Hashable, frozenset[str]] = {}  # that a comparison had to read
        self.comparisons: dict[Hashable, Comparison] = earlier.comparisons if earlier else {}


_memos: WeakKeyDictionary[Layout, Memo] = WeakKeyDictionary()
# A snapshot is loaded again and again, and a layout is copied with other rules. All that say the
# same have one program, for as long as any of them is in use, and so share its scratch runs.
programs_in_use: WeakValueDictionary[Hashable, Program] = WeakValueDictionary()
_runs: WeakKeyDictionary[Program, tuple[Setup | None, dict[Hashable, Rendering]]]
_runs = WeakKeyDictionary()


def memo_of(session: Session[Any], layout: Layout) -> Memo:
    setup, memo = session.options.setup, _memos.get(layout)
    if memo is None or memo.setup != setup:
        memo = remember(_memos, layout, Memo(setup, memo), MOST_REMEMBERED)
    return memo


def runs_of(session: Session[Any], program: Program) -> dict[Hashable, Rendering]:
    """What it has made in each scratch area, under the session's setup."""
    setup, known = session.options.setup, _runs.get(program)
    if known is None or known[0] != setup:
        known = _runs[program] = setup, {}
    return known[1]


def place_of(session: Session[Any]) -> Hashable:
    """Files with the same text are alike. A server's fingerprint speaks only of itself."""
    if session.engine.is_server:
        return session.engine.name, session.label, session.options.scratch
    return (session.engine.name,)
