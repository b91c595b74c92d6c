"""What every throwaway server needs: its programs, a private folder, and processes that end.

A process that is killed cannot clear up. So the folder and each program have a small shell beside
them, which waits on a pipe from this process. It acts when it is sent a line, or when the pipe
closes. The shells are in sessions of their own, where no Ctrl-C reaches them.
"""

from __future__ import annotations

import glob
import os
import re
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from layout import drivers
from layout.drivers.connection import Deadline
from layout.engines import Engine
from layout.model.errors import NoScratchError, StoreUnavailableError, WrongStoreError

if TYPE_CHECKING:
    from pwd import struct_passwd

Command = Sequence[str | Path]

_OR_NAME_ONE = "Or name a server with --scratch URL (scratch= in Python)."
_PATIENCE = 120  # seconds, for each program
_LOG_LINES = 15
# A socket's path has about 100 bytes, and the servers' scripts and lists split at other characters.
_PLAIN_PATH = re.compile(r"[\w/.-]{1,60}", re.ASCII)
_INHERITED = ("PATH", "LD_LIBRARY_PATH")
# The programs hold this shell's pipe too, so it closes only when the last of them has ended.
_REMOVER = """
trap '' HUP INT TERM
read -r line
rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }
"""
# It becomes the program, and leaves behind a shell that will signal their process group.
_STOPPER = """
exec 3<&0 4>&1 </dev/null >&2
signal=$1; shift
{ read -r line <&3; kill -s "$signal" 0; } &
exec "$@" 3<&-
"""


class Folder(NamedTuple):
    """Where a server keeps its files and its socket, and in which its programs run."""

    path: Path
    owner: struct_passwd | None  # if that is not this process's user
    in_use: IO[bytes]  # the remover's pipe

    @property
    def data(self) -> Path:
        return self.path / "data"

    def run(self, command: Command, stop: str = "TERM") -> None:
        """Run a program to its end. `stop` names the signal that cuts it short."""
        with self._launched(command, stop) as program:
            program.wait_until(lambda: program.process.poll() == 0)

    @contextmanager
    def serving(self, command: Command, is_ready: Callable[[], bool], stop: str) -> Iterator[None]:
        """Run a server for as long as the block does."""
        with self._launched(command, stop) as program:
            program.wait_until(is_ready)
            yield

    @contextmanager
    def _launched(self, command: Command, stop: str) -> Iterator[_Program]:
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        owner = self.owner
        with tempfile.TemporaryFile("a+", errors="replace", dir=self.path) as log:
            process = subprocess.Popen(
                ["/bin/sh", "-c", _STOPPER, "sh", stop, *command],
                stdin=subprocess.PIPE,
                stdout=self.in_use,
                stderr=log,
                cwd=self.path,
                env={**inherited, "TMPDIR": str(self.path), "TZ": "UTC", "LC_ALL": "C"},
                start_new_session=True,
                user=owner.pw_uid if owner else None,
                group=owner.pw_gid if owner else None,
                extra_groups=[] if owner else None,
            )
            try:
                label = f"{command[0]}, run as {owner.pw_name}," if owner else str(command[0])
                yield _Program(label, process, log)
            finally:
                process.communicate(b"\n")


class _Program(NamedTuple):
    label: str
    process: subprocess.Popen[bytes]
    log: IO[str]

    def wait_until(self, is_done: Callable[[], bool]) -> None:
        deadline = Deadline(_PATIENCE)
        while True:
            status = self.process.poll()
            if is_done():
                return
            if status is not None:
                raise self._failure(f"ended with status {status}")
            if deadline.has_passed:
                raise self._failure(f"was not ready after {_PATIENCE} seconds")
            deadline.pause(0.01)

    def _failure(self, problem: str) -> StoreUnavailableError:
        self.log.seek(0)
        end = "".join(f"  {line}\n" for line in self.log.read().splitlines()[-_LOG_LINES:])
        return StoreUnavailableError(
            f"a throwaway server did not start: {self.label} {problem}. Its log ends:\n{end}"
            f"Put that right. {_OR_NAME_ONE}"
        )


@contextmanager
def private_folder(
    owner: struct_passwd | None = None, under: str | None = None
) -> Iterator[Folder]:
    """A folder that only its owner can enter, and that is removed however this process ends."""
    path = Path(tempfile.mkdtemp(prefix="layout-", dir=under or _temporary_files(owner)))
    remover = subprocess.Popen(
        ["/bin/sh", "-c", _REMOVER, "sh", path],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
        start_new_session=True,
    )
    try:
        if owner:
            os.chown(path, owner.pw_uid, owner.pw_gid)
        assert remover.stdin is not None
        yield Folder(path, owner, remover.stdin)
    finally:
        remover.communicate(b"\n")


def _temporary_files(owner: struct_passwd | None) -> str:
    """The usual folder for them, if a server can work there."""
    usual = Path(tempfile.gettempdir()).resolve()
    is_open = all(each.stat().st_mode & stat.S_IXOTH for each in (usual, *usual.parents))
    is_fit = _PLAIN_PATH.fullmatch(str(usual)) and (is_open or not owner)
    return str(usual) if is_fit else "/tmp"


def instead_of_root(*names: str) -> struct_passwd | None:
    """If this process is root's, the first of these users that there is."""
    if os.geteuid() != 0:
        return None
    import pwd  # Windows has none

    for name in names:
        with suppress(KeyError):
            return pwd.getpwnam(name)
    raise NoScratchError(
        f"a throwaway server cannot run as root, and there is no user {' or '.join(names)}. "
        f"Run this as another user. {_OR_NAME_ONE}"
    )


def search_path(*patterns: str) -> list[str]:
    """PATH, conda's folder, and then the folders that match each pattern, the newest first."""
    folders = os.get_exec_path()
    if conda := os.environ.get("CONDA_PREFIX"):
        folders.append(f"{conda}/bin")
    for pattern in patterns:
        folders += sorted(glob.glob(pattern), key=_version, reverse=True)
    return folders


def _version(folder: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", folder)]


def programs_named(names: Sequence[str], folders: Sequence[str | Path]) -> Iterator[Path]:
    """Where each really is, since the programs that belong to it are there."""
    for folder in folders:
        for name in names:
            if found := shutil.which(name, path=folder):
                yield Path(found).resolve()


def require(engine: Engine, installed: Iterator[Path], packages: str) -> Path:
    """The first of the installed servers. Raises unless there is one, and a driver for it."""
    need = f"these statements need a {engine.title} server"
    if os.name != "posix":
        raise NoScratchError(
            f"{need}, which cannot be started on Windows. Run this in WSL. {_OR_NAME_ONE}"
        )
    try:
        drivers.opener(engine.name)
    except WrongStoreError as error:
        raise NoScratchError(str(error)) from None
    if program := next(installed, None):
        return program
    raise NoScratchError(
        f"{need}, and none is installed. Install one ({packages}), and it will be started "
        f"whenever it is needed. {_OR_NAME_ONE}"
    )
