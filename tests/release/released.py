"""A released package, taken from git and run in a process of its own."""

import os
import pickle
import subprocess
import sys
import tarfile
from io import BytesIO

from tests.support.stores import ROOT

_CALL = """
import os, pickle, sys, layout
assert os.path.samefile(layout.__path__[0], "layout"), "this is not the released package"
function, arguments = pickle.load(sys.stdin.buffer)
pickle.dump(function(*arguments), sys.stdout.buffer)
"""


class NoReleaseError(Exception):
    pass


class Release:
    def __init__(self, commit, folder):
        command = ["git", "-C", ROOT, "archive", commit, "layout"]
        try:
            archive = subprocess.run(command, capture_output=True, check=True).stdout
        except (OSError, subprocess.CalledProcessError) as error:
            raise NoReleaseError(f"git cannot give the release, commit {commit}") from error
        with tarfile.open(fileobj=BytesIO(archive)) as tar:
            for member in filter(tarfile.TarInfo.isfile, tar):
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(tar.extractfile(member).read())
        self._folder = folder

    def call(self, function, *arguments):
        """Call a module's function where `import layout` gives the release."""
        return pickle.loads(self._python("-c", _CALL, stdin=pickle.dumps((function, arguments))))

    def cli(self, *arguments):
        return self._python("-m", "layout", *map(str, arguments)).decode()

    def _python(self, *arguments, stdin=None):
        path = os.pathsep.join(map(str, [self._folder, ROOT]))
        done = subprocess.run(
            [sys.executable, *arguments],
            input=stdin,
            capture_output=True,
            cwd=self._folder,
            env={**os.environ, "PYTHONPATH": path},
            timeout=120,
        )
        assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
        return done.stdout
