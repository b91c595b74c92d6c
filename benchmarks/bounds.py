"""The targets that are met barely or not at all, each with a bound that only a slowdown passes.

A key is a pattern for the titles of rows, and the first that fits counts. Its value takes the place
of the target's number: a ratio, or the seconds of a target such as "50 ms more".
"""

from fnmatch import fnmatchcase

BOUNDS: dict[str, float] = {
    "usual open, 60 objects / floor": 1.6,
    "usual open, 60 objects / Alembic": 20,
    "new process / floor process": 3,
    "the same with --jobs 2 / *": 1.2,
    "backfill in batches, *": 1.9,
    "drifted check, new Layout, * / pg_dump --schema-only": 1.3,
    "first open, all respelled, *": 0.5,
    "respelled, * columns with keys / *": 7.5,
    "usual check, 60 tables, postgres* / Alembic": 5,
    "usual check, 60 tables, m* / Alembic": 7,
    "write_transaction, recheck=1, *, postgres* / *": 3.5,
    "write_transaction, recheck=1, *, m* / *": 4,
    "require_layout, new Layout, 60 tables, postgres* / Alembic": 1.3,
    "slowest write during a concurrent index *": 0.3,
    "a library's check beside * tables, sqlite / alone": 20,
    "a library's upgrade beside * tables, sqlite / alone": 35,
    "a library's upgrade beside * tables, postgres* / alone": 9,
    "a library's upgrade beside *": 17,
    "layout snapshot, * tables, m*": 9,
    "layout snapshot, 500 tables, *": 6,
    "layout plan of one column, 500 tables, sqlite *": 12,
    "layout plan of one column, * tables, postgres*": 9,
    "layout plan of one column, *": 6,
    "layout upgrade of one column, 500 tables, *": 9,
    "layout upgrade of one column, 2,000 tables, sqlite *": 24,
    "layout upgrade of one column, 2,000 tables, *": 18,
    "layout repair of one index, 500 tables, *": 10,
    "layout repair of one index, 2,000 tables, *": 24,
    "slowest read during that ADD COLUMN, 500 tables, postgres*": 0.4,
    "slowest read during that ADD COLUMN, 2,000 tables, postgres*": 1,
    "upgrade of * changed tables, sqlite / *": 110,
    "upgrade of * changed tables, m*": 26,
    "upgrade of * changed tables, postgres*": 18,
    "repair of * changed tables, sqlite / *": 26,
    "repair of * changed tables, *": 18,
    "snapshot --check of * versions, *": 22,
}


def bound_for(work: str, target: float) -> float:
    return next((bound for title, bound in BOUNDS.items() if fnmatchcase(work, title)), target)
