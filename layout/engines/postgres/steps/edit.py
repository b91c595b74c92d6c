"""What upgrade steps may do to a PostgreSQL store."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from layout.drivers.connection import Parameters
from layout.engines.base import Rows
from layout.engines.postgres import errors
from layout.engines.postgres.catalog import definitions
from layout.engines.postgres.scratch import script
from layout.engines.postgres.scratch.execution import needs_settled_rows, settle, with_roles
from layout.engines.postgres.session import PostgresSession, quote
from layout.engines.postgres.statement import ends_transaction, may_name_roles, runs_code, spelled
from layout.engines.steps import edits
from layout.engines.steps.edits import Faults
from layout.model.catalog import Catalog, Object
from layout.model.errors import InconclusiveError, UpgradeError
from layout.model.text import fold
from layout.source.files import Script
from layout.sql.statement import Statement
from layout.sql.tokens import unquote

_WRITES = ("INSERT", "UPDATE", "DELETE", "MERGE")
_RELATIONS = ("table", "view", "index", "sequence", "type", "domain")
_KEY = """
SELECT ARRAY(
    SELECT attname::text FROM unnest(indkey::int2[]) WITH ORDINALITY k (number, place)
    JOIN pg_catalog.pg_attribute ON attrelid = indrelid AND attnum = number
    WHERE place <= indnkeyatts AND attnotnull ORDER BY place), indnkeyatts
FROM pg_catalog.pg_index
WHERE indrelid = %s::regclass AND indisunique AND indisvalid AND indpred IS NULL
ORDER BY indisprimary DESC, indnkeyatts, indexrelid
"""
# The names, as messages give them, of what is called like one of these parts of a name.
_SPELLED = """
SELECT unnest(ARRAY[name, name || '.' || attname, name || '.' || polname])
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
LEFT JOIN pg_catalog.pg_attribute ON attrelid = c.oid AND attnum > 0
LEFT JOIN pg_catalog.pg_policy ON polrelid = c.oid,
LATERAL (SELECT CASE WHEN nspname = %s THEN '' ELSE nspname || '.' END || relname) s (name)
WHERE lower(relname) IN (SELECT lower(json_array_elements_text(%s::text::json)))
"""
# The name of a custom setting that is set. Python and the server read this alike.
_CUSTOM = r"""(?i)(?:set\s+(?:session\s+)?|set_config\s*\(\s*')("?\w+"?\.[\w."]+)"""
_SET_BY_ROUTINES = """
SELECT DISTINCT replace((regexp_matches(prosrc, %s, 'g'))[1], '"', '') FROM pg_catalog.pg_proc
WHERE oid >= 16384 AND prosrc ~* 'set'
"""
_SET_CONFIG = r"select (pg_catalog \. )?set_config \([^()]*\)"
_ALSO_DEFINE = ("GRANT", "REVOKE", "COMMENT", "REINDEX")
_MARK = 'needs the line `-- transaction: none`, or in Python `transaction = "none"`'
_HINTS = {
    errors.IN_TRANSACTION: f"The step {_MARK}.",
    errors.NEW_ENUM_VALUE: f"The step that adds the value {_MARK}.",
}


class Edits(edits.Edits):
    finds_violations = True
    session: PostgresSession

    def __init__(self, session: PostgresSession) -> None:
        super().__init__(session)
        self._has_written = False  # since the deferred checks were last made
        self._is_online = self._was_online = False

    def ends_transaction(self, statement: Statement) -> bool:
        return ends_transaction(statement)

    def is_setting(self, statement: Statement) -> bool:
        return statement.verb in ("SET", "RESET") and statement.head.words[:1] != ("CONSTRAINTS",)

    def only_sets(self, statement: Statement) -> bool:
        return bool(re.fullmatch(_SET_CONFIG, spelled(statement)))

    def defines(self, statement: Statement) -> bool:
        return super().defines(statement) or statement.verb in _ALSO_DEFINE

    def key(self, table: str, part: str = "") -> str:
        return f"{table}.{part}" if part else table

    def keys_for(self, name: str) -> Collection[str]:
        """The server folds a name that has no quotes. Messages give names without them, so one
        that is spelled exactly like something in the store means only that."""
        parts = re.findall(r'"(?:[^"]|"")*"|[^.]+', name.strip("'`"))
        exact = [unquote(part) for part in parts]
        keys = {name, ".".join(exact)}
        folded = [unquote(part) if part[0] == '"' else fold(part) for part in parts]
        if folded != exact:
            taken = {
                found
                for (found,) in self.session.run(_SPELLED, [self.session.schema, json.dumps(exact)])
            }
            starts = [".".join(exact[: n + 1]) in taken for n in range(len(exact))]
            kept = max((n + 1 for n, is_taken in enumerate(starts) if is_taken), default=0)
            keys.add(".".join([*exact[:kept], *folded[kept:]]))
        home = f"{self.session.home}."
        return keys | {key.removeprefix(home) for key in keys}

    @contextmanager
    def scope(self, is_online: bool) -> Iterator[None]:
        self._is_online = is_online
        self._was_online |= is_online
        self.session.settings.follow(
            name for (name,) in self.session.run(_SET_BY_ROUTINES, [_CUSTOM])
        )
        try:
            with self.session.settings.keeping():
                yield
        finally:
            self.settings = {}

    @contextmanager
    def _noting_settings(self, statement: Statement) -> Iterator[None]:
        """Each of an online step's transactions starts with the connection's own."""
        may_set = (
            statement.verb in ("SET", "RESET", "DO", "CALL") or "SET_CONFIG" in statement.words
        )
        if not (self._is_online and may_set):
            yield
            return
        before = self.session.settings.current()
        yield
        now = self.session.settings.current()  # with those of a language that has just been loaded
        self.settings = {**self.settings, **{n: now[n] for n in before if now[n] != before[n]}}

    def admitted(self, statement: Statement) -> Statement:
        return script.made_local(statement)

    def require_usable(self) -> None:
        if self.session.connection.state == "failed":
            raise UpgradeError(
                "the step went on after a statement failed, which PostgreSQL only allows "
                "after ROLLBACK TO a savepoint"
            )

    def creation(self, item: Object, catalog: Catalog) -> list[str]:
        """A table's defaults need its sequences, and OWNED BY needs the table."""
        owned = [each for each in catalog if each.type == "sequence" and each.table == item.key]
        parts = [definitions.creation(each.facts) for each in (*owned, item) if each.sql]
        later = (sql for part in reversed(parts) for sql in part.alterations)
        granted = (fact.text for fact in definitions.privileges_among(item.facts))
        return [*(part.create for part in parts), *later, *granted]

    def statements(self, step: Script) -> Iterator[Statement]:
        for statement in script.runnable(step, is_step=True):
            if statement.rows is not None:
                raise statement.invalid("a step cannot COPY FROM STDIN: use INSERT")
            yield statement

    def run(self, statement: Statement, parameters: Parameters) -> Rows:
        session = self.session
        if self._is_online and not session.is_store:  # nothing ever commits in a scratch area
            statement = script.at_once(statement)
        send = partial(session.connection.execute, self._sql_of(statement, parameters), parameters)
        if self._has_written and needs_settled_rows(statement):
            self._settle()
        self._has_written |= runs_code(statement)
        with self._hinting(), self._noting_settings(statement):
            if session.options.schema and statement.verb == "DROP" and statement.kind in _RELATIONS:
                with session.in_first_schema():
                    result = send()
            elif not session.is_store and may_name_roles(statement):
                result = with_roles(session, statement, send)
            else:
                result = send()
        return Rows(result.rows, result.rowcount if result.status.startswith(_WRITES) else -1)

    @contextmanager
    def _hinting(self) -> Iterator[None]:
        try:
            yield
        except self.session.Error as error:
            code, words = self.session.code_of(error), self.session.driver.words_of(error)
            if code == errors.NEW_ENUM_VALUE and self._was_online and not self.session.is_store:
                raise InconclusiveError(words) from None
            if code in _HINTS:
                raise UpgradeError(f"{words}. {_HINTS[code]}") from error
            raise

    def _settle(self) -> None:
        """If the checks fail now, a later statement may yet mend the rows."""
        self._has_written = False
        with self.session.unless(errors.VIOLATIONS), self.session.transaction(keep=True):
            settle(self.session)

    def run_many(self, statement: Statement, rows: Iterable[Parameters]) -> int:
        self._has_written = True
        return self.session.connection.execute_many(self._sql_of(statement), rows)

    def _sql_of(self, statement: Statement, parameters: Parameters = ()) -> str:
        session, names = self.session, re.findall(_CUSTOM, statement.sql)
        if "set_config" in statement.sql.lower():
            values = parameters.values() if isinstance(parameters, Mapping) else parameters
            names += (v for v in values if isinstance(v, str) and re.fullmatch(r"\w+(\.\w+)+", v))
        session.settings.follow(name.replace('"', "") for name in names)
        session.note(statement)
        return session.translated(statement.sql)

    def source_of(self, table: str) -> str:
        """A table of another schema is named as in messages: audit.log."""
        schema, _, name = table.partition(".")
        is_elsewhere = name and schema in self.session.extra_schemas
        return f"{quote(schema)}.{quote(name)}" if is_elsewhere else quote(table)

    def primary_key(self, table: str) -> list[tuple[str, str]] | None:
        name = self.source_of(table)
        name = f"{quote(self.session.schema)}.{name}" if name == quote(table) else name
        if self.session.value("SELECT to_regclass(%s) IS NULL", [name]):
            return None
        return [(column, "") for column in unique_key(self.session, name)]

    def violations(self, tables: Collection[str] | None, known: Collection[str] = ()) -> Faults:
        """The server keeps keys sound itself, except for the checks that it defers."""
        if tables is not None and not tables:
            return Counter()
        try:
            with self.session.transaction(keep=False):
                self.session.run("SET CONSTRAINTS ALL IMMEDIATE")
        except self.session.Error as error:
            if self.session.is_outage(error):
                raise
            return Counter([(self.session.driver.words_of(error), None)])
        return Counter()


def unique_key(session: PostgresSession, table: str) -> list[str]:
    return next((key for key, width in session.run(_KEY, [table]) if len(key) == width), [])
