"""What the server says about a schema's objects. Headers keep facts, so they are a stored form."""

from __future__ import annotations

import json
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from layout.engines.postgres.session import search_path

if TYPE_CHECKING:
    from layout.engines.postgres.session import Session

# Each of these changes how the server prints a name or a constant.
_RENDERING = {
    "quote_all_identifiers": "off",
    "standard_conforming_strings": "on",
    "DateStyle": "ISO, MDY",
    "IntervalStyle": "postgres",
    "TimeZone": "UTC",
    "extra_float_digits": "1",
    "bytea_output": "hex",
    "lc_monetary": "C",
    "jit": "off",  # compiling the query would take many times longer than running it
}


class Fact(NamedTuple):
    type: str
    name: str
    key: str
    table: str  # the table or view that the object is attached to
    column: str  # the column that the fact is about
    kind: str
    label: str  # a constraint's name, a routine's language, "plain" index or "domain" type
    text: str
    columns: tuple[str, ...]
    target: str


def read_facts(session: Session) -> list[Fact]:
    rows = json.loads(rendered(session, "facts.sql")[0][0])
    if guest := session.guest:
        rows = [[*row[:7], guest.restore(row[7]), *row[8:]] for row in rows]
    return facts_from(rows)


def facts_from(rows: Iterable[list[Any]]) -> list[Fact]:
    return [Fact._make([*row[:8], tuple(row[8]), *row[9:]]) for row in rows]


def rendered(session: Session, file: str) -> list[tuple[Any, ...]]:
    """Run one of this package's queries, so that no setting of the session shows in its rows."""
    path = search_path(session.schema, session.home)
    with session.transaction(keep=False):
        session.configure({**_RENDERING, "search_path": path})
        return session.run(_query(file), {"schema": session.schema})


@cache
def _query(file: str) -> str:
    from importlib.resources import files

    return files(__package__).joinpath(file).read_text("utf-8")
