"""A second connection, for what the first cannot do in the middle of its own work."""

from layout.engines.mysql.session import Dialled, MysqlSession, quote


class Beside(Dialled):
    """A second connection to a session's database."""

    def __init__(self, store: MysqlSession) -> None:
        super().__init__(store, store.options)
        self._store = store

    def _open(self) -> None:
        super()._open()
        self.database = self._store.database
        self.run(f"USE {quote(self.database)}")
