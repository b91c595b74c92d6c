"""The statements that create objects, from the server's rendering of them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from layout.engines.mysql.catalog import facts, settings, tables
from layout.engines.mysql.catalog.facts import COLLATION, INHERITED, SETTINGS, SQL_MODE, TIME_ZONE
from layout.engines.mysql.catalog.inspect import COMPARED, HIDDEN, modes_of
from layout.engines.mysql.session import MysqlSession, quote
from layout.model.catalog import Catalog, Object
from layout.model.errors import UpgradeError
from layout.sql.dialects import MYSQL
from layout.sql.tokens import at, literal, unquote

ANY_DATE = "ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"
ZONE = "@layout_zone"  # with this a step says in which zone the application's dates are meant

_FIRING = re.compile(
    r"(CREATE TRIGGER `(?:[^`]|``)*` (.*? FOR EACH ROW))(?: FOLLOWS (`(?:[^`]|``)*`))?(\n.*)",
    re.DOTALL,
)


class Tables(NamedTuple):
    """The statements that create some tables, and what those need of the session."""

    statements: list[str]
    settings: dict[str, str]
    has_foreign_keys: bool  # their checks must be off, since tables may refer to each other


def statements(session: MysqlSession, item: Object) -> list[str]:
    """For a step or a draft. They leave its settings as they were."""
    if item.sql == HIDDEN:
        raise UpgradeError(f"the definition of {item.type} {item.name} is hidden")
    if item.type != "table":
        return under(_settings(session, item), [item.sql])
    made = of_tables([item])
    own = under(made.settings, made.statements)
    return under({"foreign_key_checks": "OFF"}, own) if made.has_foreign_keys else own


def _settings(session: MysqlSession, item: Object) -> dict[str, str]:
    """Those under which a step must create anything but a table."""
    if SQL_MODE not in facts.of(item):
        mode = ANY_DATE if has_odd_date(item.sql) else modes_of(item)
        return {SQL_MODE: mode} if mode else {}
    present = settings.defaults(session)
    needed = settings.wanted(item, present)
    collation = needed.pop(COLLATION)
    if collation != present[COLLATION] and COLLATION in settings.meanings(item):
        raise UpgradeError(
            f"{item.type} {item.name} needs the database's default collation to be {collation}, "
            f"which a step cannot set. Run ALTER DATABASE COLLATE {collation} first."
        )
    return needed


def needs_settings(item: Object) -> bool:
    """Whether a view, routine, trigger or event asks for more than a session's defaults."""
    known = facts.of(item)
    is_open = all(known.get(name) == known.get(INHERITED + name) for name in SETTINGS)
    needs_mode = has_odd_date(item.sql) or (not known and bool(modes_of(item)))
    return needs_mode or not is_open


def placed(trigger: Object, catalog: Catalog, is_there: Callable[[str], object]) -> str:
    """Its statement, so that among the triggers that are there it fires in the catalog's order."""
    if not (own := _FIRING.fullmatch(trigger.sql)):
        return trigger.sql
    parts = {o.name: _FIRING.fullmatch(o.sql) for o in catalog if o.type == "trigger"}
    earlier = {n: unquote(f[3] or "") for n, f in parts.items() if f and f[2] == own[2]}
    for word, links in ("FOLLOWS", earlier), ("PRECEDES", {b: a for a, b in earlier.items()}):
        name = trigger.name
        while name := links.pop(name, ""):
            if is_there(name):
                return f"{own[1]} {word} {quote(name)}{own[4]}"
    return own[1] + own[4]


def keeps_its_place(old: Object, new: Object, before: Catalog, after: Catalog) -> bool:
    """Whether a trigger differs only in that others have come or gone before it."""
    had, has = (_FIRING.fullmatch(each.sql) for each in (old, new))
    if not (had and has) or (had[1], had[4], old.facts) != (has[1], has[4], new.facts):
        return False
    earlier = [_fired_before(old.name, side) for side in (before, after)]
    shared = {o.name for o in before} & {o.name for o in after}
    return earlier[0] & shared == earlier[1] & shared


def _fired_before(name: str, triggers: Catalog) -> set[str]:
    links = {o.name: unquote(f[3] or "") for o in triggers if (f := _FIRING.fullmatch(o.sql))}
    found = set()
    while name := links.pop(name, ""):
        found.add(name)
    return found


def of_tables(stored: Catalog, filled: Catalog = (), rows: Sequence[str] = ()) -> Tables:
    """`stored` may have sequences too. `rows` are the statements that fill the `filled` tables."""
    made = [item for item in stored if item.type == "table"]
    statements = [*(item.sql for item in stored), *rows]
    for table in made:
        if names := tables.without_defaults(table):
            changes = ", ".join(f"ALTER {quote(name)} DROP DEFAULT" for name in names)
            statements.append(f"ALTER TABLE {quote(table.name)} {changes}")
    needed = {}
    if any(map(has_odd_date, statements)):
        needed[SQL_MODE] = ANY_DATE
    has_moments = any("` timestamp" in table.sql for table in filled)
    if has_moments or any(tables.has_fixed_moment(t) or " STARTS TIME" in t.sql for t in made):
        needed[TIME_ZONE] = "+00:00"
    return Tables(statements, needed, any(" REFERENCES " in table.sql for table in made))


def has_odd_date(sql: str) -> bool:
    """Such as 0000-00-00, which only a lax mode accepts."""
    try:
        for text in re.findall(r"'(\d{4}-\d\d-\d\d)", sql):
            date.fromisoformat(text)
    except ValueError:
        return True
    return False


def under(needed: Mapping[str, str], statements: list[str]) -> list[str]:
    before = (f"SET @layout_{n} = @@{n}, {n} = {literal(value)}" for n, value in needed.items())
    return [*before, *statements, *(f"SET {name} = @layout_{name}" for name in needed)]


def in_order(objects: Catalog) -> Iterator[Object]:
    """By type, and each view after the views that it reads."""
    views = {item.name: item for item in objects if item.type == "view"}

    def after_its_sources(view: Object) -> Iterator[Object]:
        tokens = MYSQL.tokens(view.sql)
        for index, token in enumerate(tokens):
            is_source = at(tokens, index - 1).word in ("FROM", "JOIN", "STRAIGHT_JOIN", "(")
            if is_source and at(tokens, index + 1).word != "." and token.key in views:
                yield from after_its_sources(views.pop(token.key))
        yield view

    for item in sorted(objects, key=lambda item: COMPARED.index(item.type)):
        if item.type != "view":
            yield item
        elif item.name in views:
            yield from after_its_sources(views.pop(item.name))
