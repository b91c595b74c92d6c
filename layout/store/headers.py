"""Reading and writing the rows of the header table."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from layout.drivers.connection import Row
from layout.engines.base import Fault, Session
from layout.model.errors import UnfitStoreError
from layout.model.header import FORMAT, READY, TABLE, Header, NewerHeaderError, from_row, to_row

_NAME = attrgetter("name")


def read(session: Session[Any], parse: Callable[[Row], Header] = from_row) -> dict[str, Header]:
    """Each layout's header, by its name. Raises UnfitStoreError if any of them makes no sense."""
    try:
        headers = list(map(parse, _rows(session) or ()))
    except NewerHeaderError as error:
        raise UnfitStoreError("header-format", str(error)) from None
    except ValueError as error:
        raise UnfitStoreError("bad-header", str(error)) from None
    is_ours = (session.layout is None or h.name == session.layout.name for h in headers)
    if "header" in session.engine.abilities and not any(is_ours):
        session.engine.header.require_all_rows(session)
    by_name = {header.name: header for header in sorted(headers, key=_NAME)}
    if len(by_name) < len(headers):
        raise UnfitStoreError("bad-header", "the header has two rows for one layout")
    return by_name


def _rows(session: Session[Any]) -> list[Row] | None:
    """None without the table."""
    try:
        return session.select_header(Header._fields)
    except session.Error as error:
        if (fault := session.fault_of(error)) is Fault.NO_TABLE:
            return None
        if fault is not Fault.NO_COLUMN:
            if "header" in session.engine.abilities:
                session.engine.header.require_readable(session, error)
            raise
        problem = f"{TABLE} has the wrong shape: {session.driver.words_of(error)}"
    if (found := _highest_format(session)) > FORMAT:  # a later format may have other columns
        raise NewerHeaderError(f"its header has format {found}")
    raise ValueError(problem)


def _highest_format(session: Session[Any]) -> int:
    try:
        rows = session.select_header(["header_format"])
    except session.Error as error:
        if session.is_outage(error):
            raise
        return 0
    return max((found for (found,) in rows or () if type(found) is int), default=0)


def create(session: Session[Any]) -> bool:
    """Create the table unless it is there. Returns whether it was created."""
    if _rows(session) is not None:
        return False
    for sql in session.create_header:
        session.run(sql.format(session.header_table))
    if "header" in session.engine.abilities:
        session.engine.header.protect(session)
    return True


def write(session: Session[Any], header: Header) -> None:
    """Not an upsert: where a lock does not reach every writer, the key lets only one claim."""
    table, mark = _table(session), session.driver.placeholder
    if "header" in session.engine.abilities and header.state != READY:
        from layout.model.change.progress import for_everyone  # only an upgrade comes here

        header = for_everyone(header)
    if (header.name,) in (session.select_header(["name"]) or ()):
        assignments = ", ".join(f"{column} = {mark}" for column in Header._fields)
        sql = f"UPDATE {table} SET {assignments} WHERE name = {mark}"
        session.run(sql, (*to_row(header), header.name))
    else:
        columns, marks = ", ".join(Header._fields), ", ".join([mark] * len(header))
        session.run(f"INSERT INTO {table} ({columns}) VALUES ({marks})", to_row(header))


def delete(session: Session[Any], name: str) -> None:
    session.run(f"DELETE FROM {_table(session)} WHERE name = {session.driver.placeholder}", [name])


def drop_if_empty(session: Session[Any]) -> None:
    if _rows(session) == []:
        session.run(f"DROP TABLE {session.header_table}")


def _table(session: Session[Any]) -> str:
    """As it is written beside parameters."""
    return session.header_table.replace("%", "%%")
