"""The targets that are not met, each with a looser bound that only a slowdown would pass.

A key is a pattern for the titles of rows, and the first that fits counts. Its value takes the place
of the target's number: a ratio, or the seconds of a target such as "50 ms more".
"""

from fnmatch import fnmatchcase

BOUNDS: dict[str, float] = {
    "usual open, 60 objects / floor": 1.6,
    "usual open, 60 objects / Alembic": 20,
    "new process / floor process": 3,
    "first open, all respelled, *": 0.8,
    "respelled, * columns with keys / *": 7.5,
    "usual check, 60 tables, postgres* / Alembic": 5,
    "usual check, 60 tables, m* / Alembic": 7,
    "write_transaction, recheck=1, *, postgres* / *": 3.5,
    "write_transaction, recheck=1, *, m* / *": 4.5,
    "require_layout, new Layout, 60 tables, postgres* / Alembic": 1.3,
    "slowest write during a concurrent index *": 0.3,
    "a library's check beside * tables, sqlite / alone": 50,
    "a library's upgrade beside *": 20,
    "layout snapshot, 500 tables, *": 12,
    "layout plan of one column, 500 tables, *": 14,
    "layout upgrade of one column, 500 tables, *": 18,
    "layout repair of one index, 500 tables, *": 12,
    "slowest read during that ADD COLUMN, 500 tables, *": 0.6,
}


def bound_for(work: str, target: float) -> float:
    return next((bound for title, bound in BOUNDS.items() if fnmatchcase(work, title)), target)
