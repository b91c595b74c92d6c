"""Getting a session from a URL or from the caller's connection, and giving it back."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from layout.engines.postgres.session import Session, explain
from layout.engines.protocol import Options, WrongStoreError
from layout.engines.urls import redacted
from layout.errors import InvalidLayoutError, StoreUnavailableError

_ESCAPE = "In a password, write @ as %40, / as %2F, & as %26 and % as %25."


@contextmanager
def opened(url: str, options: Options, **overrides: str) -> Iterator[Session]:
    with closing(_connect(url, options.timeout, overrides)) as connection:
        session = Session(connection, redacted(url), options.timeout)
        with _diagnosed(session):
            if options.setup:
                options.setup(connection)
                connection.commit()
                connection.autocommit = True
            session.locate()
            yield session


@contextmanager
def borrowed(connection: psycopg.Connection[Any], options: Options) -> Iterator[Session]:
    session = Session(connection, label_of(connection), options.timeout)
    require_usable(connection)
    # Otherwise the driver would begin a transaction of its own, at the caller's isolation level.
    if switched := not (session.in_transaction or connection.autocommit):
        connection.autocommit = True
    try:
        with _diagnosed(session):
            session.locate()
            yield session
    finally:
        if switched and not session.in_transaction:
            connection.autocommit = False


def require_usable(connection: psycopg.Connection[Any]) -> None:
    status = connection.info.transaction_status
    if status == TransactionStatus.INERROR:
        raise InvalidLayoutError("the connection's transaction has failed: roll it back first")
    if status == TransactionStatus.ACTIVE or connection.pgconn.pipeline_status:
        raise InvalidLayoutError("the connection is busy with a query, a COPY or a pipeline")
    if connection.info.encoding == "ascii":  # the driver would give bytes for every name
        raise InvalidLayoutError("the connection's encoding is SQL_ASCII: set client_encoding")


def label_of(connection: psycopg.Connection[Any]) -> str:
    if connection.broken:
        raise StoreUnavailableError("the connection: unavailable: the server has ended it")
    if connection.closed:
        raise InvalidLayoutError("the connection is closed")
    info = connection.info
    if info.host.startswith("/"):
        return f"postgresql://{info.user}@/{info.dbname}?host={info.host}"
    return f"postgresql://{info.user}@{info.host}:{info.port}/{info.dbname}"


@contextmanager
def _diagnosed(session: Session) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise session.outage(error) from error


def _connect(url: str, timeout: float, overrides: dict[str, str]) -> psycopg.Connection[Any]:
    """The driver's errors can hold the password, so none is chained to what is raised here."""
    defaults = {"connect_timeout": math.ceil(timeout) or 1, "fallback_application_name": "layout"}
    parameters = {**defaults, **_parse(url), **overrides, "client_encoding": "UTF8"}
    try:
        return psycopg.connect(autocommit=True, **parameters)
    except (psycopg.Error, UnicodeError) as error:
        problem = explain(error) if isinstance(error, psycopg.Error) else "its host is no name"
    if re.match(r"[^:]*://[^:/?@]*:[^@]*[/?].*@", url):  # part of a password may be read as a host
        problem = f"cannot connect. {_ESCAPE}"
    raise StoreUnavailableError(f"{redacted(url)}: unavailable: {problem}")


def _parse(url: str) -> dict[str, Any]:
    rest, problem = url.partition("://")[2], "it has more than one @"
    if not re.match(r"[^/?]*@[^/?]*@", rest):
        try:
            return conninfo_to_dict(f"postgresql://{rest}")
        except (psycopg.Error, UnicodeError) as error:
            problem = str(error).strip() if redacted(url) == url else "libpq cannot read it"
    shown = re.sub(r"(?s)(=\*\*\*).*", r"\1", redacted(url))
    raise WrongStoreError(f"{shown}: not a valid URL: {problem}. {_ESCAPE}")
