"""manage.py layout_diff"""

from __future__ import annotations

from argparse import ArgumentParser
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import BaseCommand, CommandError
from django.db import DEFAULT_DB_ALIAS, Error, connections
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from layout import Layout, LayoutError
from layout.commands.output import INVALID, UNAVAILABLE, exit_code
from layout.django.scratch import migrated
from layout.django.vendors import store_of
from layout.engines.base import Options
from layout.engines.program import Rendering
from layout.gate import dump
from layout.gate.verbs import judge_objects
from layout.model.bookkeeping import with_rows_to_keep
from layout.model.report import OF_STORE, blocking, describe
from layout.model.text import plural, printable
from layout.source import manifest
from layout.store import connect

# Django names every column that it reads or writes, and squashing migrations reorders them.
_TOLERATED = ["column-order"]
_WORDING = OF_STORE._replace(extra="is not in the migrations")
_CACHE = "django.core.cache.backends.db.DatabaseCache"


class Command(BaseCommand):  # type: ignore[misc]
    help = "Compare a database with what the migrations build in a throwaway one. Exits 1 on drift."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--database",
            default=DEFAULT_DB_ALIAS,
            choices=tuple(connections),
            help='The alias of the database. The default is "default".',
        )
        parser.add_argument(
            "--output",
            metavar="DIR",
            help="Compare nothing, but write what the migrations build as a layout in this folder.",
        )

    def handle(self, *, database: str, output: str | None, **_: Any) -> None:
        try:
            if output is None:
                self._compare(database)
            else:
                self._write(database, Path(output))
        except LayoutError as error:
            raise CommandError(str(error), returncode=exit_code(error)) from error
        except ImproperlyConfigured as error:
            raise CommandError(str(error), returncode=INVALID) from error
        except Error as error:
            problem = f'database "{database}": unavailable: {error}'
            raise CommandError(problem, returncode=UNAVAILABLE) from error

    def _compare(self, alias: str) -> None:
        with migrated(alias) as scratch:
            built, unmanaged = dump.dump(scratch, Options()), _unmanaged(scratch)
        layout = Layout(built.statements, ignore=unmanaged, tolerate=_TOLERATED)
        with connect(store_of(connections[alias]), layout, Options()) as db:
            db.expected.note_built(layout, Rendering(built.objects, db.session.version))
            report = judge_objects(db, layout)
        found = [difference._replace(location=None) for difference in report.differences]
        count = len(blocking(found))
        outcome = plural(count, "difference") if count else "no differences"
        summary = printable(f"{report.store}: {outcome} from the migrations")
        if found and not count:
            summary += " but tolerated ones"
        unchecked = [
            *report.unchecked,
            *(f"{name}, which no migration makes" for name in unmanaged),
        ]
        paragraphs = (
            summary,
            describe(found, _WORDING),
            "\n".join(printable(f"  not checked: {item}") for item in unchecked),
        )
        self.stdout.write("\n\n".join(filter(None, paragraphs)))
        if count:
            way_out = "Run any that are pending, or undo what was changed by hand."
            raise CommandError(f'database "{alias}" differs from the migrations. {way_out}')

    def _write(self, alias: str, folder: Path) -> None:
        with migrated(alias) as scratch:
            # With the time of this run in it, the file would change whenever it is written.
            moment = datetime(2000, 1, 1, tzinfo=UTC if settings.USE_TZ else None)
            if (recorder := MigrationRecorder(scratch)).has_table():
                recorder.migration_qs.update(applied=moment)
            built = dump.dump(scratch, Options())
            if (folder / dump.FILE_NAME).is_file():
                done = dump.refresh(scratch, Options(), folder)
            else:
                keys = manifest.lines({"tolerate": _TOLERATED, "ignore": _unmanaged(scratch)})
                built = built._replace(manifest=built.manifest + "".join(f"{k}\n" for k in keys))
                done = f"wrote {' and '.join(map(str, dump.save(built, folder)))}"
            self.stdout.write(done)
            kept = with_rows_to_keep(built.objects)
            tables = (o.name for o in built.objects if o.type == "table" and o not in kept)
            if seeded := [name for name in tables if _has_rows(scratch, name)]:
                self.stdout.write(
                    f"The migrations also put rows into {', '.join(seeded)}. "
                    "A store that `layout init` makes from this layout will not have them."
                )


def _unmanaged(scratch: Any) -> list[str]:
    """The tables that Django knows of and leaves to others, unless a migration has made them."""
    without_migrations = MigrationLoader(None).unmigrated_apps
    names = {
        options.db_table
        for options in (model._meta for model in apps.get_models(include_auto_created=True))
        if not options.proxy and (not options.managed or options.app_label in without_migrations)
    }
    names |= {each["LOCATION"] for each in settings.CACHES.values() if each["BACKEND"] == _CACHE}
    return sorted(names.difference(scratch.introspection.table_names(include_views=True)))


def _has_rows(connection: Any, table: str) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT 1 FROM {connection.ops.quote_name(table)} LIMIT 1")
        return cursor.fetchone() is not None
