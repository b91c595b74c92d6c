"""The statements that create objects, from the server's rendering of them."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import date

from layout.engines.mysql.catalog import facts, settings, tables
from layout.engines.mysql.catalog.facts import COLLATION, SQL_MODE, TIME_ZONE
from layout.engines.mysql.catalog.inspect import COMPARED, HIDDEN, modes_of
from layout.engines.mysql.session import MysqlSession, quote
from layout.model.catalog import Catalog, Object
from layout.model.errors import UpgradeError
from layout.sql.dialects import MYSQL
from layout.sql.tokens import at, literal, unquote

ANY_DATE = "ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"

_FIRING = re.compile(
    r"(CREATE TRIGGER `(?:[^`]|``)*` (.*? FOR EACH ROW))(?: FOLLOWS (`(?:[^`]|``)*`))?(\n.*)",
    re.DOTALL,
)


def statements(session: MysqlSession, item: Object) -> list[str]:
    """For a step. They leave its settings as they were."""
    if item.sql == HIDDEN:
        raise UpgradeError(f"the definition of {item.type} {item.name} is hidden")
    if item.type == "table":
        made = of_tables([item], [], [])
        own = [sql for sql in made if not sql.startswith("SET foreign_key_checks")]
        return own if own == made else under({"foreign_key_checks": "OFF"}, own)
    if SQL_MODE not in facts.of(item):
        mode = ANY_DATE if has_odd_date(item.sql) else modes_of(item)
        return under({SQL_MODE: mode} if mode else {}, [item.sql])
    present = settings.defaults(session)
    needed = settings.wanted(item, present)
    collation = needed.pop(COLLATION)
    if collation != present[COLLATION] and COLLATION in settings.meanings(item):
        raise UpgradeError(
            f"{item.type} {item.name} needs the database's default collation to be {collation}, "
            f"which a step cannot set. Run ALTER DATABASE COLLATE {collation} first."
        )
    return under(needed, [item.sql])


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


def of_tables(stored: Catalog, filled: Catalog, rows: list[str]) -> list[str]:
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
    if any(" REFERENCES " in table.sql for table in made):
        # Tables may refer to each other in a circle.
        statements = ["SET foreign_key_checks = 0", *statements, "SET foreign_key_checks = 1"]
    return under(needed, statements)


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
