"""Taking SQLite's objects apart, and only those that need it.

The grammar is imported only then: it needs sqlglot, and an edited comment must not cost that.
"""

from __future__ import annotations

from layout.engines.sqlite.catalog import typenames
from layout.engines.sqlite.catalog.inspect import without_foreign_shadows
from layout.engines.sqlite.catalog.virtual import VirtualTable
from layout.engines.sqlite.session import SqliteSession
from layout.model.catalog import Catalog, Object
from layout.model.ownership import ADDITIONS, Claim
from layout.sql import skim
from layout.sql.tokens import unquote

_PROGRAMS = ("view", "trigger")


def detailed(session: SqliteSession, objects: Catalog, unchanged: Catalog = ()) -> Catalog:
    from layout.engines.sqlite.catalog.grammar import Scope

    chosen = {item.identity for item in objects} - {item.identity for item in unchanged}
    return Scope(objects).parse_among(objects, chosen)


def comparable(
    session: SqliteSession, expected: Catalog, actual: Catalog, claim: Claim, tolerates: bool
) -> tuple[Catalog, Catalog]:
    actual = without_foreign_shadows(actual, (item.identity for item in expected))
    wanted, got = claim.select(expected), claim.select(actual)
    if [item.stored for item in wanted] == [item.stored for item in got]:
        return (), ()
    takes_any = session.layout is not None and ADDITIONS in session.layout.tolerate
    if not (suspects := _suspects(wanted, got, with_extras=tolerates and not takes_any)):
        return wanted, got
    from layout.engines.sqlite.catalog.grammar import Scope

    ours = Scope(expected, actual)
    return ours.parse_among(wanted, suspects), ours.reversed().parse_among(got, suspects)


def _suspects(expected: Catalog, actual: Catalog, with_extras: bool) -> set[tuple[str, str]]:
    """The objects whose text differs, and those whose meaning may depend on them."""
    ours = {item.identity: item for item in expected}
    suspects, alike = set(), []
    for item in actual:
        if (twin := ours.get(item.identity)) is None:
            if with_extras:
                suspects.add(item.identity)
        elif _read_alike(twin, item):
            alike.append(item)
        else:
            suspects.add(item.identity)
    respaced = {o.identity for o in alike if o.type in _PROGRAMS and o.sql != ours[o.identity].sql}
    if respaced and any(_may_name_an_expression(o.sql) for o in expected if o.type in _PROGRAMS):
        suspects |= respaced
    changed = {key for kind, key in suspects if kind in ("table", "view") and (kind, key) in ours}
    if not changed:
        return suspects
    settled = {o.identity for o in alike if o.sql == ours[o.identity].sql and _stands_alone(o)}
    dependents: dict[str, list[Object]] = {}
    for item in alike:
        if item.type == "view" or item.identity not in settled:
            for name in skim.mentions(item.sql):
                dependents.setdefault(name, []).append(item)
    while changed:
        for item in dependents.pop(changed.pop(), ()):
            if item.identity not in settled:
                suspects.add(item.identity)
            if item.type == "view":
                changed.add(item.key)
    return suspects


def _stands_alone(item: Object) -> bool:
    """Whether it has no word that is a name only for as long as a column has that name."""
    if item.type not in _PROGRAMS:
        return False
    text = item.sql.lower()
    return not any(sign in text for sign in (*'"`[', "true", "false"))


def _read_alike(ours: Object, theirs: Object) -> bool:
    """Whether two statements differ at most in comments and spacing that SQLite skips."""
    return ours.sql == theirs.sql or (
        skim.squeeze_alike(ours.sql, theirs.sql) and _read_as_text(ours) == _read_as_text(theirs)
    )


def _read_as_text(item: Object) -> list[str]:
    """The parts of a statement in which comments and spacing may count."""
    if item.type == "table" and (virtual := VirtualTable.read(item.sql)):
        return virtual.arguments
    if item.type != "table" and "cast" not in item.sql.lower():
        return []
    found = list(skim.scan(item.sql))
    words = [match[0].upper() for match in found]
    spans = list(typenames.in_casts(words)) if "CAST" in words else []
    if item.type == "table":
        spans += typenames.in_columns(words)
    return [item.sql[found[first].start() : found[last].end()] for first, last in spans]


def _may_name_an_expression(sql: str) -> bool:
    """A column without an alias goes by its text, as in `SELECT "count(*)" FROM totals`."""
    quoted = (lexeme for lexeme in skim.lexemes(sql) if lexeme[0] in '"`[')
    return not all(unquote(name).isidentifier() for name in quoted)
