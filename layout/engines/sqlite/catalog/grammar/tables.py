"""What a table's outline means: its columns and clauses in the catalog's terms."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from layout.engines.sqlite.catalog import typenames
from layout.engines.sqlite.catalog.grammar.cursor import Cursor
from layout.engines.sqlite.catalog.grammar.lexing import type_name
from layout.engines.sqlite.catalog.grammar.meaning import (
    BOOLEANS,
    CLOCKS,
    is_expression,
    is_kept_as_text,
    meaning_of,
)
from layout.engines.sqlite.catalog.grammar.outline import ColumnOutline, Constraint, Outline
from layout.engines.sqlite.catalog.inspect import ROWID_NAMES
from layout.model.catalog import Clause, Column
from layout.model.text import fold
from layout.sql.skim import quote
from layout.sql.tokens import CONSTANT, NAME, STRING, Token, literal, split, text_of

# The constants that each type of a STRICT table is sure to take.
_STRICT_CONSTANTS = {
    "integer": r"-?\d{1,18}",
    "real": r"-?[\d.]+",
    "text": "(?!x').*",
    "blob": "x'.*",
}


class Term(NamedTuple):
    """One entry of an index or a key."""

    meaning: str
    column: str | None  # None for an expression
    collation: str


class Table:
    def __init__(self, key: str, outline: Outline) -> None:
        self.key, self.outline = key, outline
        key_constraint = outline.primary_key
        terms = self.terms(key_constraint.body) if key_constraint else []
        self.primary_key = [term.column or "" for term in terms]
        self.rowid_alias = self._rowid_alias(key_constraint)
        # A foreign key that names these columns finds no index that collates them another way.
        collated = any(
            term.column and term.collation != outline.columns[term.column].collation
            for term in terms
        )
        self.implied_parent_key = [] if collated else self.primary_key

    def names_nothing(self, token: Token) -> bool:
        has_rowid = "WITHOUT ROWID" not in self.outline.options
        return token.key not in self.outline.columns and not (
            has_rowid and token.key in ROWID_NAMES
        )

    def expression(self, tokens: Sequence[Token], *, exact: bool = False) -> str:
        return meaning_of(tokens, self.names_nothing, self.key, exact=exact)

    def terms(self, tokens: Sequence[Token]) -> list[Term]:
        return [self._term(term) for term in split(tokens)]

    def _term(self, tokens: list[Token]) -> Term:
        direction = ""
        if tokens[-1].word in ("ASC", "DESC") and is_expression(tokens[:-1]):  # or it is a name
            direction = " DESC" if tokens[-1].word == "DESC" else ""
            tokens = tokens[:-1]
        core, collation = _peel(tokens)
        column = self.outline.columns.get(core[0].key) if _names_a_column(core, tokens) else None
        if column is None:
            plain = collation == "binary" and sum(token.word == "COLLATE" for token in tokens) == 1
            return Term(
                self.expression(core if plain else tokens, exact=True) + direction, None, ""
            )
        spelled = "" if collation in ("", column.collation) else f" COLLATE {quote(collation)}"
        key = column.name.key
        return Term(quote(key) + spelled + direction, key, collation or column.collation)

    def _rowid_alias(self, key: Constraint | None) -> str | None:
        if key is None or len(self.primary_key) != 1 or "WITHOUT ROWID" in self.outline.options:
            return None
        column = self.outline.columns.get(self.primary_key[0])
        quirk = key.column is not None and key.body[-1].word == "DESC" and len(key.body) == 2
        is_integer = column is not None and column.declared == "integer"
        return self.primary_key[0] if is_integer and not quirk else None

    def columns(self, contested: Collection[str], reserved: Collection[str]) -> tuple[Column, ...]:
        """`contested` are names that something else would take for a column of this table. Those
        that are `reserved` are so in the catalog that this one is compared with."""
        constrained = {
            token.key
            for it in self.outline.constraints
            for token in it.body
            if token.kind == NAME or it.kind != "CHECK"
        }
        taken = {*ROWID_NAMES, *BOOLEANS, *contested, *constrained}
        reserved = {*ROWID_NAMES, *BOOLEANS, *reserved}
        return tuple(self._column(each, taken, reserved) for each in self.outline.columns.values())

    def _column(
        self, column: ColumnOutline, taken: Collection[str], reserved: Collection[str]
    ) -> Column:
        key, affinity = column.name.key, self._affinity(column.declared)
        clauses = [
            Clause(kind, meaning, text_of(trait.written), trait.name)
            for kind, trait in sorted(column.traits.items())
            if (meaning := self._trait(trait, column, affinity)) is not None
            and not self._is_implied(trait, key)
        ]
        name = type_name(column.type)
        is_plain = name == column.declared or self._affinity(name) == affinity
        return Column(
            column.name.value,
            key,
            type=name,
            storage=f"{affinity} rowid" if key == self.rowid_alias else affinity,
            text=text_of(column.written) if is_plain else self.outline.text(column.written),
            clauses=tuple(clauses),
            harmless=key not in taken and self._always_takes_its_default(column, affinity),
            optional=key not in reserved and self._is_filled(column, affinity),
        )

    def _is_filled(self, column: ColumnOutline, affinity: str) -> bool:
        default = column.traits.get("DEFAULT")
        words = (
            [token for token in default.body if token.word not in tuple("()+-")] if default else []
        )
        is_computed = len(words) > 1 or "GENERATED" in column.traits
        is_numbered = column.name.key == self.rowid_alias
        return is_computed or is_numbered or self._always_takes_its_default(column, affinity)

    def _is_implied(self, trait: Constraint, column: str) -> bool:
        """The primary key of a STRICT or WITHOUT ROWID table is NOT NULL anyway."""
        in_key = self.outline.options and column in self.primary_key and column != self.rowid_alias
        return bool(in_key) and (trait.kind, trait.conflict, trait.name) == (
            "NOT NULL",
            "ABORT",
            "",
        )

    def _trait(self, trait: Constraint, column: ColumnOutline, affinity: str) -> str | None:
        """None if the trait only spells out what holds anyway."""
        if trait.kind == "NOT NULL":
            return trait.conflict
        if trait.kind == "COLLATE":
            return None if trait.body[0].key == "binary" else trait.body[0].key
        if trait.kind == "GENERATED":
            return " ".join([self.expression(trait.body), *trait.options])
        first = trait.body[0]
        if first.kind == NAME and first.word not in (*CLOCKS, "TRUE", "FALSE"):
            return literal(first.value)  # a name, quoted or not, is text here
        meaning = meaning_of(trait.body, lambda _: True)
        # In the rows from before an ADD COLUMN, these numbers can read as they were written.
        is_text = affinity == "text" or any(token.word == "CAST" for token in trait.body)
        for token in trait.body:
            is_number = token.kind == CONSTANT and token.key[0] in "0123456789."
            if is_number and is_kept_as_text(token) and (is_text or "x" in token.key):
                meaning += f" {token.text}"
        # With any default to replace a NULL, the refusal comes after other columns have had theirs.
        replaces = "NOT NULL" in column.traits and column.traits["NOT NULL"].conflict == "REPLACE"
        return None if meaning == "NULL" and not replaces else meaning

    def _affinity(self, declared: str) -> str:
        if declared == "any" and "STRICT" in self.outline.options:
            return declared
        return typenames.affinity(declared) if declared else "blob"

    def _always_takes_its_default(self, column: ColumnOutline, affinity: str) -> bool:
        default = column.traits.get("DEFAULT")
        if "GENERATED" in column.traits:
            return False
        if default is None or self._trait(default, column, affinity) is None:
            return "NOT NULL" not in column.traits
        words = [token for token in default.body if token.word not in ("(", ")")]
        if len(words) > 1 + (words[0].word in ("+", "-")) or words[-1].word == "NULL":
            return False
        if "STRICT" not in self.outline.options or affinity == "any":
            return True
        value = "1" if words[0].word in ("TRUE", "FALSE") else fold("".join(t.text for t in words))
        return re.fullmatch(_STRICT_CONSTANTS.get(affinity, ""), value, re.DOTALL) is not None

    def clauses(self, primary_key_of: Callable[[str], list[str]]) -> tuple[Clause, ...]:
        constraints = self.outline.constraints
        clauses = [self._constraint(constraint, primary_key_of) for constraint in constraints]
        options = [Clause(option, "", option) for option in sorted(self.outline.options)]
        return (*clauses, *options, *self._order(list(zip(constraints, clauses, strict=True))))

    def _constraint(self, it: Constraint, primary_key_of: Callable[[str], list[str]]) -> Clause:
        text = f"{it.column.text} " if it.column and it.kind != "CHECK" else ""
        text += text_of(it.written)
        if it.kind == "CHECK":
            return Clause(it.kind, self.expression(it.body), text, it.name)
        if it.kind == "FOREIGN KEY":
            columns = tuple(column[0].key for column in split(it.body))
            parent = it.parent, it.parent_columns or primary_key_of(it.parent)
            meaning = repr((columns, parent, _actions(it)))
            return Clause(it.kind, meaning, text, it.name, columns, it.parent)
        terms = self.terms(it.body)
        meaning = repr(([term.meaning for term in terms], it.conflict, *it.options))
        return Clause(it.kind, meaning, text, it.name, tuple(term.column or "" for term in terms))

    def _order(self, constraints: list[tuple[Constraint, Clause]]) -> list[Clause]:
        """Where two constraints meet the same row and disagree, their order decides."""
        # Each group meets the same rows. Its members agree if their stances are equal.
        groups: defaultdict[Hashable, list[tuple[object, Clause]]] = defaultdict(list)
        for written, clause in constraints:
            if clause.kind == "UNIQUE" or (clause.kind == "PRIMARY KEY" and not self.rowid_alias):
                groups["keys"].append((written.conflict, clause))
                groups["keys on", clause.columns].append((self.terms(written.body), clause))
            elif clause.kind == "FOREIGN KEY":
                for column in dict.fromkeys(clause.columns):
                    groups["references from", column].append((_actions(written), clause))
                # A row that one key has cascaded away no longer makes the other key refuse.
                if (action := written.options.get("ON DELETE")) in ("CASCADE", "RESTRICT"):
                    groups["references to", written.parent].append((action, clause))
        found = (order for group in groups.values() if len(group) > 1 for order in _orders(group))
        return list(dict.fromkeys(found))


def _orders(group: list[tuple[object, Clause]]) -> Iterator[Clause]:
    """Neighbours that agree may change places, so only the order of their runs counts."""
    runs = [[clause for _, clause in run] for _, run in groupby(group, lambda member: member[0])]
    for number, pair in enumerate(pairwise(runs)):
        meaning = repr((number, [sorted((c.kind, c.meaning) for c in run) for run in pair]))
        text = ", then ".join(" and ".join(clause.text for clause in run) for run in pair)
        yield Clause("constraint order", meaning, text)


def _actions(key: Constraint) -> list[tuple[str, str]]:
    return sorted((option, value) for option, value in key.options.items() if value)


def _names_a_column(core: list[Token], term: list[Token]) -> bool:
    """Even 'x' does, unless it is under more than one COLLATE."""
    if core[0].kind == STRING:
        return len(core) == 1 and sum(token.word == "COLLATE" for token in term) < 2
    return len(core) == 1 and core[0].kind == NAME and core[0].word not in CLOCKS


def _peel(tokens: list[Token]) -> tuple[list[Token], str]:
    """Strip the parentheses and COLLATEs around a term. The outermost collation is the one used."""
    collation = ""
    while True:
        if _is_group(tokens):
            tokens = tokens[1:-1]
        elif len(tokens) > 2 and tokens[-2].word == "COLLATE" and _is_atom(tokens[:-2]):
            tokens, collation = tokens[:-2], collation or tokens[-1].key
        else:
            return tokens, collation


def _is_atom(tokens: list[Token]) -> bool:
    if len(tokens) > 2 and tokens[-2].word == "COLLATE":
        return _is_atom(tokens[:-2])
    return len(tokens) == 1 or _is_group(tokens[tokens[0].kind == NAME :])


def _is_group(tokens: list[Token]) -> bool:
    return tokens[0].word == "(" and len(Cursor(tokens).group()) == len(tokens) - 2
