"""The settings that a trigger, routine or event keeps, and runs under ever after.

Where the statements leave one open, the object takes the default of its day. So it may have the
store's present default, or one that the header records from an earlier day.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from layout.engines.mysql.catalog import facts, history
from layout.engines.mysql.catalog.facts import COLLATION, INHERITED, SETTINGS, SQL_MODE, TIME_ZONE
from layout.engines.mysql.session import DEFAULT_MODE, MysqlSession
from layout.engines.mysql.statement import has_body, variable_set_by
from layout.model.catalog import Catalog, Clause, Object
from layout.sql.dialects import mysql_under
from layout.sql.statement import Statement
from layout.sql.tokens import NAME, VARIABLE, Tokens, find, split

# These stand for other modes, or change only what SHOW, GRANT and the parser accept.
_IDLE_MODES = set(
    """ANSI TRADITIONAL IGNORE_SPACE NO_AUTO_CREATE_USER NO_FIELD_OPTIONS NO_KEY_OPTIONS
    NO_TABLE_OPTIONS""".split()
)
# These count only in a body with such words, or one that makes its statements as it runs.
_DYNAMIC = r"\b(PREPARE|EXECUTE)\b"
_MODE_SIGNS = {
    "ANSI_QUOTES": _DYNAMIC,  # a body is read under these two, so its meaning shows them
    "NO_BACKSLASH_ESCAPES": _DYNAMIC,
    "HIGH_NOT_PRECEDENCE": r"\bNOT\b",
    "NO_AUTO_VALUE_ON_ZERO": r"\b(INSERT|REPLACE)\b(?! ON\b)",
    "NO_DIR_IN_CREATE": r"\bDIRECTORY\b",
    "NO_ENGINE_SUBSTITUTION": r"\bENGINE\b",
    "ONLY_FULL_GROUP_BY": r"\bSELECT\b",
    "PIPES_AS_CONCAT": r"\|\|",
    "REAL_AS_FLOAT": r"\bREAL\b",
}
# A parameter or variable of text has the database's collation, unless it says otherwise.
_TAKES_COLLATION = (
    r"(?<!RETURNS )(?<!\bAS )(?<!\. )"
    r"\b((VAR)?CHAR2?|CHARACTER(?! SET)|(TINY|MEDIUM|LONG)?TEXT|LONG|CLOB|ENUM|SET(?= \())\b"
    r"(?! *(\([^)]*\))? *(CHARSET|CHARACTER SET|COLLATE)\b)"
)


def collation_of(session: MysqlSession) -> str:
    query = "SELECT DEFAULT_COLLATION_NAME FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = %s"
    return str(session.value(query, [session.database]))


def defaults(session: MysqlSession) -> dict[str, str]:
    """What statements that set nothing would run under now."""
    ((mode, zone),) = session.run(f"SELECT {DEFAULT_MODE}, @@GLOBAL.time_zone")
    return {SQL_MODE: mode, COLLATION: collation_of(session), TIME_ZONE: zone}


def clauses(item: Object, tokens: Tokens = ()) -> list[Clause]:
    """Those of its settings that can change what it does. The caller may have its tokens."""
    known = facts.of(item)
    tokens = tokens or mysql_under(known[SQL_MODE]).tokens(item.sql)
    words = " ".join(t.key.upper() if t.kind == NAME else t.word for t in tokens)
    modes = set(known[SQL_MODE].split(",")) - {"", *_IDLE_MODES}
    if not re.search(_DYNAMIC, words):
        modes -= {m for m, sign in _MODE_SIGNS.items() if m in modes and not re.search(sign, words)}
    if "STRICT_ALL_TABLES" in modes:
        modes.add("STRICT_TRANS_TABLES")
    said = {SQL_MODE: ",".join(sorted(modes))}
    if re.search(_TAKES_COLLATION, words):
        said[COLLATION] = re.sub("^utf8_", "utf8mb3_", known.get(COLLATION, ""))
    if TIME_ZONE in known:
        said[TIME_ZONE] = "+00:00" if known[TIME_ZONE] == "UTC" else known[TIME_ZONE]
    return [Clause(name, meaning, f"'{known.get(name, '')}'") for name, meaning in said.items()]


def meanings(item: Object) -> dict[str, str]:
    return {clause.kind: clause.meaning for clause in clauses(item)}


def as_declared(
    session: MysqlSession, statements: Sequence[Statement], objects: Catalog
) -> Iterator[Object]:
    """What the statements have just made, with a note of each setting that they left open."""
    fixed, present = dict(_fixed(statements)), defaults(session)
    for item in objects:
        own = fixed.get((item.type.partition(" ")[0], item.name.lower()), ())
        left_open = (name for name in SETTINGS if name in facts.of(item) and name not in own)
        yield facts.added(item, {INHERITED + name: present[name] for name in left_open})


def _fixed(statements: Iterable[Statement]) -> Iterator[tuple[tuple[str, str], set[str]]]:
    """For each body, the settings that the statements before it have spelled out."""
    fixed: set[str] = set()
    for statement in statements:
        if statement.kind == "database":
            fixed = fixed | {COLLATION}
        elif statement.verb == "SET":
            for item in split(statement.tokens[1:]):
                name, value = variable_set_by(item), item[find(item, "=", ":=") :]
                is_open = any(token.kind == VARIABLE or token.word == "DEFAULT" for token in value)
                fixed = fixed - {name[2:]} if is_open else fixed | {name[2:]}
        elif has_body(statement) and (statement.verb == "CREATE" or statement.kind == "event"):
            yield (statement.kind, statement.head.key.lower()), fixed


def aligned(session: MysqlSession, expected: Catalog, actual: Catalog) -> list[Object]:
    """The expected objects, with the store's value for each open setting that a default gave."""
    found = {item.identity: item for item in actual if SQL_MODE in facts.of(item)}
    so_far: list[dict[str, str]] = []
    result = []
    for item in history.aligned(expected, actual):
        if item.identity not in found:
            result.append(item)
            continue
        for name in SETTINGS:
            known, theirs = facts.of(item), facts.of(found[item.identity]).get(name, "")
            if (base := known.get(INHERITED + name)) is None:
                continue
            so_far = so_far or list(_so_far(session))
            values = known[name], *(_rebased(known[name], base, each[name]) for each in so_far)
            settled = facts.added(facts.without(item, INHERITED + name), {name: theirs})
            alike = (meanings(facts.added(item, {name: v})) == meanings(settled) for v in values)
            if theirs in values or any(alike):
                item = settled
        result.append(item)
    return result


def wanted(item: Object, present: Mapping[str, str]) -> dict[str, str]:
    """The settings that its statements would give it under these defaults."""
    known = facts.of(item)
    return {
        name: _rebased(known[name], known[INHERITED + name], present[name])
        if INHERITED + name in known
        else known[name]
        for name in SETTINGS
        if name in known
    }


def _rebased(value: str, base: str, default: str) -> str:
    """What a value would be under another default. Statements may add modes, or remove some."""
    if value == base:
        return default
    ours, old, new = (set(each.split(",")) - {""} for each in (value, base, default))
    return ",".join(sorted((new | (ours - old)) - (old - ours)))


def _so_far(session: MysqlSession) -> Iterator[dict[str, str]]:
    yield (present := defaults(session))
    for evidence in history.in_headers(session):
        yield from evidence.recorded_defaults()
        yield from (present | {COLLATION: c} for c in history.past(session, [evidence]).collations)
