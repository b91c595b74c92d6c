"""The SQLite engine. Its modules are imported as they are needed: the usual open needs few."""

from collections.abc import Callable
from typing import Any

from layout.engines.protocol import Options, Store, Writer
from layout.engines.sqlite.fence import FencedWriter
from layout.engines.sqlite.holders import BorrowedStore, FileStore
from layout.engines.sqlite.opening import MEMORY
from layout.source import Layout


def connect(target: Any, options: Options) -> Store:
    return FileStore(target, options) if isinstance(target, str) else BorrowedStore(target, options)


def scratch(options: Options) -> Store:
    return FileStore(MEMORY, options)


writer: Callable[[Any, Layout], Writer] = FencedWriter
