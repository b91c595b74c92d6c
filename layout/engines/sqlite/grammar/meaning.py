"""One spelling for each expression, query or trigger statement.

sqlglot's tree cannot serve here: it merges things that SQLite tells apart, and it binds operators
in another order. So its tokens are regrouped by SQLite's own precedence, which makes parentheses
that change nothing fall away. Whatever is not an expression passes through word for word.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from layout.engines.sqlite.grammar.tokens import (
    CONSTANT,
    NAME,
    STRING,
    Cursor,
    Token,
    UnreadableError,
)
from layout.engines.sqlite.lexical import literal, quote

IsText = Callable[[Token], bool]  # whether a word in double quotes names nothing, and so is text

_NOT, _EQUALITY, _UNARY = 3, 4, 11
_MATCHES = ("LIKE", "GLOB", "REGEXP", "MATCH")
_PRECEDENCE = {
    operator: level
    for level, operators in {
        1: ("OR",),
        2: ("AND",),
        _EQUALITY: ("=", "<>", "IS", "IN", "BETWEEN", "ISNULL", "NOTNULL", "NOT", *_MATCHES),
        5: ("<", "<=", ">", ">="),
        6: ("&", "|", "<<", ">>"),
        7: ("+", "-"),
        8: ("*", "/", "%"),
        9: ("||", "->", "->>"),
        10: ("COLLATE",),
    }.items()
    for operator in operators
}
_OPERAND_WORDS = {"(", "-", "+", "~", "NOT", "NULL", "CASE", "EXISTS"}
CLOCKS = ("CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP")
_JOIN_WORDS = {"NATURAL", "LEFT", "RIGHT", "FULL", "CROSS", "INNER", "OUTER"}
_NAME_CLAUSES = {"FROM", "JOIN", "INTO", "UPDATE", "USING"}  # here even 'x' is a name
_CLAUSES = {
    *_NAME_CLAUSES,
    "SELECT",
    "ON",
    "WHERE",
    "GROUP",
    "HAVING",
    "ORDER",
    "LIMIT",
    "SET",
    "VALUES",
}
_MAX_DEPTH = 120


def meaning_of(tokens: Sequence[Token], is_text: IsText, table: str = "") -> str:
    """`table` is the one table in scope, if there is just one: its name adds nothing."""
    try:
        reader = _Reader(tokens, is_text, table)
        items = reader.sequence("")
        if reader.done:
            return " ".join(items)
    except (UnreadableError, RecursionError):
        pass
    return word_for_word(tokens, is_text)


def word_for_word(tokens: Sequence[Token], is_text: IsText) -> str:
    return " ".join(_spell(token, is_text) for token in tokens)


def _spell(token: Token, is_text: IsText) -> str:
    if token.kind != NAME or token.word in CLOCKS:
        return token.word or token.raw
    return literal(token.value) if token.raw[0] == '"' and is_text(token) else quote(token.key)


class _Reader(Cursor):
    def __init__(self, tokens: Sequence[Token], is_text: IsText, table: str) -> None:
        super().__init__(tokens)
        self._is_text, self._table, self._depth = is_text, table, 0

    def sequence(self, clause: str) -> list[str]:
        """Keywords and operands, up to the closing parenthesis or the END of a CASE."""
        items: list[str] = []
        after_operand = False
        while (token := self.tokens[self.at]).word not in (")", "<end>"):
            word = token.word
            if after_operand and token.can_name:
                if word == "END" and clause == "CASE":
                    break
                after_operand = self._trailer(items, clause)
            elif word == "AS":
                self.at += 1
                if after_operand := self.peek().can_name:
                    items.append(self._name())
            elif self.accept("REPLACE", "INTO"):
                items += "INSERT", "OR", quote("replace"), "INTO"
                clause, after_operand = "INTO", False
            elif self.accept("PARTITION", "BY"):
                items.append("PARTITION")
            elif token.can_name or token.kind == CONSTANT or word in _OPERAND_WORDS:
                items.append(self._operand(clause, items))
                after_operand = True
            else:
                self.at += 1
                if word in ("ORDER", "GROUP"):
                    self.accept("BY")
                if word != "ALL" or items[-1:] == ["UNION"]:
                    items.append(word)
                clause, after_operand = word if word in _CLAUSES else clause, False
        return items

    def _trailer(self, items: list[str], clause: str) -> bool:
        """A word after an operand: an alias, or a keyword that could have been a name.
        Returns whether what came last still counts as an operand."""
        ahead = 0
        while ahead < 3 and self.peek(ahead).word in _JOIN_WORDS:
            ahead += 1
        if ahead and self.peek(ahead).word == "JOIN":
            items += sorted({self.take().word for _ in range(ahead)} - {"INNER", "OUTER"})
            return False
        if clause == "LIMIT" and self.accept("OFFSET"):
            items.append("OFFSET")
            return False
        if clause == "ORDER":
            usual_nulls = "LAST" if items[-1] == quote("desc") else "FIRST"
            if self.accept("ASC") or self.accept("NULLS", usual_nulls):
                return True
        items.append(self._name())
        return True

    def _operand(self, clause: str, items: list[str]) -> str:
        if clause == "SET" and items[-1] in ("SET", ","):
            target = self._reference("USING")
            self.expect("=")
            return f"{target} := {self._expression(0)}"
        if clause in _NAME_CLAUSES and (self.word == "(" or self.peek().can_name):
            return self._reference(clause)
        return self._expression(0)

    def _reference(self, clause: str) -> str:
        """A table, a column to write to, or a group of them."""
        if self.word == "(":
            return self._group(clause)
        names = self._chain()
        if names[0] == quote("main") and len(names) == 2:
            del names[0]
        arguments = self._list("USING" if clause == "INTO" else "") if self.word == "(" else ""
        return ".".join(names) + arguments

    def _expression(self, least: int) -> str:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise UnreadableError
        word = self.word
        if word in ("NOT", "-", "+", "~"):
            self.at += 1
            left = f"({word} {self._expression(_NOT if word == 'NOT' else _UNARY)})"
        else:
            left = self._primary()
        while (level := _PRECEDENCE.get(self.word, -1)) >= least:
            if self.word == "NOT" and self.peek(1).word not in ("NULL", "IN", "BETWEEN", *_MATCHES):
                break
            left = self._operation(left, level)
        self._depth -= 1
        return left

    def _operation(self, left: str, level: int) -> str:
        operator = self.take().word
        if operator in ("AND", "OR"):  # grouping within a chain of either changes nothing
            opening, sides = f"<{operator} ", (left, self._expression(level + 1))
            terms = (s[len(opening) : -1] if s.startswith(opening) else s for s in sides)
            return f"{opening}{' '.join(terms)}>"
        if operator == "COLLATE":
            return f"({left} COLLATE {self._name()})"
        if level != _EQUALITY:
            return f"({left} {operator} {self._expression(level + 1)})"
        if operator == "ISNULL":
            return f"({left} IS NULL)"
        if operator == "NOTNULL" or (operator == "NOT" and self.accept("NULL")):
            return f"({left} IS NOT NULL)"
        negation = ""
        if operator == "NOT":
            negation, operator = "NOT ", self.take().word
        elif operator == "IS" and self.accept("NOT") != self.accept("DISTINCT", "FROM"):
            operator = "IS NOT"
        if operator == "IN":
            right = self._list("") if self.word == "(" else self._reference("FROM")
        else:
            right = self._expression(_NOT if operator == "BETWEEN" else level + 1)
        second = "AND" if operator == "BETWEEN" else "ESCAPE" if operator in _MATCHES else None
        if second and self.accept(second):
            right += f" {second} {self._expression(level + 1)}"
        return f"({left} {negation}{operator} {right})"

    def _primary(self) -> str:
        token, following = self.peek(), self.peek(1).word
        if token.word == "(":
            return self._group("")
        if token.can_name and following == ".":
            return self._column()
        if token.kind == NAME and following == "(":
            return self._call()
        self.take()
        if token.word == "EXISTS":
            return f"EXISTS{self._list('')}"
        if token.word == "CASE":
            items = self._nested("CASE")
            self.expect("END")
            return f"(CASE {' '.join(items)} END)"
        if token.kind not in (NAME, STRING, CONSTANT) and token.word != "NULL":
            raise UnreadableError
        return _spell(token, self._is_text)

    def _column(self) -> str:
        names = self._chain()
        if len(names) == 3 and names[0] == quote("main"):
            del names[0]
        if self._table and names[0] == quote(self._table):
            del names[0]
        return ".".join(names)

    def _call(self) -> str:
        if self.word == "RAISE" and self.peek(3).word == "," and self.peek(5).word == ")":
            action, message = self.peek(2), self.peek(4)  # however it is quoted, that is text
            self.at += 6
            return f"RAISE[{action.word} {literal(message.value)}]"
        call = self._name() + self._list("")
        if self.word == "FILTER" and self.peek(1).word == "(":
            self.at += 1
            call += f" FILTER{self._list('')}"
        if self.word == "OVER" and (self.peek(1).word == "(" or self.peek(1).can_name):
            self.at += 1
            call += f" OVER {self._list('') if self.word == '(' else self._name()}"
        return call

    def _chain(self) -> list[str]:
        names = [self._name()]
        while self.accept("."):
            names.append("*" if self.accept("*") else self._name())
        return names

    def _name(self) -> str:
        return quote(self.take().key)

    def _group(self, clause: str) -> str:
        """Parentheses that may be there just to group."""
        items = self._inside(clause)
        return items[0] if len(items) == 1 else f"[{' '.join(items)}]"

    def _list(self, clause: str) -> str:
        """Parentheses that the grammar requires."""
        return f"[{' '.join(self._inside(clause))}]"

    def _inside(self, clause: str) -> list[str]:
        self.expect("(")
        items = self._nested(clause)
        self.expect(")")
        return items

    def _nested(self, clause: str) -> list[str]:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise UnreadableError
        items = self.sequence(clause)
        self._depth -= 1
        return items
