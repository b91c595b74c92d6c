"""A statement's tokens, with what SQLite takes from the text around them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from layout.engines.sqlite.catalog import typenames
from layout.model.text import fold
from layout.sql.tokenizer import sqlite_tokens
from layout.sql.tokens import CONSTANT, Token


def tokens_of(sql: str) -> list[Token]:
    """The type of a CAST becomes one constant, whose key has its name and its affinity."""
    tokens = sqlite_tokens(sql)
    if "cast" in sql.lower():
        for first, last in reversed(list(typenames.in_casts([token.word for token in tokens]))):
            start = tokens[first].start
            text = sql[start : tokens[last].end]
            key = repr((type_name(tokens[first : last + 1]), typenames.affinity(text)))
            tokens[first : last + 1] = [Token(CONSTANT, text, start, "", key)]
    return tokens


def is_type(token: Token) -> bool:
    return token.kind == CONSTANT and token.key.startswith("(")


def type_name(tokens: Sequence[Token]) -> str:
    name = " ".join([token.key for token in tokens])
    return name if name.isalnum() else re.sub(r" ?([^\w ]) ?", r"\1", name)


def mark_unmatched_windows(tokens: list[Token]) -> list[Token]:
    """SQLite matches a window's name quotes and all, so `OVER w` does not find `WINDOW "w"`."""
    if not any(token.word == "WINDOW" for token in tokens):
        return tokens
    triples = list(zip(tokens, tokens[1:], tokens[2:], strict=False))
    defined = [name for name, second, third in triples if (second.word, third.word) == ("AS", "(")]
    keys, spellings = {name.key for name in defined}, {fold(name.text) for name in defined}
    marked = tokens[:2]
    for first, second, name in triples:
        refers = (first.word, second.word) in ((")", "OVER"), ("OVER", "("), ("AS", "("))
        unmatched = refers and name.key in keys and fold(name.text) not in spellings
        marked.append(name._replace(key=f"no window {name.key}") if unmatched else name)
    return marked
