"""Options and arguments that several commands share."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

import click

from layout.engines.base import Options, Setup
from layout.model.errors import InvalidLayoutError
from layout.model.ownership import is_pattern
from layout.store.scratches import VARIABLE, Scratches, urls_in

Command = Callable[..., None]

_path = click.option(
    "-l",
    "--layout",
    "path",
    type=click.Path(readable=False),
    help="The statements: a folder, a file, or MODULE:NAME for a Layout or SQLAlchemy's models.  "
    "[default: [tool.layout] statements in pyproject.toml, else ./statements]",
)
_prefix = click.option(
    "--prefix", metavar="PREFIX", help="Use the layout under this prefix, and not its manifest's."
)


def layout_path(command: Command) -> Command:
    return _path(_prefix(command))


glob_patterns = click.option(
    "--glob",
    "patterns",
    multiple=True,
    metavar="PATTERN",
    help="Which files of a folder are stores; ** looks in subfolders.  "
    "[default: *.db, *.sqlite and *.sqlite3 at any depth]",
)
snapshots_folder = click.option(
    "--snapshots",
    type=click.Path(file_okay=False),
    help="The folder of frozen versions.  [default: the manifest's, else ../snapshots from it]",
)
backup_path = click.option(
    "--backup",
    type=click.Path(readable=False),
    help="Before anything changes, copy the store to this new file, or into this folder.",
)


def _note_folder(context: click.Context, _: object, jobs: int) -> int:
    with suppress(OSError):  # it has been deleted
        context.meta[__name__] = os.getcwd()
    return jobs


def first_folder() -> str:
    """Where a command with --jobs began. Importing the application may lead elsewhere."""
    return str(click.get_current_context().meta.get(__name__, os.curdir))


jobs = click.option(
    "--jobs",
    type=click.IntRange(min=1),
    default=1,
    callback=_note_folder,
    metavar="N",
    help="Work on this many stores at a time, each in a process of its own.",
)


def require_room(backup: str | None, stores: int) -> None:
    if backup is not None and stores > 1 and not os.path.isdir(backup):
        raise click.UsageError("With several stores, --backup must name a folder that exists.")


def formats(*names: str) -> Callable[[Command], Command]:
    choice = click.Choice(["text", *names])
    return click.option("--format", "style", type=choice, default="text", help="How to print.")


def many_stores(command: Command) -> Command:
    stores = click.argument(
        "stores", nargs=-1, required=True, metavar="STORE...", type=click.Path(readable=False)
    )
    return stores(glob_patterns(command))


def connecting(command: Command) -> Command:
    """Add the options for reaching a store, and pass them on as one value, `options`."""

    @wraps(command)
    def with_scratch(scratch: str | None, options: Options, **arguments: Any) -> None:
        if scratch == os.environ.get(VARIABLE) and len(urls_in(scratch or "")) > 1:
            scratch = None  # they are for `plan` and `snapshot`
        command(options=options._replace(scratch=scratch), **arguments)

    scratch = click.option(
        "--scratch",
        metavar="URL",
        envvar=VARIABLE,
        show_envvar=True,
        help="A server on which PostgreSQL or MySQL statements may be tried out.",
    )
    return _with_options(with_scratch, scratch)


def authoring(command: Command) -> Command:
    """As `connecting`, but with a scratch server for each engine, passed on as `scratches`."""

    @wraps(command)
    def with_scratches(scratch: tuple[str, ...], options: Options, **arguments: Any) -> None:
        urls = scratch or urls_in(os.environ.get(VARIABLE, ""))
        with Scratches([url for url in urls if url]) as scratches:
            command(options=one_schema(options), scratches=scratches, **arguments)

    scratch = click.option(
        "--scratch",
        metavar="URL",
        multiple=True,
        help="A server on which statements may be tried out, one for each engine.  "
        f"[default: {VARIABLE}, else a throwaway server]",
    )
    return _with_options(with_scratches, scratch)


def _with_options(command: Command, scratch: Callable[[Command], Command]) -> Command:
    @click.option(
        "--timeout",
        type=click.FloatRange(min=0),
        default=5.0,
        show_default=True,
        metavar="SECONDS",
        help="The longest wait for a lock.",
    )
    @click.option(
        "--load-extension",
        "extensions",
        multiple=True,
        metavar="PATH",
        help="Load a SQLite extension into each connection.",
    )
    @click.option("--setup", metavar="MODULE:FUNCTION", help="Call this with each connection.")
    @scratch
    @click.option(
        "--schema",
        metavar="NAME",
        help="The PostgreSQL schema that holds the store. With * or ?, each one that matches.",
    )
    @wraps(command)
    def with_options(
        timeout: float,
        extensions: tuple[str, ...],
        setup: str | None,
        schema: str | None,
        **arguments: Any,
    ) -> None:
        prepare = _Setup(extensions, setup) if extensions or setup else None
        command(options=Options(timeout, prepare, schema=schema), **arguments)

    return with_options


def one_schema(options: Options) -> Options:
    if is_pattern(options.schema):
        raise click.UsageError("This command takes one schema, so --schema cannot be a pattern.")
    return options


class _Setup:
    """What --load-extension and --setup do to each connection."""

    def __init__(self, extensions: tuple[str, ...], reference: str | None) -> None:
        self._extensions, self._reference = extensions, reference
        self._function = _imported(reference) if reference else None

    def __call__(self, connection: Any) -> None:
        if self._extensions:
            _load_extensions(connection, self._extensions)
        if self._function:
            self._function(connection)

    def __reduce__(self) -> tuple[object, ...]:
        return _Setup, (self._extensions, self._reference)  # a worker imports it for itself


def _imported(reference: str) -> Setup:
    from pkgutil import resolve_name  # few commands have --setup

    sys.path.append(os.getcwd())
    try:
        function: Setup = resolve_name(reference)
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidLayoutError(f"--setup {reference}: {error}") from None

    def setup(connection: Any) -> None:
        try:
            function(connection)
        except Exception as error:
            if isinstance(error, connection.Error):  # the store's fault, such as a wrong key
                raise
            raise InvalidLayoutError(f"--setup {reference}: {error!r}") from error

    return setup


def _load_extensions(connection: Any, extensions: tuple[str, ...]) -> None:
    if not hasattr(connection, "enable_load_extension"):
        raise InvalidLayoutError(
            "--load-extension needs a SQLite store, and a Python whose sqlite3 module was built "
            "to load extensions"
        )
    connection.enable_load_extension(True)
    for extension in extensions:
        try:
            connection.load_extension(
                os.path.abspath(extension) if os.path.exists(extension) else extension
            )
        except connection.Error as error:
            raise InvalidLayoutError(f"--load-extension {extension}: {error}") from None
    connection.enable_load_extension(False)
