"""A MySQL or MariaDB server that is started to be thrown away."""

from __future__ import annotations

import os
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path

from layout.engines.mysql import ENGINE
from layout.engines.throwaway import Folder, private_folder, programs_named, require, search_path

_USUAL_FOLDERS = (
    "/usr/sbin",
    "/usr/libexec",
    "/usr/local/sbin",
    "/usr/local/mysql/bin",
    *(
        f"{homebrew}/opt/{formula}*/bin"
        for homebrew in ("/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew")
        for formula in ("mysql", "mariadb")
    ),
)
_PACKAGES = (
    "apt install default-mysql-server, dnf install mysql-server, brew install mysql "
    "or conda install mysql-server"
)
# The data is thrown away, and DDL spends most of its time waiting for the disk.
_QUICK = (
    "--innodb-flush-log-at-trx-commit=0",
    "--sync-binlog=0",
    "--innodb-doublewrite=0",
    "--innodb-use-native-aio=0",
    "--performance-schema=OFF",
)
# A server passes over a loose option that it does not know. Making keys takes it long.
_FOR_SCRATCH = (
    "--character-set-server=utf8mb4",  # as packages set it: MariaDB's own default was latin1
    "--skip-log-bin",
    "--loose-skip-ssl",
    "--loose-auto-generate-certs=OFF",
    "--loose-sha256-password-auto-generate-rsa-keys=OFF",
    "--loose-caching-sha2-password-auto-generate-rsa-keys=OFF",
    "--loose-innodb-redo-log-capacity=16M",
)


@contextmanager
def throwaway() -> Iterator[str]:
    program = require(ENGINE, installed(), _PACKAGES)
    with private_folder() as folder:
        # A package's own folder for exports may be closed to this user, which stops the server.
        options = [*_FOR_SCRATCH, f"--secure-file-priv={folder.path}"]
        initialise(program, folder, *options)
        with started(program, folder, *options):
            yield f"mysql://root@/?unix_socket={socket_in(folder)}"


def installed(folders: Sequence[str | Path] = ()) -> Iterator[Path]:
    """Each server's program, if it can be initialised."""
    for program in programs_named(["mysqld", "mariadbd"], folders or search_path(*_USUAL_FOLDERS)):
        if not is_mariadb(program) or _installer(program):
            yield program


@cache
def is_mariadb(program: Path) -> bool:
    """It may be named mysqld too."""
    done = subprocess.run([program, "--no-defaults", "--version"], capture_output=True)
    return b"MariaDB" in done.stdout


def _installer(program: Path) -> Path | None:
    folders = [program.parents[1] / name for name in ("bin", "scripts")]
    return next(programs_named(["mariadb-install-db", "mysql_install_db"], folders), None)


def socket_in(folder: Folder) -> str:
    return str(folder.path / "socket")


def initialise(program: Path, folder: Folder, *options: str) -> None:
    settings = [*_settings(program, folder), *options]
    if is_mariadb(program):
        # It is given no --user, for which it would change the owner of installed files.
        accounts = ["--auth-root-authentication-method=normal", "--skip-test-db", "--force"]
        folder.run([str(_installer(program)), *settings, *accounts], stop="KILL")
    else:
        folder.run([program, *settings, *_as_root(folder), "--initialize-insecure"], stop="KILL")


def started(program: Path, folder: Folder, *options: str) -> AbstractContextManager[None]:
    private = ["--skip-networking", "--loose-mysqlx=OFF", f"--socket={socket_in(folder)}"]
    private.append(f"--pid-file={folder.path}/pid")
    command = [str(program), *_settings(program, folder), *_as_root(folder), *private, *options]
    return folder.serving(command, lambda: _greets(folder), stop="KILL")


def _settings(program: Path, folder: Folder) -> list[str]:
    """A server that starts deletes the temporary files of any other that shares its tmpdir."""
    inside = [f"--datadir={folder.data}", f"--tmpdir={folder.path}"]
    small = ["--innodb-log-file-size=16M"] if is_mariadb(program) else []
    return ["--no-defaults", *inside, *small, *_QUICK]


def _as_root(folder: Folder) -> list[str]:
    """A server runs as root only if it is told to."""
    return ["--user=root"] if os.geteuid() == 0 and not folder.owner else []


def _greets(folder: Folder) -> bool:
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(1)
        try:
            client.connect(socket_in(folder))
            return bool(client.recv(1))
        except OSError:
            return False
