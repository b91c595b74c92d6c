"""What a transaction has really done to tables, against what its statements were expected to do.

A transaction can see its own work without a scan, whatever others write: its counters say which
tables it updated or deleted from, its locks which it changed, and a new file shows a TRUNCATE or a
rewrite. The counters include what a savepoint undid, which only leaves more to prove.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Iterator

from layout.engines.postgres.session import PostgresSession
from layout.engines.postgres.steps.relations import Relation, Relations
from layout.engines.steps.tables import Harm, Threat

# The counts may include earlier transactions, whose tables need not be locked now.
_COUNTS = """
SELECT json_build_array(
    current_setting('track_counts') = 'on',
    ARRAY(SELECT relation::bigint FROM pg_catalog.pg_locks
          WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'RowExclusiveLock'),
    ARRAY(SELECT json_build_array(oid::bigint, updated, deleted) FROM pg_catalog.pg_class, LATERAL (
              SELECT pg_stat_get_xact_tuples_updated(oid), pg_stat_get_xact_tuples_deleted(oid)
          ) s (updated, deleted)
          WHERE relkind = 'r' AND oid >= 16384 AND relpersistence <> 't'
            AND relname <> '_layout_header' AND updated + deleted > 0))::text
"""


class Accounts:
    """For one transaction. Each table goes by the id of its root."""

    def __init__(self, session: PostgresSession, relations: Relations) -> None:
        self._session, self.first = session, dict(relations.by_id)  # each as it was first seen
        self._new: set[int] = set()
        self._baseline: dict[int, tuple[int, int]] = {}
        self._baseline = self._read()[1]
        self.is_blind = False
        self.has_cascaded = False
        self.may_hide_ddl = False  # in a routine or a DO block
        # What the statements were expected to do
        self.updated: Counter[int] = Counter()  # rows, by a statement's own count
        self.updated_indirectly: set[int] = set()
        self.deleted: set[int] = set()
        self.altered: set[int] = set()
        self.dropped: set[int] = set()  # tables, and partitions that leave theirs
        self.dropped_columns: set[tuple[int, str]] = set()
        # What they did that was not expected
        self._lost: dict[int, set[int] | None] = {}  # the numbers of columns, or None for a table
        self._shed: set[int] = set()
        self._rewritten: set[int] = set()

    def _read(self) -> tuple[list[int], dict[int, tuple[int, int]]]:
        is_counting, written, rows = json.loads(self._session.value(_COUNTS))
        self._is_counting = is_counting
        counts = {}
        for id, updated, deleted in rows:
            before = self._baseline.get(id, (0, 0))
            counts[id] = updated - before[0], deleted - before[1]
        return written, counts

    def follow(self, before: Relations, after: Relations) -> None:
        """Take in what one statement has done to definitions, and forget what it was to do."""
        for id in after.by_id.keys() - self.first:
            self.first[id] = after.by_id[id]
            self._new.add(id)
        for old in before.by_id.values():
            if (new := after.by_id.get(old.id)) is not old:
                self._follow(old, new)
        self.altered, self.dropped_columns, self.may_hide_ddl = set(), set(), False

    def _follow(self, old: Relation, new: Relation | None) -> None:
        root = self.first[old.id].root
        is_expected = old.id in self.dropped or old.root in self.dropped
        if old.id != old.root and (new is None or new.root == new.id):
            self._shed |= set() if is_expected else {root}
        elif new is None:
            self._lost |= {} if is_expected or old.is_foreign else {root: None}
        else:
            if new.file != old.file and (self.may_hide_ddl or old.root not in self.altered):
                self._rewritten.add(root)
            if new.id == new.root and not old.is_foreign:
                gone = old.names.keys() - new.names
                gone = {n for n in gone if (old.id, old.names[n]) not in self.dropped_columns}
                if gone and (lost := self._lost.setdefault(root, set())) is not None:
                    lost |= gone

    def unforeseen(self, existed: Collection[int]) -> tuple[list[Threat], set[int]]:
        """Also returns the ids of the tables that were written although they are not followed."""
        written, counts = self._read()
        is_blind = self.is_blind or not self._is_counting
        updates, deleted = Counter[int](), self._shed | self._rewritten
        strangers = {id for id, both in counts.items() if any(both)} | {
            *(written if is_blind else ())
        }
        for id, relation in ((i, self.first[i]) for i in {*counts, *written} if i in self.first):
            updates[relation.root] += counts.get(id, (0, 0))[0]
            is_unseen = id in written and (is_blind or relation.is_foreign)
            if (counts.get(id, (0, 0))[1] or is_unseen) and relation.root not in self.deleted:
                deleted.add(relation.root)
        updated = {
            r
            for r, n in updates.items()
            if n > self.updated[r] and r not in self.updated_indirectly
        }
        threats = list(self._threats(updated, deleted))
        return threats, {id for id in strangers if id in existed and id not in self.first}

    def _threats(self, updated: set[int], deleted: set[int]) -> Iterator[Threat]:
        first = self.first
        for id in sorted(updated - self._new):
            yield Threat(Harm.UPDATE, first[id].table, first[id].table.stored)
        yield from (Threat(Harm.DELETE, first[id].table) for id in sorted(deleted - self._new))
        for id, numbers in self._lost.items():
            table = first[id].table
            columns = [name for n, name in first[id].names.items() if n in (numbers or ())]
            columns = [name for name in columns if name not in table.derived]
            if id not in self._new and (columns or numbers is None):
                harm = Harm.DROP_COLUMNS if columns else Harm.DROP
                yield Threat(Harm.CASCADE if self.has_cascaded else harm, table, columns)
        if self._new & {*updated, *deleted, *self._lost}:  # it may be the heir of a dropped table
            roots = (id for id in sorted(self.dropped - self._new) if first[id].root == id)
            yield from (Threat(Harm.DROP, first[id].table) for id in roots)
