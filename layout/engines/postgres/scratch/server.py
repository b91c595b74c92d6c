"""A PostgreSQL server that is started to be thrown away."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from layout.engines.postgres import ENGINE
from layout.engines.throwaway import (
    Folder,
    instead_of_root,
    private_folder,
    programs_named,
    require,
    search_path,
)

_USUAL_FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
)
_PACKAGES = (
    "apt install postgresql, dnf install postgresql-server, brew install postgresql "
    "or conda install postgresql"
)
_LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"  # each is always installed there
_QUICK = ("--fsync=off", "--full-page-writes=off", "--autovacuum=off")
# For each variable that would lead libpq elsewhere or make it refuse, the option that undoes it.
_OVERRIDES = {
    "PGPORT": "port=5432",
    "PGHOSTADDR": "hostaddr=",
    "PGOPTIONS": "options=",
    "PGREQUIREPEER": "requirepeer=",
    "PGREQUIREAUTH": "require_auth=",
    "PGGSSENCMODE": "gssencmode=disable",
    "PGCHANNELBINDING": "channel_binding=disable",
    "PGSSLCERTMODE": "sslcertmode=allow",
    "PGTARGETSESSIONATTRS": "target_session_attrs=any",
}
_OF_A_SERVICE = _OVERRIDES.keys() - {"PGREQUIREAUTH", "PGSSLCERTMODE"}  # those need libpq 16


@contextmanager
def throwaway() -> Iterator[str]:
    programs = require(ENGINE, installed(), _PACKAGES)
    with new_folder() as folder:
        initialise(programs, folder)
        with started(programs, folder):
            yield _url(folder)


def installed(folders: Sequence[str | Path] = ()) -> Iterator[Path]:
    """Each folder with a server's programs. Some packages of clients have initdb too."""
    for initdb in programs_named(["initdb"], folders or search_path(*_USUAL_FOLDERS)):
        if initdb.with_name("postgres").exists():
            yield initdb.parent


def new_folder(under: str | None = None) -> AbstractContextManager[Folder]:
    """The server refuses to run as root."""
    return private_folder(instead_of_root("postgres", "nobody"), under)


def initialise(programs: Path, folder: Folder, *options: str) -> None:
    cluster = ["-U", "postgres", "-A", "trust", "-E", "UTF8", f"--locale={_LOCALE}", "--no-sync"]
    folder.run([programs / "initdb", "-D", folder.data, *cluster, *options])


def started(
    programs: Path, folder: Folder, *options: str, stop: str = "QUIT"
) -> AbstractContextManager[None]:
    """QUIT stops it at once. Unlike KILL, that frees its shared memory."""
    private = ["--listen-addresses=", "-k", str(folder.path)]
    command = [str(programs / "postgres"), "-D", str(folder.data), *private, *_QUICK, *options]
    return folder.serving(command, lambda: _is_ready(folder), stop)


def _is_ready(folder: Folder) -> bool:
    """The last line of this file is the server's state, which pg_ctl too waits for."""
    try:
        return (folder.data / "postmaster.pid").read_text().split()[-1:] == ["ready"]
    except FileNotFoundError:
        return False


def _url(folder: Folder) -> str:
    """It has only the overrides that are needed, since not every driver knows them."""
    in_force = {*os.environ, *(_OF_A_SERVICE if "PGSERVICE" in os.environ else ())}
    overrides = [option for variable, option in _OVERRIDES.items() if variable in in_force]
    return "&".join([f"postgresql://postgres@/postgres?host={folder.path}", *overrides])
