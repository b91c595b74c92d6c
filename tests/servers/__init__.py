"""Real database servers, on private sockets in temporary folders.

Each engine's module has `running(flavour)`, a context manager that starts a server, yields it and
stops it. The server's `new_site()` makes an empty database and returns a `Site` for it. Given
certificates, a server also listens on a loopback port, and offers TLS. The package's own `server`
jobs do the starting and stopping.
"""

import os
import shutil
import socket
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass

import pytest

from tests.support.stores import ROOT

# .ci/run installs conda-forge's servers here, one folder each.
INSTALLED = os.environ.get("LAYOUT_SERVERS", str(ROOT / ".servers"))


@dataclass
class Site:
    """One empty store, and a way to reach it without the package's help.

    Each engine's subclass in `sites` says what that engine can do.
    """

    quote_mark = '"'

    engine: str
    url: str
    scratch: str | None  # a URL that may be used as scratch=
    connect: Callable  # gives a new driver connection, with the driver's default settings

    def run(self, *statements):
        """Run and commit the statements. Return the last one's rows."""
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            rows = [tuple(row) for row in cursor.fetchall()] if cursor.description else []
            connection.commit()
        return rows

    def quote(self, name):
        mark = self.quote_mark
        return mark + name.replace(mark, mark * 2) + mark

    def tables(self):
        """The names of the tables and views."""
        return {name for (name,) in self.run(self.tables_query)}

    def rows(self, table):
        return sorted(self.run(f"SELECT * FROM {self.quote(table)}"), key=repr)


def find_program(name, folders, what):
    """The first of the folders that has the program. Without it: a skip, or in CI a failure."""
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if found is None:
        absent(f"{what} is not installed: no {name} found")
    return found


def memory_folder():
    """A database is hundreds of files, and deleting them from a disk can outlast the tests."""
    roomy = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 2**31
    return "/dev/shm" if roomy else None


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def absent(reason):
    (pytest.fail if os.environ.get("LAYOUT_REQUIRE_SERVERS") else pytest.skip)(reason)
