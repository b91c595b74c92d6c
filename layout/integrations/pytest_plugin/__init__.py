"""Fixtures for an application's tests. syrupy is imported only by the one that needs it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pytest

from layout import InvalidLayoutError, Layout, LayoutError, engines, ensure_layout
from layout.engines.base import Options, Setup
from layout.gate.verbs import frozen_version
from layout.source import engine_of
from layout.source.frozen import is_snapshot
from layout.source.project import default_path, named
from layout.store import at_home, engine_for
from layout.store.scratches import VARIABLE, Scratches, urls_in

_USUAL_DIRNAME = "__snapshots__"


@pytest.fixture
def project_layout(pytestconfig: pytest.Config) -> Layout:
    """The layout that the command line would use in pytest's root. Override it for another."""
    root = str(pytestconfig.rootpath)
    return named(default_path(root), root)


@pytest.fixture
def layout_engine() -> str | None:
    """Each of the project's `engines` in turn, and None if it has none. If you override
    `project_layout`, override this too, with those engines as its `params`."""
    return None


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "layout_engine" not in metafunc.fixturenames:
        return
    root = str(metafunc.config.rootpath)
    # The fixture reports a bad layout. A ValueError says that the test has its own engines.
    with suppress(LayoutError, ValueError, pytest.Collector.CollectError):
        if listed := named(default_path(root), root).engines:
            metafunc.parametrize("layout_engine", listed)


@pytest.fixture(scope="session")
def _layout_servers() -> Iterator[Callable[[], Scratches]]:
    """A test may set the variable for itself. Throwaway servers last for the session."""
    with ExitStack() as stack:
        for_variable = cache(lambda urls: stack.enter_context(Scratches(urls_in(urls))))
        yield lambda: for_variable(os.environ.get(VARIABLE, ""))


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
    layout_engine: str | None,
    layout_setup: Setup | None,
    _layout_servers: Callable[[], Scratches],
    pytestconfig: pytest.Config,
    tmp_path_factory: pytest.TempPathFactory,
) -> Iterator[Callable[[int], Any]]:
    """Call it with a frozen version for a new store of that version."""
    if project_layout.engines and not project_layout.engine:
        if layout_engine is None:
            raise InvalidLayoutError(
                f"{project_layout} has `engines`. Name it under [tool.layout] in pyproject.toml, "
                "or override the fixture layout_engine with them as its `params`."
            )
        project_layout = project_layout.for_engine(layout_engine)
    folder = _frozen_folder(project_layout, pytestconfig)
    located = project_layout.replace(snapshots=folder) if folder.is_dir() else project_layout

    def make(version: int) -> Path | str:
        is_current = version == project_layout.version
        layout = project_layout if is_current else frozen_version(located, version)
        engine = engines.named(layout.engine or engine_of(located, located.frozen_versions()))
        try:
            if "databases" not in engine.abilities:
                path = tmp_path_factory.mktemp("layout") / f"{version}.db"
                ensure_layout(path, layout, setup=layout_setup)
                return path
            own = project_layout.replace(engine=engine.name)
            options = at_home(own, _layout_servers().options_for(own, Options()))
            url = databases.enter_context(engine_for(own, options).databases.temporary(options))
            ensure_layout(url, layout, setup=layout_setup, schema=options.schema)
        except LayoutError as error:  # pytest prints frames' arguments, the URL among them
            raise error.with_traceback(None) from None
        return _in_schema(url, options.schema) if options.schema else url

    with ExitStack() as databases:
        yield make


def _in_schema(url: str, schema: str) -> str:
    name = schema.replace('"', '""').replace("\\", "\\\\").replace(" ", "\\ ")
    setting = quote(f'-csearch_path="{name}"')
    return f"{url}{'&' if '?' in url else '?'}options={setting}"


@pytest.fixture
def layout_snapshot(
    request: pytest.FixtureRequest,
    layout_setup: Setup | None,
    _layout_servers: Callable[[], Scratches],
) -> Any:
    """`assert LAYOUT == layout_snapshot` does what `layout snapshot --check` does."""
    try:
        snapshot = request.getfixturevalue("snapshot")
        from layout.integrations.pytest_plugin.freezing import LayoutSnapshot
    except (ImportError, pytest.FixtureLookupError):
        message = "layout_snapshot needs syrupy: pip install 'ensure-layout[pytest]'"
        raise pytest.fail.Exception(message, pytrace=False) from None
    folder_of = partial(_frozen_folder, config=request.config)
    return LayoutSnapshot(snapshot, folder_of, Options(setup=layout_setup), _layout_servers)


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
