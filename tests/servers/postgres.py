"""PostgreSQL clusters of the tests' own."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from urllib.parse import quote

from tests.servers import INSTALLED, absent, find_program, free_ports
from tests.servers.sites import PostgresSite

_SETTINGS = "-c listen_addresses= -c fsync=off -c full_page_writes=off -c autovacuum=off"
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
    def __init__(self, programs, folder):
        self.programs, self.folder, self.data = programs, folder, folder / "data"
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
        return _output([self.programs / program, *arguments], input=stdin)

    def as_owner(self, program, *arguments):
        """The server refuses to run as root."""
        prefix = ["runuser", "-u", "postgres", "--"] if os.geteuid() == 0 else []
        return _output([*prefix, self.programs / program, *arguments], cwd=self.folder)

    def initialise(self, *options):
        shutil.rmtree(self.data, ignore_errors=True)
        cluster = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
        self.as_owner("initdb", "-D", self.data, *cluster, *options)

    def take_over(self, old):
        """Run pg_upgrade, while both are stopped."""
        clusters = ["-b", old.programs, "-d", old.data, "-D", self.data, "-U", "postgres"]
        self.as_owner("pg_upgrade", *clusters, "--no-sync")

    @contextmanager
    def started(self, settings="", stop="immediate"):
        options = f"{_SETTINGS} -k {self.folder} {settings}"
        self.as_owner("pg_ctl", "-D", self.data, "-l", "log", "-w", "-o", options, "start")
        try:
            yield self
        finally:
            self.as_owner("pg_ctl", "-D", self.data, "-m", stop, "-w", "stop")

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
            user = ["--user", "postgres"] * (os.geteuid() == 0)
            with subprocess.Popen([program, "--quiet", *user, settings]) as process:
                try:
                    while not (pooler.folder / ".s.PGSQL.5432").exists():
                        assert process.poll() is None, "pgbouncer did not start"
                        time.sleep(0.02)
                    yield pooler
                finally:
                    process.kill()


@contextmanager
def running(flavour, certificates=None):
    with stopped(flavour) as server:
        settings = _with_tls(server, certificates) if certificates else ""
        with server.started(settings):
            yield server


@contextmanager
def stopped(flavour, *options):
    """A new cluster. The options are for initdb."""
    try:
        import psycopg  # noqa: F401
    except ImportError:
        absent("psycopg is not installed")
    with _unstarted(_programs(flavour)) as server:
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
    files = f"-c ssl_ca_file={ca} -c ssl_cert_file={cert} -c ssl_key_file={key}"
    return f"-c listen_addresses=127.0.0.1 -p {server.port} -c ssl=on {files}"


def _programs(flavour):
    if flavour != "postgres":
        folders = [Path(INSTALLED, flavour, "bin")]
    else:
        folders = [*sorted(Path("/usr/lib/postgresql").glob("*/bin")), *os.get_exec_path()]
    return Path(find_program("initdb", folders, flavour)).resolve().parent


@contextmanager
def _unstarted(programs):
    with tempfile.TemporaryDirectory(prefix="layout-pg-", dir=_memory_folder()) as folder:
        if os.geteuid() == 0:
            try:
                shutil.chown(folder, "postgres")
            except LookupError:
                absent("PostgreSQL does not run as root, and there is no user named postgres")
        server = Server(programs, Path(folder))
        try:
            server.as_owner("initdb", "--version")
        except RuntimeError as error:
            absent(f"the server's user cannot run the programs in {programs}: {error}")
        yield server


def _memory_folder():
    """A database is hundreds of files, and deleting them from a disk can outlast the tests."""
    roomy = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 4 * 2**30
    return "/dev/shm" if roomy else None


def _output(command, **keywords):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **keywords)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed: {done.stderr}")
    return done.stdout
