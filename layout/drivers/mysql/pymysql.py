"""PyMySQL."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from ssl import SSLContext
from threading import Thread
from typing import Any, Self

import pymysql
from pymysql.constants import CLIENT, COMMAND, CR, SERVER_STATUS

from layout.drivers.mysql import MysqlConnection
from layout.drivers.mysql.tls import Mode

_BATCHES_ON, _BATCHES_OFF = b"\0\0", b"\1\0"
_WORTH_A_BATCH = 8  # switching takes two round trips


class _Negotiating(pymysql.Connection):
    """Settles on TLS when the server says what it can do, before any credential is sent. PyMySQL
    1.1 would log in without TLS where it was required, and not use it where it is preferred."""

    ctx: SSLContext

    def __init__(self, preferred: SSLContext | None = None, **arguments: Any) -> None:
        self._preferred = preferred
        super().__init__(**arguments, ssl_disabled="ssl" not in arguments)

    @property
    def server_capabilities(self) -> int:
        return self._offered

    @server_capabilities.setter
    def server_capabilities(self, offered: int) -> None:
        self._offered = offered
        if offered & CLIENT.SSL and self._preferred:
            self.ssl, self.ctx = True, self._preferred
            self.client_flag |= CLIENT.SSL
        elif self.ssl and not offered & CLIENT.SSL:
            problem = "TLS is required, but the server does not offer it"
            raise pymysql.OperationalError(CR.CR_SSL_CONNECTION_ERROR, problem)


class Adapter(MysqlConnection):
    __slots__ = ()

    Error = pymysql.Error

    @classmethod
    def connect(cls, arguments: dict[str, Any], timeout: float, *, batches: bool = False) -> Self:
        """With `batches`, one query may hold several statements."""
        patience = arguments.get("connect_timeout", max(timeout, 1))
        fixed = {"charset": "utf8mb4", "collation": None, "autocommit": True}
        flags = CLIENT.MULTI_STATEMENTS if batches else 0
        given = {"connect_timeout": patience, **arguments, **fixed, "client_flag": flags}
        if (tls := given.pop("tls", None)) and tls.mode is not Mode.DISABLED:
            given["preferred" if tls.mode is Mode.PREFERRED else "ssl"] = tls.context()
        attempt: Future[Self] = Future()

        def dial() -> None:
            try:
                attempt.set_result(cls(_Negotiating(**given)))
            except Exception as error:
                attempt.set_exception(error)

        # connect_timeout does not cover the greeting, and read_timeout would cover ALTER TABLE too.
        (thread := Thread(target=dial, daemon=True)).start()
        thread.join(patience)
        if attempt.done():
            return attempt.result()
        attempt.add_done_callback(lambda late: late.exception() or late.result().close())
        raise pymysql.OperationalError(CR.CR_CONN_HOST_ERROR, "Can't connect: it does not answer")

    @property
    def has_another(self) -> bool:
        return True

    def another(self, timeout: float) -> Self:
        raw = self.raw
        names = "host", "port", "unix_socket", "user", "password", "bind_address"
        arguments = {name: getattr(raw, name) for name in names}
        # `ssl` is also true where TLS was only preferred, and the server has none.
        if raw.ssl and any(cipher for _, cipher in self.run("SHOW STATUS LIKE 'Ssl_cipher'")):
            arguments["ssl"] = raw.ctx
        return self.connect(arguments, timeout)

    def cursor(self) -> Any:
        return self.raw.cursor(pymysql.cursors.Cursor)

    @contextmanager
    def batching(self, statements: int) -> Iterator[bool]:
        """A connection that refuses batches is guarded against injected SQL, and against a script
        that was cut wrongly. So it takes them only meanwhile, and is closed if it would go on."""
        takes_batches = bool(self.raw.client_flag & CLIENT.MULTI_STATEMENTS)
        if takes_batches or statements < _WORTH_A_BATCH:
            yield takes_batches
            return
        is_switched = True  # for all that is known, until the server has answered
        try:
            yield (is_switched := self._set_option(_BATCHES_ON))
        finally:
            try:
                is_switched = is_switched and not self._set_option(_BATCHES_OFF)
            finally:
                if is_switched:
                    self.close()

    def _set_option(self, option: bytes) -> bool:
        """The driver has no method for this command, and a proxy may not know it."""
        try:
            self.raw._execute_command(COMMAND.COM_SET_OPTION, option)
            self.raw._read_packet()
        except self.Error:
            return False
        return True

    def undecoded(self) -> AbstractContextManager[object]:
        return self._with(use_unicode=False)

    @property
    def in_transaction(self) -> bool:
        self.raw.query("DO 0")  # the driver does not note the status that follows a SELECT
        return bool(self.raw.server_status & SERVER_STATUS.SERVER_STATUS_IN_TRANS)

    @property
    def is_open(self) -> bool:
        return bool(self.raw.open)

    def literal(self, value: object) -> str:
        with self.cursor() as cursor:
            return str(cursor.mogrify("%s", [value]))

    def plain(self) -> AbstractContextManager[object]:
        return self._with(encoding="utf8", use_unicode=True, decoders=pymysql.converters.decoders)

    def close(self) -> None:
        if self.raw.open:
            self.raw.close()
