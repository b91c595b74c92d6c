"""What SQLite itself can tell about a schema, by PRAGMAs and by trying it out."""

import re
from itertools import permutations

from tests.engines.sqlite.catalog.harness import built, outcome

VALUES = ["1", "2", "'a'", "'A'", "NULL", "0"]
ROWS = [*permutations(VALUES, 3)][::5] + [(value,) * 3 for value in VALUES]
PRAGMAS = [
    "SELECT type, lower(name), lower(tbl_name) FROM sqlite_master WHERE sql NOTNULL ORDER BY 1, 2",
    "SELECT lower(name), `notnull`, pk, hidden FROM pragma_table_xinfo('t')",
    "SELECT lower(`from`), lower(`table`), on_delete FROM pragma_foreign_key_list('t') ORDER BY 1",
    "SELECT `unique`, partial, origin FROM pragma_index_list('t') ORDER BY 1, 2, 3",
    "SELECT cid, `desc`, lower(coll) FROM pragma_index_xinfo('i')",
]
READS = ["SELECT * FROM t NOT INDEXED", "SELECT * FROM log", "SELECT r FROM v", "SELECT * FROM v"]


def observations(script):
    with built(script) as connection:
        connection.execute("PRAGMA foreign_keys = ON")
        columns = connection.execute("SELECT name FROM pragma_table_info('t')").fetchall()
        probes = [
            *PRAGMAS,
            "INSERT INTO p VALUES (0), (1), (2)",
            "INSERT INTO t DEFAULT VALUES",
            *(f"INSERT INTO t VALUES ({', '.join(row)})" for row in ROWS),
            *READS,
            *(f"UPDATE t SET [{column}] = 2 WHERE rowid = 2" for (column,) in columns),
            "DELETE FROM p WHERE id = 1",
            *READS,
        ]
        return [_without_wording(outcome(connection, sql)) for sql in probes]


def _without_wording(result):
    """A message quotes the statement as it was spelled, and names whichever check came first."""
    return "error" if re.match("error: (?!no$)", result, re.IGNORECASE) else result
