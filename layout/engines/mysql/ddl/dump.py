"""A store's objects as a script that loads and matches it, or an error that says why not."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import groupby

from layout.engines.mysql import errors
from layout.engines.mysql.catalog import events, facts, inspect, normalise, settings
from layout.engines.mysql.catalog.facts import COLLATION, FILLED_IN, SQL_MODE, START
from layout.engines.mysql.catalog.inspect import HIDDEN, modes_of
from layout.engines.mysql.ddl import creation
from layout.engines.mysql.ddl.unmasking import unmasked
from layout.engines.mysql.scratch import area as scratch
from layout.engines.mysql.scratch import script
from layout.engines.mysql.session import MysqlSession, quote
from layout.engines.mysql.statement import RELATIONS
from layout.engines.rows import insertion, unreadable
from layout.model.catalog import Catalog, Object
from layout.model.compare import compare
from layout.model.errors import InvalidLayoutError, NoScratchError, WrongStoreError
from layout.model.ownership import Claim, matches
from layout.source import Layout
from layout.sql.dialects import mysql_under
from layout.sql.statement import line_blamed


def dump(session: MysqlSession, objects: Catalog, filled: Catalog) -> str:
    if obstacles := list(_obstacles(session, objects)):
        raise _failure(session, obstacles)
    notes = ""
    rows: list[str] = []
    for table in filled:
        if (found := _rows(session, table)) is None:
            notes += f"-- Left out: {ascii(unreadable(table.name))[1:-1]}\n"
        rows += found or ()
    is_whole = len(objects) == len(session.view.shown)
    ordered = list(creation.in_order(objects))
    stored = [item for item in ordered if item.type in ("sequence", "table")]
    for number, item in enumerate(stored):
        if item.type == "table":
            stored[number], unknown = unmasked(session, item)
            notes += "".join(f"-- Not known: {ascii(each)[1:-1]}\n" for each in unknown)
    rest = _others(session, ordered[len(stored) :], is_whole)
    text = notes + script.join([*_tables(stored, filled, rows), *rest])
    _try_out(session, text, objects if is_whole else None)
    return text


def _failure(session: MysqlSession, problems: list[str]) -> WrongStoreError:
    listed = "".join(f"\n  {problem}" for problem in problems)
    return WrongStoreError.about(
        session.label, f"a dump would not match the store. It cannot write:{listed}"
    )


def _obstacles(session: MysqlSession, objects: Catalog) -> Iterator[str]:
    hidden = session.view.hidden_types
    for kind, privilege in hidden.items():
        # TRIGGER on the database is enough to have every table and view listed.
        if kind not in RELATIONS or "trigger" in hidden:
            yield f"any {kind}s that this user cannot see. Grant it {privilege} on the database."
    ignore = session.layout.ignore if session.layout else ()
    for name in session.view.libraries:
        if not (ignore and matches(ignore, name)):
            yield f"library {name}, since a layout cannot create one."
    views = [item for item in objects if item.type == "view" and item.sql != HIDDEN]
    suspects = set(inspect.not_compiling(session, views))
    for item in objects:
        if item.sql == HIDDEN:
            way_out = "Grant it SHOW VIEW" if item.type == "view" else "Dump as a user who sees it"
            yield f"{item.type} {item.name}, whose definition is hidden from this user. {way_out}."
        elif item.sql.startswith("--") or (item in suspects and _is_broken(session, item)):
            yield f"view {item.name}, which refers to something that is gone. Mend it or drop it."


def _is_broken(session: MysqlSession, view: Object) -> bool:
    """The server still shows such a view, with a warning."""
    inspect.definition(session, "view", view.name)
    return any(row[1] == errors.BROKEN_VIEW for row in session.run("SHOW WARNINGS"))


def _try_out(session: MysqlSession, text: str, objects: Catalog | None) -> None:
    """Read the script, and if it is the whole store's and there is a scratch area, run it."""
    try:
        program = script.program(Layout(text), session.database)
        if objects is None:
            return
        with suppress(NoScratchError), scratch.area(session.options, session).opened() as area:
            made = scratch.run(area, program).objects
            if found := compare(*normalise.comparable(session, made, objects, Claim(None), False)):
                raise _failure(session, [str(each).replace("\n", "\n  ") for each in found])
    except InvalidLayoutError as error:
        opening = line_blamed(error, "<statements>", text)
        problem = str(error) if opening is None else f"{opening:.120}: {error.problem}"
        raise _failure(session, [problem]) from None


def _tables(stored: Catalog, filled: Catalog, rows: list[str]) -> list[str]:
    made = creation.of_tables(stored, filled, rows)
    statements = made.statements
    if made.has_foreign_keys:
        statements = ["SET foreign_key_checks = 0", *statements, "SET foreign_key_checks = 1"]
    return creation.under(made.settings, statements)


def _others(session: MysqlSession, objects: Catalog, is_whole: bool) -> Iterator[str]:
    """Views, routines, triggers and events, each under the settings that it keeps."""
    present = settings.defaults(session)
    # The whole store's script may be loaded into a new database, which has the server's default.
    usual = present[COLLATION]
    current = usual
    if is_whole and usual != session.value("SELECT @@GLOBAL.collation_server"):
        current = ""
    for needed, group in groupby(objects, lambda item: _needed(item, present)):
        if needed.get(COLLATION, current) != current:
            current = needed[COLLATION]
            yield f"ALTER DATABASE COLLATE {current}"
        own = {name: value for name, value in needed.items() if name != COLLATION}
        yield from creation.under(own, [_creating(session, item) for item in group])
    if current not in ("", usual):
        yield f"ALTER DATABASE COLLATE {usual}"


def _needed(item: Object, present: Mapping[str, str]) -> dict[str, str]:
    """Those of its settings that count, less what the server's defaults would give it anyway."""
    if SQL_MODE not in (known := facts.of(item)):
        return {SQL_MODE: creation.ANY_DATE} if creation.has_odd_date(item.sql) else {}
    own = settings.meanings(item)
    is_usual = all(known[name] == present[name] for name in own)
    plain = own if is_usual else settings.meanings(facts.added(item, present))
    return {
        name: known[name]
        for name, meaning in own.items()
        if meaning != plain[name]
        or name == COLLATION
        or (name == SQL_MODE and (modes_of(item) or creation.has_odd_date(item.sql)))
    }


def _creating(session: MysqlSession, item: Object) -> str:
    sql, known = item.sql, facts.of(item)
    if event := events.parse(item):
        if known.get(START) == FILLED_IN:
            event = event._replace(starts="")
        sql = event.sql
    elif item.type == "trigger":  # as it was written, since they come in their order of firing
        shown = next(s for s in session.view.shown if (s.type, s.name) == (item.type, item.name))
        sql = inspect.unqualified(session, shown)
    if sql.rpartition("\n")[2].lstrip().isalpha():  # such as END
        return sql
    # A comment at the end of a body would swallow the delimiter.
    *_, last = mysql_under(known.get(SQL_MODE, "")).scan(sql)
    return sql[: last.end]


def _rows(session: MysqlSession, table: Object) -> list[str] | None:
    """None if they may not be read."""
    name, literals = quote(table.name), {}
    with session.unless(errors.DENIED):
        for field, kind, *_, extra in session.run(f"SHOW COLUMNS FROM {name}"):
            column, is_bytes = quote(field), kind.partition("(")[0].endswith(("blob", "binary"))
            spelled = f"CONCAT('X', QUOTE(HEX({column})))" if is_bytes else f"QUOTE({column})"
            if " GENERATED" not in extra:
                literals[column] = f"CONVERT(IF({column} IS NULL, 'NULL', {spelled}) USING utf8mb4)"
        return insertion(session, name, name, literals)
    return None
