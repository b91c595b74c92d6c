"""Stand-ins for an application's collations, functions and modules. For scratch databases only."""

from layout.engines.sqlite.catalog.virtual import VirtualTable
from layout.engines.sqlite.session import SqliteSession
from layout.model.text import fold
from layout.sql.head import sqlite_head
from layout.sql.skim import quote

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

    def __init__(self, db: SqliteSession) -> None:
        self._connection = db.connection
        self.needs: list[tuple[str, str]] = []
        self.tables: dict[str, str] = {}  # by key, the real statement from USING on

    def run(self, sql: str) -> None:
        while True:
            try:
                for _ in self._connection.execute(sql):
                    pass
                return
            except self._connection.Error as error:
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
                    self._connection.define_collation(need[1], lambda a, b: (a > b) - (a < b))
                else:
                    self._connection.define_function(need[1], _nothing)
                self.needs.append(need)

    def _plain_table(self, table: VirtualTable, sql: str) -> str:
        self.tables[fold(table.name)] = sql[sqlite_head(sql).name.end :]
        columns = dict.fromkeys(map(fold, [*table.columns, table.name, "rank"]))
        return f"CREATE TABLE {quote(table.name)}({', '.join(map(quote, columns))})"


def _nothing(*_: object) -> None:
    return None
