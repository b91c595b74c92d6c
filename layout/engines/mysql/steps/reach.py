"""What follows from a write on MySQL: triggers, foreign keys, views and routines."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from layout.engines.mysql.catalog import grants
from layout.engines.mysql.session import MysqlSession, quote
from layout.engines.steps import reach
from layout.engines.steps.reach import Reference, Trigger, Wiring
from layout.model.errors import UpgradeError
from layout.sql.dialects import MYSQL, mysql_under
from layout.sql.tokens import Tokens, at, outermost, split
from layout.sql.writes import DELETE, UPDATE

_TRIGGERS = """
SELECT TRIGGER_NAME, EVENT_MANIPULATION, ACTION_TIMING, ACTION_STATEMENT, SQL_MODE
FROM information_schema.TRIGGERS
WHERE EVENT_OBJECT_SCHEMA = DATABASE() AND EVENT_OBJECT_TABLE = %s"""
_ROUTINES = """
SELECT ROUTINE_NAME, ROUTINE_DEFINITION, SQL_MODE
FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = DATABASE()"""
_VIEWS = """SELECT TABLE_NAME, VIEW_DEFINITION FROM information_schema.VIEWS
WHERE TABLE_SCHEMA = DATABASE()"""
_MERGE = """SELECT 1 FROM information_schema.TABLES
WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = %s AND upper(ENGINE) = 'MRG_MYISAM'"""
_TOUCHED = """SELECT COLUMN_NAME FROM information_schema.COLUMNS
WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = %s AND EXTRA LIKE '%%on update%%'"""
_RULES = """
SELECT CONSTRAINT_NAME, TABLE_NAME, REFERENCED_TABLE_NAME, DELETE_RULE, UPDATE_RULE
FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = DATABASE()"""
_KEY = """
SELECT COLUMN_NAME, REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE
WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = %s AND CONSTRAINT_NAME = %s
    AND REFERENCED_COLUMN_NAME IS NOT NULL"""
_SETTING = ("CASCADE", "SET NULL", "SET DEFAULT")


class Reach(reach.Reach):
    """It raises UpgradeError for whatever the server hides from this user."""

    def __init__(self, session: MysqlSession, made: Iterable[str]) -> None:
        """Nobody else has given a trigger to a table that the step has `made`."""
        super().__init__(MYSQL)
        self._session, self._made = session, {*made}

    def keys(self, schema: str, name: str) -> Iterable[str]:
        return [self._session.key(name)]

    def wiring(self, key: str) -> Wiring:
        session = self._session
        for _, text in session.run(f"{_VIEWS} AND TABLE_NAME = %s", [key]):
            if not text:
                raise _hidden(f"the definition of view {key}", "SHOW VIEW")
            return Wiring(
                below={session.key(t.key) for t in MYSQL.tokens(text) if t.is_quoted_name} - {key}
            )
        if session.run(_MERGE, [key]):
            definition = session.run(f"SHOW CREATE TABLE {quote(key)}")[0][1]
            united = MYSQL.tokens(definition.rpartition("UNION=")[2])
            return Wiring(below={session.key(token.key) for token in united if token.key})
        columns = session.run(_TOUCHED, [key])
        touched = frozenset(name.lower() for (name,) in columns)
        return Wiring(list(self._triggers(key)), list(self._references(key)), touched=touched)

    def routines(self, name: str) -> list[Tokens]:
        found = self._bodies.get(name.lower(), [])
        if not all(body for body, _ in found):
            raise _hidden(f"the body of routine {name}", "the right to read it")
        bodies: list[Tokens] = [mysql_under(mode).tokens(body) for body, mode in found]
        return [*bodies, MYSQL.tokens(self._views[name])] if self.may_call(name) else bodies

    def may_call(self, name: str) -> bool:
        return bool(self._bodies) and name in self._views

    @cached_property
    def _views(self) -> dict[str, str]:
        return {self._session.key(name): text or "" for name, text in self._session.run(_VIEWS)}

    def children(self, parents: Iterable[str]) -> set[str]:
        return {rule[1] for parent in parents for rule in self._rules.get(parent, ())}

    def require_triggers_in_sight(self, key: str) -> None:
        """MariaDB lists a table's triggers to whoever may write to it."""
        if not (self._session.is_mariadb or key in self._made) and self._lacks_trigger_privilege:
            raise _hidden(f"any trigger on {key}", "TRIGGER on the database")

    @cached_property
    def _lacks_trigger_privilege(self) -> bool:
        with self._session.scope({"@@sql_mode": "''"}):  # a step may have changed the quotes
            rows = grants.of_user(self._session)
        return "trigger" in grants.hidden_types(self._session, rows)

    @cached_property
    def _bodies(self) -> dict[str, list[tuple[str, str]]]:
        found = defaultdict(list)
        for name, body, mode in self._session.run(_ROUTINES):
            found[name.lower()].append((body, mode))
        return found

    @cached_property
    def _rules(self) -> dict[str, list[tuple[str, str, str, str]]]:
        found, key = defaultdict(list), self._session.key
        for name, child, parent, deleting, updating in self._session.run(_RULES):
            found[key(parent)].append((name, key(child), deleting, updating))
        return found

    def _triggers(self, key: str) -> Iterator[Trigger]:
        for name, event, timing, text, mode in self._session.run(_TRIGGERS, [key]):
            if not text:
                raise _hidden(f"the body of trigger {name}", "TRIGGER on the database")
            body = mysql_under(mode).tokens(text)
            assigned = frozenset(_assigned(body) if timing == "BEFORE" else ())
            yield Trigger(event, body, assigned=assigned)

    def _references(self, key: str) -> Iterator[Reference]:
        for name, child, deleting, updating in self._rules.get(key, ()):
            if deleting in _SETTING or updating in _SETTING:
                pairs = self._session.run(_KEY, [child, name])
                ours, theirs = (
                    frozenset(map(str.lower, side)) for side in zip(*pairs, strict=True)
                )
                on_delete = {"CASCADE": DELETE}.get(
                    deleting, UPDATE if deleting in _SETTING else ""
                )
                yield Reference(
                    child, ours, theirs, on_delete, UPDATE if updating in _SETTING else ""
                )


def _assigned(body: Tokens) -> Iterator[str]:
    """The columns of NEW that a body sets, or gives to a procedure that could."""
    for piece in split(body, ";"):
        is_passed = any(word in ("CALL", "INTO") for _, word in outermost(piece))
        for index, token in enumerate(piece):
            if token.key.lower().lstrip(":") == "new" and at(piece, index + 1).word == ".":
                is_set = (
                    at(piece, index - 1).word in ("SET", ",") or at(piece, index + 3).word == ":="
                )
                if is_set or is_passed:
                    yield at(piece, index + 2).key.lower()


def _hidden(what: str, privilege: str) -> UpgradeError:
    return UpgradeError(
        f"{what} is hidden from this user, so what the statement does cannot be followed. "
        f"Upgrade as a user who has {privilege}."
    )
