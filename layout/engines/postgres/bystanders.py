"""What a database held before an initialisation, which must not harm any of it."""

from layout.engines.postgres.facts import Fact, read_facts
from layout.engines.postgres.objects import grouped
from layout.engines.postgres.session import Session

# Each relation's file, which TRUNCATE replaces; its columns; and the rows that this session has
# updated or deleted.
_RELATIONS = """
SELECT c.oid::bigint, format('%I.%I', nspname, relname), relfilenode::bigint, relnatts,
       pg_stat_get_xact_tuples_updated(c.oid) + pg_stat_get_xact_tuples_deleted(c.oid)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm') AND nspname !~ '^pg_'
"""
_LOCKED = """
SELECT relation::bigint FROM pg_catalog.pg_locks
WHERE pid = pg_backend_pid() AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
"""


class Bystanders:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._objects = grouped(read_facts(session))
        self._relations = set(session.run(_RELATIONS))

    def newcomers(self) -> list[Fact]:
        return [f for f in read_facts(self._session) if (f.type, f.key) not in self._objects]

    def harmed(self) -> str | None:
        """Something that this session has changed since, in words."""
        session = self._session
        now = grouped(read_facts(session)) if self._objects else {}
        for (kind, key), facts in self._objects.items():
            if now.get((kind, key)) != facts:
                return f"{kind} {key}"
        changed = self._relations - set(session.run(_RELATIONS))
        ours = {oid for (oid,) in session.run(_LOCKED)} if changed else set()
        return min((f"table {name}" for oid, name, *_ in changed if oid in ours), default=None)
