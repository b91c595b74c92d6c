"""A scratch schema beside a store's own, in a transaction that is rolled back.

A rollback does not undo the waits that a lock caused, nor a change to a sequence. So the statements
are kept from reaching the store at all, and those that cannot be are refused.
"""

from __future__ import annotations

import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from psycopg import errors

from layout.engines.postgres.script import Statement
from layout.engines.postgres.session import Session, explain, search_path
from layout.engines.protocol import NoScratchError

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
_OF_THE_DATABASE = re.compile(
    r"(?:create|alter|drop|comment on) (?:or replace )?(?:schema|database|role|user|group|cast"
    r"|event trigger|publication|subscription|server|foreign data|language|tablespace|owned)\b"
    r"|(?:alter|drop) extension |reassign |reindex |cluster\b|load |reset |alter .* set schema "
)
_LOOKS_AROUND = re.compile(
    r"(?i)\b(?:information_schema|search_path|dblink\w*|pg_(?:class|type|proc|namespace|constraint"
    r"|attribute|trigger|enum|index|indexes|tables|views|matviews|sequences|policies|policy))\b"
)


@contextmanager
def as_guest(host: Session, home: str) -> Iterator[Session]:
    """A session whose schema is new, and stands in for `home`."""
    session = Session(host.connection, host.label, host.timeout)
    with session.transaction(keep=False):
        session.guest = guest = Guest(session, home, host.path)
        try:
            session.run(f"CREATE SCHEMA {guest.schema}")
        except (errors.InsufficientPrivilege, errors.ReadOnlySqlTransaction) as error:
            raise guest.refusal(explain(error)) from None
        session.path = [guest.schema]
        session.configure(
            {"search_path": search_path(guest.schema), "standard_conforming_strings": "on"}
        )
        yield session


class Guest:
    def __init__(self, session: Session, home: str, path: list[str]) -> None:
        self._session, self.home = session, home
        self.schema = f"_layout_{secrets.token_hex(4)}"
        schemas = session.run(_SCHEMAS)
        with_extensions = {name for name, has_extensions, _ in schemas if has_extensions}
        self._libraries = [name for name in path if name in with_extensions]
        self._others = [name for name, _, is_used in schemas if is_used and name != home]
        self._provided = {name for (name,) in session.run(_PROVIDED, [home])}
        self._spellings: dict[str, str] = {}

    def admit(self, program: list[Statement]) -> None:
        self._provided -= {statement.subject()[2] for statement in program}
        runs_code = any(statement.runs_code for statement in program)
        for statement in program:
            if statement.is_about_privileges or statement.search_path is not None:
                continue
            if statement.is_about_schema(self.home):
                continue
            if _OF_THE_DATABASE.match(statement.words):
                raise self.refusal(f"{statement.location} acts on more than one schema")
            for other in self._others:
                if _qualifier(other).search(statement.sql):
                    raise self.refusal(f'{statement.location} names schema "{other}"')
            is_routine = statement.subject()[0] in ("function", "procedure")
            is_code = statement.verb in ("do", "select", "call") or (is_routine and runs_code)
            if is_code and self._may_find_store(statement.sql):
                raise self.refusal(f"the code at {statement.location} could see the store")

    def run(self, statement: Statement, send: Callable[[str], object]) -> None:
        """Extensions may share the store's schema, which then has to be on the search path. Each
        statement first shows, without it, that the objects it acts on are the guest's."""
        sql, session = self.translate(statement.sql), self._session
        if statement.words.startswith("create extension "):
            target = rf'(?i)(\bschema\s+)"?{re.escape(self.home)}"?(?!\w)'
            send(re.sub(target, rf"\1{self.schema}", sql))
            return
        if not self._libraries or statement.verb == "set":
            send(sql)
            return
        # A definition must be made with them in sight, or it could pick another operator.
        defines = statement.verb in ("create", "alter") and " if exists " not in statement.words
        lacks_library = suppress(errors.UndefinedObject, errors.UndefinedFunction)
        with lacks_library, session.transaction(keep=not defines):
            send(sql)
            if not defines:
                return
        if statement.verb in ("do", "call", "select", "drop") or " if exists " in statement.words:
            raise self.refusal(f"{statement.location} needs an extension in the store's schema")
        session.configure({"search_path": search_path(self.schema, *self._libraries)})
        send(sql)
        session.configure({"search_path": search_path(self.schema)})

    def translate(self, sql: str) -> str:
        """Redirect qualified names, in strings and bodies too."""
        return _qualifier(self.home).sub(self._redirected, sql)

    def restore(self, text: str) -> str:
        """Undo `translate` where the server has kept text as it was written."""
        for stand_in, original in sorted(self._spellings.items()):  # the quoted one first
            text = text.replace(stand_in, original)
        return text

    def refusal(self, reason: str) -> NoScratchError:
        return NoScratchError(
            f"{self._session.label}: the statements must be run to be compared, and cannot be "
            f"here: {reason}. Name a server on which a database may be created, "
            "with --scratch URL (scratch= in Python)."
        )

    def _redirected(self, match: re.Match[str]) -> str:
        written = match["schema"]
        if match["name"] in self._provided:
            return match[0]
        # Each spelling gets a stand-in of its own, so that `restore` is exact.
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


def _qualifier(schema: str) -> re.Pattern[str]:
    name = re.escape(schema)
    return re.compile(rf'(?P<schema>(?<![\w$"])(?i:{name})|"{name}")(?=\s*\.\s*"?(?P<name>\w*))')
