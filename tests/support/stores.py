"""Making and inspecting SQLite stores without the package's help."""

import sqlite3
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).parents[2]
STATEMENTS = ROOT / "statements"


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def query(path, sql, parameters=()):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(sql, parameters).fetchall()


def files_in(folder):
    """Every file's bytes, by relative name. Never call this while this process has a store open."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def write_files(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(folder)
