"""Fixtures for an application's tests. syrupy is imported only by the one that needs it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

import pytest

from layout import InvalidLayoutError, Layout, LayoutError, engines, ensure_layout
from layout.engines import Engine
from layout.engines.base import Options, Setup
from layout.gate.verbs import frozen_version
from layout.source import engine_of
from layout.source.frozen import is_snapshot
from layout.source.project import default_path, named
from layout.store import engine_for

_USUAL_DIRNAME = "__snapshots__"


@pytest.fixture
def project_layout(pytestconfig: pytest.Config) -> Layout:
    """The layout that the command line would use in pytest's root. Override it for another."""
    root = str(pytestconfig.rootpath)
    return named(default_path(root), root)


@pytest.fixture
def layout_setup() -> Setup | None:
    """Override this to supply the collations, functions or extensions that the layout needs."""
    return None


@pytest.fixture
def layout_store(layout_store_at: Callable[[int], Any], project_layout: Layout) -> Any:
    """A newly initialised store of `project_layout`: a SQLite file's path, or a server's URL."""
    return layout_store_at(project_layout.version)


@pytest.fixture
def layout_store_at(
    project_layout: Layout,
    layout_setup: Setup | None,
    pytestconfig: pytest.Config,
    tmp_path_factory: pytest.TempPathFactory,
) -> Iterator[Callable[[int], Any]]:
    """Call it with a frozen version for a new store of that version."""
    folder = _frozen_folder(project_layout, pytestconfig)
    located = project_layout.replace(snapshots=folder) if folder.is_dir() else project_layout

    def make(version: int) -> Path | str:
        is_current = version == project_layout.version
        layout = project_layout if is_current else frozen_version(located, version)
        engine = engines.named(layout.engine or engine_of(located, located.frozen_versions()))
        store: Path | str
        try:
            if "databases" in engine.abilities:
                store = databases.enter_context(_new_database(layout, engine))
            else:
                store = tmp_path_factory.mktemp("layout") / f"{version}.db"
            ensure_layout(store, layout, setup=layout_setup)
        except LayoutError as error:  # pytest prints frames' arguments, the URL among them
            raise error.with_traceback(None) from None
        return store

    with ExitStack() as databases:
        yield make


def _new_database(layout: Layout, engine: Engine) -> AbstractContextManager[str]:
    if not (url := os.environ.get("LAYOUT_SCRATCH")):
        raise InvalidLayoutError(
            f"{layout} is for {engine.title}: set LAYOUT_SCRATCH to the URL of a server on "
            "which the tests may create databases"
        )
    options = Options(scratch=url)
    return engine_for(layout.replace(engine=engine.name), options).databases.temporary(options)


@pytest.fixture
def layout_snapshot(request: pytest.FixtureRequest, layout_setup: Setup | None) -> Any:
    """`assert LAYOUT == layout_snapshot` does what `layout snapshot --check` does."""
    try:
        snapshot = request.getfixturevalue("snapshot")
        from layout.integrations.pytest_plugin.freezing import LayoutSnapshot
    except (ImportError, pytest.FixtureLookupError):
        message = "layout_snapshot needs syrupy: pip install 'ensure-layout[pytest]'"
        raise pytest.fail.Exception(message, pytrace=False) from None
    options = Options(setup=layout_setup, scratch=os.environ.get("LAYOUT_SCRATCH"))
    return LayoutSnapshot(snapshot, lambda layout: _frozen_folder(layout, request.config), options)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """syrupy deletes whatever it does not know in its own folder."""
    dirname = getattr(config.option, "snapshot_dirname", None)
    if dirname in (None, _USUAL_DIRNAME):
        return
    for folder in {item.path.parent / dirname for item in items}:
        for file in filter(is_snapshot, folder.glob("**/v*.sql")):
            config.option.update_snapshots = False
            raise pytest.UsageError(
                f"--snapshot-dirname {dirname} takes in the frozen layout {file.resolve()}, "
                "which syrupy would delete as unused. Choose another folder."
            )


def _frozen_folder(layout: Layout, config: pytest.Config) -> Path:
    own = layout.snapshots
    return Path(own) if isinstance(own, os.PathLike) else config.rootpath / "snapshots"
