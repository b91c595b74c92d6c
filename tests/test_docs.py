"""The manual's examples run, and its reference is complete.

A page's blocks run in order, in one folder. A block marked `file=PATH` is saved there, a python
block is executed, and a console block's commands must print what follows them (`...` is anything).
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import layout
from layout.commands.group import group
from layout.source.manifest import _KEYS
from tests.servers import find_program
from tests.support.stores import ROOT, query, write_files

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?ms)^```(\w+)(?: file=(\S+))?\n(.*?)^```")


def run_console(transcript):
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
    for command, expected in re.findall(r"(?ms)^\$ (.*?)\n(.*?)(?=^\$ |\Z)", transcript):
        if "sqlite3 " in command:
            find_program("sqlite3", os.get_exec_path(), "the sqlite3 shell")
        environment = {**os.environ, "PATH": path}
        shown = subprocess.run(
            f"{command} 2>&1", shell=True, env=environment, stdout=subprocess.PIPE, text=True
        )
        pattern = ".*".join(re.escape(piece.strip("\n")) for piece in expected.strip().split("..."))
        assert re.fullmatch(pattern, shown.stdout.strip(), re.DOTALL), (
            f"$ {command}\n{shown.stdout}"
        )


def run_page(page):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    if not any(re.fullmatch(r"statements/[^/]*\.sql", file) for _, file, _ in blocks):
        for name in "statements", "snapshots":
            shutil.copytree(ROOT / name, name)
    namespace = {}
    for language, file, text in blocks:
        if file:
            write_files(Path.cwd(), {file: text})
        elif language == "python":
            exec(compile(text, str(page), "exec"), namespace)
        elif language == "console":
            run_console(text)
    return namespace


@pytest.mark.parametrize("page", PAGES[1:], ids=lambda page: page.name)
def test_the_examples_do_what_the_page_says(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)
    assert page.name in PAGES[0].read_text("utf-8"), "the README must list every page"


def test_the_readmes_adapter_stores_an_account(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    accounts = run_page(PAGES[0])["Accounts"]("new.db")
    accounts.add("first")
    accounts.db.close()
    assert query("new.db", "SELECT handle FROM accounts") == [("first",)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w/.-]+\.md)#?([\w-]*)\)", page.read_text("utf-8")):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / file).read_text("utf-8"))
        assert anchor in ["", *(h.lower().replace("`", "").replace(" ", "-") for h in headings)]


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
