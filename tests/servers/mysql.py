"""MySQL, MariaDB, and a two-node Galera cluster."""

import itertools
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import quote

from tests.servers import INSTALLED, absent, find_program, free_ports
from tests.servers.sites import MysqlSite

_GALERA = ("/usr/lib/galera/libgalera_smm.so", "/usr/lib64/galera-4/libgalera_smm.so")
_SYSTEM = [*os.environ.get("PATH", "").split(os.pathsep), "/usr/sbin", "/usr/local/sbin"]
# The data is thrown away, and DDL spends most of its time waiting for the disk.
_QUICK = (
    "--innodb-flush-log-at-trx-commit=0",
    "--sync-binlog=0",
    "--innodb-doublewrite=0",
    "--innodb-use-native-aio=0",
    "--performance-schema=OFF",
)
_numbers = itertools.count(1)


class Server:
    def __init__(self, flavour, folder, programs, port):
        self.flavour, self.socket, self.programs = flavour, str(folder / "s"), programs
        self.port = port

    def connect(self, database=None, user="root", **keywords):
        import pymysql

        return pymysql.connect(unix_socket=self.socket, user=user, database=database, **keywords)

    def url(self, database="", user="root"):
        return f"mysql://{user}@/{quote(database, safe='')}?unix_socket={self.socket}"

    def site(self, database):
        return MysqlSite("mysql", self.url(database), self.url(), partial(self.connect, database))

    def run(self, *statements):
        return self.site("mysql").run(*statements)

    def new_site(self):
        database = f"site_{next(_numbers)}"
        self.run(f"CREATE DATABASE {database}")
        return self.site(database)


@contextmanager
def running(flavour, certificates=None, options=()):
    """Start "mysql", "mysql84" or "mariadb"."""
    with _folder() as folder:
        if flavour.startswith("mysql"):
            common = [_mysqld(flavour), "--no-defaults", *_inside(folder), *options]
            _call([*common, "--initialize-insecure", *_QUICK])
            command = [*common, "--mysqlx=OFF"]
        else:
            command = [*_install_mariadb(folder), *options]
        port = free_ports(1)[0] if certificates else None
        if certificates:
            ca, cert, key = certificates.install_for_server(folder)
            command += [f"--ssl-ca={ca}", f"--ssl-cert={cert}", f"--ssl-key={key}"]
        with _started(flavour, folder, command, port) as server:
            yield server


@contextmanager
def galera():
    """Start two nodes, which talk to each other on the loopback address only."""
    provider = next((path for path in _GALERA if os.path.exists(path)), None)
    if provider is None:
        absent("Galera is not installed: no libgalera_smm.so found")
    find_program("rsync", _SYSTEM, "rsync, which Galera needs,")
    with ExitStack() as stack:
        nodes, peer = [], ""
        for _ in range(2):
            folder = stack.enter_context(_folder())
            command = _install_mariadb(folder)
            group, transfer, snapshot = free_ports(3)
            options = (
                f"gmcast.listen_addr=tcp://127.0.0.1:{group};ist.recv_bind=127.0.0.1;"
                f"ist.recv_addr=127.0.0.1:{transfer};gcache.size=16M"
            )
            command += [
                "--wsrep-on=ON",
                f"--wsrep-provider={provider}",
                f"--wsrep-provider-options={options}",
                f"--wsrep-cluster-address=gcomm://{peer}",
                f"--wsrep-node-address=127.0.0.1:{group}",
                "--wsrep-sst-method=rsync",
                f"--wsrep-sst-receive-address=127.0.0.1:{snapshot}",
                "--binlog-format=ROW",
                "--innodb-autoinc-lock-mode=2",
            ]
            nodes.append(stack.enter_context(_started("mariadb", folder, command)))
            peer = f"127.0.0.1:{group}"
        yield nodes


def _mysqld(flavour):
    """Debian's `mysqld` is MariaDB."""
    for folder in Path(INSTALLED, flavour, "bin"), *(_SYSTEM if flavour == "mysql" else ()):
        program = shutil.which("mysqld", path=folder)
        if program and "MariaDB" not in _call([program, "--no-defaults", "--version"]):
            return program
    return absent(f"{flavour} is not installed: no mysqld found, other than MariaDB's")


def _install_mariadb(folder):
    program = find_program("mariadbd", _SYSTEM, "MariaDB")
    installer = find_program("mariadb-install-db", _SYSTEM, "MariaDB")
    common = ["--no-defaults", *_inside(folder), "--innodb-log-file-size=16M"]
    _call([installer, *common, "--auth-root-authentication-method=normal", "--skip-test-db"])
    return [program, *common]


def _inside(folder):
    """A server that starts deletes the temporary files of any other that shares its tmpdir."""
    options = [f"--datadir={folder}/data", f"--tmpdir={folder}"]
    if os.geteuid():
        return options
    shutil.chown(folder, "nobody")
    return [*options, "--user=nobody"]


@contextmanager
def _folder():
    in_memory = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 2**31
    with tempfile.TemporaryDirectory(prefix="my", dir="/dev/shm" if in_memory else None) as name:
        yield Path(name)


@contextmanager
def _started(flavour, folder, command, port=None):
    import pymysql

    server = Server(flavour, folder, Path(command[0]).parent, port)
    log = folder / "log"
    network = ["--bind-address=127.0.0.1", f"--port={port}"] if port else ["--skip-networking"]
    command = [*command, *_QUICK, *network, f"--socket={server.socket}"]
    command += [f"--pid-file={folder}/pid"]
    with log.open("wb") as stream:
        process = subprocess.Popen(command, stdout=stream, stderr=stream, cwd=folder)
    try:
        deadline = time.monotonic() + 90
        while True:
            try:
                with closing(server.connect()) as connection:
                    connection.cursor().execute("SELECT count(*) FROM mysql.db")
                break
            except pymysql.Error:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{flavour} did not start:\n{log.read_text()}") from None
                time.sleep(0.1)
        yield server
    finally:
        process.kill()
        process.wait()


def _call(command):
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{result.stdout}{result.stderr}")
    return result.stdout
