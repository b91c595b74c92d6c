"""Spelling tokens so that equal strings mean equal behaviour."""

import re
from collections.abc import Collection, Sequence

from layout.sql.tokens import NAME, NOTHING, STRING, Token

# Not all of the reserved words: those that statements are commonly written with. None of them can
# be a name without quotes, so their case never matters.
RESERVED = frozenset(
    """ADD ALL ALTER AND AS ASC BEFORE BETWEEN BIGINT BINARY BLOB BY CALL CASCADE CASE CHAR
    CHARACTER CHECK COLLATE COLUMN CONSTRAINT CREATE CROSS CURRENT_DATE CURRENT_TIME
    CURRENT_TIMESTAMP CURRENT_USER DECIMAL DECLARE DEFAULT DELETE DESC DETERMINISTIC DISTINCT
    DOUBLE DROP EACH ELSE EXISTS FALSE FLOAT FOR FOREIGN FROM FULLTEXT GROUP HAVING IF IGNORE IN
    INDEX INNER INSERT INT INTEGER INTERVAL INTO IS JOIN KEY LEFT LIKE LIMIT LOCALTIME
    LOCALTIMESTAMP LONGBLOB LONGTEXT MEDIUMBLOB MEDIUMINT MEDIUMTEXT NOT NULL NUMERIC ON OR ORDER
    OUTER PRIMARY PROCEDURE REFERENCES REPLACE RESTRICT RETURN RIGHT SELECT SET SMALLINT TABLE THEN
    TINYINT TRIGGER TRUE UNION UNIQUE UNSIGNED UPDATE USING UTC_DATE UTC_TIME UTC_TIMESTAMP VALUES
    VARBINARY VARCHAR WHEN WHERE WITH""".split()
)
_ESCAPES = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a"}
_ESCAPES |= {"%": "\\%", "_": "\\_"}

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
    padded = [NOTHING, *tokens, NOTHING]
    for before, token, after in zip(padded, tokens, padded[2:], strict=False):
        is_quoted = token.is_quoted_name or (token.text[0] == '"' and "ANSI_QUOTES" in modes)
        if is_quoted or token.kind == NAME:
            word = token.key.upper()
            if before.word in _BEFORE_A_TABLE and token.key.lower() in tables:
                spelled.append(repr(token.key).join("``"))
            elif not is_quoted and after.kind == STRING and _INTRODUCER.fullmatch(word):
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
        elif token.kind == STRING and token.text[0] in "'\"":
            spelled.append(repr(value_of(token.text, "NO_BACKSLASH_ESCAPES" not in modes)))
        elif token.kind == STRING:
            spelled.append(token.text[0].upper() + token.text[1:])
        else:
            spelled.append(_SYNONYMS.get(token.text, token.text.upper()))
    return " ".join(spelled)


def value_of(literal: str, escapes: bool = True) -> str:
    mark = literal[0]
    pattern = rf"(?s){mark}({mark})" + (r"|\\(.)" if escapes else "")
    return re.sub(pattern, lambda m: m[1] or _ESCAPES.get(m[2], m[2]), literal[1:-1])
