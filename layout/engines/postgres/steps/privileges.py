"""An object that a step makes anew keeps the owner and the privileges of the one that it replaces.

They are given as soon as it is there, so that the step's own GRANT or REVOKE has the last word.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from layout.engines.postgres.session import PostgresSession, quote
from layout.engines.postgres.steps.code import Code
from layout.model.text import fold

_OBJECTS = """
WITH place AS (
    SELECT oid, nspname FROM pg_catalog.pg_namespace
    WHERE nspname = %(schema)s OR %(extra)s::text::jsonb @> to_jsonb(nspname::text)
), owned (id, word, namespace, name, arguments, owner, acl, class) AS (
    SELECT oid, CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, relnamespace, relname, '',
           relowner, relacl, CASE relkind WHEN 'S' THEN 's' ELSE 'r' END
    FROM pg_catalog.pg_class WHERE relkind IN ('r', 'p', 'f', 'v', 'm', 'S')
    UNION ALL
    SELECT oid, 'ROUTINE', pronamespace, proname,
           '(' || pg_get_function_identity_arguments(oid) || ')', proowner, proacl, 'f'
    FROM pg_catalog.pg_proc WHERE prokind <> 'a' AND pronamespace IN (SELECT oid FROM place)
    UNION ALL
    SELECT oid, 'TYPE', typnamespace, typname, '', typowner, typacl, 'T'
    FROM pg_catalog.pg_type WHERE typtype IN ('d', 'e', 'r')
)
SELECT coalesce(json_agg(json_build_array(
    id::bigint, word, format('%%I.%%I', nspname, name), name, arguments, owner::regrole::text,
    ARRAY(SELECT json_build_array(CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                                  privilege_type, field, is_grantable)
          FROM (SELECT '', coalesce(acl, acldefault(class::"char", owner))
                UNION ALL
                SELECT attname::text, attacl FROM pg_catalog.pg_attribute
                WHERE word = 'TABLE' AND attrelid = id AND NOT attisdropped AND attacl NOTNULL
          ) lists (field, list), aclexplode(list) WHERE grantee <> owner),
    ARRAY(SELECT attname FROM pg_catalog.pg_attribute WHERE word = 'TABLE' AND attrelid = id
          AND attnum > 0 AND %(names)s::text NOTNULL)
)), '[]')::text
FROM owned JOIN place ON place.oid = namespace
WHERE %(names)s::text ISNULL OR name = ANY (ARRAY(
    SELECT json_array_elements_text(%(names)s::text::json)::name))
"""
_IDS = """
WITH place AS (
    SELECT oid FROM pg_catalog.pg_namespace
    WHERE nspname = %(schema)s OR %(extra)s::text::jsonb @> to_jsonb(nspname::text))
SELECT coalesce(json_agg(oid::bigint), '[]')::text FROM (
    SELECT oid FROM pg_catalog.pg_class WHERE relnamespace IN (TABLE place) AND relkind <> 'i'
    UNION ALL SELECT oid FROM pg_catalog.pg_proc WHERE pronamespace IN (TABLE place)
    UNION ALL SELECT oid FROM pg_catalog.pg_type
    WHERE typnamespace IN (TABLE place) AND typtype <> 'b'
) ids
"""
_Grant = tuple[str, str, str, bool]  # the role, the privilege, its column, and whether it may grant


class Owned(NamedTuple):
    id: int
    word: str
    name: str
    bare_name: str
    arguments: str
    owner: str
    grants: Sequence[Sequence[Any]]
    columns: Sequence[str]


def read(session: PostgresSession, names: Collection[str] | None) -> list[Owned]:
    """Those in the store that have one of the names. None stands for any name."""
    listed = None if names is None else json.dumps(sorted(names))
    found = session.value(_OBJECTS, {**session.scope(), "names": listed})
    return [Owned(*row) for row in json.loads(found)]


class Privileges:
    """For one step."""

    def __init__(self, session: PostgresSession) -> None:
        self._session = session
        self._existed = set(json.loads(session.value(_IDS, session.scope())))
        self._heirs: set[int] = set()
        self._chosen: set[str] = set()  # every name in the step's own GRANT, REVOKE and OWNER TO

    def before(self, code: Code) -> list[Owned]:
        if code.says("GRANT", "REVOKE", "OWNER"):
            self._chosen |= {fold(name) for name in code.names or ()}
        if code.only_adds_or_indexes or not (code.is_dynamic or code.says("DROP", "RENAME")):
            return []
        found = read(self._session, None if code.cascades else code.names)
        return [each for each in found if each.id in self._existed or each.id in self._heirs]

    def pass_on(self, code: Code, held: list[Owned], compared: Collection[str]) -> list[Owned]:
        if not (held and code.may_define):
            return held
        present, left = read(self._session, {each.bare_name for each in held}), []
        places = {(each.id, each.name) for each in present}
        chosen = set() if code.statement.verb == "CREATE" else self._chosen
        # A column's sequence changes its owner only with its table.
        for old in sorted(held, key=lambda each: each.word == "SEQUENCE"):
            if (old.id, old.name) in places:
                continue
            if heir := self._heir(old, present):
                for sql in statements(old, heir, chosen, compared):
                    self._session.run(sql)
                self._heirs.add(heir.id)
            else:
                left.append(old)
        return left

    def _heir(self, old: Owned, present: Sequence[Owned]) -> Owned | None:
        """The new object of its name. A routine may have other arguments, if it is the only one."""
        new = [
            e
            for e in present
            if (e.word, e.name) == (old.word, old.name) and e.id not in self._existed
        ]
        same = [each for each in new if each.arguments == old.arguments]
        return next(iter(same or (new if len(new) == 1 else ())), None)


def statements(
    old: Owned, new: Owned, chosen: Collection[str], compared: Collection[str]
) -> Iterator[str]:
    """The step has `chosen` what these roles may do. The layout decides what is `compared`."""
    subject = f"{new.word} {new.name}{new.arguments}"
    had, has = (_grants(each, new, chosen) for each in (old, new))
    if "grants" not in compared:
        for role, privilege, column, _ in sorted(has - had):
            yield f"REVOKE {privilege}{column} ON {subject} FROM {role}"
        for role, privilege, column, may_grant in sorted(had - has):
            option = " WITH GRANT OPTION" if may_grant else ""
            yield f"GRANT {privilege}{column} ON {subject} TO {role}{option}"
    if old.owner != new.owner and "owners" not in compared and "owner" not in chosen:
        yield f"ALTER {subject} OWNER TO {old.owner}"


def _grants(item: Owned, new: Owned, chosen: Collection[str]) -> set[_Grant]:
    return {
        (role, privilege, column and f" ({quote(column)})", may_grant)
        for role, privilege, column, may_grant in item.grants
        if fold(role.strip('"')) not in chosen and (not column or column in new.columns)
    }
