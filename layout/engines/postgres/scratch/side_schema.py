"""A scratch schema beside a store's own, in a transaction that is rolled back.

A rollback does not undo the waits that a lock caused, nor a change to a sequence. So the statements
are kept from reaching the store at all, and those that cannot be are refused.
"""

from __future__ import annotations

import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from layout.engines.postgres import errors
from layout.engines.postgres import statement as statements
from layout.engines.postgres.catalog.definitions import DATABASE, PRIVILEGES
from layout.engines.postgres.scratch.qualifiers import column_qualifiers
from layout.engines.postgres.scratch.script import PostgresProgram
from layout.engines.postgres.session import PostgresSession, search_path
from layout.engines.postgres.statement import spelled
from layout.model.errors import NoScratchError
from layout.model.text import fold
from layout.sql.statement import Statement

_SCHEMAS = """
SELECT nspname::text, EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extnamespace = n.oid),
       EXISTS (SELECT FROM pg_catalog.pg_depend d
               WHERE refclassid = n.tableoid AND refobjid = n.oid
                 AND classid <> 'pg_catalog.pg_extension'::regclass
                 AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend
                                 WHERE (classid, objid, deptype) = (d.classid, d.objid, 'e')))
FROM pg_catalog.pg_namespace n WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
"""
# The types, functions and operator classes that extensions have put in a schema.
_PROVIDED = """
SELECT regexp_replace(names[cardinality(names)], '^.*\\.', '')
FROM pg_catalog.pg_depend d JOIN pg_catalog.pg_extension e ON e.oid = refobjid,
     pg_catalog.pg_identify_object_as_address(classid, objid, 0) a (type, names)
WHERE deptype = 'e' AND extnamespace = to_regnamespace(quote_ident(%s))
  AND classid <> 'pg_catalog.pg_class'::regclass
EXCEPT SELECT relname::text FROM pg_catalog.pg_class WHERE relkind <> 'c'
"""
_OBJECTS = """
WITH named AS (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname IN (%s, %s))
SELECT relname::text FROM pg_catalog.pg_class WHERE relnamespace IN (TABLE named)
UNION SELECT typname::text FROM pg_catalog.pg_type WHERE typnamespace IN (TABLE named)
UNION SELECT proname::text FROM pg_catalog.pg_proc WHERE pronamespace IN (TABLE named)
"""
# What stands before a name that may be being made.
_BEFORE_A_NEW_OBJECT = re.compile(
    r"(?i)\b(?:table|view|sequence|type|domain|exists|into|statistics|collation|conversion"
    r"|configuration|dictionary|parser|template|class|family)\s+$"
)
_OF_THE_DATABASE = re.compile(
    r"(?:create|alter|drop|comment on) (?:or replace )?(?:schema|database|role|user|group|cast"
    r"|event trigger|publication|subscription|server|foreign data|language|tablespace|owned)\b"
    r"|(?:alter|drop) extension |reassign |reindex |cluster\b|load |reset |alter .* set schema "
)
_ON_NO_MEMBER = re.compile(r" on (?:schema|database|foreign|lang\w+|large|parameter|tablespace) ")
_LOOKS_AROUND = re.compile(
    r"(?i)\b(?:information_schema|search_path|dblink\w*|pg_(?:class|type|proc|namespace|constraint"
    r"|attribute|trigger|enum|index|indexes|tables|views|matviews|sequences|policies|policy))\b"
)


class SideSchema(PostgresSession):
    """A session on its host's connection, whose schema is new and stands in for `home`."""

    def __init__(self, host: PostgresSession, home: str) -> None:
        super().__init__(host.driver, host.label, host.options._replace(schema=None))
        self.connection, self._home, self._hosts_path = host.connection, home, host.path
        self.path = [f"_layout_{secrets.token_hex(4)}"]
        self._spellings: dict[str, str] = {}
        self._declared: set[str] = set()

    @property
    def home(self) -> str:
        return self._home

    @contextmanager
    def opened(self) -> Iterator[PostgresSession]:
        with self.transaction(keep=False):
            schemas = self.run(_SCHEMAS)
            with_extensions = {name for name, has_extensions, _ in schemas if has_extensions}
            self._libraries = [name for name in self._hosts_path if name in with_extensions]
            self._others = [name for name, _, is_used in schemas if is_used and name != self.home]
            self._provided = {name for (name,) in self.run(_PROVIDED, [self.home])}
            try:
                self.run(f"CREATE SCHEMA {self.schema}")
            except self.Error as error:
                if self.code_of(error) not in (errors.DENIED, errors.READ_ONLY):
                    raise
                raise self._refusal(self.driver.words_of(error)) from None
            path = search_path(self.schema)
            self.configure({"search_path": path, "standard_conforming_strings": "on"})
            yield self

    def admit(self, program: PostgresProgram) -> None:
        if program.also:
            raise self._refusal("grants and changes of owner would reach the store")
        if others := program.extra_schemas(self.home) - {DATABASE, PRIVILEGES}:
            raise self._refusal(f'they put objects in schema "{min(others)}"')
        created = (s for s in program.statements if s.verb == "CREATE" and s.kind != "extension")
        self._declared = {statement.head.key for statement in created}
        self._provided -= self._declared
        runs_code = any(map(statements.runs_code, program.statements))
        for statement in program.statements:
            if (
                statements.is_about_privileges(statement)
                or statements.path_set_by(statement) is not None
            ):
                continue
            if statements.is_about_schema(statement, self.home) or statements.is_about_roles(
                statement
            ):
                continue
            if _OF_THE_DATABASE.match(spelled(statement)):
                raise self._refusal(f"{statement.location} acts on more than one schema")
            for other in self._others:
                if self._references(statement.sql, other):
                    raise self._refusal(f'{statement.location} names schema "{other}"')
            is_routine = statement.verb == "CREATE" and statement.kind in ("function", "procedure")
            is_code = statement.verb in ("DO", "SELECT", "CALL") or (is_routine and runs_code)
            if is_code and self._may_find_store(statement.sql):
                raise self._refusal(f"the code at {statement.location} could see the store")

    def confined(self, grant: Statement) -> Statement | None:
        """A GRANT or REVOKE for this schema's objects. None if it could reach any others."""
        words = spelled(grant)
        if _ON_NO_MEMBER.search(words) or any(self._references(grant.sql, o) for o in self._others):
            return None
        if " in schema " not in words:
            return grant
        home = rf'(?i)(\bin\s+schema\s+)"?{re.escape(self.home)}"?(?=\s+[a-z])'
        sql, count = re.subn(home, rf"\1{self.schema}", grant.sql)
        return grant.rewritten(sql) if count else None

    def dispatch(self, statement: Statement, send: Callable[[str], object]) -> None:
        """Extensions may share the store's schema, which then has to be on the search path. Each
        statement first shows, without it, that the objects it acts on are this schema's."""
        sql = self.translated(statement.sql)
        if (statement.verb, statement.kind) == ("CREATE", "extension"):
            target = rf'(?i)(\bschema\s+)"?{re.escape(self.home)}"?(?!\w)'
            send(re.sub(target, rf"\1{self.schema}", sql))
            return
        if not self._libraries or statement.verb == "SET":
            send(sql)
            return
        # A definition must be made with them in sight, or it could pick another operator.
        is_conditional = " if exists " in spelled(statement)
        defines = statement.verb in ("CREATE", "ALTER") and not is_conditional
        lacks_library = self.unless([errors.NO_OBJECT, errors.NO_FUNCTION])
        with lacks_library, self.transaction(keep=not defines):
            send(sql)
            if not defines:
                return
        if statement.verb in ("DO", "CALL", "SELECT", "DROP") or is_conditional:
            raise self._refusal(f"{statement.location} needs an extension in the store's schema")
        self.configure({"search_path": search_path(self.schema, *self._libraries)})
        send(sql)
        self.configure({"search_path": search_path(self.schema)})

    def translated(self, sql: str) -> str:
        """Redirect qualified names, in strings and bodies too."""
        pieces: list[str] = []
        copied = 0
        for match in self._references(sql, self.home):
            if match["name"].strip('"') not in self._provided:
                pieces += sql[copied : match.start()], self._stand_in(match[0])
                copied = match.end()
        return "".join(pieces) + sql[copied:]

    def restored(self, text: str) -> str:
        """Undo `translated` where the server has kept text as it was written."""
        for stand_in, original in sorted(self._spellings.items()):  # the quoted one first
            text = text.replace(stand_in, original)
        return text

    def _references(self, sql: str, schema: str) -> list[re.Match[str]]:
        """Where the text qualifies an object with this schema. A table or an alias may have the
        schema's name and qualify a column. In doubt it is the schema, which is the safe side."""
        name = rf'(?:(?<![\w$"])(?i:{re.escape(schema)})(?![\w$])|"{re.escape(schema)}")'
        after = r'(?=\s*\.\s*(?P<name>"[^"]*"|[\w$]+|\*|)\s*(?P<more>[.(]?))'
        found = list(re.finditer(name + after, sql))
        columns = set(column_qualifiers(sql)) if found else ()
        found = [match for match in found if match.start() not in columns]
        if not found or not re.search(rf"{name}(?!\s*\.)", sql):
            return found
        objects = self._declared.union(n for (n,) in self.run(_OBJECTS, [schema, self.schema]))

        def is_schema(match: re.Match[str]) -> bool:
            key, before = match["name"], sql[max(match.start() - 80, 0) : match.start()]
            if match["more"] or not key or _BEFORE_A_NEW_OBJECT.search(before):
                return True
            return (key.strip('"') if key[0] == '"' else fold(key)) in objects

        return list(filter(is_schema, found))

    def _refusal(self, reason: str) -> NoScratchError:
        return NoScratchError.about(
            self.label,
            "the statements must be run to be compared, and cannot be "
            f"here: {reason}. Name an empty database, or a server on which one may be created, "
            "with --scratch URL (scratch= in Python).",
        )

    def _stand_in(self, written: str) -> str:
        """Each spelling gets one of its own, so that `restored` is exact."""
        if written.startswith('"'):
            stand_in = f'"{self.schema}"'
        else:
            cases = zip(self.schema[1:], written.ljust(len(self.schema)), strict=False)
            stand_in = "_" + "".join(c.upper() if like.isupper() else c for c, like in cases)
        self._spellings[stand_in] = written
        return stand_in

    def _may_find_store(self, sql: str) -> bool:
        bare = re.search(rf"(?i)'{re.escape(self.home)}'", sql)
        return bool(bare or _LOOKS_AROUND.search(sql))
