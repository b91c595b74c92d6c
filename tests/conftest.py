import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from importlib import import_module

import pytest
from click.testing import CliRunner

from layout.commands.group import group


@pytest.fixture
def store(tmp_path):
    """A path with nothing at it."""
    return tmp_path / "app.db"


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run the command line in this process, in the test's own folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **keywords):
        words = list(map(str, arguments))
        return CliRunner().invoke(
            group, words, catch_exceptions=False, prog_name="layout", **keywords
        )

    return run


@pytest.fixture
def cli_process(tmp_path):
    """Run the command line as a process of its own, in the test's own folder."""

    def run(*arguments, **keywords):
        command = [sys.executable, "-m", "layout", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120, **keywords)

    return run


@pytest.fixture(scope="session")
def servers():
    """Give a running server by its flavour. Each starts when first asked for."""
    with ExitStack() as stack:

        @cache
        def server(flavour):
            engine = "postgres" if flavour.startswith("postgres") else "mysql"
            return stack.enter_context(import_module(f"tests.servers.{engine}").running(flavour))

        yield server
