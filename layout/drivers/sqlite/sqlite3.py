"""Python's own sqlite3, and its forks: pysqlite3, sqlean and sqlcipher3."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from typing import Any, ClassVar

from layout.drivers.connection import Parameters, Row
from layout.drivers.sqlite import SqliteConnection

_DATABASES = "PRAGMA database_list"
_OK, _DENY, _PRAGMA, _ATTACH = 0, 1, 19, 24  # an authorizer's answers and actions

_adapters: dict[type, type[Adapter]] = {}  # by the class of connections, as modules have aliases


@cache
def adapter_for(library: Any) -> type[Adapter]:
    facts = {
        "__slots__": (),
        "library": library,
        "Cursor": library.Cursor,
        "Error": library.Error,
        "version": library.sqlite_version,
        "opens_scratch": library.__name__,
        "can_encrypt": "cipher" in library.__name__,
    }
    return _adapters.setdefault(library.Connection, type("Adapter", (Adapter,), facts))


class Adapter(SqliteConnection):
    __slots__ = ()

    library: ClassVar[Any]
    Cursor: ClassVar[Any]

    @classmethod
    def connect(cls, uri: str, timeout: float, **keywords: Any) -> Adapter:
        return cls(cls.library.connect(uri, timeout=timeout, uri=True, **keywords))

    def cursor(self) -> Any:
        return self.Cursor(self.raw)  # takes no factory from the connection

    def execute(self, sql: str, parameters: Parameters = ()) -> Any:
        return self.Cursor(self.raw).execute(sql, parameters)

    def run(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        return self.Cursor(self.raw).execute(sql, parameters).fetchall()  # type: ignore[no-any-return]

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> int:
        before, counted = self.total_changes, self.cursor().executemany(sql, rows).rowcount
        return counted if counted >= 0 else self.total_changes - before

    @property
    def in_transaction(self) -> bool:
        return self.raw.in_transaction  # type: ignore[no-any-return]

    @property
    def total_changes(self) -> int:
        return int(self.raw.total_changes)

    @property
    def file(self) -> str:
        with self.plain(os.fsdecode):
            return str(self.run(_DATABASES)[0][2])

    @contextmanager
    def plain(self, decode: Callable[[bytes], str] = str) -> Iterator[None]:
        factory, self.raw.text_factory = self.raw.text_factory, decode
        try:
            yield
        finally:
            self.raw.text_factory = factory

    @staticmethod
    def code_of(error: BaseException) -> int | None:
        return getattr(error, "sqlite_errorcode", None)

    @classmethod
    def is_misuse(cls, error: BaseException) -> bool:
        return isinstance(error, cls.library.ProgrammingError)

    def hold_commits(self, is_nested: bool) -> Callable[[], object] | None:
        raw = self.raw
        # Going back to None commits, which must not happen to the application's own transaction.
        if raw.isolation_level is not None or is_nested:
            return None
        raw.isolation_level = ""  # the driver then begins a transaction before each write
        return partial(setattr, raw, "isolation_level", None)

    @classmethod
    def open_files(cls) -> list[str]:
        kinds, files = [cls.library.Connection], []
        for kind in kinds:
            kinds += kind.__subclasses__()
        for each in gc.get_referrers(*kinds):  # the driver keeps no list
            if type(each) in kinds:
                with suppress(cls.Error):  # it is closed, or is another thread's
                    files += [os.fsdecode(row[2]) for row in cls(each).run(_DATABASES)]
        return files

    def keep(self, value: Callable[..., Any]) -> None:
        # The forks let go of a function without holding the GIL, which can crash Python.
        self.define_collation("_layout_fence", value)

    def define_function(self, name: str, function: Callable[..., Any]) -> None:
        self.raw.create_function(name, -1, function, deterministic=True)

    def define_collation(self, name: str, compare: Callable[[str, str], int]) -> None:
        self.raw.create_collation(name, compare)

    def pragmas_of(self, setup: Callable[[Any], object]) -> set[str]:
        """Call a function with a connection of our own, and return the PRAGMAs that it runs."""
        import re  # a usual start has no `setup`, and is spared these
        from weakref import ref

        seen: list[str] = []

        def note(action: int, name: str | None, *_: object) -> int:
            seen.append(str(name).lower() if action == _PRAGMA else "")
            return _OK

        def trace(sql: str) -> None:
            seen.extend(re.findall(r"pragma\W+(?:\w+\W*\.\W*)?(\w+)", sql.lower()))

        # The function may put a callback of its own in the place of either.
        self.raw.set_authorizer(note)
        self.raw.set_trace_callback(trace)
        ours = ref(note), ref(trace)
        del note, trace
        setup(self.raw)
        if ours[0]():
            self.raw.set_authorizer(None)
        if ours[1]():
            self.raw.set_trace_callback(None)
        return set(seen)

    def restrict(self, longest_value: int, is_overdue: Callable[[], bool]) -> None:
        """For a scratch database: attach nothing, and stop what grows or runs without end."""
        if hasattr(self.raw, "setlimit"):
            self.raw.setlimit(self.library.SQLITE_LIMIT_ATTACHED, 0)
            self.raw.setlimit(self.library.SQLITE_LIMIT_LENGTH, longest_value)
        else:  # a fork, in which a value can have SQLite's own limit of a gigabyte
            self.raw.set_authorizer(lambda action, *_: _DENY if action == _ATTACH else _OK)
        self.raw.set_progress_handler(is_overdue, 2000)

    def limit(self, limits: Mapping[str, int]) -> None:
        """Lower SQLite's limits, by their names. A fork has no way to."""
        if not hasattr(self.raw, "setlimit"):
            return
        for name, most in limits.items():
            self.raw.setlimit(getattr(self.library, f"SQLITE_LIMIT_{name}"), most)

    def copy(self, source: str, target: str, timeout: float) -> None:
        reader = self.library.connect(source, uri=True, timeout=timeout)
        with closing(reader), closing(self.library.connect(target)) as writer:
            # A backup would wait for a lock for ever; a read gives up at the timeout.
            reader.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
            reader.backup(writer)
