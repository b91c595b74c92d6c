"""All the commands, under one name."""

import gc
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any, ClassVar

import click

from layout import __version__
from layout.commands.output import progress, reporting
from layout.model.urls import redacted

_HOMES = {
    "checking": ("check", "diff"),
    "changing": ("init", "adopt", "upgrade"),
    "describing": ("show", "dump", "export"),
    "freezing": ("snapshot",),
    "planning": ("plan", "repair"),
}


class _ByName(Mapping[str, click.Command]):
    """Imports a command when it is asked for, so that `check` does not pay for the planner."""

    _homes: ClassVar = {name: home for home, names in _HOMES.items() for name in names}

    def __getitem__(self, name: str) -> click.Command:
        command: click.Command = getattr(import_module(f"{__package__}.{self._homes[name]}"), name)
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(self._homes)

    def __len__(self) -> int:
        return len(self._homes)


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[__name__] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with reporting(), progress.running():
            try:
                return super().invoke(ctx)
            except click.UsageError as error:  # it quotes a word that is out of place
                message = error.format_message()
                for word in ctx.meta[__name__]:
                    if (shown := redacted(word)) != word:
                        message = message.replace(repr(word)[1:-1], shown).replace(word, shown)
                if message == error.format_message():
                    raise
                raise click.UsageError(message, error.ctx) from None


@click.group(
    "layout",
    cls=_Commands,
    commands=_ByName(),
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 compatible, 1 corrupt or different, 2 bad layout or usage, "
    "3 incompatible, 4 fresh, 5 unavailable.",
)
@click.version_option(__version__, prog_name="layout", message="%(prog)s %(version)s")
def group() -> None:
    """Check a database against an application's CREATE statements.

    A STORE is the path of a SQLite file, or a sqlite:///, postgresql://, mysql:// or d1:// URL.
    """
    progress.title = f"layout {click.get_current_context().invoked_subcommand}"


def main() -> None:
    gc.freeze()  # the modules stay to the end, so the collector need not search them
    gc.set_threshold(100_000)  # nor, again and again, the tokens and objects of a large schema
    group(prog_name="layout")
