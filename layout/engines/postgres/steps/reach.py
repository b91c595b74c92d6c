"""What follows from a write on PostgreSQL: triggers, rules, foreign keys, views and routines."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

from layout.engines.postgres.session import PostgresSession
from layout.engines.postgres.steps.relations import Relations
from layout.engines.steps import reach
from layout.engines.steps.reach import Reference, Trigger, Wiring
from layout.sql.dialects import POSTGRES
from layout.sql.tokens import Tokens, at, find
from layout.sql.writes import DELETE, INSERT, UPDATE

_NAMES = """ARRAY(SELECT attname::text FROM pg_catalog.pg_attribute
      WHERE attrelid = {} AND attnum = ANY ({}::int2[]))"""
_WIRING = f"""
WITH subject AS (
    SELECT json_array_elements_text(%(ids)s::text::json)::oid AS id
    UNION SELECT oid FROM pg_catalog.pg_class WHERE relname = %(view)s AND relkind = 'v'
      AND (relnamespace = to_regnamespace(quote_ident(%(schema)s)) OR pg_table_is_visible(oid)))
SELECT json_build_array(
    ARRAY(SELECT json_build_array(tgtype, {_NAMES.format("tgrelid", "tgattr")}, lanname, prosrc)
          FROM pg_catalog.pg_trigger JOIN pg_catalog.pg_proc p ON p.oid = tgfoid
          JOIN pg_catalog.pg_language l ON l.oid = prolang
          WHERE tgrelid IN (TABLE subject) AND NOT tgisinternal AND tgenabled <> 'D'),
    ARRAY(SELECT json_build_array(ev_type, pg_get_ruledef(oid)) FROM pg_catalog.pg_rewrite
          WHERE ev_class IN (TABLE subject)),
    ARRAY(SELECT json_build_array(conrelid::bigint, {_NAMES.format("conrelid", "conkey")},
                                  {_NAMES.format("confrelid", "confkey")}, confdeltype, confupdtype)
          FROM pg_catalog.pg_constraint WHERE contype = 'f' AND confrelid IN (TABLE subject)),
    ARRAY(SELECT inhrelid::bigint FROM pg_catalog.pg_inherits WHERE inhparent IN (TABLE subject))
)::text
"""
_ROUTINES = """
SELECT CASE WHEN prosrc = '' THEN pg_get_functiondef(p.oid) ELSE prosrc END
FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = prolang
WHERE proname = %s AND p.oid >= 16384 AND prokind <> 'a' AND lanname IN ('sql', 'plpgsql')
"""
_FOR_EACH_ROW_BEFORE, _EVENTS = 0b11, {INSERT: 4, DELETE: 8, UPDATE: 16}
_OF_RULES = {"2": UPDATE, "3": INSERT, "4": DELETE}
_SETTING = ("c", "n", "d")  # CASCADE, SET NULL and SET DEFAULT


class Reach(reach.Reach):
    """What it misses shows afterwards, in the server's counters."""

    def __init__(self, session: PostgresSession, relations: Relations) -> None:
        super().__init__(POSTGRES)
        self._session, self._relations = session, relations

    def keys(self, schema: str, name: str) -> Iterable[str]:
        """A view goes by its bare name."""
        session, relations = self._session, self._relations
        schema = session.schema if schema == session.home else schema
        found = {relations.root_of(r).key for r in relations.named(schema, name, session.schema)}
        return found or ([] if name in relations.by_key else [name])

    def routines(self, name: str) -> list[Tokens]:
        return [POSTGRES.tokens(text) for (text,) in self._session.run(_ROUTINES, [name])]

    def wiring(self, key: str) -> Wiring:
        relations, session = self._relations, self._session
        root = relations.by_key.get(key)
        ids = [each.id for each in relations.family(root.id)] if root else []
        parameters = {"ids": json.dumps(ids), "view": "" if root else key, "schema": session.schema}
        triggers, rules, keys, children = json.loads(session.value(_WIRING, parameters))
        fired = [trigger for row in triggers for trigger in _triggers(*row)]
        below: set[str] = set()
        for event, text in rules:
            tokens = POSTGRES.tokens(text)
            action = tokens[find(tokens, "DO") + 1 :]
            if event in _OF_RULES:
                fired.append(Trigger(_OF_RULES[event], action))
            elif not triggers:
                below.update(k for token in action if token.key for k in self._known(token.key))
        references = [
            Reference(child, frozenset(ours), frozenset(theirs), *_events(deleting, updating))
            for id, ours, theirs, deleting, updating in keys
            for child in self._keys_of([id])
        ]
        return Wiring(fired, references, below, self._keys_of(children) - {key})

    def _known(self, name: str) -> set[str]:
        return set(self.keys("", name)) & self._relations.by_key.keys()

    def _keys_of(self, ids: Iterable[int]) -> set[str]:
        by_id = self._relations.by_id
        return {by_id[by_id[id].root].key for id in ids if id in by_id}


def _events(deleting: str, updating: str) -> tuple[str, str]:
    on_delete = DELETE if deleting == "c" else UPDATE
    return on_delete if deleting in _SETTING else "", UPDATE if updating in _SETTING else ""


def _triggers(kind: int, watched: list[str], language: str, source: str) -> Iterator[Trigger]:
    body = POSTGRES.tokens(source) if language == "plpgsql" else []
    assigned: frozenset[str] | None = frozenset()
    if kind & _FOR_EACH_ROW_BEFORE == _FOR_EACH_ROW_BEFORE:
        assigned = _assigned(body) if body else None
    for event, bit in _EVENTS.items():
        if kind & bit:
            columns = frozenset(watched) if watched and event == UPDATE else None
            yield Trigger(event, body, columns, assigned)


def _assigned(body: Tokens) -> frozenset[str] | None:
    """The fields that it may set in the row that it returns. None if it handles a whole row."""
    fields, may_be_target = set(), False
    for index, token in enumerate(body):
        before, after = at(body, index - 1), at(body, index + 1)
        if token.word in ("INTO", "CALL", "FOR", "FOREACH", "DIAGNOSTICS", ";"):
            may_be_target = token.word != ";" and before.word not in ("INSERT", "MERGE")
        if token.word == "RETURN" and after.key not in ("new", "old", "null"):
            return None
        if token.key not in ("new", "old") or before.word in ("RETURN", "."):
            continue
        is_target = may_be_target or before.word in (";", "BEGIN", "THEN", "ELSE", "LOOP")
        if is_target and after.word != ".":
            return None
        if is_target:
            fields.add(at(body, index + 2).key)
    return frozenset(fields)
