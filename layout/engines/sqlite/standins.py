"""Stand-ins for an application's collations, functions and modules. For scratch databases only."""

import sqlite3

from layout.engines.sqlite import lexical
from layout.engines.sqlite.virtual import VirtualTable
from layout.text import fold

_COMPLAINTS = {
    "no such collation sequence: ": "collation",
    "no such function: ": "function",
    "unknown function: ": "function",
    "no such module: ": "module",
    "no such tokenizer: ": "tokenizer",
    "unknown tokenizer: ": "tokenizer",
}


def lacking(error: BaseException) -> tuple[str, str] | None:
    """The kind and name of what the application must supply, if that is the complaint."""
    for complaint, kind in _COMPLAINTS.items():
        if name := str(error).partition(complaint)[2]:
            return kind, name.removesuffix("()")
    return None


def how_to_supply(needs: str) -> str:
    return (
        f"this needs {needs}, which SQLite does not have here. "
        "Supply it with setup=, --setup or --load-extension."
    )


class StandIns:
    """Runs statements on a scratch database, and makes up whatever they turn out to need."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.needs: list[tuple[str, str]] = []
        self.tables: dict[str, str] = {}  # by key, the real statement from USING on

    def run(self, sql: str) -> None:
        while True:
            try:
                for _ in self._connection.execute(sql):
                    pass
                return
            except sqlite3.OperationalError as error:
                need = lacking(error)
                if (
                    need
                    and need[0] in ("module", "tokenizer")
                    and (table := VirtualTable.read(sql))
                ):
                    sql = self._plain_table(table, sql)
                elif need is None or need in self.needs:
                    raise
                elif need[0] == "collation":
                    self._connection.create_collation(need[1], lambda a, b: (a > b) - (a < b))
                else:
                    self._connection.create_function(need[1], -1, _nothing, deterministic=True)
                self.needs.append(need)

    def _plain_table(self, table: VirtualTable, sql: str) -> str:
        self.tables[fold(table.name)] = sql[lexical.head(sql).end :]
        columns = dict.fromkeys(map(fold, [*table.columns, table.name, "rank"]))
        return f"CREATE TABLE {lexical.quote(table.name)}({', '.join(map(lexical.quote, columns))})"


def _nothing(*_: object) -> None:
    return None
