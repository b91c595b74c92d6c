"""PostgreSQL clusters of the tests' own."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from urllib.parse import quote

from layout.engines.postgres.scratch import server as job
from tests.servers import INSTALLED, absent, find_program, free_ports, memory_folder
from tests.servers.sites import PostgresSite

_POOLER = """
[databases]
* = host={server} user=postgres
[pgbouncer]
unix_socket_dir = {pooler}
listen_port = 5432
auth_type = any
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
"""


class Server:
    def __init__(self, programs, home):
        self.programs, self.home = programs, home
        self.folder, self.data = home.path, home.data
        self.port = None  # unless it listens on one, which then names its socket too
        self._numbers = count(1)

    def url(self, database, user="postgres"):
        port = f"&port={self.port}" if self.port else ""
        return f"postgresql://{user}@/{database}?host={quote(str(self.folder))}{port}"

    def site(self, database, user="postgres", schema=None):
        import psycopg

        url = self.url(database, user) + (f"&options=-csearch_path%3D{schema}" if schema else "")
        return PostgresSite("postgres", url, self.url("postgres"), partial(psycopg.connect, url))

    def new_site(self):
        database = self.new_name("store")
        self.administer(f"CREATE DATABASE {database}")
        return self.site(database)

    def new_schema(self):
        """An empty store that is a schema, which takes far less time than a database."""
        schema = self.new_name("schema")
        self.site(self._shared_database).run(f"CREATE SCHEMA {schema}")
        return self.site(self._shared_database, schema=schema)

    @cached_property
    def _shared_database(self):
        self.administer("CREATE DATABASE schemas")
        return "schemas"

    def new_name(self, prefix):
        return f"{prefix}_{next(self._numbers)}"

    def administer(self, statement):
        """Run what no transaction may hold."""
        with self.site("postgres").connect(autocommit=True) as connection:
            connection.execute(statement)

    def client(self, program, *arguments, stdin=None):
        command = [self.programs / program, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, input=stdin)
        if done.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))} failed: {done.stderr}")
        return done.stdout

    def as_owner(self, program, *arguments):
        self.home.run([self.programs / program, *arguments])

    def initialise(self, *options):
        """The C locale goes with any encoding that a test asks for."""
        shutil.rmtree(self.data, ignore_errors=True)
        job.initialise(self.programs, self.home, "--locale=C", *options)

    def take_over(self, old):
        """Run pg_upgrade, while both are stopped."""
        clusters = ["-b", old.programs, "-d", old.data, "-D", self.data, "-U", "postgres"]
        self.as_owner("pg_upgrade", *clusters, "--no-sync")

    @contextmanager
    def started(self, *options, stop="immediate"):
        signal = {"immediate": "QUIT", "fast": "INT"}[stop]
        with job.started(self.programs, self.home, *options, stop=signal):
            yield self

    @contextmanager
    def standby(self):
        """A streaming replica, which has all that this server had when it was made."""
        with _unstarted(self.programs) as replica:
            source = ["-d", self.url("postgres"), "--checkpoint=fast", "--no-sync"]
            replica.as_owner("pg_basebackup", "-D", replica.data, "-R", *source)
            with replica.started():
                yield replica

    @contextmanager
    def pooler(self):
        """pgbouncer in transaction mode, which takes two connections to each database in turn."""
        program = find_program("pgbouncer", [*os.get_exec_path(), "/usr/sbin"], "pgbouncer")
        with _unstarted(self.programs) as pooler:
            settings = pooler.folder / "pgbouncer.ini"
            settings.write_text(_POOLER.format(server=self.folder, pooler=pooler.folder))
            socket = pooler.folder / ".s.PGSQL.5432"
            with pooler.home.serving([program, settings], socket.exists, stop="KILL"):
                yield pooler


@contextmanager
def running(flavour, certificates=None):
    with stopped(flavour) as server:
        settings = _with_tls(server, certificates) if certificates else []
        with server.started(*settings):
            yield server


@contextmanager
def stopped(flavour, *options):
    """A new cluster. The options are for initdb."""
    try:
        import psycopg  # noqa: F401
    except ImportError:
        absent("psycopg is not installed")
    with _unstarted(programs_of(flavour)) as server:
        server.initialise(*options)
        yield server


def _with_tls(server, certificates):
    """Over TCP, the role `certified` must show a certificate."""
    (server.port,) = free_ports(1)
    (server.data / "pg_hba.conf").write_text(
        "local all all trust\n"
        "hostssl all certified 127.0.0.1/32 cert\n"
        "hostnossl all certified 127.0.0.1/32 reject\n"
        "host all all 127.0.0.1/32 trust\n"
    )
    ca, cert, key = certificates.install_for_server(server.folder)
    files = f"--ssl-ca-file={ca}", f"--ssl-cert-file={cert}", f"--ssl-key-file={key}"
    return ["--listen-addresses=127.0.0.1", f"--port={server.port}", "--ssl=on", *files]


def programs_of(flavour):
    folders = [] if flavour == "postgres" else [Path(INSTALLED, flavour, "bin")]
    found = next(job.installed(folders), None)
    return found or absent(f"{flavour} is not installed: no initdb found")


@contextmanager
def _unstarted(programs):
    with job.new_folder(memory_folder()) as home:
        yield Server(programs, home)
