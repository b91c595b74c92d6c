"""One spelling for each expression, query or trigger statement.

sqlglot's tree cannot serve here: it merges things that SQLite tells apart, and it binds operators
in another order. So its tokens are regrouped by SQLite's own precedence, which makes parentheses
that change nothing fall away. Whatever is not an expression passes through word for word.

Where SQLite matches one expression against another, as it does a query's against an index's, it
goes by their trees and by the text of their constants. The `exact` meaning keeps those.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence

from layout.engines.sqlite.catalog.grammar.cursor import Cursor, UnreadableError
from layout.sql.skim import dequoted, quote
from layout.sql.tokens import CONSTANT, NAME, STRING, Token, literal, split

NamesNothing = Callable[[Token], bool]  # if so, a word in double quotes is text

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
BOOLEANS = ("true", "false")
# Each of these can stand where the same word in quotes can, and mean something else.
_SOFT_KEYWORDS = {*_JOIN_WORDS, "TRUE", "FALSE", "RAISE", "UNBOUNDED"}
_FRAMES = ("ROWS", "RANGE", "GROUPS")
_SORTS = ("PARTITION", "ORDER")
_SMALL_HEX = re.compile(r"0x0*[0-7]?[0-9a-f]{1,7}")  # SQLite keeps 31 bits as a value, not as text
_NAME_CLAUSES = {"WITH", "FROM", "JOIN", "INTO", "UPDATE", "USING"}  # here even 'x' is a name
_CLAUSES = {*_NAME_CLAUSES, *"SELECT ON WHERE GROUP HAVING ORDER LIMIT SET VALUES".split()}
_MAIN = quote("main")
_MAX_DEPTH = 120


def meaning_of(
    tokens: Sequence[Token],
    names_nothing: NamesNothing,
    table: str = "",
    schemaless: Collection[str] = (),
    *,
    exact: bool = False,
) -> str:
    """`table` is the one table in scope, if there is just one: its name adds nothing.
    Nor does `main.`, except before a name that one of the `schemaless` would otherwise take."""
    return _Reader(tokens, names_nothing, table, schemaless, exact).meaning()


def conditions_of(tokens: Sequence[Token], names_nothing: NamesNothing, table: str) -> list[str]:
    """The exact meaning of each term that AND joins, however they are grouped."""
    reader = _Reader(tokens, names_nothing, table, exact=True)
    found, pending = [], [reader.meaning()]
    while pending:
        if (term := pending.pop()) in reader.conjunctions:
            pending += reader.conjunctions[term]
        else:
            found.append(term)
    return found


def is_expression(tokens: Sequence[Token]) -> bool:
    try:
        return len(_Reader(tokens, lambda _: False).sequence("")) == 1
    except (UnreadableError, RecursionError):
        return False


def word_for_word(tokens: Sequence[Token], names_nothing: NamesNothing, exact: bool) -> str:
    """Nothing says here which words are in an expression, so text keeps its kind of quotes."""
    spelled = ((_spell(token, names_nothing, exact), token) for token in tokens)
    return repr([(text, token.kind, token.word in _SOFT_KEYWORDS) for text, token in spelled])


def is_kept_as_text(constant: Token) -> bool:
    return not _SMALL_HEX.fullmatch(constant.key)


def _spell(token: Token, names_nothing: NamesNothing, exact: bool) -> str:
    if token.kind == CONSTANT:
        return (
            f"#{literal(dequoted(token.text))}" if exact and is_kept_as_text(token) else token.key
        )
    if token.kind != NAME or token.word in CLOCKS:
        return token.word or token.text
    key = token.key
    if token.word:
        return token.text if exact and key in BOOLEANS and names_nothing(token) else quote(key)
    if token.text[0] == '"':
        return literal(token.value) if names_nothing(token) else quote(key)
    # [true] is no boolean, and [a + 1] finds a subquery's column only if that is spelled alike.
    is_doubtful = key in BOOLEANS or not key.isidentifier()
    return f"?{quote(key)}" if is_doubtful and names_nothing(token) else quote(key)


def _grouped(items: list[str]) -> str:
    """What stood in parentheses that may be there just to group."""
    return items[0] if len(items) == 1 else f"[{' '.join(items)}]"


class _Reader(Cursor):
    def __init__(
        self,
        tokens: Sequence[Token],
        names_nothing: NamesNothing,
        table: str = "",
        schemaless: Collection[str] = (),
        exact: bool = False,
    ) -> None:
        super().__init__(tokens)
        self._names_nothing, self._table, self._schemaless = names_nothing, table, schemaless
        self._exact, self._depth = exact, 0
        self.conjunctions: dict[str, tuple[str, str]] = {}  # the sides of each exact AND

    def meaning(self) -> str:
        try:
            items = self.sequence("")
            if self.done:
                return " ".join(items)
        except (UnreadableError, RecursionError):
            pass
        return word_for_word(self.tokens[:-4], self._names_nothing, self._exact)

    def sequence(self, clause: str) -> list[str]:
        """Keywords and operands, up to the closing parenthesis or the END of a CASE."""
        items: list[str] = []
        after_operand = False
        while (token := self.tokens[self.at]).word not in (")", "<end>"):
            word = token.word
            if opened := self._soft_keyword(items, clause):
                clause, after_operand = opened, False
            elif word in _FRAMES and (clause == "OVER" or (after_operand and clause in _SORTS)):
                items += self._frame()
            elif after_operand and self.accept("NOT", "INDEXED"):
                items.append("NOT INDEXED")
            elif after_operand and token.can_name:
                if word == "END" and clause == "CASE":
                    break
                after_operand = self._trailer(items, clause)
            elif word == "AS":
                self.at += 1
                if after_operand := self.peek().can_name:
                    items.append(self._name())
            elif token.can_name or token.kind == CONSTANT or word in _OPERAND_WORDS:
                items += self._operand(clause, items)
                after_operand = True
            elif after_operand and word in _PRECEDENCE:
                raise UnreadableError  # its operand was misread
            else:
                clause, after_operand = self._keyword(items, clause), False
        return items

    def _soft_keyword(self, items: list[str], clause: str) -> str | None:
        """Step over a word that opens a clause here but could be a name elsewhere."""
        word = self.word
        if word == "PARTITION" and self.accept("PARTITION", "BY"):
            items.append(word)
            return word
        if word == "WINDOW" and self.peek(1).can_name and self.peek(2).word == "AS":
            items.append(self.take().word)
            return word
        if word == "REPLACE" and not items and self.accept("REPLACE", "INTO"):
            items += "INSERT", "OR", quote("replace"), "INTO"
            return "INTO"
        if word == "WITH" and (not items or items[-2:-1] == ["INTO"]) and self._at_cte():
            items.append(self.take().word)
            self.accept("RECURSIVE")  # SQLite sees for itself whether it is
            return word
        return None

    def _at_cte(self) -> bool:
        name = self.peek(1)
        return name.word == "RECURSIVE" or (name.can_name and self.peek(2).word in ("AS", "("))

    def _frame(self) -> list[str]:
        """A window's frame, which reaches to the closing parenthesis."""
        items = [self.take().word]
        if self.accept("BETWEEN"):
            items += *self._bound(), self.take().word
        items += self._bound()
        while self.word != ")":
            items.append(self.take().word)
        return items

    def _bound(self) -> tuple[str, str]:
        is_keyword = self.word in ("UNBOUNDED", "CURRENT")
        return self.take().word if is_keyword else self._expression(0), self.take().word

    def _keyword(self, items: list[str], clause: str) -> str:
        """Step over a reserved word or a mark, and return the clause that follows it."""
        word = self.take().word
        if word in ("ORDER", "GROUP"):
            self.accept("BY")
        if word == "," and clause == "LIMIT":
            items[-1:] = self._expression(0), "OFFSET", items[-1]
        elif word != "ALL" or items[-1:] == ["UNION"]:
            items.append(word)
        if word == "," and clause == "ON":
            return "JOIN"
        return word if word in _CLAUSES else clause

    def _trailer(self, items: list[str], clause: str) -> bool:
        """A word after an operand: an alias, or a keyword that could have been a name.
        Returns whether what came last still counts as an operand."""
        if count := self._join_words():
            items += sorted({self.take().word for _ in range(count)} - {"INNER", "OUTER"})
            return False
        if clause == "LIMIT" and self.accept("OFFSET"):
            items.append("OFFSET")
            return False
        if clause == "ORDER" and self.accept("DESC"):
            items.append("DESC")
            self.accept("NULLS", "LAST")
        elif not (clause == "ORDER" and self._usual_order(items)):
            items.append(self._name())
        return True

    def _usual_order(self, items: list[str]) -> bool:
        return self.accept("ASC") or (items[-1] != "DESC" and self.accept("NULLS", "FIRST"))

    def _join_words(self) -> int:
        """How many words come next that say what kind a JOIN is."""
        count = 0
        while count < 3 and self.peek(count).word in _JOIN_WORDS:
            count += 1
        return count if self.peek(count).word == "JOIN" else 0

    def _operand(self, clause: str, items: list[str]) -> Sequence[str]:
        if clause == "SET" and items[-1] in ("SET", ","):
            return self._reference("USING"), self.take().word, self._expression(0)
        if clause in ("WINDOW", "OVER"):
            return [self._list("OVER") if self.word == "(" else self._name()]
        if clause == "VALUES":
            return [self._list("")]
        if clause == "FROM" and self.word == "(" and items[-1:] in ([], ["FROM"]):
            return self._first_source()
        if clause in _NAME_CLAUSES and (self.word == "(" or self.peek().can_name):
            return [self._reference(clause)]
        return [self._expression(0)]

    def _first_source(self) -> list[str]:
        """Joins group from the left, so parentheses around the first ones change nothing."""
        items = self._inside("FROM")
        named = self.word == "AS" or (self.peek().can_name and not self._join_words())
        is_query = not {"SELECT", "VALUES"}.isdisjoint(items)
        return [_grouped(items)] if named or is_query else items

    def _reference(self, clause: str) -> str:
        """A table, a column to write to, or a group of them."""
        if self.word == "(":
            return _grouped(self._inside(clause))
        names = self._chain()
        if names[0] == _MAIN and len(names) == 2 and self.peek(-1).key not in self._schemaless:
            del names[0]
        if self.word != "(":
            return ".".join(names)
        return ".".join(names) + self._list("USING" if clause in ("INTO", "WITH") else "")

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
        if operator in ("AND", "OR"):
            return self._chained(left, operator, self._expression(level + 1))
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
            right = self._choices() if self.word == "(" else self._reference("FROM")
        else:
            right = self._expression(_NOT if operator == "BETWEEN" else level + 1)
        second = "AND" if operator == "BETWEEN" else "ESCAPE" if operator in _MATCHES else None
        if second and self.accept(second):
            right += f" {second} {self._expression(level + 1)}"
        return f"({left} {negation}{operator} {right})"

    def _chained(self, left: str, operator: str, right: str) -> str:
        """Grouping within a chain of AND, or of OR, changes no value."""
        if self._exact:
            meaning = f"({left} {operator} {right})"
            if operator == "AND":
                self.conjunctions[meaning] = right, left
            return meaning
        opening = f"<{operator} "
        terms = (s[len(opening) : -1] if s.startswith(opening) else s for s in (left, right))
        return f"{opening}{' '.join(terms)}>"

    def _choices(self) -> str:
        """SQLite turns IN with one constant into =, before it has looked up any name. So TRUE is
        no column there, and "x" is no constant yet."""
        start, meaning = self.at, self._list("")
        written = self.since(start)[1:-1]
        early = [
            token.key
            for token in written
            if (token.word and token.key in BOOLEANS)
            or (self._exact and token.text[0] == '"' and self._names_nothing(token))
        ]
        return meaning + repr(early) if early and len(split(written)) == 1 else meaning

    def _primary(self) -> str:
        token, following = self.peek(), self.peek(1).word
        if token.word == "(":
            return _grouped(self._inside(""))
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
        return _spell(token, self._names_nothing, self._exact)

    def _column(self) -> str:
        names = self._chain()
        if len(names) == 3 and names[0] == _MAIN:
            table = self.peek(-3).key
            if table not in self._schemaless and table not in ("new", "old", "excluded"):
                del names[0]
        if self._table and names[0] == quote(self._table):
            del names[0]
        return ".".join(names)

    def _call(self) -> str:
        if self.word == "RAISE" and self.peek(3).word == "," and self.peek(5).word == ")":
            action, message = self.peek(2), self.peek(4)
            self.at += 6
            # Before SQLite 3.47 a name there is text. From then on it is a column.
            kind = "text" if message.kind == STRING else "name"
            return f"RAISE[{action.word} {kind} {literal(message.value)}]"
        call = (self.take().word if self.word == "RAISE" else self._name()) + self._list("")
        if self.word == "FILTER" and self.peek(1).word == "(":
            self.at += 1
            call += f" FILTER{self._list('')}"
        if self.word == "OVER" and (self.peek(1).word == "(" or self.peek(1).can_name):
            self.at += 1
            call += f" OVER {self._list('OVER') if self.word == '(' else self._name()}"
        return call

    def _chain(self) -> list[str]:
        names = [self._name()]
        while self.accept("."):
            names.append("*" if self.accept("*") else self._name())
        return names

    def _name(self) -> str:
        return quote(self.take().key)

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
