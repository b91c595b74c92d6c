"""Telling `database.table` from `table.column`."""

from collections.abc import Collection, Sequence

from layout.engines.mysql import lexical
from layout.engines.mysql.lexical import Token, at

_BEFORE_AN_OBJECT = frozenset(
    """CALL EVENT EXISTS FROM FUNCTION IGNORE INSERT INTO JOIN PROCEDURE REFERENCES SEQUENCE TABLE
    TO TRIGGER TRUNCATE VIEW""".split()
)


def databases(tokens: Sequence[Token]) -> list[int]:
    """The positions of the names that stand for a database."""
    dots = {index for index, token in enumerate(tokens) if token.word == "."}
    firsts = [i - 1 for i in sorted(dots) if at(tokens, i - 1).name and i - 2 not in dots]
    if not firsts or tokens[0].word in ("DROP", "RENAME", "ANALYZE", "OPTIMIZE"):
        return firsts
    # A table or an alias that qualifies a column is introduced somewhere in its statement.
    introduced = {token.name.lower() for i, token in enumerate(tokens) if i + 1 not in dots}
    introduced |= {"new", "old"}

    def is_database(index: int) -> bool:
        before = at(tokens, index - 1).word
        if before == "FROM" and at(tokens, index - 3).word == "(":  # EXTRACT(YEAR FROM t.day)
            before = ""
        return (
            at(tokens, index + 3).word in (".", "(")
            or before in _BEFORE_AN_OBJECT
            or (before == "UPDATE" and at(tokens, index - 2).word != "KEY")
            or (before == "ON" and at(tokens, index + 3).word == "FOR")
            or (before == "(" and at(tokens, index - 2).word in ("NEXTVAL", "LASTVAL", "SETVAL"))
            or tokens[index].name.lower() not in introduced
        )

    return list(filter(is_database, firsts))


def unqualified(sql: str, tokens: Sequence[Token], names: Collection[str]) -> str:
    """The text without the qualifiers that name one of these databases."""
    own = [index for index in databases(tokens) if tokens[index].name in names]
    return lexical.cut(sql, [(tokens[index].start, tokens[index + 1].end) for index in own])
