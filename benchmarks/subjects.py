"""The stores that are measured, and what they are measured against."""

import re
import sqlite3
import warnings
from functools import cache
from pathlib import Path

import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from benchmarks.measure import Work
from layout import Layout, ensure_layout
from layout.sql import tokenizer
from tests.support.generated import generated_statements

FLOOR = """
import sqlite3, sys
for path in sys.argv[1:]:
    connection = sqlite3.connect(path)
    connection.execute("SELECT * FROM sqlite_master").fetchall()
    connection.close()
"""


def floor(store: Path) -> None:
    connection = sqlite3.connect(store)
    connection.execute("SELECT * FROM sqlite_master").fetchall()
    connection.close()


@cache
def subject(folder: Path, objects: int) -> tuple[Path, Path]:
    """A folder of statements, and a store that was made from it."""
    statements = saved(folder / f"statements{objects}", generated_statements(objects))
    ensure_layout(store := folder / f"{objects}.db", Layout.load(statements))
    return statements, store


def saved(folder: Path, sql: str) -> Path:
    folder.mkdir()
    (folder / "schema.sql").write_text(sql)
    (folder / "layout.toml").write_text('name = "main"\nversion = 1\n')
    return folder


def respelled(sql: str) -> str:
    """Every keyword in lower case, and every table's name in quotes."""
    return re.sub(r"\b(?:owners|items)_\d+\b", lambda name: f'"{name[0]}"', sql.lower())


def first_open(store: Path | str, sql: str) -> None:
    """With nothing kept from an earlier repeat, not even the words that were tokenized."""
    tokenizer._sqlite_piece.cache_clear()
    ensure_layout(store, Layout(sql))


def alembic(url: str, pool: type = sqlalchemy.NullPool) -> Work:
    """Alembic's comparison, by default on a new connection. Its models are made beforehand."""
    engine = sqlalchemy.create_engine(url, poolclass=pool)
    models = sqlalchemy.MetaData()
    models.reflect(engine)

    def compare() -> None:
        with engine.connect() as connection, warnings.catch_warnings(action="ignore"):
            compare_metadata(MigrationContext.configure(connection), models)

    return compare
