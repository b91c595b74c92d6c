"""The PostgreSQL engine. The driver is imported by the first call, so that its lack is an error
with advice, not an ImportError."""

from typing import Any

from layout.engines.protocol import NoScratchError, Options, Store, Writer, WrongStoreError
from layout.source import Layout


def connect(target: Any, options: Options) -> Store:
    _require_driver()
    from layout.engines.postgres import opening
    from layout.engines.postgres.store import PostgresStore

    holder = opening.opened if isinstance(target, str) else opening.borrowed
    return PostgresStore(holder(target, options), options)


def scratch(options: Options) -> Store:
    if not options.scratch:
        raise NoScratchError(
            "only a PostgreSQL server can read these statements. "
            "Name one with --scratch URL (scratch= in Python)."
        )
    _require_driver()
    from layout.engines.postgres.rehearsal import scratch_area
    from layout.engines.postgres.store import PostgresStore

    return PostgresStore(scratch_area(options.scratch, options), options)


def writer(connection: Any, layout: Layout) -> Writer:
    from layout.engines.postgres.fence import FencedWriter

    return FencedWriter(connection, layout)


def _require_driver() -> None:
    try:
        import psycopg  # noqa: F401
    except ImportError as error:
        raise WrongStoreError(
            f"PostgreSQL needs the psycopg driver: pip install 'ensure-layout[postgres]' ({error})"
        ) from None
