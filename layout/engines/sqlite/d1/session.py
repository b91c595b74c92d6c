"""A D1 store. One request reads its objects and its header, and that copy is the view."""

from __future__ import annotations

import json
import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from layout import drivers
from layout.drivers.connection import Deadline, Parameters, Row
from layout.engines.base import Options, Session
from layout.engines.sqlite import opening
from layout.engines.sqlite.d1 import ENGINE, address, errors
from layout.engines.sqlite.session import SqliteSession
from layout.model.errors import UnfitStoreError, unavailable
from layout.model.header import TABLE, digest
from layout.model.text import fold
from layout.sql import skim

if TYPE_CHECKING:
    from layout.drivers.sqlite.d1 import Adapter, Query, Result

# Each row as one text, for a guard to compare. D1 makes its own tables whenever it needs them.
OBJECTS = (
    "SELECT json_array(type, name, tbl_name, ifnull(sql, '')) AS object FROM main.sqlite_master "
    "WHERE substr(tbl_name, 1, 4) <> '_cf_'"
)
_COLUMNS = (
    "SELECT t.name, c.name FROM main.sqlite_master AS t, pragma_table_xinfo(t.name) AS c "
    "WHERE t.type = 'table' AND t.name COLLATE NOCASE IN (SELECT value FROM json_each(?))"
)
_CHECK_ENVIRONMENT = (
    "Check HTTPS_PROXY, ALL_PROXY, NO_PROXY and SSL_CERT_FILE. A SOCKS proxy needs httpx[socks]."
)
_LEAST_SECONDS_FOR_AN_ANSWER = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0


def connect(target: str, options: Options) -> D1Session:
    return D1Session(target, options)


class Patience:
    """Ever longer pauses between attempts, until a timeout."""

    def __init__(self, seconds: float) -> None:
        self._deadline = Deadline(seconds)
        self._pause = _FIRST_PAUSE

    def wait(self, asked: float = 0) -> bool:
        """Returns False, and at once, if there is no time for another attempt."""
        if asked >= self._deadline.seconds_left:
            return False
        self._deadline.pause(max(asked, self._pause * random.uniform(0.5, 1)))
        self._pause = min(self._pause * 2, _LONGEST_PAUSE)
        return True


class D1Session(Session[Any]):
    create_header, header_table = SqliteSession.create_header, SqliteSession.header_table

    def __init__(self, target: str, options: Options) -> None:
        self._url = address.endpoint(target)
        super().__init__(ENGINE, drivers.opener("d1"), target, options)
        self.pending: list[str] | None = None  # under the lock: the statements to be sent
        # The view: the rows of OBJECTS, the same decoded, the header and some tables' columns.
        self.texts: list[str] = []
        self.rows: list[Row] = []
        self.header: Result | None = None
        self.columns: list[Row] = []

    @contextmanager
    def opened(self) -> Iterator[Self]:
        with ExitStack() as self._closing:
            yield self

    @cached_property
    def connection(self) -> Adapter:
        """Made on first use, so that what is refused beforehand needs no token."""
        timeout = max(self.options.timeout, _LEAST_SECONDS_FOR_AN_ANSWER)
        token = address.token(self.label)
        try:
            connection: Adapter = self.driver(self._url, token, timeout)
        except Exception as error:  # of many kinds, and its words may quote a proxy's password
            problem = f"httpx cannot start ({type(error).__name__}). {_CHECK_ENVIRONMENT}"
            raise unavailable(self.label, problem) from None
        return self._closing.enter_context(closing(connection))

    @property
    def version(self) -> str:
        """D1 does not tell its own. This is that of the SQLite which tries the statements."""
        return str(opening.usual_driver().version)

    @property
    def schema_digest(self) -> str:
        return digest(text.encode("utf-8", "surrogatepass") for text in self.texts)

    def ask(self, *queries: Query) -> list[Result]:
        """Send queries that write nothing, as often as it takes."""
        connection, patience = self.connection, Patience(self.options.timeout)
        while True:
            try:
                return connection.batch(queries)
            except connection.Error as error:
                if not (errors.may_pass(self, error) and patience.wait(error.retry_after)):
                    raise

    def run(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        return self.ask((sql, parameters))[0].rows

    def first_row(self, query: str) -> Row | None:
        _, sql = next(skim.split(query))  # D1 takes a comment after the semicolon for a statement
        return next(iter(self.run(sql)), None)

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            if self.pending is None:
                self.refresh()
            yield
        except self.Error as error:
            if self.code_of(error) != "SQLITE_CORRUPT":
                raise
            raise UnfitStoreError("damaged", f"it is damaged: {error}") from None

    def refresh(self) -> None:
        """A batch fails as a whole, so a store without a header takes a second request."""
        try:
            self._read(with_header=True)
        except self.Error as error:
            if self.is_outage(error):
                raise
            self._read(with_header=False)
            if self._kind_of_header() == "table":  # a racer has just made it
                self._read(with_header=True)

    def _read(self, *, with_header: bool) -> None:
        retired = self.layout.retired if self.layout else ()
        tables = [name.rpartition(".")[0] for name in retired if "." in name]
        queries: dict[str, Query] = {"objects": (OBJECTS, ())}
        if with_header:
            queries["header"] = f"SELECT * FROM {self.header_table}", ()
        if tables:
            queries["columns"] = _COLUMNS, [json.dumps(tables)]
        found = dict(zip(queries, self.ask(*queries.values()), strict=True))
        self.texts = [text for (text,) in found["objects"].rows]
        self.rows = [tuple(json.loads(text)) for text in self.texts]
        self.header = found.get("header")
        self.columns = found["columns"].rows if tables else []

    def _kind_of_header(self) -> str | None:
        kinds = (kind for kind, name, *_ in self.rows if fold(name) == TABLE and kind != "trigger")
        return next(kinds, None)

    def select_header(self, columns: Sequence[str]) -> list[Row] | None:
        if self._kind_of_header() not in (None, "table"):
            raise UnfitStoreError("bad-header", f"{TABLE} is not a table")
        if self.header is None:
            return None
        present = list(map(fold, self.header.columns))
        if not set(columns).issubset(present):  # D1 says what is wrong, as SQLite does
            return self.run(f"SELECT {', '.join(columns)} FROM {self.header_table}")
        return [tuple(row[present.index(name)] for name in columns) for row in self.header.rows]
