"""Spelling tokens so that equal strings mean equal behaviour."""

import re
from collections.abc import Collection, Sequence

from layout.engines.mysql.lexical import RESERVED, Token, at, value_of

_SYNONYMS = {
    "!=": "<>",
    "&&": "AND",
    "INTEGER": "INT",
    "UTF8": "UTF8MB3",
    "NOW": "CURRENT_TIMESTAMP",
}
# MySQL writes the creating connection's character set before each literal of an expression.
_INTRODUCER = re.compile(
    r"_(UTF8(MB[34])?|ASCII|LATIN[0-9]|CP[0-9]+|GB(K|[0-9]+)|BIG5|[SU]JIS|EUC\w+|KOI8[RU]|GREEK)"
)
_BEFORE_A_TABLE = {"FROM", "JOIN", "INTO", "UPDATE", "TABLE"}


def meaning(tokens: Sequence[Token], tables: Collection[str] = (), modes: str = "") -> str:
    """`tables` has, in lower case, the names of the tables whose case matters."""
    spelled = []
    for index, token in enumerate(tokens):
        before, after = at(tokens, index - 1), at(tokens, index + 1)
        is_quoted = token.kind == "name" or (token.text[0] == '"' and "ANSI_QUOTES" in modes)
        if is_quoted or token.kind == "word":
            word = token.name.upper()
            if before.word in _BEFORE_A_TABLE and token.name.lower() in tables:
                spelled.append(repr(token.name).join("``"))
            elif not is_quoted and after.kind == "string" and _INTRODUCER.fullmatch(word):
                continue
            elif not is_quoted and before.word != ".":
                if (word, after.word) != ("INNER", "JOIN"):
                    spelled.append(_SYNONYMS.get(word, word))
            elif word.isidentifier() and (word not in RESERVED or before.word == "."):
                spelled.append(word)
            else:
                # A view names an unaliased expression after its text, blanks and all.
                is_expression = before.word == "AS" and re.search(r"[^\w ]", word)
                spelled.append(f"`{''.join(word.split()) if is_expression else word}`")
        elif token.kind == "string" and token.text[0] in "'\"":
            spelled.append(repr(value_of(token.text, "NO_BACKSLASH_ESCAPES" not in modes)))
        elif token.kind == "string":
            spelled.append(token.text[0].upper() + token.text[1:])
        else:
            spelled.append(_SYNONYMS.get(token.text, token.text.upper()))
    return " ".join(spelled)
