"""Running the command as a process that a test can signal."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress


@contextmanager
def started(*words, **keywords):
    """The command, in a process group of its own."""
    command = [sys.executable, "-m", "layout", *words]
    keywords = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **keywords}
    with subprocess.Popen(command, process_group=0, **keywords) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for(process, *files):
    while not all(map(os.path.exists, files)):
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
