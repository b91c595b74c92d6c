"""Splitting a script as the `mysql` client does, and joining statements so that it can."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from layout.engines.mysql import lexical
from layout.engines.mysql.lexical import Token
from layout.engines.mysql.statement import HAVE_BODIES, Statement, head_of
from layout.errors import InvalidLayoutError
from layout.source.files import Script

_DELIMITER = re.compile(r"""[ \t]+(?:(['"`])(.+?)\1|(\S+))[^\n]*""")
_BEFORE_A_STATEMENT = {"ROW", ";", "BEGIN", "THEN", "ELSE", "DO", "LOOP", "REPEAT"}
_LOOPS = {"LOOP", "WHILE", "REPEAT", "FOR"}


def split(script: Script) -> Iterator[Statement]:
    text, position, line, counted = script.text, 0, 1, 0
    delimiter, escapes = ";", True
    while position < len(text):
        tokens, position = _next_statement(text, position, delimiter, escapes)
        if not tokens:
            continue
        line += text.count("\n", counted, tokens[0].start)
        counted, location = tokens[0].start, f"{script.source}:{line}"
        if tokens[-1].kind == "unclosed":
            raise InvalidLayoutError(f"{location}: a {tokens[-1].text} is never closed")
        if tokens[0].word == "DELIMITER":
            if not (found := _DELIMITER.match(text, position)):
                raise InvalidLayoutError(f"{location}: DELIMITER needs a delimiter, such as $$")
            delimiter, position = found[2] or found[3], found.end()
            continue
        statement = Statement(text[tokens[0].start : tokens[-1].end], location, escapes)
        if "@@sql_mode" in statement.variables:
            escapes = "NO_BACKSLASH_ESCAPES" not in statement.sql.upper()
        if statement.tokens:
            yield statement


def join(statements: Iterable[str]) -> str:
    return "\n\n".join(map(_terminated, statements)) + "\n"


def _terminated(sql: str) -> str:
    if ";" not in sql or head_of(lexical.code(sql)).kind not in HAVE_BODIES:
        return f"{sql};"
    delimiter = "$$"
    while delimiter in sql:
        delimiter += "$"
    return f"DELIMITER {delimiter}\n{sql}\n{delimiter}\nDELIMITER ;"


def _next_statement(
    text: str, start: int, delimiter: str, escapes: bool
) -> tuple[list[Token], int]:
    """Its tokens, and where to go on. A body needs no DELIMITER if its blocks can be told."""
    tokens: list[Token] = []
    for token in lexical.scan(text, start, delimiter, escapes):
        if token.kind == "unclosed" or (not tokens and token.word == "DELIMITER"):
            return [*tokens, token], token.end
        if token.text == ";":
            opening = [t for t in tokens[:40] if t.kind not in ("open", "close")]
            has_body = head_of(opening).kind in HAVE_BODIES
            if not has_body or (delimiter == ";" and not _is_inside_block(tokens)):
                return tokens, token.end
            token = token._replace(kind="mark")
        elif token.kind == "delimiter":
            break
        tokens.append(token)
    else:
        return _trimmed(tokens), len(text)
    return _trimmed(tokens), token.end


def _trimmed(tokens: list[Token]) -> list[Token]:
    return tokens[:-1] if tokens and tokens[-1].word == ";" else tokens


def _is_inside_block(tokens: list[Token]) -> bool:
    words, blocks = [token.word for token in tokens], [""]
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if before in (".", "END"):
            continue
        if word == "BEGIN":
            blocks.append(word)
        elif word in ("CASE", "IF"):
            if before in _BEFORE_A_STATEMENT and blocks[-1] != "expression":
                blocks.append(word)
            elif word == "CASE":
                blocks.append("expression")
        elif word == "END" and after not in _LOOPS and blocks[-1]:
            # END is not reserved: a column can have that name.
            closed = after if after in ("IF", "CASE") else "BEGIN"
            if blocks[-1] == "expression" or (blocks[-1] == closed and before in (";", "BEGIN")):
                blocks.pop()
    return len(blocks) > 1
