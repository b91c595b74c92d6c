"""SHOW CREATE, for one object or for many tables in one round trip."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from layout.engines.mysql import failures
from layout.engines.mysql.lexical import quote
from layout.engines.mysql.session import Session

_COM_SET_OPTION, _ALLOW, _FORBID = 0x1B, b"\0\0", b"\1\0"
_CLIENT_MULTI_STATEMENTS = 1 << 16
_AT_ONCE = 500


def show(session: Session, kind: str, name: str) -> list[Any]:
    with _in_bytes(session):
        return list(map(_decoded, session.run(f"SHOW CREATE {kind.upper()} {quote(name)}")[0]))


def show_tables(session: Session, names: Sequence[str]) -> dict[str, str]:
    """Their statements, up to the first that fails. The caller asks for the rest one by one."""
    shown: dict[str, str] = {}
    try:
        with _in_bytes(session), _several_statements(session), session.cursor() as cursor:
            for start in range(0, len(names), _AT_ONCE):
                batch = names[start : start + _AT_ONCE]
                cursor.execute(";".join(f"SHOW CREATE TABLE {quote(name)}" for name in batch))
                for name in batch:
                    shown[name] = _decoded(cursor.fetchone()[1])
                    cursor.nextset()
    except session.Error as error:
        if failures.code_of(error) == failures.LOCK_TIMEOUT or not session.connection.open:
            raise
    return shown


@contextmanager
def _in_bytes(session: Session) -> Iterator[None]:
    """A binary default need not be UTF-8, and the driver would fail in mid-result."""
    session.connection.use_unicode = False
    try:
        yield
    finally:
        session.connection.use_unicode = True


def _decoded(value: Any) -> Any:
    return value.decode("utf-8", "surrogateescape") if isinstance(value, bytes) else value


@contextmanager
def _several_statements(session: Session) -> Iterator[None]:
    """Only for the moment: at other times it is a guard that one query is one statement."""
    connection = session.connection

    def set_option(option: bytes) -> None:
        connection._execute_command(_COM_SET_OPTION, option)  # PyMySQL has no public call for it
        connection._read_packet()

    set_option(_ALLOW)
    try:
        yield
    finally:
        if not connection.client_flag & _CLIENT_MULTI_STATEMENTS:
            with suppress(session.Error):
                set_option(_FORBID)
