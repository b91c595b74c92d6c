"""Virtual tables: their arguments, and the shadow tables that their modules keep."""

from __future__ import annotations

import re
from typing import NamedTuple

from layout.model.text import fold
from layout.sql import skim
from layout.sql.head import sqlite_head
from layout.sql.tokens import unquote

FULL_TEXT = ("fts3", "fts4", "fts5")
SPATIAL = ("rtree", "rtree_i32", "geopoly")
_WITHOUT_STORAGE = ("fts4aux", "fts5vocab", "fts3tokenize", "dbstat")
# FTS5 takes any beginning of an option's name for the first of these that it fits.
_FTS5_OPTIONS = "prefix tokenize content content_rowid columnsize detail".split()
_FTS3_TOKENIZER = r"(?is)tokenize[^\w$\x80-\U0010ffff](.*)"
# By suffix, the words of each shadow table's definition, in every version of its module.
_FTS3_SHADOWS = {
    "content": "docid integer primary key c0.*",
    "docsize": "docid integer primary key size blob",
    "segdir": "level integer idx integer start_block integer leaves_end_block integer "
    "end_block integer root blob primary key level idx",
    "segments": "blockid integer primary key block blob",
    "stat": "id integer primary key value blob",
}
_FTS5_SHADOWS = {
    "config": "k primary key v without rowid",
    "content": r"id integer primary key( [cl]\d+)*",
    "data": "id integer primary key block blob",
    "docsize": "id integer primary key sz blob( origin integer)?",
    "idx": "segid term pgno primary key segid term without rowid",
}
_SPATIAL_SHADOWS = {
    "node": "nodeno integer primary key data( blob)?",
    "parent": "nodeno integer primary key parentnode( integer)?",
    "rowid": r"rowid integer primary key nodeno( integer)?( a\d+)*",
}
_SHADOWS = {
    **dict.fromkeys(("fts3", "fts4"), _FTS3_SHADOWS),
    "fts5": _FTS5_SHADOWS,
    **dict.fromkeys(SPATIAL, _SPATIAL_SHADOWS),
}


class VirtualTable(NamedTuple):
    name: str
    module: str
    arguments: list[str]  # as the module gets them: from first word to last, comments and all

    @classmethod
    def read(cls, sql: str) -> VirtualTable | None:
        if sql.startswith("CREATE TABLE"):  # as SQLite writes every other table
            return None
        head = sqlite_head(sql)
        if head.verb != "CREATE" or "VIRTUAL" not in head.words:
            return None
        found = list(skim.scan(sql, head.name.end))
        arguments: list[list[re.Match[str]]] = [[]]
        depth = 0
        for match in found[2:]:
            depth -= match[0] == ")"
            if depth == 1 and match[0] == ",":
                arguments.append([])
            elif depth > 0:
                arguments[-1].append(match)
            depth += match[0] == "("
        texts = [sql[matches[0].start() : matches[-1].end()] for matches in arguments if matches]
        return cls(head.name.value, fold(unquote(found[1][0])) if found[1:] else "", texts)

    @property
    def is_known(self) -> bool:
        return self.module in FULL_TEXT + SPATIAL + _WITHOUT_STORAGE

    @property
    def options(self) -> dict[str, str]:
        return dict(filter(None, map(self.option, self.arguments)))

    @property
    def columns(self) -> list[str]:
        plain = [skim.words(argument) for argument in self.arguments if not self.option(argument)]
        return [unquote(words[0]) for words in plain if words]

    def option(self, argument: str) -> tuple[str, str] | None:
        """An argument's name and value, as the module reads them. None for a column."""
        if self.module in ("fts3", "fts4"):
            if tokenizer := re.match(_FTS3_TOKENIZER, argument):
                return "tokenize", tokenizer[1]
            name, mark, value = argument.partition("=")
            return (fold(name), skim.dequoted(value)) if mark and self.module == "fts4" else None
        name, *rest = skim.lexemes(argument)
        if rest[:1] != ["="]:
            return None
        known = _FTS5_OPTIONS if self.module == "fts5" else []
        name = next((each for each in known if each.startswith(fold(name))), fold(name))
        return name, " ".join(map(unquote, rest[1:]))

    def shadows(self) -> set[str]:
        """The keys of the tables that one of SQLite's own modules keeps for this one.

        pragma_table_list goes by the suffix alone, and so takes in tables of the application's.
        """
        options, suffixes = self.options, set(_SHADOWS.get(self.module, ()))
        if self.module == "fts3" or "matchinfo" in options or options.get("columnsize") == "0":
            suffixes.discard("docsize")
        if "content" in options and options.get("contentless_unindexed") != "1":
            suffixes.discard("content")
        return {f"{fold(self.name)}_{suffix}" for suffix in suffixes}

    def has_made(self, shadow: str, sql: str) -> bool:
        """Whether one of the `shadows` is the module's own, and not a table that took its name."""
        words = " ".join(map(unquote, skim.words(fold(sql))[3:]))
        pattern = _SHADOWS[self.module][shadow.rpartition("_")[2]]
        return re.fullmatch(pattern, words, re.DOTALL) is not None
