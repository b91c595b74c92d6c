"""The names of the columns that a view or a procedure returns. Clients see their case."""

import re
from collections.abc import Iterator

from layout.engines.mysql.catalog.meaning import RESERVED
from layout.sql.tokens import NAME, Tokens, at, find, inside, outermost, split

_RETURN_NOTHING = ("INSERT", "REPLACE", "INTO", "CURSOR", "CREATE", "FOR")


def of_view(tokens: Tokens) -> list[str]:
    query = find(tokens, "AS") + 1
    if at(tokens, query - 2).word == ")":  # MySQL keeps a list of columns as it was given
        return [token.key for token in inside(tokens) if token.key]
    return list(_aliases(tokens[query:]))


def of_procedure(tokens: Tokens) -> list[str]:
    names: list[str] = []
    for statement in split(tokens[1:], ";"):
        if (select := find(statement, "SELECT")) == len(statement):
            continue
        is_idle = find(statement[:select], *_RETURN_NOTHING) < select
        if not is_idle and find(statement, "INTO") == len(statement):
            names += _aliases(statement)
    return names


def _aliases(query: Tokens) -> Iterator[str]:
    """Those of the first SELECT, which names the columns of a UNION too."""
    for index, word in outermost(query):
        before = at(query, index - 1).word
        if word == "SELECT":
            rest = query[index + 1 :]
            for item in split(rest[: find(rest, "FROM", "UNION", "EXCEPT", "INTERSECT")]):
                if at(item, len(item) - 2).word == "AS" and not _is_own_text(item):
                    yield item[-1].value
            return
        if word == "(" and (not index or (before == ")" and query[0].word == "WITH")):
            yield from _aliases(inside(query[index:]))
            return


def _is_own_text(item: Tokens) -> bool:
    """Whether the server may have named an expression after its text, which is only a spelling."""
    alias = item[-1].value
    is_column = all(token.is_quoted_name or token.word == "." for token in item[:-2])
    has_keyword = not RESERVED.isdisjoint(alias.upper().split())
    is_expression = has_keyword or re.search(r"[^\w ]", alias) is not None
    return is_expression and not is_column and item[-1].kind == NAME
