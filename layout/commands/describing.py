"""The commands that describe: show a layout, dump a store."""

from __future__ import annotations

import json

import click

from layout import engines
from layout.commands import options as shared
from layout.commands.output import emit, say
from layout.engines.protocol import Options
from layout.source import project


@click.command()
@shared.layout_path
@shared.formats("json", "mermaid")
@shared.connecting
def show(path: str | None, style: str, options: Options) -> None:
    """Print the layout's catalog."""
    from layout.commands import pictures

    layout = project.load(path)
    with engines.scratch(layout, options) as db:
        catalog = db.catalog(layout)
    if style == "json":
        say(json.dumps(pictures.as_data(layout, catalog), indent=2))
    else:
        say(pictures.as_text(layout, catalog) if style == "text" else pictures.as_diagram(catalog))


@click.command()
@click.argument("store", type=click.Path(readable=False))
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False),
    help="Start a layout in this folder, with a manifest. Overwrites nothing.",
)
@shared.connecting
def dump(store: str, output: str | None, options: Options) -> None:
    """Print a store's CREATE statements, to start a layout from."""
    from pathlib import Path

    from layout import dump as dumping

    dumped = dumping.dump(store, options)
    if output is None:
        emit(dumped.statements)
    else:
        say(f"wrote {' and '.join(map(str, dumping.save(dumped, Path(output))))}")
        if not dumped.has_header:
            say(f"Next: `layout adopt STORE --layout {output}` adds the header to a store.")


COMMANDS = (show, dump)
