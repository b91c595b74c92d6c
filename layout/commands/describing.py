"""The commands that describe: show or export a layout, dump a store."""

from __future__ import annotations

import json
from pathlib import Path

import click

from layout.commands import options as shared
from layout.commands import pictures
from layout.commands.output import emit, say
from layout.engines.base import Options
from layout.gate import dump as dumping
from layout.integrations.export import durable_object
from layout.model.bookkeeping import with_rows_to_keep
from layout.source import project
from layout.store import engine_for, scratch

_OUTLINE = "This is the outline as written. With --scratch URL, a server shows what it makes of it."


@click.command()
@shared.layout_path
@shared.formats("json", "mermaid")
@shared.connecting
def show(path: str | None, prefix: str | None, style: str, options: Options) -> None:
    """Print the layout's objects.

    A server's layout needs --scratch for that. Without it, this prints the outline as written.
    """
    layout = project.load(path, prefix)
    engine = engine_for(layout, shared.one_schema(options))
    is_outline = engine.is_server and not options.scratch
    note = _OUTLINE if is_outline else ""
    if is_outline:
        catalog = engine.script.program(layout.written_for(engine.name, ""), "").outline()
    else:
        with scratch(layout, options) as db:
            catalog = db.expected.catalog(layout)
    if style == "json":
        say(json.dumps({**pictures.as_data(layout, catalog), "outline": is_outline}, indent=2))
    elif style == "text":
        say(pictures.as_text(layout, catalog, note))
    else:
        say(pictures.as_diagram(catalog, note))


@click.command()
@shared.layout_path
@click.option(
    "--format",
    type=click.Choice(["durable-object"]),
    required=True,
    expose_value=False,
    help="What to print.",
)
def export(path: str | None, prefix: str | None) -> None:
    """Print a JavaScript module that guards a Cloudflare Durable Object."""
    emit(durable_object(project.load(path, prefix)))


@click.command()
@click.argument("store", type=click.Path(readable=False))
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False),
    help="Start a layout in this folder, with a manifest. Overwrites nothing.",
)
@click.option(
    "--refresh", is_flag=True, help="Rewrite that folder's schema.sql, and keep its other files."
)
@shared.connecting
def dump(store: str, output: str | None, refresh: bool, options: Options) -> None:
    """Print a store's CREATE statements, to start a layout from.

    The only rows that it keeps are those in which a migration tool notes what it has run.
    """
    shared.one_schema(options)
    if refresh and output is None:
        raise click.UsageError("--refresh needs --output DIR, the folder to refresh.")
    if refresh and output and Path(output, dumping.FILE_NAME).is_file():
        say(dumping.refresh(store, options, Path(output)))
        return
    dumped = dumping.dump(store, options)
    if output is None:
        emit(dumped.statements)
    else:
        say(f"wrote {' and '.join(map(str, dumping.save(dumped, Path(output))))}")
        if with_rows_to_keep(dumped.objects):
            say("A migration tool manages this store. require_layout() guards it without a header.")
        elif not dumped.has_header:
            say(f"Next: `layout adopt STORE --layout {output}` adds the header to a store.")
