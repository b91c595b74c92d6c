# ruff: noqa: N999 (PyInstaller looks for this name)
"""Verbs, engines, drivers and sqlglot's dialects are imported by name, unseen by PyInstaller."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

# An application that uses one of these imports it itself.
_FRONTS = {"__main__", "commands", "django", "integrations"}

hiddenimports = [
    *collect_submodules("layout", lambda name: _FRONTS.isdisjoint(name.split(".")[1:2])),
    *collect_submodules("sqlglot.dialects"),
]
datas = collect_data_files("layout", includes=["**/*.sql"])
