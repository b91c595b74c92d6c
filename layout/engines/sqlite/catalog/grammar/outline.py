"""CREATE TABLE cut into its columns and constraints, which no PRAGMA reports in full."""

from __future__ import annotations

from dataclasses import dataclass, field

from layout.engines.sqlite.catalog import typenames
from layout.engines.sqlite.catalog.grammar.cursor import Cursor, UnreadableError
from layout.engines.sqlite.catalog.grammar.lexing import tokens_of
from layout.sql.tokens import Token, split

_TABLE_CONSTRAINTS = {"CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN"}
_AFTER_TYPE = {*_TABLE_CONSTRAINTS, *"DEFAULT NULL NOT REFERENCES DEFERRABLE COLLATE AS".split()}


@dataclass
class Constraint:
    kind: str
    name: str
    column: Token | None  # the column that it is written on
    written: list[Token] = field(default_factory=list)
    body: list[Token] = field(default_factory=list)  # its expression, value or list of columns
    conflict: str = "ABORT"
    options: dict[str, str] = field(default_factory=dict)
    parent: str = ""
    parent_columns: list[str] = field(default_factory=list)


@dataclass
class ColumnOutline:
    name: Token
    type: list[Token]
    declared: str  # the type as SQLite keeps it
    written: list[Token]  # all but the name
    # NOT NULL, DEFAULT, COLLATE and GENERATED. Of two of a kind, SQLite keeps the last.
    traits: dict[str, Constraint] = field(default_factory=dict)

    @property
    def collation(self) -> str:
        return self.traits["COLLATE"].body[0].key if "COLLATE" in self.traits else "binary"


class Outline:
    def __init__(self, sql: str) -> None:
        self.sql = sql
        self.columns: dict[str, ColumnOutline] = {}
        self.constraints: list[Constraint] = []  # keys and CHECKs, wherever they are written
        cursor = Cursor(tokens_of(sql))
        cursor.skip_creation()
        for element in split(cursor.group()):
            if element[0].word in _TABLE_CONSTRAINTS:
                self._read_constraints(Cursor(element), None)
            else:
                self._read_column(Cursor(element))
        self.options = {" ".join(t.key.upper() for t in option) for option in split(cursor.rest())}

    @property
    def primary_key(self) -> Constraint | None:
        return next((c for c in self.constraints if c.kind == "PRIMARY KEY"), None)

    def text(self, tokens: list[Token]) -> str:
        """With whatever stands between them."""
        return self.sql[tokens[0].start : tokens[-1].end] if tokens else ""

    def _read_column(self, cursor: Cursor) -> None:
        name = cursor.take()
        while not (cursor.done or cursor.word in _AFTER_TYPE or _at_generated(cursor)):
            cursor.take()
        takes_generated = cursor.word == "GENERATED" and cursor.peek(-1).word != ")"
        read = cursor.tokens[1 : cursor.at + 2 * takes_generated]
        declared = typenames.declared(self.text(read))
        column = ColumnOutline(name, cursor.since(1), declared, cursor.tokens[1:-4])
        self.columns[name.key] = column
        self._read_constraints(cursor, column)

    def _read_constraints(self, cursor: Cursor, column: ColumnOutline | None) -> None:
        while not cursor.done:
            start, name = cursor.at, ""
            while cursor.accept("CONSTRAINT"):
                name = cursor.take().key
            if cursor.done:
                return
            if cursor.accept("DEFERRABLE") or cursor.accept("NOT", "DEFERRABLE"):
                self._read_deferral(cursor, start)
                continue
            constraint = Constraint("", name, column.name if column else None)
            _read_constraint(cursor, constraint)
            if cursor.accept("ON", "CONFLICT"):
                constraint.conflict = cursor.take().word
            if cursor.accept("AUTOINCREMENT"):
                constraint.options["AUTOINCREMENT"] = ""
            constraint.written = cursor.since(start)
            if constraint.kind in ("PRIMARY KEY", "UNIQUE", "CHECK", "FOREIGN KEY"):
                self.constraints.append(constraint)
            elif column and constraint.kind != "NULL":
                column.traits[constraint.kind] = constraint

    def _read_deferral(self, cursor: Cursor, start: int) -> None:
        """This applies to the table's latest foreign key, even one on an earlier column."""
        deferrable = cursor.tokens[cursor.at - 2].word != "NOT"
        deferred = cursor.accept("INITIALLY") and cursor.take().word == "DEFERRED"
        if key := next((c for c in reversed(self.constraints) if c.kind == "FOREIGN KEY"), None):
            key.options["DEFERRED"] = "YES" if deferrable and deferred else ""
            key.written = [*key.written, *cursor.since(start)]


def _at_generated(cursor: Cursor) -> bool:
    return (
        cursor.word == "GENERATED"
        and cursor.peek(1).word == "ALWAYS"
        and cursor.peek(2).word == "AS"
    )


def _read_constraint(cursor: Cursor, constraint: Constraint) -> None:
    column = [constraint.column] if constraint.column else None
    if cursor.accept("PRIMARY", "KEY"):
        constraint.kind, constraint.body = "PRIMARY KEY", column or cursor.group()
        if cursor.word in ("ASC", "DESC"):
            constraint.body.append(cursor.take())
        if constraint.body[-1].word == "AUTOINCREMENT":
            constraint.options[constraint.body.pop().word] = ""
    elif cursor.accept("UNIQUE"):
        constraint.kind, constraint.body = "UNIQUE", column or cursor.group()
    elif cursor.accept("CHECK"):
        constraint.kind, constraint.body = "CHECK", cursor.group()
    elif cursor.word == "REFERENCES" or cursor.accept("FOREIGN", "KEY"):
        constraint.kind, constraint.body = "FOREIGN KEY", column or cursor.group()
        _read_reference(cursor, constraint)
    elif cursor.accept("NOT", "NULL"):
        constraint.kind = "NOT NULL"
    elif cursor.accept("NULL"):
        constraint.kind = "NULL"
    elif cursor.accept("COLLATE"):
        constraint.kind, constraint.body = "COLLATE", [cursor.take()]
    elif cursor.accept("DEFAULT"):
        start = cursor.at
        if cursor.word == "(":
            cursor.group()
        elif cursor.take().word in ("+", "-"):
            cursor.take()
        constraint.kind, constraint.body = "DEFAULT", cursor.since(start)
    elif cursor.accept("AS") or cursor.accept("GENERATED", "ALWAYS", "AS"):
        constraint.kind, constraint.body = "GENERATED", cursor.group()
        if not cursor.accept("VIRTUAL") and cursor.accept("STORED"):
            constraint.options["STORED"] = ""
    else:
        raise UnreadableError


def _read_reference(cursor: Cursor, key: Constraint) -> None:
    cursor.expect("REFERENCES")
    key.parent = cursor.take().key
    if cursor.word == "(":
        key.parent_columns = [column[0].key for column in split(cursor.group())]
    while cursor.word in ("ON", "MATCH"):
        if cursor.take().word == "MATCH":
            rule = cursor.take().key
            key.options["MATCH"] = "" if rule in ("simple", "none") else rule
            continue
        event, action = cursor.take().word, cursor.take().word
        if action in ("SET", "NO"):
            action += f" {cursor.take().word}"
        key.options[f"ON {event}"] = "" if action == "NO ACTION" else action
