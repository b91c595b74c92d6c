"""All the commands, under one name."""

from typing import Any

import click

from layout import __version__
from layout.commands import changing, checking, describing, freezing
from layout.commands.output import reporting


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with reporting():
            return super().invoke(ctx)


@click.group(
    "layout",
    cls=_Commands,
    commands=[*checking.COMMANDS, *changing.COMMANDS, *describing.COMMANDS, *freezing.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 compatible, 1 corrupt or different, 2 bad layout or usage, "
    "3 incompatible, 4 fresh, 5 unavailable.",
)
@click.version_option(__version__, prog_name="layout", message="%(prog)s %(version)s")
def group() -> None:
    """Check a database against an application's CREATE statements.

    A STORE is the path of a SQLite file, or a sqlite:///, postgresql:// or mysql:// URL.
    """
