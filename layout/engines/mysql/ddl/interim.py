"""What a column must be for a while, where one MODIFY would make up values or change them."""

from __future__ import annotations

import re

from layout.engines.mysql.ddl.widening import NUMBER, family, members
from layout.model.catalog import Column
from layout.model.change.alteration import traits
from layout.sql.dialects import MYSQL
from layout.sql.tokens import at, find

_LISTS = ("enum", "set")
_DIGITS = 70  # of the longest DECIMAL


def types_between(old: Column, new: Column) -> list[str]:
    """The server takes a number for a position in an ENUM or a SET, and the other way round. It
    takes a text's bytes for a BIT's bits. Only between text and numbers does it go by meaning."""
    if "GENERATED" in {*traits(old), *traits(new)}:
        return []
    before, after = family(old.type), family(new.type)
    if before in _LISTS and NUMBER.fullmatch(after):
        lengths = [len(member) for member in members(old.type)]
        longest = max(lengths) if before == "enum" else sum(lengths) + len(lengths)
        return [f"varchar({longest})", *(["bigint unsigned"] if after == "bit" else [])]
    if after in _LISTS and NUMBER.fullmatch(before):
        return [f"varchar({_DIGITS})"]
    if after == "bit" and "COLLATE" in traits(old):
        return ["bigint unsigned"]
    return []


def retyped(line: str, type: str) -> str:
    """A column's line with another type, and with what writers rely on meanwhile."""
    tokens = MYSQL.tokens(line)
    parts = [tokens[0].text, type]
    charset = re.search(r"\)( CHARACTER SET \w+( COLLATE \w+)?)", line)
    if charset and type.startswith("varchar"):
        parts.append(charset[1].strip())
    if at(tokens, find(tokens, "NOT") + 1).word == "NULL":
        parts.append("NOT NULL")
    default = at(tokens, find(tokens, "DEFAULT") + 1)
    is_number = re.fullmatch(r"[0-9.]+", default.value)
    if is_number or (type.startswith("varchar") and default.text.startswith("'")):
        parts.append(f"DEFAULT {default.text}")
    return " ".join([*parts, check_in(line)]).strip()


def nullable(line: str) -> str:
    tokens = MYSQL.tokens(line)
    word = tokens[find(tokens, "NOT")]
    return line[: word.start] + line[word.end + 1 :]


def check_in(line: str) -> str:
    tokens = MYSQL.tokens(line)
    return "".join(line[token.start :] for token in tokens[find(tokens, "CHECK") :][:1])


def needs_zone(old: Column, new: Column) -> bool:
    """A TIMESTAMP is an instant. Any other type has what some zone's clocks showed."""
    is_stored = "GENERATED" not in traits(new)
    return is_stored and (family(old.type) == "timestamp") != (family(new.type) == "timestamp")
