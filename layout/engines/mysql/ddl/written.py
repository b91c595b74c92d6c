"""The server's rendering of a table, with what it loses or adds put right from the statements.

It shows a ? for a 4-byte character in an ENUM or a SET, and six digits of a FLOAT's default. It
also names the engine and the collation that the statements left to the database.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from layout.engines.mysql.catalog import tables
from layout.engines.mysql.catalog.meaning import value_of
from layout.engines.mysql.session import quote
from layout.model.catalog import Object
from layout.sql import alter
from layout.sql.dialects import MYSQL
from layout.sql.statement import Statement
from layout.sql.tokens import STRING, Tokens, at, find, inside, split, text_of

_OF_COLLATION = {"CHARSET", "COLLATE", "CHARACTER"}
_IMPLY_COLLATION = {"BINARY", "ASCII", "UNICODE", "NCHAR", "NVARCHAR", "NATIONAL", "JSON"}
_TEXT = re.compile(r"(var)?char|(tiny|medium|long)?text|enum|set")
_COLLATION = re.compile(r"( CHARACTER SET \w+)?( COLLATE \w+)?")
_MOMENT = re.compile(r"(?<=DEFAULT )'(?!0000)[^']*'")


class _Table:
    def __init__(self) -> None:
        self.types: dict[str, Tokens] = {}  # each column's definition, by its key
        self.defaults: dict[str, Tokens] = {}  # from the first token after DEFAULT
        self.words: set[str] = set()  # of its options

    def copy(self) -> _Table:
        twin = _Table()
        twin.types, twin.defaults, twin.words = {**self.types}, {**self.defaults}, {*self.words}
        return twin

    def define(self, item: Tokens) -> None:
        key = item[0].key.lower()
        self.types[key], self.defaults[key] = item[1:], item[find(item, "DEFAULT") + 1 :]

    def follow(self, action: alter.Action) -> None:
        match action:
            case alter.AddColumn(item=item) | alter.RedefineColumn(item=item):
                self.define(item)
            case alter.RenameColumn(name=name, new_name=new):
                for known in self.types, self.defaults:
                    known[new.lower()] = known.pop(name.lower(), ())
            case alter.AlterColumn(name=name, change=change) if at(change, 1).word == "DEFAULT":
                self.defaults[name.lower()] = change[2:]
            case alter.Other(tokens=tokens):
                self.words |= {token.word for token in tokens}


class Written:
    def __init__(self, statements: Sequence[Statement], *, is_portable: bool) -> None:
        """Text that `is_portable` is for other servers too, whose defaults may differ."""
        self._statements, self._is_portable = statements, is_portable

    @cached_property
    def _tables(self) -> dict[str, _Table]:
        found: dict[str, _Table] = {}
        for statement in (each for each in self._statements if each.kind == "table"):
            key = statement.head.key
            if statement.verb == "CREATE" and not (
                key in found and "EXISTS" in statement.head.words
            ):
                found[key] = _created(statement, found)
            for action in statement.actions:
                found.setdefault(key, _Table()).follow(action)
            if statement.verb == "CREATE":  # and its effects take parsing
                continue
            for effect in statement.effects:
                if effect.action in ("RENAME", "DROP") and effect.key in found:
                    found[effect.new_key] = found.pop(effect.key)
        return found

    def _of(self, table: Object) -> _Table:
        alike = (known for name, known in self._tables.items() if name.lower() == table.key)
        return self._tables.get(table.name) or next(alike, _Table())

    def _leaves_open(self, setting: str) -> bool:
        setting_statements = (s for s in self._statements if s.verb == "SET")
        return self._is_portable and not any(setting in s.sql.lower() for s in setting_statements)

    def table(self, table: Object) -> Object:
        """With a CREATE TABLE that makes what the statements make."""
        lines = [
            f"  {self.column(table, line.strip())}" if line.startswith("  `") else line
            for line in table.sql.split("\n")
        ]
        sql, said = "\n".join(lines), self._of(table)
        has_own_default = any(each.kind == "database" for each in self._statements)
        if said.types and self._is_portable and not (said.words & _OF_COLLATION or has_own_default):
            sql = re.sub(r"(\n\)[^\n']*?) DEFAULT CHARSET=\w+( COLLATE=\w+)?", r"\1", sql, count=1)
        if said.types and "ENGINE" not in said.words and self._leaves_open("storage_engine"):
            sql = re.sub(r"(\n\)) ENGINE=\w+", r"\1", sql, count=1)
        return table._replace(sql=sql)

    def column(self, table: Object, line: str) -> str:
        """One line of the table's rendering."""
        tokens, said = MYSQL.tokens(line), self._of(table)
        key, kind = tokens[0].key.lower(), tokens[1].text
        if not (definition := said.types.get(key)):
            return line
        default = at(tokens, find(tokens, "DEFAULT") + 1)
        if kind == "float" and (number := _number(said.defaults[key], default.value)):
            return line[: default.start] + number + line[default.end :]
        if not _TEXT.fullmatch(kind):
            return line
        end = tokens[find(tokens, ")")].end if at(tokens, 2).word == "(" else tokens[1].end
        head, rest = line[:end], line[end:]
        if kind in ("enum", "set") and "?" in head:
            head = _with_members(head, inside(tokens), inside(definition))
        if self._is_portable and "CONVERT" not in said.words:
            rest = _with_collation(rest, tables.collation_of(table), definition)
        return head + rest

    def with_own_moment(self, table: Object, line: str) -> str | None:
        """A TIMESTAMP's default is shown in UTC. None if it must be given so."""
        tokens = MYSQL.tokens(line)
        if tokens[1].word != "TIMESTAMP" or not _MOMENT.search(line):
            return line
        default = at(self._of(table).defaults.get(tokens[0].key.lower(), ()), 0)
        if default.kind != STRING or not self._leaves_open("time_zone"):
            return None
        return _MOMENT.sub(lambda _: default.text, line, count=1)


def may_mask(table: Object) -> bool:
    return "?" in table.sql or "` float" in table.sql


def _created(statement: Statement, known: dict[str, _Table]) -> _Table:
    rest = [token for token in statement.tokens if token.start > statement.head.name.start]
    if "LIKE" in (at(rest, 0).word, at(rest, 1).word):
        return known.get([token.key for token in rest if token.key][-1], _Table()).copy()
    table = _Table()
    if at(rest, 0).word == "(" and at(rest, 1).word != "SELECT":
        for item in split(inside(rest)):
            if not alter.is_constraint(item, MYSQL):
                table.define(item)
        table.words = {token.word for token in rest[find(rest, ")") :]}
    return table


def _number(written: Tokens, shown: str) -> str:
    """The default as it is written, if it is a number of which fewer digits are shown."""
    text = "".join(each.value for each in written[: 2 if at(written, 0).word in ("-", "+") else 1])
    try:
        exact, rounded = float(text), float(shown)
    except ValueError:
        return ""
    return text if 0 < abs(exact - rounded) <= abs(exact) / 1e5 else ""


def _with_members(head: str, shown: Tokens, written: Tokens) -> str:
    pairs = list(zip(split(shown), split(written), strict=False))
    for (member, *_), own in reversed(pairs):
        is_quoted = own[-1].text[0] in "'\""
        masked = re.sub("[^\0-\uffff]", "?", value_of(own[-1].text)).rstrip(" ")
        if "?" in member.text and (not is_quoted or masked == value_of(member.text)):
            head = head[: member.start] + text_of(own) + head[member.end :]
    return head


def _with_collation(rest: str, inherited: str, definition: Tokens) -> str:
    """`rest` follows the type. Whether the server shows the table's own collation there has nothing
    to do with whether the statements name it."""
    shown = _COLLATION.match(rest)
    assert shown is not None
    if shown[0] and shown[2] != f" COLLATE {inherited}":
        return rest
    own = definition[: find(definition, "AS", "CHECK", "DEFAULT")]
    names_set = any(
        (t.word, at(own, i + 1).word) == ("CHARACTER", "SET") for i, t in enumerate(own)
    )
    if find(definition, "COLLATE") < len(definition) or find(own, *_IMPLY_COLLATION) < len(own):
        clause = shown[0] or f" COLLATE {inherited}"
    elif names_set or find(own, "CHARSET") < len(own):
        clause = f" CHARACTER SET {inherited.partition('_')[0]}"
    else:
        clause = ""
    return clause + rest[shown.end() :]


def lines_of(table: Object) -> dict[str, str]:
    """Each column's own line. On MariaDB that has its CHECK, which MODIFY replaces."""
    lines = (line.strip().removesuffix(",") for line in table.sql.split("\n")[1:])
    named = {MYSQL.tokens(line)[0].key.lower(): line for line in lines if line.startswith("`")}
    return {c.key: named.get(c.key) or f"{quote(c.name)} {c.text}" for c in table.columns}
