"""Which of the words that hold a layout's prefix are its own names, and which are an engine's.

An engine has too many functions, settings and options to list, so a word is judged by where it
stands. One that is only ever called, set or caught was not made by the layout.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from layout.model.tuples import NamedTuple

_STRING_OR_COMMENT = r"(?s)('[^'\n]*')|--[^\n]*|/\*(?!M?!).*?\*/"
_BEFORE_ITS_OWN = r"""(?x)\b(?:
    (?<!execute\ )(?:function|procedure)|routine|aggregate|table|view|exists|into|references|copy
    |key|index|unique|fulltext|spatial|type|statistics|collation|configuration|dictionary|prepare
    |index\ \S+\ on(?:\ only)?
    )\ (?:[^ .(]+\.)?["`\[]?\Z|(?<!@)@\Z|'\.\Z"""
_BEFORE_AN_ENGINES = r"""(?x)(?:
    \b(?:set(?:\ local|\ session)?|reset|show|pragma|collate|exception\ when(?:\ \w+\ or)*)\ |@@
    |;\ when\ |\b(?:pg_catalog|information_schema|session|global)\.
    )\Z"""
_AFTER_AN_ENGINES = r" ?[(=]"
_KEYWORD = r"""(?x)(?:pg|sqlite|pragma|tg|utf8mb[34]|latin1)_\w+|\w+_(?:pattern|path|trgm)_ops
    |current_(?:catalog|date|role|time|timestamp|user)|(?:session|system)_user|search_path
    |(?:information|performance|current)_schema|utc_(?:date|time|timestamp)
    |auto_increment|row_count"""
_BEFORE_A_COLUMN = r"""(?:[(,]|\b(?:add|column|as|to)) ?["`\[]?\Z"""
_AFTER_A_COLUMN = r"""(?!")|" (?!(?:and|or|as|is|in|like|then|else|end|from|where)\b)\w"""
_MOST_CONTEXT = 100


class Vocabulary(NamedTuple):
    """Words in lower case. Each has one meaning throughout, so all texts go on agreeing."""

    own: frozenset[str] = frozenset()
    engines: frozenset[str] = frozenset()
    columns: frozenset[str] = frozenset()  # those of its own that may be a column or an alias

    def including(self, texts: Iterable[str], prefix: str) -> Vocabulary:
        """A word that is known already keeps its meaning."""
        seen, own, columns = set(), set(), set()
        for text in texts:
            code = re.sub(_STRING_OR_COMMENT, lambda found: found[1] or " ", text)
            code = " ".join(code.lower().split())
            for found in re.finditer(rf"\b(?:\w*_)?{prefix}\w*", code):
                word, (start, end) = found[0], found.span()
                before, after = code[max(start - _MOST_CONTEXT, 0) : start], code[end : end + 9]
                seen.add(word)
                if word not in own and _is_own(word, before, after):
                    own.add(word)
                if word not in columns and _is_column(before, after):
                    columns.add(word)
        return Vocabulary(
            self.own | (own - self.engines),
            self.engines | (seen - own - self.own),
            self.columns | columns,
        )


def _is_own(word: str, before: str, after: str) -> bool:
    if re.search(_BEFORE_ITS_OWN, before):
        return not re.match(r"(?:pg|sqlite)_", word)
    return not (
        re.fullmatch(_KEYWORD, word)
        or re.match(_AFTER_AN_ENGINES, after)
        or re.search(_BEFORE_AN_ENGINES, before)
    )


def _is_column(before: str, after: str) -> bool:
    if re.search(r'\b(?:add|column|as|to) "\Z', before):
        return True
    return bool(re.search(_BEFORE_A_COLUMN, before) and re.match(_AFTER_A_COLUMN, after))
