"""Real processes, forked so that hundreds of them are cheap.

Fork only while this process has no store open: SQLite's locks do not survive it.
"""

import multiprocessing
import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

FORK = multiprocessing.get_context("fork")
PATIENCE = 120  # seconds; reached only if something hangs
NOBODY = 65534


class Child:
    def __init__(self, work):
        self._results, sender = FORK.Pipe(duplex=False)
        self._process = FORK.Process(target=lambda: sender.send(outcome(work)), daemon=True)
        self._process.start()
        sender.close()

    def result(self):
        """What the work returned or raised, or the exit code of a process that died first."""
        try:
            assert self._results.poll(PATIENCE), "the process hangs"
            result = self._results.recv()
            self._process.join(PATIENCE)
            return result
        except EOFError:
            self._process.join(PATIENCE)
            return self._process.exitcode
        finally:
            self._process.kill()
            self._results.close()


def outcome(work):
    try:
        return work()
    except BaseException as error:
        return error


def in_child(work):
    return Child(work).result()


def unprivileged(work):
    """Run as a user to whom permissions apply. That user may be unable to import anything."""

    def demoted():
        if os.geteuid() == 0:
            os.setgroups([])
            os.setgid(NOBODY)
            os.setuid(NOBODY)
        return work()

    return in_child(demoted)


@contextmanager
def held(path, *statements):
    """Another process runs the statements, and keeps its locks until the block ends."""
    ready, done = FORK.Event(), FORK.Event()

    def hold():
        try:
            connection = sqlite3.connect(path, isolation_level=None)
            for sql in statements:
                connection.execute(sql).fetchall()
        finally:
            ready.set()
        done.wait(PATIENCE)
        connection.close()

    child = Child(hold)
    try:
        assert ready.wait(PATIENCE)
        yield
    finally:
        done.set()
        assert child.result() is None


def after(barrier, work):
    barrier.wait(PATIENCE)
    return work()


def processes(works):
    barrier = FORK.Barrier(len(works))
    children = [Child(partial(after, barrier, work)) for work in works]
    return [child.result() for child in children]


def threads(works):
    barrier = threading.Barrier(len(works))
    with ThreadPoolExecutor(len(works)) as pool:
        return list(pool.map(outcome, [partial(after, barrier, work) for work in works]))
