"""Where a project keeps its layout when nobody says."""

from __future__ import annotations

import os
import re
import sys
from functools import reduce
from importlib import import_module

from layout.model.errors import InvalidLayoutError, LayoutError
from layout.model.text import suggestion
from layout.model.urls import is_connection_string, is_url
from layout.source import Layout, files, frozen, manifest, of_models

_REFERENCE = re.compile(r"\w+(?:\.\w+)*:\w+(?:\.\w+)*")


def load(path: str | None, prefix: str | None = None) -> Layout:
    """The layout at a path, or else the one of the project in the current folder."""
    reference = path or ""
    if path is None:
        path = default_path()
        if not (os.path.exists(path) or _is_reference(path)):
            raise InvalidLayoutError(f"{path}: no such folder. Name the statements with --layout.")
    if is_url(path) or is_connection_string(path):
        raise InvalidLayoutError("--layout takes the path of the statements, not a store's address")
    layout = named(path).replace(reference=reference)
    # The pytest plugin freezes a layout that has no folder of its own under the project's root.
    root = files.place("snapshots")
    if layout.snapshots is None and frozen.versions(root, layout.own_name):
        layout = layout.replace(snapshots=root)
    return layout if prefix is None else layout.with_prefix(prefix)


def named(name: str, root: str = "") -> Layout:
    """The layout at a path, or at a package.module:name that can be imported from the root."""
    if not _is_reference(name):
        return Layout.load(name)
    if (folder := os.path.abspath(root)) not in sys.path:
        sys.path.insert(0, folder)
    module_name, _, attributes = name.partition(":")
    try:
        module = import_module(module_name)
        found: object = reduce(getattr, attributes.split("."), module)
    except LayoutError:
        raise
    except (Exception, SystemExit) as error:  # importing runs the application's code
        problem = f"{type(error).__name__}: {error}"
        raise InvalidLayoutError(f"{name}: cannot be imported: {problem}") from error
    if isinstance(found, Layout):
        return found
    if not hasattr(getattr(found, "metadata", found), "create_all"):
        raise InvalidLayoutError(
            f"{name} is {found!r:.60}, not a Layout, or SQLAlchemy's MetaData or declarative base"
        )
    return of_models(found, vars(module), {})


def _is_reference(name: str) -> bool:
    return bool(_REFERENCE.fullmatch(name)) and not os.path.exists(name)


def default_path(root: str = "") -> str:
    """`[tool.layout] statements` in the root's pyproject.toml, or else its `statements` folder."""
    project = files.place(os.path.join(root, "pyproject.toml"))
    settings = _settings(project) if project.is_file() else {}
    if not isinstance(settings, dict):
        raise InvalidLayoutError(f"{project}: [tool.layout] must be a table")
    for key in settings.keys() - {"statements"}:
        hint = suggestion(key[:80], ["statements"])
        raise InvalidLayoutError(f'{project}: unknown key "{key:.80}" in [tool.layout]. {hint}')
    statements = settings.get("statements", "statements")
    if not isinstance(statements, str):
        raise InvalidLayoutError(f"{project}: `statements` in [tool.layout] must be a path")
    path = os.path.join(root, statements)
    return statements if _is_reference(statements) and not os.path.exists(path) else path


def _settings(project: files.Place) -> object:
    tools = manifest.read_toml(files.read_text(project), str(project)).get("tool")
    return tools.get("layout", {}) if isinstance(tools, dict) else {}
