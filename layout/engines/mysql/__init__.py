"""The engine for MySQL and MariaDB. Its modules are imported as they are needed."""

from typing import Any

from layout.engines.mysql.session import Session
from layout.engines.mysql.store import MysqlStore
from layout.engines.protocol import Options, Store, Writer
from layout.source import Layout


def connect(target: Any, options: Options) -> Store:
    opening = Session.open if isinstance(target, str) else Session.borrow
    return MysqlStore(opening(target, options), options)


def scratch(options: Options) -> Store:
    from layout.engines.mysql.trial import scratch_session

    return MysqlStore(scratch_session(options), options)


def writer(connection: Any, layout: Layout) -> Writer:
    from layout.engines.mysql.fence import FencedWriter

    return FencedWriter(connection)
