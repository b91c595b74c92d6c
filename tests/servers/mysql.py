"""MySQL, MariaDB, and a two-node Galera cluster."""

import itertools
import os
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import quote

from layout.drivers.connection import Deadline
from layout.engines.mysql.scratch import server as job
from layout.engines.throwaway import instead_of_root, private_folder
from tests.servers import INSTALLED, absent, find_program, free_ports, memory_folder
from tests.servers.sites import MysqlSite

_GALERA = ("/usr/lib/galera/libgalera_smm.so", "/usr/lib64/galera-4/libgalera_smm.so")
_numbers = itertools.count(1)


class Server:
    def __init__(self, flavour, folder, program, port=None):
        self.flavour, self.socket, self.programs = flavour, job.socket_in(folder), program.parent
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
    program = program_of(flavour)
    with _folder() as folder:
        job.initialise(program, folder, *options)
        port = free_ports(1)[0] if certificates else None
        if certificates:
            ca, cert, key = certificates.install_for_server(folder.path)
            network = ["--skip-networking=OFF", "--bind-address=127.0.0.1", f"--port={port}"]
            options = [
                *options,
                *network,
                f"--ssl-ca={ca}",
                f"--ssl-cert={cert}",
                f"--ssl-key={key}",
            ]
        with job.started(program, folder, *options):
            yield Server(flavour, folder, program, port)


@contextmanager
def galera():
    """Start two nodes, which talk to each other on the loopback address only."""
    provider = next((path for path in _GALERA if os.path.exists(path)), None)
    if provider is None:
        absent("Galera is not installed: no libgalera_smm.so found")
    find_program("rsync", os.get_exec_path(), "rsync, which Galera needs,")
    program = program_of("mariadb")
    with ExitStack() as stack:
        nodes, peer = [], ""
        for _ in range(2):
            folder = stack.enter_context(_folder())
            job.initialise(program, folder)
            group, transfer, snapshot = free_ports(3)
            options = (
                f"gmcast.listen_addr=tcp://127.0.0.1:{group};ist.recv_bind=127.0.0.1;"
                f"ist.recv_addr=127.0.0.1:{transfer};gcache.size=16M"
            )
            cluster = [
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
            stack.enter_context(job.started(program, folder, *cluster))
            nodes.append(Server("mariadb", folder, program))
            _wait_until_joined(nodes[-1])
            peer = f"127.0.0.1:{group}"
        yield nodes


def _wait_until_joined(node):
    """A node takes connections before it takes queries."""
    deadline = Deadline(90)
    while node.site("").run("SHOW STATUS LIKE 'wsrep_ready'") != [("wsrep_ready", "ON")]:
        assert not deadline.has_passed, "the node did not join its cluster"
        deadline.pause(0.1)


def program_of(flavour):
    programs = job.installed([Path(INSTALLED, flavour, "bin")])
    if flavour in ("mysql", "mariadb"):
        programs = itertools.chain(programs, job.installed())
    for program in programs:
        if job.is_mariadb(program) == (flavour == "mariadb"):
            return program
    return absent(f"{flavour} is not installed: no mysqld of that kind found")


def _folder():
    """Galera's rsync does not work as root."""
    return private_folder(instead_of_root("nobody"), memory_folder())
