"""The header table."""

from layout import header
from layout.engines.mysql import failures
from layout.engines.mysql.session import Session
from layout.engines.protocol import Row, UnfitStoreError
from layout.header import TABLE, Header

_COLUMNS = ", ".join(f"`{field}`" for field in Header._fields)
_CREATE = f"""CREATE TABLE IF NOT EXISTS {TABLE} (
    name VARCHAR(255) NOT NULL PRIMARY KEY,
    layout_version BIGINT NOT NULL,
    record_format TEXT NOT NULL,
    header_format BIGINT NOT NULL,
    state TEXT NOT NULL,
    owns LONGTEXT,
    compatible_from BIGINT,
    details LONGTEXT NOT NULL
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"""


def sharing(version: str) -> str:
    """How a SELECT keeps its rows from changing. TiDB has no shared locks."""
    return "FOR UPDATE" if "TiDB" in version else "LOCK IN SHARE MODE"


def read(session: Session) -> list[Row] | None:
    """None without the table."""
    # The caller's transaction may have an old snapshot, and a locking read sees past it.
    lock = sharing(session.version) if session.is_in_callers_transaction else ""
    try:
        return session.run(f"SELECT {_COLUMNS} FROM {TABLE} ORDER BY name {lock}")
    except session.Error as error:
        if failures.code_of(error) == failures.NO_SUCH_TABLE:
            return None
        if failures.code_of(error) != failures.NO_SUCH_COLUMN:
            raise
        problem = f"{TABLE} is not a header table: {failures.words_of(error)}"
    formats = session.rows_unless([failures.NO_SUCH_COLUMN], f"SELECT header_format FROM {TABLE}")
    for (found,) in formats:
        if isinstance(found, int) and found > header.FORMAT:
            raise UnfitStoreError("header-format", f"its header has format {found}")
    raise UnfitStoreError("bad-header", problem)


def create(session: Session) -> None:
    session.run(_CREATE)


def insert(session: Session, row: Header) -> None:
    """Not an upsert: where a lock does not reach every writer, the key lets only one claim."""
    marks = ", ".join(["%s"] * len(Header._fields))
    session.run(f"INSERT INTO {TABLE} ({_COLUMNS}) VALUES ({marks})", header.to_row(row))


def update(session: Session, row: Header) -> None:
    name, *values = header.to_row(row)
    assignments = ", ".join(f"`{field}` = %s" for field in Header._fields[1:])
    session.run(f"UPDATE {TABLE} SET {assignments} WHERE name = %s", [*values, name])


def delete(session: Session, name: str) -> None:
    session.run(f"DELETE FROM {TABLE} WHERE name = %s", [name])


def drop_if_empty(session: Session) -> None:
    if read(session) == []:
        session.run(f"DROP TABLE {TABLE}")
