"""Comments and storage options. No check compares them, but a draft brings them up to date."""

from __future__ import annotations

from collections.abc import Iterator

from layout.model.catalog import Object
from layout.sql.dialects import MYSQL
from layout.sql.tokens import STRING, at, find, outermost

# Each with the value that takes it away.
_OPTIONS = {
    "COMMENT": "''",
    "COMPRESSION": "''",
    "TABLESPACE": "innodb_file_per_table",
    **dict.fromkeys(
        """ROW_FORMAT PACK_KEYS STATS_PERSISTENT STATS_AUTO_RECALC STATS_SAMPLE_PAGES
        PAGE_COMPRESSED PAGE_COMPRESSION_LEVEL""".split(),
        "DEFAULT",
    ),
    **dict.fromkeys(
        """KEY_BLOCK_SIZE MAX_ROWS MIN_ROWS AVG_ROW_LENGTH CHECKSUM DELAY_KEY_WRITE PAGE_CHECKSUM
        AUTOEXTEND_SIZE""".split(),
        "0",
    ),
}


def comment_in(sql: str) -> str:
    """That of a column, a key or a routine."""
    tokens = MYSQL.tokens(sql)
    following = (at(tokens, index + 1) for index, word in outermost(tokens) if word == "COMMENT")
    return next((token.text for token in following if token.kind == STRING), "")


def differ(old: Object, new: Object) -> bool:
    """An event that was made anew for its comment would start its schedule again."""
    return old.type != "event" and old.sql != new.sql and _of(old) != _of(new)


def changed_options(old: Object, new: Object) -> Iterator[str]:
    had, has = _options(old), _options(new)
    for name, absent in _OPTIONS.items():
        if had.get(name) != has.get(name):
            yield f"{name}={has.get(name, absent)}"


def _of(item: Object) -> object:
    if item.type != "table":
        return comment_in(item.sql)
    lines = (line for line in item.sql.split("\n") if line.startswith("  ") and "COMMENT" in line)
    return _options(item), {line.removesuffix(",") for line in lines}


def _options(table: Object) -> dict[str, str]:
    tokens = MYSQL.tokens(table.sql)
    rest = tokens[find(tokens, ")") + 1 :]
    rest = [token for token in rest[: find(rest, "PARTITION")] if token.word != "="]
    names = (token.key.upper() for token in rest)
    return {name: at(rest, index + 1).text for index, name in enumerate(names) if name in _OPTIONS}
