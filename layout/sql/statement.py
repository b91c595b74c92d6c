"""The one statement."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from layout.model.errors import InvalidLayoutError, LayoutError
from layout.model.text import file_and_line
from layout.sql.dialects import SQLITE, Dialect
from layout.sql.head import head_of, sqlite_head
from layout.sql.tokens import Token

if TYPE_CHECKING:
    from layout.sql.alter import Action
    from layout.sql.effects import Effect


class Statement:
    """One statement as its author wrote it, without its semicolon or the comments around it."""

    def __init__(
        self,
        sql: str,
        dialect: Dialect,
        source: str,
        line: int,
        tokens: list[Token] | None = None,
        rows: str | None = None,
    ) -> None:
        self.sql, self.dialect, self.source, self.line = sql, dialect, source, line
        self.rows = rows  # the data of a COPY
        if tokens is not None:
            self.tokens = tokens
        if dialect is SQLITE:
            self.head = sqlite_head(sql)
        else:
            self.head = head_of(dialect.code(sql) if tokens is None else tokens, dialect)
        self.verb, self.kind = self.head.verb, self.head.kind

    @cached_property
    def tokens(self) -> list[Token]:
        return self.dialect.tokens(self.sql)

    @cached_property
    def words(self) -> set[str]:
        return {token.word for token in self.tokens}

    @cached_property
    def effects(self) -> list[Effect]:
        """What it creates, alters, drops, renames and writes to."""
        from layout.sql.effects import effects_of  # imports sqlglot

        return effects_of(self.sql, self.tokens, self.head, self.dialect)

    @property
    def quick_effects(self) -> list[Effect]:
        """For work on all of a layout's statements. A CREATE's first words spare parsing it."""
        from layout.sql.effects import by_tokens

        if self.verb != "CREATE":
            return self.effects
        return list(by_tokens(self.tokens, self.head, self.dialect))

    @cached_property
    def actions(self) -> list[Action]:
        """Those of an ALTER TABLE."""
        from layout.sql.alter import actions_of  # an initialisation on SQLite has no use for it

        return actions_of(self.tokens, self.head, self.dialect)

    @property
    def location(self) -> str:
        return f"{self.source}:{self.line}"

    def rewritten(self, sql: str) -> Statement:
        if sql == self.sql:
            return self
        return Statement(sql, self.dialect, self.source, self.line, rows=self.rows)

    def invalid(self, problem: object) -> InvalidLayoutError:
        return InvalidLayoutError.at(self.location, str(problem))


def line_blamed(error: LayoutError, source: str, text: str) -> str | None:
    """The line of a script on which the statement that failed begins. None if it is no
    statement of that script."""
    file, line = file_and_line(error.location or "")
    if file != source or line is None:
        return None
    return text.split("\n")[line - 1]
