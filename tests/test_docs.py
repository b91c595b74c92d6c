"""The manual's examples run, and its reference is complete.

A page's blocks run in order, in one folder. The words after a block's language say what is done:

- `file=PATH` saves the block there.
- Otherwise a python block is executed, and a console block's commands must print what follows them,
  in which `...` is anything. A sh block is run only if it is marked `run`.
- `postgres` or `mariadb` gives the rest of the page that server, with an empty database `app`.
- `signatures` lists functions, which must be as the block says.
"""

import inspect
import os
import re
import shutil
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pytest

import layout
from layout.commands.group import group
from layout.source.manifest import _KEYS
from tests.servers import find_program
from tests.support.stores import ROOT, write_files

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OTHERS = ["CHANGELOG.md", "CONTRIBUTING.md", "FORMATS.md", "benchmarks/README.md"]
BLOCK = re.compile(r"(?ms)^```(\w+)([^\n]*)\n(.*?)^```")


def run(command):
    if "sqlite3 " in command:
        find_program("sqlite3", os.get_exec_path(), "the sqlite3 shell")
    return subprocess.run(
        command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def run_console(transcript):
    for command, expected in re.findall(r"(?ms)^\$ (.*?)\n(.*?)(?=^\$ |\Z)", transcript):
        shown = run(command).stdout
        pattern = ".*".join(re.escape(piece.strip("\n")) for piece in expected.strip().split("..."))
        assert re.fullmatch(pattern, shown.strip(), re.DOTALL), f"$ {command}\n{shown}"


def check_signatures(text):
    for name, written in re.findall(r"(?ms)^([\w.]+)(\(.*?\))$", text):
        signature = inspect.signature(reduce(getattr, name.split("."), layout))
        bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        assert " ".join(written.split()) == str(inspect.Signature(bare)), name


def use_postgres(server, monkeypatch):
    for statement in "DROP DATABASE IF EXISTS app", "CREATE DATABASE app":
        server.administer(statement)
    monkeypatch.setenv("PGHOST", str(server.folder))
    monkeypatch.setenv("PGUSER", "postgres")


def use_mariadb(server, monkeypatch):
    server.run("DROP DATABASE IF EXISTS app", "CREATE DATABASE app")
    Path(".my.cnf").write_text(f"[client]\nuser = root\nsocket = {server.socket}\n")
    monkeypatch.setenv("HOME", os.getcwd())
    monkeypatch.setenv("STORE", server.url("app"))
    monkeypatch.setenv("LAYOUT_SCRATCH", server.url())


@pytest.mark.parametrize("page", [*PAGES, ROOT / "FORMATS.md"], ids=lambda page: page.name)
def test_the_examples_do_what_the_page_says(page, tmp_path, monkeypatch, servers):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    text = page.read_text("utf-8")
    if not re.search(r"file=statements/[^/]*\.sql", text):
        for name in "statements", "snapshots":
            shutil.copytree(ROOT / name, name)
    namespace, unused = {}, {"postgres": use_postgres, "mariadb": use_mariadb}
    for language, marks, block in BLOCK.findall(text):
        words = marks.split()
        for flavour in unused.keys() & words:
            unused.pop(flavour)(servers(flavour), monkeypatch)
        if file := re.search(r"file=(\S+)", marks):
            write_files(Path.cwd(), {file[1]: block})
        elif language == "python":
            exec(compile(block, str(page), "exec"), namespace)
        elif language == "console":
            run_console(block)
        elif "signatures" in words:
            check_signatures(block)
        elif "run" in words:
            done = run(f"set -e\n{block}")
            assert done.returncode == 0, done.stdout


def test_the_readme_lists_every_page():
    text = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in text] == []


@pytest.mark.parametrize("page", [*PAGES, *(ROOT / name for name in OTHERS)], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w/.-]+\.md)?#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
        anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
        assert anchor in ["", *anchors], f"{file}#{anchor}"


def test_every_command_option_name_and_key_is_documented():
    options = {
        o for c in group.commands.values() for p in c.params for o in p.opts if o[:2] == "--"
    }
    wanted = {
        "commands.md": {*options, *(f"layout {name}" for name in group.commands)},
        "python.md": {f"`{name}" for name in layout.__all__},
        "layouts.md": _KEYS.keys() - {"upgrades"},
    }
    for page, words in wanted.items():
        text = (ROOT / "docs" / page).read_text("utf-8")
        assert [word for word in words if word not in text] == []
