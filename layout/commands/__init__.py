"""The command line. It does nothing that a user of the library could not."""

import io
import sys
from typing import Any

import click

from layout import __version__
from layout.commands import changing, checking, describing, freezing
from layout.commands.output import exit_code, say
from layout.errors import LayoutError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        for stream in sys.stdout, sys.stderr:
            if isinstance(stream, io.TextIOWrapper):  # whatever the locale, a name can be shown
                stream.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except LayoutError as error:
            code = exit_code(error)
            say(f"error: {error}" if code == 2 else str(error), err=True)
            ctx.exit(code)
        except KeyboardInterrupt:
            say("interrupted", err=True)
            ctx.exit(130)  # click's 1 would read as "corrupt"


@click.group(
    cls=_Commands,
    commands=[*checking.COMMANDS, *changing.COMMANDS, *describing.COMMANDS, *freezing.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 compatible, 1 corrupt or different, 2 bad layout or usage, "
    "3 incompatible, 4 fresh, 5 unavailable.",
)
@click.version_option(__version__, prog_name="layout", message="%(prog)s %(version)s")
def main() -> None:
    """Check a database against an application's CREATE statements.

    A STORE is the path of a SQLite file, or a sqlite:///, postgresql:// or mysql:// URL.
    """
