"""The clauses of indexes, views, triggers and virtual tables."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from layout.engines.sqlite.catalog.grammar.cursor import Cursor
from layout.engines.sqlite.catalog.grammar.lexing import is_type
from layout.engines.sqlite.catalog.grammar.meaning import (
    BOOLEANS,
    NamesNothing,
    conditions_of,
    meaning_of,
)
from layout.engines.sqlite.catalog.grammar.tables import Table
from layout.engines.sqlite.catalog.virtual import FULL_TEXT, VirtualTable
from layout.model.catalog import Clause, Object
from layout.model.text import fold
from layout.sql import skim
from layout.sql.skim import RESERVED
from layout.sql.tokens import CONSTANT, NAME, Token, split, text_of, unquote

_BUILT_IN_COLLATIONS = ("binary", "nocase", "rtrim")
_MAY_FAIL = {"->", "->>", "LIKE", "GLOB", "REGEXP", "MATCH", "COLLATE", "||"}
_QUERY_CLAUSES = {"SELECT", "VALUES", "FROM", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT"}
_COMPOUNDS = {"UNION", "EXCEPT", "INTERSECT"}
_STATEMENT_VERBS = {"SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "WITH", "VALUES"}
_KEYWORDS_IN_ARGUMENTS = RESERVED | {"KEY", "INT", "INTEGER", "TEXT", "REAL", "FLOAT", "BLOB"}
_OPTIONS_THAT_NAME = "content content_rowid detail languageid matchinfo notindexed order".split()


def index(item: Object, tokens: list[Token], table: Table, is_demanded: bool) -> Object:
    """`is_demanded` says that a view or a trigger may name it after INDEXED BY."""
    cursor = Cursor(tokens)
    unique = "UNIQUE" in cursor.skip_creation()
    cursor.expect("ON")
    on, written = cursor.take(), cursor.group()
    # A query that writes TRUE or a type in another case passes this index by, but does not fail.
    is_strict = unique or is_demanded
    terms = table.terms(written if is_strict else _with_words_folded(written))
    clauses = [
        Clause("table", on.key, on.value),
        Clause("columns", repr([term.meaning for term in terms]), text_of(written)),
    ]
    if unique:
        clauses.append(Clause("UNIQUE", "", "UNIQUE"))
    predicate = cursor.rest()[1:]
    if predicate:
        condition = predicate if is_strict else _with_words_folded(predicate)
        # An upsert's target must match a unique index's WHERE whole. A query matches term by term.
        meaning = (
            table.expression(predicate, exact=True)
            if unique
            else repr(conditions_of(condition, table.names_nothing, table.key))
        )
        clauses.append(Clause("WHERE", meaning, text_of(predicate)))
    may_fail = any(
        token.word in _MAY_FAIL or (token.kind == NAME and following.word == "(")
        for token, following in pairwise(predicate)
    )
    plain = all(term.collation in _BUILT_IN_COLLATIONS for term in terms)
    return item._replace(clauses=tuple(clauses), harmless=plain and not unique and not may_fail)


def _with_words_folded(tokens: list[Token]) -> list[Token]:
    return [
        token._replace(text=fold(token.text)) if token.word or is_type(token) else token
        for token in tokens
    ]


def view(tokens: list[Token], names_nothing: NamesNothing) -> Iterator[Clause]:
    cursor = Cursor(tokens)
    cursor.skip_creation()
    if cursor.word == "(":
        names = cursor.group()
        yield Clause("column names", repr([name[0].key for name in split(names)]), text_of(names))
    cursor.expect("AS")
    arm, schemaless, exact = 1, _schemaless(tokens), _matches_expressions(tokens)
    for part in _query_clauses(cursor.rest()):
        word = part[0].word
        arm += word in _COMPOUNDS
        kind = {"GROUP": "GROUP BY", "ORDER": "ORDER BY"}.get(word, word)
        kind += f" {arm}" if arm > 1 else ""
        meaning = meaning_of(part, names_nothing, schemaless=schemaless, exact=exact)
        yield Clause(kind, meaning, text_of(part))


def _schemaless(tokens: list[Token]) -> set[str]:
    """Every name that a WITH may define, or that may be a subquery's."""
    if "main" not in [token.key for token in tokens]:
        return set()
    marks = (")", "WITH", "RECURSIVE", ",") if any(t.word == "WITH" for t in tokens) else (")",)
    written = [token for token in tokens if token.word != "AS"]
    return {name.key for mark, name in pairwise(written) if mark.word in marks}


def _matches_expressions(tokens: list[Token]) -> bool:
    """Whether a statement may compile only if two expressions match: one of its own and that of
    the index which it demands, or a compound's ORDER BY and one of its columns."""
    if "BY" not in [token.word for token in tokens]:
        return False
    is_compound = is_sorting = False
    for token, following in pairwise(tokens):
        if (token.word, following.word) == ("INDEXED", "BY"):
            return True
        is_compound |= token.word in _COMPOUNDS
        is_sorting |= is_compound and token.word == "ORDER"
        if is_sorting and (
            following.word in ("AND", "OR", "IN")
            or following.key in BOOLEANS
            or (following.kind == CONSTANT and not following.key.isdigit())
        ):
            return True
    return False


def _conflict_targets(tokens: list[Token]) -> Iterator[list[Token]]:
    start = 0
    for at, token in enumerate(tokens[:-1]):
        if token.word == "ON" and tokens[at + 1].word == "CONFLICT":
            start = at + 2
        elif token.word == "DO" and tokens[at + 1].word in ("NOTHING", "UPDATE"):
            yield tokens[start:at]


def _query_clauses(tokens: list[Token]) -> list[list[Token]]:
    parts: list[list[Token]] = []
    depth, previous = 0, ""
    for token in tokens:
        word = token.word
        begins = word in _QUERY_CLAUSES or word in _COMPOUNDS
        if not parts or (begins and not depth and (previous, word) != ("DISTINCT", "FROM")):
            parts.append([])
        parts[-1].append(token)
        depth, previous = depth + (word == "(") - (word == ")"), word
    return parts


class TriggerEvent:
    """When a trigger fires. Reading it leaves the cursor at WHEN or BEGIN."""

    def __init__(self, cursor: Cursor) -> None:
        cursor.skip_creation()
        start = cursor.at
        self.timing = (
            cursor.take().word if cursor.word in ("BEFORE", "AFTER", "INSTEAD") else "BEFORE"
        )
        cursor.accept("OF")
        self.verb = cursor.take().word
        self.columns = []
        while cursor.accept("OF") or cursor.accept(","):
            self.columns.append(cursor.take().key)
        cursor.expect("ON")
        self.table = cursor.name().key
        self.text = text_of(cursor.since(start))
        cursor.accept("FOR", "EACH", "ROW")


def trigger(tokens: list[Token], names_nothing: NamesNothing) -> Iterator[Clause]:
    cursor = Cursor(tokens)
    event = TriggerEvent(cursor)
    when = event.timing, event.verb, sorted(set(event.columns)), event.table
    yield Clause("event", repr(when), event.text)
    start, schemaless = cursor.at, _schemaless(tokens)

    def clause(kind: str, part: list[Token]) -> Clause:
        exact = _matches_expressions(part)
        meaning = meaning_of(part, names_nothing, schemaless=schemaless, exact=exact)
        targets = (meaning_of(t, names_nothing, exact=True) for t in _conflict_targets(part))
        return Clause(kind, repr((meaning, *targets)), text_of(part))

    while not (cursor.word == "BEGIN" and cursor.peek(1).word in _STATEMENT_VERBS):
        cursor.take()
    if condition := cursor.since(start)[1:]:
        yield clause("WHEN", condition)
    for number, step in enumerate(split(cursor.rest()[1:-1], ";"), 1):
        yield clause(f"statement {number}", step)


def virtual_table(item: Object, table: VirtualTable) -> Object:
    """The module reads its arguments, not SQLite, so only known modules' are interpreted."""
    positional, options = [], []
    for argument in table.arguments:
        if table.module in FULL_TEXT and (option := table.option(argument)):
            options.append(_option(table, *option))
        else:
            positional.append(_argument(table, argument))
    meaning = repr((table.module, positional, sorted(options, key=lambda option: option[0])))
    text = f"USING {table.module}({', '.join(table.arguments)})"
    return item._replace(clauses=(Clause("module", meaning, text),), harmless=True)


def _option(table: VirtualTable, name: str, value: str) -> tuple[str, list[str]]:
    if name == "tokenize":  # its arguments may list characters, so their case counts
        words = map(unquote, skim.words(value))
        return name, [fold(word) if at == 0 else word for at, word in enumerate(words)]
    return name, [fold(value) if name in _OPTIONS_THAT_NAME else value]


def _argument(table: VirtualTable, argument: str) -> list[str]:
    if table.module == "fts3tokenize":
        value = skim.dequoted(argument)
        return [fold(value) if argument is table.arguments[0] else value]
    if table.module == "geopoly":  # it declares the text as a column, so comments reach the type
        return fold(argument).split()
    if table.is_known:
        return [fold(unquote(word)) for word in skim.words(argument)[:1] + skim.lexemes(argument)]
    # Only the case of keywords and the width of blanks are sure to be spelling, and not in a value.
    words: list[str] = []
    end = 0
    for match in skim.scan(argument):
        if match[0] == "=":
            return [*words, argument[end:]]
        gap, word = argument[end : match.start()], match[0]
        is_keyword = word.upper() in _KEYWORDS_IN_ARGUMENTS
        words += " " if gap.isspace() else gap, word.upper() if is_keyword else word
        end = match.end()
    return words
