"""Stopping an operation as the death of its process would. The releases run this module."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import patch

from layout import LayoutError

_STOP_BUILD = """
SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
WHERE datname = current_database() AND wait_event = 'virtualxid' AND strpos(query, '{}') > 0
"""


class _Killed(BaseException):
    pass


def interrupt(verb, site, layout, when, text):
    """Cut the connection "before", "after" or "during" the statement that starts with this text.
    Only PostgreSQL's concurrent build of an index can be cut while it runs."""
    connection = site.connect()
    if when == "during":
        _stop_build(verb, site, connection, layout, text)
        return
    if site.engine == "postgres":
        sender, method = connection.cursor_factory, "execute"
    else:
        sender, method = type(connection), "query"
    send, cuts = getattr(sender, method), []

    def send_or_die(self, sql, *arguments, **keywords):
        is_ours = getattr(self, "connection", self) is connection
        if not (is_ours and _untagged(sql).startswith(text)):
            return send(self, sql, *arguments, **keywords)
        if when == "after":
            send(self, sql, *arguments, **keywords)
        connection.close()
        cuts.append(sql)
        raise _Killed

    with patch.object(sender, method, send_or_die), suppress(_Killed):
        verb(connection, layout, scratch=site.scratch)
    assert cuts, f"no statement starts with {text}"


def _untagged(sql):
    """A statement outside any transaction is sent with a comment before it."""
    return sql.partition(" */ ")[2] if sql.startswith("/* layout") else sql


def _stop_build(verb, site, connection, layout, text):
    """The build makes its invalid index, and then waits for any older snapshot."""
    with ThreadPoolExecutor() as pool, site.connect() as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        reader.execute("SELECT 1")
        work = pool.submit(verb, connection, layout, scratch=site.scratch, timeout=60)
        while not site.run(_STOP_BUILD.format(text)):
            assert not work.done(), work.result()
            time.sleep(0.02)
        assert isinstance(work.exception(), LayoutError)
