"""aiomysql."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import aiomysql
from pymysql.constants import CLIENT
from pymysql.converters import decoders

from layout.drivers.awaiting import Cursor, aside, wait
from layout.drivers.mysql import MysqlConnection


class Adapter(MysqlConnection):
    __slots__ = ()

    aside = staticmethod(aside)
    Error = aiomysql.Error

    def cursor(self) -> Any:
        return Cursor(wait(self.raw.cursor, aiomysql.Cursor))

    @property
    def takes_batches(self) -> bool:
        return bool(self.raw.client_flag & CLIENT.MULTI_STATEMENTS)

    def undecoded(self) -> AbstractContextManager[object]:
        return self._with(use_unicode=False)

    @contextmanager
    def plain(self) -> Iterator[None]:
        with (
            self._with(use_unicode=True, decoders=decoders),
            self._in_unicode(self.raw.charset, partial(wait, self.raw.set_charset)),
        ):
            yield

    @property
    def in_transaction(self) -> bool:
        wait(self.raw.query, "DO 0")  # the driver does not note the status that follows a SELECT
        return bool(self.raw.get_transaction_status())

    @property
    def is_open(self) -> bool:
        return not self.raw.closed

    def close(self) -> None:
        wait(self.raw.close)

    def literal(self, value: object) -> str:
        if isinstance(value, bytes):
            return f"_binary X'{value.hex()}'"
        return str(self.raw.escape(value))
