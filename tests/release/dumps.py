"""Saving and restoring stores with each engine's own programs, not with the package."""

import re
import shutil
import sqlite3
import subprocess
from functools import partial

from tests.servers import Site, find_program

_PROGRAMS = {"mysql": ("mysql", "mysqldump"), "mariadb": ("mariadb", "mariadb-dump")}
# pg_dump leaves out the invalid index of a concurrent build that was cut short.
_INVALID_INDEXES = """
SELECT format(
    E'%s;\\nUPDATE pg_catalog.pg_index SET indisvalid = false WHERE indexrelid = %L::regclass;\\n',
    pg_get_indexdef(indexrelid), indexrelid::regclass
) FROM pg_index WHERE NOT indisvalid
"""


def sqlite_site(path):
    return Site("sqlite", f"sqlite:///{path}", None, partial(sqlite3.connect, path))


def file_of(stores, flavour, kind):
    if flavour == "sqlite":
        return stores / "sqlite" / f"{kind}.db"
    return stores / flavour.removesuffix("18") / f"{kind}.sql"


def save(server, site, file):
    if site.engine == "sqlite":
        shutil.copyfile(_path(site), file)
    elif site.engine == "postgres":
        text = server.client("pg_dump", "--no-owner", "--encoding=UTF8", site.url)
        # An older psql does not know \restrict, whose key is random besides.
        text = re.sub(r"(?m)^(--( .*)?|\\(un)?restrict .*)\n", "", text)
        text += "".join(sql for (sql,) in site.run("SET search_path = ''", _INVALID_INDEXES))
        file.write_bytes(re.sub(r";\n{3,}", ";\n\n", text).strip().encode() + b"\n")
    else:
        options = ["--routines", "--events", "--hex-blob"]
        options += ["--skip-comments", "--skip-add-locks", "--skip-disable-keys"]
        file.write_bytes(_mysql(server, _PROGRAMS[server.flavour][1], site, *options))


def restore(server, site, file):
    if site.engine == "sqlite":
        shutil.copyfile(file, _path(site))
    elif site.engine == "postgres":
        server.client("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", f"--file={file}", site.url)
    else:
        # A dump of one database leaves out its defaults, which the statements had set.
        site.run("ALTER DATABASE CHARACTER SET utf8mb4 COLLATE utf8mb4_bin")
        client = _PROGRAMS[server.flavour][0]
        _mysql(server, client, site, "--comments", stdin=file.read_bytes())


def _path(site):
    return site.url.removeprefix("sqlite:///")


def _mysql(server, name, site, *options, stdin=None):
    program = find_program(name, [server.programs, server.programs.parent / "bin"], name)
    login = ["--no-defaults", f"--socket={server.socket}", "--user=root"]
    ((database,),) = site.run("SELECT DATABASE()")
    command = [program, *login, "--default-character-set=utf8mb4", *options, database]
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout
