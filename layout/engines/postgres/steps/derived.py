"""What a store has computed with a function that a step replaces.

The server touches none of it, so an index would miss rows and accept duplicates. Whatever the step
has not rebuilt itself is rebuilt before its transaction commits.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from layout.engines.postgres.catalog.inspect import query_in
from layout.engines.postgres.scratch.execution import settle
from layout.engines.postgres.session import PostgresSession
from layout.engines.postgres.steps.code import Code
from layout.model.errors import UnfitRowsError
from layout.model.text import plural
from layout.sql.dialects import POSTGRES

# All that decides what each function returns.
_FUNCTIONS = """
SELECT oid::regprocedure::text, proname::text,
       concat_ws(' ', prolang, proisstrict, proconfig, probin, prosrc, to_jsonb(p) ->> 'prosqlbody')
FROM pg_catalog.pg_proc p WHERE oid >= 16384 AND prokind = 'f' AND (
    %(names)s::text ISNULL
    OR proname::text IN (SELECT json_array_elements_text(%(names)s::text::json)))
"""
_ASSIGNABLE = """SELECT quote_ident(attname) FROM pg_catalog.pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 AND attgenerated = '' AND attidentity <> 'a'"""
# What would act on the update of a table, or hide its rows: how to turn each off, and on again.
_IN_THE_WAY = """
SELECT format('DISABLE %%s %%I', kind, name),
       format('ENABLE %%s %%s %%I', CASE state WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END,
              kind, name)
FROM (SELECT 'TRIGGER', tgname, tgenabled FROM pg_catalog.pg_trigger
      WHERE tgrelid = %(table)s::regclass AND NOT tgisinternal
      UNION ALL SELECT 'RULE', rulename, ev_enabled FROM pg_catalog.pg_rewrite
      WHERE ev_class = %(table)s::regclass) s (kind, name, state) WHERE state <> 'D'
UNION ALL SELECT 'NO FORCE ROW LEVEL SECURITY', 'FORCE ROW LEVEL SECURITY'
FROM pg_catalog.pg_class WHERE oid = %(table)s::regclass AND relforcerowsecurity
"""


class _Use(NamedTuple):
    kind: str
    id: str  # another, once it has been rebuilt
    name: str  # this and the rest are as SQL has them
    host: str  # its table or domain
    root: int  # of that table
    expression: str  # that holds for each row in which it is right


class Derived:
    def __init__(self, session: PostgresSession) -> None:
        self._session = session
        self._before: dict[str, tuple[str, str]] = {}
        self._changed: set[str] = set()  # the names of functions, since the last commit
        self._stale: set[str] = set()

    def before(self, code: Code) -> None:
        self._before = self._functions(code) if _may_replace(code) else {}

    def after(self, code: Code) -> None:
        if not self._before:
            return
        now = self._functions(code)
        changed = {was[0] for signature, was in self._before.items() if now.get(signature) != was}
        self._changed |= changed
        for use in self._uses(changed):
            self._stale.add(use.id)
            if use.kind == "index":
                self._forget(use.name)

    def _forget(self, index: str) -> None:
        """A session keeps an index's expression with the old function inlined, and would rebuild
        it with that. A rename makes it read the expression again."""
        own = POSTGRES.tokens(index)[-1].text
        self._session.run(f"ALTER INDEX {index} RENAME TO _layout_stale")
        self._session.run(f"ALTER INDEX {index.removesuffix(own)}_layout_stale RENAME TO {own}")

    def _functions(self, code: Code) -> dict[str, tuple[str, str]]:
        names = None if code.names is None else json.dumps(sorted(code.names))
        rows = self._session.run(_FUNCTIONS, {"names": names})
        return {signature: (name, text) for signature, name, text in rows}

    def _uses(self, functions: set[str]) -> list[_Use]:
        if not functions:
            return []
        return [
            _Use(*row) for row in self._session.run(query_in("uses"), [json.dumps([*functions])])
        ]

    def rebuild(self) -> Counter[int]:
        """Returns the rows that it has updated in each table."""
        session, updated = self._session, Counter[int]()
        uses = [use for use in self._uses(self._changed) if use.id in self._stale]
        for use in uses:
            try:
                updated[use.root] += self._rebuild(use)
            except session.Error as error:
                if session.is_outage(error):
                    raise
                raise _refusal(use, session.driver.words_of(error)) from None
        self._changed, self._stale = set(), set()
        return updated

    def _rebuild(self, use: _Use) -> int:
        session = self._session
        if use.kind == "index":
            session.run(f"REINDEX INDEX {use.name}")
        elif use.kind == "constraint of domain":
            session.run(f"ALTER DOMAIN {use.host} VALIDATE CONSTRAINT {use.name}")
        else:
            with self._undisturbed(use.host):
                rows = self._recompute(use) if use.kind == "column" else 0
                query = f"SELECT count(*) FROM ONLY {use.host} WHERE NOT ({use.expression})"
                if count := session.value(query):
                    raise _refusal(use, f"it would be wrong for {plural(count, 'row')}")
            return rows
        return 0

    def _recompute(self, use: _Use) -> int:
        """The server computes a column again only if the update names one that it is made from."""
        sources = self._session.run(_ASSIGNABLE, [use.host])
        named = {token.text for token in POSTGRES.tokens(use.expression)}
        kept = "".join(f", {name} = {name}" for (name,) in sources if name in named)
        update = (
            f"UPDATE ONLY {use.host} SET {use.name} = DEFAULT{kept} WHERE NOT ({use.expression})"
        )
        return self._session.connection.execute(update, ()).rowcount

    @contextmanager
    def _undisturbed(self, table: str) -> Iterator[None]:
        session = self._session
        switches = session.run(_IN_THE_WAY, {"table": table})
        settle(session)
        session.run(f"LOCK TABLE ONLY {table} IN SHARE ROW EXCLUSIVE MODE")
        for off, _ in switches:
            session.run(f"ALTER TABLE ONLY {table} {off}")
        yield
        settle(session)
        for _, on in switches:
            session.run(f"ALTER TABLE ONLY {table} {on}")


def _may_replace(code: Code) -> bool:
    return code.is_dynamic or (code.may_define and code.says("FUNCTION", "ROUTINE"))


def _refusal(use: _Use, why: str) -> UnfitRowsError:
    return UnfitRowsError(
        f"{use.kind} {use.name} of {use.host} uses a function that changes, and {why}"
    )
