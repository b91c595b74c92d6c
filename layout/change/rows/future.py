"""A table as it would be by some point of a change, in terms of the store as it is now."""

from __future__ import annotations

from collections.abc import Iterable

from layout.engines.ddl import Ddl
from layout.model.catalog import Clause, Column, Object
from layout.model.change.alteration import is_generated
from layout.model.text import fold
from layout.sql.alter import column_key
from layout.sql.tokens import NAME, Tokens, at, text_of

BLANK = "NULL"


class Future:
    def __init__(self, ddl: Ddl, table: Object, source: str) -> None:
        """Without a `source`, it is a table that the change makes."""
        self.dialect, self.table, self.source = ddl.dialect, table, source
        self.own_rows = source  # without those of its heirs, for which no key of its own holds
        # The store's column whose place each has taken, by the key that it has by now.
        self.origins: dict[str, Column] = {column.key: column for column in table.columns}
        # What each holds, as an expression over the store's table. None if that is not known.
        self.values: dict[str, str | None] = {c.key: ddl.name(c.name) for c in table.columns}
        self.computed = {column.key for column in table.columns if is_generated(column)}
        self.keys: list[Clause] = []  # that it is sure to have still
        self.unvalidated: dict[str, Clause] = {}  # by name, as each would be tested
        self.may_have_changed = False  # in any way: rows may have gone, or have other values
        # The rows that it has gained, with each value as SQL. None if they are not known.
        self.gained: list[dict[str, str]] | None = []

    def key(self, name: str) -> str:
        return column_key(name, self.dialect)

    def rename(self, old: str, new: str) -> None:
        if old in self.values:
            self.values[new] = self.values.pop(old)
        if old in self.origins:
            self.origins[new] = self.origins.pop(old)
        if old in self.computed:
            self.computed.add(new)
        if old != new:  # their text has the old name
            self.keys = [key for key in self.keys if old not in key.columns]

    def drop(self, key: str) -> None:
        self.values.pop(key, None)
        self.origins.pop(key, None)

    def forget(self, keys: Iterable[str]) -> None:
        self.values.update(dict.fromkeys(self.values.keys() & keys))

    def note_unvalidated(self, clause: Clause) -> None:
        if is_unenforced(tokens := self.dialect.tokens(clause.text)):
            name = tokens[1].key if tokens[0].word == "CONSTRAINT" else clause.name
            self.unvalidated[fold(name)] = clause._replace(text=text_of(tokens[:-2]))

    def named_in(self, sql: str) -> list[str]:
        """The keys of the columns that a text may use."""
        keys = {self.key(token.key) for token in self.dialect.tokens(sql)}
        return [key for key in self.values if key in keys]

    def is_blank(self, keys: Iterable[str]) -> bool:
        return all(self.values.get(key) == BLANK for key in keys)

    def rewritten(self, sql: str) -> str | None:
        """An expression over these columns, as one over the store's. None if there is none."""
        tokens = self.dialect.tokens(sql)
        for index, token in reversed(list(enumerate(tokens))):
            before, after = at(tokens, index - 1).word, at(tokens, index + 1).word
            is_other_name = before in ("::", "COLLATE", "AS") or after in ("(", ".")
            if token.kind != NAME or is_other_name or self.key(token.key) not in self.values:
                continue
            value = self.values[self.key(token.key)]
            if value is None:
                return None
            sql = sql[: token.start] + value + sql[token.end :]
        return sql


def is_unenforced(constraint: Tokens) -> bool:
    return [token.word for token in constraint[-2:]] in (["NOT", "VALID"], ["NOT", "ENFORCED"])
