"""One statement, with all the code that it may run."""

from __future__ import annotations

from functools import cached_property

from layout.engines.postgres.statement import body_of
from layout.engines.postgres.steps.reach import Reach
from layout.sql.alter import AddColumn, AddConstraint
from layout.sql.dialects import POSTGRES
from layout.sql.head import DEFINES
from layout.sql.statement import Statement
from layout.sql.tokens import STRING, Tokens, at

_ONLY_DEFINE = (*DEFINES, "GRANT", "REVOKE", "COMMENT", "SET", "RESET", "SHOW", "LOCK", "SAVEPOINT")
_CHANGE_DEFINITIONS = {*DEFINES, "TRUNCATE", "CLUSTER", "EXECUTE"}


class Code:
    def __init__(self, statement: Statement, reach: Reach) -> None:
        self.statement = statement
        block = body_of(statement.tokens) if statement.verb == "DO" else []
        is_definition = statement.verb in _ONLY_DEFINE
        # A table's statement may evaluate a query or a default. Other definitions run nothing.
        runs = not is_definition or (statement.kind == "table" and statement.verb != "DROP")
        tokens = block or (statement.tokens if runs else [])
        is_query = (
            statement.verb == "CREATE" and "WITH" in statement.words and "AS" in statement.words
        )
        self.reached = reach.of(tokens, writes=not is_definition or is_query)
        self.bodies: list[Tokens] = [*self.reached.bodies, *([block] if block else [])]
        self._hidden = {token.word for body in self.bodies for token in body}
        self._words = self._hidden | statement.words

    def says(self, *words: str) -> bool:
        return not self._words.isdisjoint(words)

    @property
    def is_dynamic(self) -> bool:
        """Whether it runs statements that no text spells out."""
        return "EXECUTE" in self._hidden or self.statement.verb == "EXECUTE"

    @property
    def may_hide_ddl(self) -> bool:
        return self.is_dynamic or not self._hidden.isdisjoint(_CHANGE_DEFINITIONS)

    @property
    def may_define(self) -> bool:
        verb = self.statement.verb
        makes_table = verb in ("SELECT", "WITH") and "INTO" in self.statement.words
        return (
            verb in (*_CHANGE_DEFINITIONS, "DO", "CALL", "IMPORT")
            or self.may_hide_ddl
            or makes_table
        )

    @property
    def keeps_to_its_tables(self) -> bool:
        """Whether it can redefine only the tables that it names, and those that descend from them.
        A name in U& quotes is not known."""
        statement = self.statement
        is_of_table = statement.kind == "table" and statement.verb in ("CREATE", "ALTER")
        is_plain = not (self.bodies or self.cascades or self.says("&", "ALL", "EXECUTE"))
        return (is_of_table or statement.kind == "index") and is_plain

    @property
    def only_adds_or_indexes(self) -> bool:
        actions = self.statement.actions
        only_adds = actions and all(isinstance(each, AddColumn | AddConstraint) for each in actions)
        return self.keeps_to_its_tables and bool(only_adds or self.statement.kind == "index")

    @property
    def may_remove(self) -> bool:
        if self.only_adds_or_indexes:
            return False
        empties_view = self.says("REFRESH") and self.says("NO")
        return self.is_dynamic or empties_view or self.says("ALTER", "DROP", "TRUNCATE")

    @property
    def may_write(self) -> bool:
        is_opaque = self.is_dynamic or self.statement.verb in ("DO", "CALL")
        return is_opaque or bool(self.reached.writes) or self.sets_counters

    @property
    def cascades(self) -> bool:
        """Whether it may have a DROP … CASCADE. A foreign key's comes after DELETE or UPDATE."""
        return "DROP" in self._words and any(
            token.word == "CASCADE" and at(tokens, index - 1).word not in ("DELETE", "UPDATE")
            for tokens in self._texts
            for index, token in enumerate(tokens)
        )

    @property
    def sets_counters(self) -> bool:
        return self._mentions("setval")

    @property
    def changes_large_objects(self) -> bool:
        names = ("lo_unlink", "lo_put", "lowrite", "lo_truncate", "lo_truncate64")
        return any(map(self._mentions, names))

    @property
    def may_stop_counting(self) -> bool:
        return self._mentions("track_counts") or (self.is_dynamic and self._mentions("set_config"))

    @cached_property
    def names(self) -> set[str] | None:
        """All that it could mention, also in quotes. None stands for any name."""
        if self.is_dynamic:
            return None
        tokens = [token for each in self._texts for token in each]
        quoted = (token.value for token in tokens if token.kind == STRING and len(token.text) < 200)
        inner = (token.key for text in quoted for token in POSTGRES.tokens(text))
        return {*inner, *(token.key for token in tokens)} - {""}

    @property
    def _texts(self) -> list[Tokens]:
        return [self.statement.tokens, *self.bodies]

    def _mentions(self, word: str) -> bool:
        """A routine that is only being defined says nothing yet."""
        if self.statement.kind in ("function", "procedure"):
            return False
        if word.upper() in self._words:
            return True
        strings = (token.text for each in self._texts for token in each if token.kind == STRING)
        return (self.is_dynamic or "SET_CONFIG" in self._words) and any(
            word in s.lower() for s in strings
        )
