"""Events: their schedules, what time does to them, and keeping them still in a scratch area."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from layout.drivers.connection import Row
from layout.engines.mysql.catalog import facts
from layout.engines.mysql.catalog.facts import FILLED_IN, LATER, PAST, REPLICATED, START, TIME_ZONE
from layout.engines.mysql.session import MysqlSession
from layout.model.catalog import Catalog, Object
from layout.sql.statement import Statement
from layout.sql.tokens import CONSTANT, STRING, Token, Tokens, at, outermost, text_of

_SHOWN = re.compile(
    r"(?P<head>CREATE EVENT `(?:[^`]|``)*` ON SCHEDULE)"
    r"(?: AT (?P<at>.+?)| EVERY (?P<every>.+?)(?: STARTS (?P<starts>.+?))?(?: ENDS (?P<ends>.+?))?)"
    r" ON COMPLETION (?P<completion>(?:NOT )?PRESERVE) (?P<status>ENABLE|DISABLE(?: ON \w+)?)"
    r"(?P<comment> COMMENT '(?:[^'\\]|\\.|'')*')? DO (?P<body>.*)",
    re.DOTALL,
)
LIST = """
SELECT EVENT_NAME, TIMESTAMPDIFF(SECOND, CREATED, CONVERT_TZ(STARTS, TIME_ZONE, '+00:00')),
    TIMESTAMPDIFF(SECOND, LAST_ALTERED, CONVERT_TZ(STARTS, TIME_ZONE, '+00:00')),
    STATUS NOT IN ('ENABLED', 'DISABLED'), ORIGINATOR <> @@server_id
FROM information_schema.EVENTS WHERE EVENT_SCHEMA = %s"""
_MOMENTS = ("at", "starts", "ends")
_OPENERS = set("ON AT EVERY STARTS ENDS RENAME ENABLE DISABLE COMMENT DO".split())
_TIMELESS = re.compile(
    r"[-+(),]|INTERVAL|TIMESTAMP|DATE|_\w+|(_?(YEAR|QUARTER|MONTH|WEEK|DAY|HOUR|MINUTE|SECOND))+"
)
_NOW = re.compile(r"(NOW|CURRENT_TIMESTAMP|LOCALTIME(STAMP)?)( ?\( ?\))?", re.IGNORECASE)


class Event(NamedTuple):
    """The server's text, taken apart. A moment is a literal, or the statements' expression."""

    head: str
    at: str
    every: str
    starts: str
    ends: str
    completion: str
    status: str
    comment: str
    body: str

    @property
    def schedule(self) -> str:
        parts = zip(("AT", "EVERY", "STARTS", "ENDS"), self[1:5], strict=True)
        return " ".join(f"{word} {value}" for word, value in parts if value)

    @property
    def sql(self) -> str:
        state = f"ON COMPLETION {self.completion} {self.status}{self.comment}"
        return f"{self.head} {self.schedule} {state} DO {self.body}"


def parse(item: Object) -> Event | None:
    """None for any other object."""
    found = _SHOWN.fullmatch(item.sql) if item.type == "event" else None
    return Event(**found.groupdict("")) if found else None


def listed(session: MysqlSession, rows: list[Row]) -> Iterator[tuple[str, dict[str, str]]]:
    """From the rows of LIST: each event's name, and the facts that SHOW CREATE leaves out."""
    for name, after_creation, after_change, is_held, is_from_elsewhere in sorted(rows):
        known = {REPLICATED: "yes"} if is_held and (is_from_elsewhere or session.is_galera) else {}
        if after_change is not None:
            is_filled = 0 in (after_creation, after_change)
            known[START] = FILLED_IN if is_filled else LATER if after_change > 0 else PAST
        yield name, known


def _clauses(statement: Statement) -> dict[str, list[Token]]:
    """What follows the event's name, by each clause's first word, up to the body's DO."""
    tokens = [token for token in statement.tokens if token.start > statement.head.name.start]
    starts = []
    for index, word in outermost(tokens):
        before = at(tokens, index - 1).word
        if word in _OPENERS and before not in ("TO", ".") and (before, word) != ("DISABLE", "ON"):
            starts.append(index)
            if word == "DO":
                tokens = tokens[: index + 1]
                break
    spans = zip(starts, [*starts[1:], len(tokens)], strict=False)
    return {tokens[start].word: tokens[start:end] for start, end in spans}


def disabled(statement: Statement) -> str:
    """The statement as a scratch area runs it, where no event may ever be enabled."""
    clauses, sql = _clauses(statement), statement.sql
    status = clauses.get("ENABLE") or clauses.get("DISABLE")
    following = clauses.get("COMMENT") or clauses.get("DO")
    if following and (status or statement.verb == "CREATE"):
        sql = f"{sql[: following[0].start]} DISABLE {sql[following[0].start :]}"
    for token in reversed(status or ()):
        word = "DISABLE" if status and token is status[0] and not following else ""
        sql = sql[: token.start] + word + sql[token.end :]
    return sql


def follow(declared: dict[str, dict[str, Tokens]], statement: Statement) -> None:
    """Note, under the event's name, the clauses that a statement leaves it with."""
    name, clauses = statement.head.key.lower(), _clauses(statement)
    if statement.verb == "CREATE" and "IF" in statement.head.words and name in declared:
        return
    kept = declared.pop(name, {})
    if statement.verb == "CREATE":
        kept = {}
    for group in {"AT", "EVERY", "STARTS", "ENDS"}, {"ENABLE", "DISABLE"}:
        if given := group & clauses.keys():
            kept = {word: tokens for word, tokens in kept.items() if word not in group}
            kept |= {word: clauses[word] for word in given}
    if statement.verb != "DROP":
        declared[clauses["RENAME"][-1].key.lower() if "RENAME" in clauses else name] = kept


def as_if_enabled(item: Object, declared: dict[str, dict[str, Tokens]]) -> Object:
    """An event of a scratch area, with the status that its statements gave it."""
    if not (event := parse(item)) or item.key not in declared:
        return item
    words = [token.word for token in declared[item.key].get("DISABLE", ())]
    return item._replace(sql=event._replace(status=" ".join(words) or "ENABLE").sql)


def as_declared(statements: Iterable[Statement], objects: Catalog) -> Iterator[Object]:
    """What the statements have just made, without the moments that came from the clock."""
    declared: dict[str, dict[str, Tokens]] = {}
    for statement in statements:
        if statement.kind == "event":
            follow(declared, statement)
    for item in objects:
        if (event := parse(item)) and item.key in declared:
            for name in _MOMENTS:
                tokens = declared[item.key].get(name.upper(), ())[1:]
                if not tokens or not all(map(_is_timeless, tokens)):
                    text = text_of(tokens)
                    is_idle = name == "starts" and _NOW.fullmatch(text)
                    event = event._replace(**{name: "" if is_idle else text})
            item = facts.without(item._replace(sql=event.sql), START, REPLICATED)
        yield item


def _is_timeless(token: Token) -> bool:
    return token.kind in (STRING, CONSTANT) or bool(_TIMELESS.fullmatch(token.word))


def _is_relative(moment: str) -> bool:
    return bool(moment) and not re.fullmatch("'[^']*'", moment)


def unchecked(objects: Catalog) -> Iterator[str]:
    for item in objects:
        if event := parse(item):
            if words := [name.upper() for name in _MOMENTS if _is_relative(getattr(event, name))]:
                yield f"event {item.name}: its {' and '.join(words)}, which the clock decided"
            if REPLICATED in facts.of(item):
                yield f"event {item.name}: its status, since a replica disables every event"


def aligned(
    session: MysqlSession, expected: Catalog, actual: Catalog
) -> tuple[list[Object], list[Object]]:
    """Both sides, without the differences that only time and replication have made."""
    wanted, got = ({item.identity: item for item in side} for side in (expected, actual))
    for key in [key for key in {**wanted, **got} if key[0] == "event"]:
        if key in wanted and key in got:
            wanted[key], got[key] = _paired(session, wanted[key], got[key])
            continue
        side = wanted if key in wanted else got
        event = parse(side[key])
        if event and event.completion == "NOT PRESERVE" and _may_be_over(session, side[key]):
            del side[key]  # the server drops it after its last run
    return list(wanted.values()), list(got.values())


def _paired(session: MysqlSession, expected: Object, actual: Object) -> tuple[Object, Object]:
    wanted, got = parse(expected), parse(actual)
    if not wanted or not got:
        return expected, actual
    ours, theirs = facts.of(expected), facts.of(actual)
    # Only a store's event has a START, and a restore spells out the one that was filled in.
    starts = ours.get(START), theirs.get(START)
    is_open = not wanted.starts or (START in ours and FILLED_IN in starts)
    if is_open and LATER not in starts:
        got = got._replace(starts=wanted.starts)
    for name in _MOMENTS:
        if _is_relative(moment := getattr(wanted, name)) and getattr(got, name):
            got = got._replace(**{name: moment})
    if REPLICATED in {*ours, *theirs} or _may_be_over(session, actual):
        got = got._replace(status=wanted.status)
    return expected, actual._replace(sql=got.sql)


def _may_be_over(session: MysqlSession, item: Object) -> bool:
    event = parse(item)
    if not event or not (last := event.at or event.ends):
        return False
    if _is_relative(last):
        return True
    query = "SELECT CONVERT_TZ(%s, %s, '+00:00') <= UTC_TIMESTAMP()"
    return bool(session.value(query, [last.strip("'"), facts.of(item).get(TIME_ZONE, "SYSTEM")]))
