"""SHOW CREATE TABLE, taken apart. The server has already settled most questions of spelling."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator

from layout.engines.mysql.catalog import facts
from layout.engines.mysql.catalog.facts import NO_DEFAULT
from layout.engines.mysql.catalog.meaning import meaning
from layout.engines.mysql.session import quote
from layout.model.catalog import Catalog, Clause, Column, Object
from layout.sql.dialects import MYSQL
from layout.sql.tokens import Tokens, at, find, inside, outermost, split

_TEXTS = set("CHAR VARCHAR TINYTEXT TEXT MEDIUMTEXT LONGTEXT ENUM SET".split())
_INTEGERS = {"TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT"}
_ATTRIBUTES = {
    **{word: word for word in "DEFAULT AUTO_INCREMENT GENERATED INVISIBLE".split()},
    **{word: word for word in "COMMENT COLLATE CHARACTER NULL SRID".split()},
    "NOT": "NOT NULL",
    "ON": "ON UPDATE",
}
# How rows are kept and counted, not what they may be.
_STORAGE = set(
    """COMMENT ROW_FORMAT KEY_BLOCK_SIZE PACK_KEYS MAX_ROWS MIN_ROWS AVG_ROW_LENGTH CHECKSUM
    DELAY_KEY_WRITE PAGE_CHECKSUM COMPRESSION TABLESPACE AUTOEXTEND_SIZE PAGE_COMPRESSED
    PAGE_COMPRESSION_LEVEL STATS_PERSISTENT STATS_AUTO_RECALC STATS_SAMPLE_PAGES
    AUTO_RANDOM_BASE PRE_SPLIT_REGIONS""".split()
)
# MySQL leaves out a collation that is its character set's default. The rest are "general".
_DEFAULT_COLLATIONS = {
    **dict.fromkeys(("latin1", "dec8", "swe7"), "swedish"),
    **dict.fromkeys(("big5", "gb2312", "gbk", "gb18030"), "chinese"),
    **dict.fromkeys(("sjis", "ujis", "cp932", "eucjpms"), "japanese"),
    "euckr": "korean",
    "hp8": "english",
    "latin5": "turkish",
    "tis620": "thai",
}
# The server numbers what has no name, in the order in which it was declared.
_NUMBERED = re.compile(r"(.+_(ibfk|chk)_|constraint_)?[0-9]+")
_GENERATED_KEY = re.compile(
    r"\n  `my_row_id` bigint unsigned NOT NULL AUTO_INCREMENT /\*!80023 INVISIBLE \*/,"
    r"(.*),\n  PRIMARY KEY \(`my_row_id`\)",
    re.DOTALL,
)
_HISTORY_START = re.compile(r"(\n PARTITION BY SYSTEM_TIME [^\n]*?) STARTS TIMESTAMP'[^']*'")
# MariaDB adds these partitions as history grows, and names them once one has been dropped.
_AUTOMATIC = re.compile(
    r"(\n PARTITION BY SYSTEM_TIME [^\n]* AUTO)(?:\nPARTITIONS \d+)?(.*?)(?:\n\(PARTITION .*)?\Z",
    re.DOTALL,
)


def timeless(item: Object) -> Object:
    """Without what the day of its creation, and its use since, have put in its partitioning."""
    if item.type != "table" or "SYSTEM_TIME" not in item.sql:
        return item
    return item._replace(sql=_AUTOMATIC.sub(r"\1\2", _HISTORY_START.sub(r"\1", item.sql)))


def without_generated_key(item: Object) -> Object:
    """MySQL can add an invisible primary key to each table that is made or restored without one."""
    if item.type != "table" or "`my_row_id`" not in item.sql:
        return item
    return item._replace(sql=_GENERATED_KEY.sub(r"\1", item.sql))


def has_fixed_moment(table: Object) -> bool:
    """Whether its text depends on the session's time zone."""
    lines = table.sql.split("\n")
    return any("` timestamp" in line and re.search("DEFAULT '(?!0000)", line) for line in lines)


def parse(table: Object, key: Callable[[str], str]) -> list[Object]:
    """The table with its columns and constraints, then its plain indexes."""
    return _Table(timeless(table), key).objects()


class _Table:
    def __init__(self, table: Object, key: Callable[[str], str]) -> None:
        self._table, self._key = table, key
        tokens = MYSQL.tokens(table.sql)
        self._items, rest = split(inside(tokens)), tokens[find(tokens, ")") + 1 :]
        partitions = find(rest, "PARTITION")
        self._options, self._partitions = rest[:partitions], rest[partitions:]
        self._collation = _collation(self._options) or ""

    def objects(self) -> list[Object]:
        columns, clauses, indexes = [], list(self._settings()), []
        for item in self._items:
            if item[0].is_quoted_name:
                # MariaDB shows a CHECK where it was declared; MySQL, always on the table.
                check = find(item, "CHECK")
                columns.append(self._column(item[:check]))
                if check < len(item):
                    clauses.append(self._constraint(item[check:]))
            elif item[0].word in ("KEY", "FULLTEXT", "SPATIAL", "VECTOR"):
                indexes.append(self._index(item))
            else:
                clauses.append(self._constraint(item))
        table = self._table._replace(columns=tuple(columns), clauses=tuple(clauses), harmless=True)
        return [table, *_told_apart(indexes)]

    def _text(self, tokens: Tokens) -> str:
        text = self._table.sql[tokens[0].start : tokens[-1].end] if tokens else ""
        ends_in_comment = text.count("/*!") + text.count("/*T!") > text.count("*/")
        return f"{text} */" if ends_in_comment else text

    def _settings(self) -> Iterator[Clause]:
        yield Clause("COLLATE", self._collation, f"COLLATE={self._collation}")
        options, others = list(self._options), []
        while options:
            name = options[0].key.upper()
            length = 3 if at(options, 1).word == "=" else 2 if name == "TABLESPACE" else 1
            option, options = options[:length], options[length:]
            if name == "ENGINE":
                yield Clause(name, meaning(option), self._text(option))
            elif name not in {*_STORAGE, "DEFAULT", "CHARSET", "COLLATE"}:
                others += option
        if others:
            yield Clause("options", meaning(others), " ".join(token.text for token in others))
        if self._partitions:
            text = " ".join(self._text(self._partitions).split())
            yield Clause("PARTITION BY", meaning(self._partitions), text)

    def _column(self, item: Tokens) -> Column:
        name, definition = item[0].key, item[1:]
        starts = [
            index
            for index, word in outermost(definition)
            if index
            and word in _ATTRIBUTES
            and definition[index - 1].word not in ("NOT", "DEFAULT")
        ]
        kind = _type(definition[: starts[0]] if starts else definition)
        clauses = []
        for start, end in zip(starts, [*starts[1:], len(definition)], strict=False):
            part = definition[start:end]
            said, label = _attribute(part), _ATTRIBUTES[part[0].word]
            if said:
                clauses.append(Clause(label, said, self._text(part)))
        text = self._text(definition)
        if definition[0].word in _TEXTS:
            collation = _collation(definition) or self._collation
            clauses.append(Clause("COLLATE", collation, f"COLLATE {collation}"))
        if self._has_lost_default(name, definition):
            clauses.append(Clause(NO_DEFAULT, NO_DEFAULT, "DROP DEFAULT"))
            text += " (no default)"
        said_by_kind = {clause.kind: clause.meaning for clause in clauses}
        default = said_by_kind.get("DEFAULT", "")
        harmless = (
            ("NOT NULL" not in said_by_kind or bool(default))
            and not said_by_kind.keys() & {"GENERATED", "AUTO_INCREMENT", NO_DEFAULT}
            and ("(" not in default or default.startswith(("DEFAULT '", "DEFAULT CURRENT_TIME")))
        )
        is_filled = bool(default or said_by_kind.keys() & {"GENERATED", "AUTO_INCREMENT"})
        optional = is_filled or not said_by_kind.keys() & {"NOT NULL", NO_DEFAULT}
        return Column(name, name.lower(), kind, kind, text, tuple(clauses), harmless, optional)

    def _has_lost_default(self, name: str, definition: Tokens) -> bool:
        """Whether it may be NULL, and yet an INSERT must name it, after MySQL's DROP DEFAULT."""
        said = {(word, at(definition, i + 1).word) for i, word in outermost(definition)}
        if ("NOT", "NULL") in said or any(w in ("DEFAULT", "GENERATED") for w, _ in said):
            return False
        is_blob = definition[0].word.endswith(("TEXT", "BLOB"))
        return not is_blob or NO_DEFAULT + name in facts.of(self._table)

    def _constraint(self, item: Tokens) -> Clause:
        text, name = self._text(item), ""
        if item[0].word == "CONSTRAINT":
            name, item = item[1].key.lower(), item[2:]
            name = "" if _NUMBERED.fullmatch(name) else name
        if item[0].word == "FOREIGN":
            return self._foreign_key(item, name, text)
        if item[0].word in ("PRIMARY", "UNIQUE"):
            kind = "UNIQUE" if item[0].word == "UNIQUE" else "PRIMARY KEY"
            return Clause(kind, _key_meaning(item), text, _key_name(item), _columns(item))
        return Clause(item[0].word, meaning(item), text, name)

    def _foreign_key(self, item: Tokens, name: str, text: str) -> Clause:
        parent = item[find(item, "REFERENCES") + 1 :]
        target = ".".join(self._key(t.key) for t in parent[: find(parent, "(")] if t.key)
        # InnoDB checks at once, so RESTRICT, NO ACTION and saying nothing are all one.
        actions = meaning(parent[find(parent, ")") + 1 :])
        actions = re.sub(r"ON (DELETE|UPDATE) (RESTRICT|NO ACTION)", "", actions).strip()
        said = f"{_columns(item)} {target} {_columns(parent)} {actions}"
        return Clause("FOREIGN KEY", said, text, name, _columns(item), target)

    def _index(self, item: Tokens) -> Object:
        table, name = self._table, item[find(item, "(") - 1].key
        prefix = "" if item[0].word == "KEY" else f"{item[0].word} "
        parts = self._text(item[find(item, "(") :])
        said = prefix + _key_meaning(item)
        return Object(
            "index",
            name,
            f"{table.key}.{_key_name(item) or said}",
            table.key,
            f"CREATE {prefix}INDEX {quote(name)} ON {quote(table.name)} {parts}",
            clauses=(Clause("definition", said, prefix + parts),),
            harmless=all(_columns(item)) and prefix in ("", "FULLTEXT "),
        )


def key_indexes(parsed: Catalog) -> list[tuple[Object, Clause]]:
    """Of what `parse` gave: each plain index on just a foreign key's columns, with that key."""
    table, *indexes = parsed
    keys = {meaning(inside(MYSQL.tokens(c.text))): c for c in table.clauses if c.target}
    said = ((index, index.clauses[0].meaning) for index in indexes)
    return [(index, keys[text[2:-2]]) for index, text in said if text[2:-2] in keys]


def spare_indexes(parsed: Catalog) -> Iterator[Object]:
    """Those that the server would have made for a foreign key, and then dropped in favour of
    another. It keeps one that a dump has spelled out."""
    table, *indexes = parsed
    others = [c.meaning for c in table.clauses if c.kind in ("PRIMARY KEY", "UNIQUE")]
    for index, key in key_indexes(parsed):
        said = index.clauses[0].meaning
        rivals = [*others, *(i.clauses[0].meaning for i in indexes if i != index)]
        is_covered = any(re.match(rf"{re.escape(said[:-2])} (DESC )?[,)]", text) for text in rivals)
        if is_covered and _key_name(MYSQL.tokens(f"{quote(index.name)} {said}")) in ("", key.name):
            yield index


def collation_of(table: Object) -> str:
    """Its default for new columns. This reads no more than the line of its options."""
    found = re.search(r"\n\)[^\n']*? CHARSET=(\w+)(?: COLLATE=(\w+))?", table.sql)
    return _named(found[1], found[2]) if found else ""


def without_defaults(table: Object) -> list[str]:
    """The nullable columns that have no default, which CREATE TABLE has no way to say."""
    columns = parse(table, str)[0].columns
    return [each.name for each in columns if any(c.kind == NO_DEFAULT for c in each.clauses)]


def referenced_columns(foreign_key: Clause) -> tuple[list[str], tuple[str, ...]]:
    """The parent's name, with its database's if it is in another, and its columns."""
    tokens = MYSQL.tokens(foreign_key.text)
    parent = tokens[find(tokens, "REFERENCES") + 1 :]
    return [token.key for token in parent[: find(parent, "(")] if token.key], _columns(parent)


def _type(tokens: Tokens) -> str:
    words = [token.word for token in tokens]
    # A display width does nothing, and MySQL 8 stopped showing it. Drivers read (1) as a boolean.
    is_boolean = words[0] == "TINYINT" and at(tokens, 2).text == "1"
    if words[0] in _INTEGERS and "(" in words and "ZEROFILL" not in words and not is_boolean:
        tokens = [tokens[0], *tokens[4:]]
    spelled = (token.word.lower() or token.text for token in tokens)
    return "".join(f" {word}" if word[0].isalpha() else word for word in spelled).strip()


def _attribute(tokens: Tokens) -> str:
    """Its meaning, or nothing if it says nothing or is accounted for elsewhere."""
    said = meaning(tokens)
    if tokens[0].word in ("COMMENT", "COLLATE", "CHARACTER", "NULL"):
        return meaning(tokens[{"NULL": 1, "CHARACTER": 3}.get(tokens[0].word, 2) :])
    return "" if said == "DEFAULT NULL" else said


def _collation(tokens: Tokens) -> str | None:
    named = {}
    for index, word in outermost(tokens):
        if word in ("COLLATE", "CHARSET", "CHARACTER"):
            value = at(tokens, index + 1)
            named[word] = (at(tokens, index + 2) if value.word in ("=", "SET") else value).key
    charset = named.get("CHARSET") or named.get("CHARACTER", "")
    return _named(charset, named.get("COLLATE")) if named else None


def _named(charset: str, collation: str | None) -> str:
    collation = collation or f"{charset}_{_DEFAULT_COLLATIONS.get(charset, 'general')}_ci"
    return re.sub("^utf8_", "utf8mb3_", collation)


def _columns(tokens: Tokens) -> tuple[str, ...]:
    """The keys of the columns in the first parentheses; "" for an expression."""
    parts = split(inside(tokens))
    return tuple(part[0].key.lower() for part in parts)


def _key_name(tokens: Tokens) -> str:
    """Nothing if the server chose it, since its choice depends on the order of declaration."""
    token = tokens[find(tokens, "(") - 1]
    name = token.key.lower() if token.is_quoted_name else ""
    stem = re.escape(_columns(tokens)[0] or "functional_index")
    return "" if re.fullmatch(rf"{stem}(_[0-9]+)?|.+_ibfk_[0-9]+", name) else name


def _key_meaning(tokens: Tokens) -> str:
    closing = find(tokens, ")") + 1
    options = re.sub(
        r"""USING BTREE|KEY_BLOCK_SIZE = [0-9]+|COMMENT ('([^'\\]|\\.)*'|"[^"]*")""",
        "",
        meaning(tokens[closing:]),
    )
    return " ".join([meaning(tokens[find(tokens, "(") : closing]), *options.split()])


def _told_apart(indexes: list[Object]) -> Iterator[Object]:
    """Two indexes without names can be the same."""
    seen: Counter[str] = Counter()
    for index in indexes:
        yield index._replace(key=index.key + "'" * seen[index.key])
        seen[index.key] += 1
