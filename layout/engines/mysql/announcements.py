"""Telling, after an interruption, whether a statement that no rollback undoes has run.

The evidence is JSON, and is committed before the statement runs:

    "targets"    the type and name of each object that it changes
    "checksums"  the tables to which it writes rows
    "before"     a digest of all those
    "comment"    that of a table which has been marked, for tables or columns that trade places or
                 are made anew. The statement moves the mark or removes it.
    "rows"       digests of rows that go or trade places
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

from layout.engines.mysql import errors, waits
from layout.engines.mysql.catalog import inspect
from layout.engines.mysql.session import MysqlSession, quote
from layout.engines.mysql.statement import commits, targets, with_clause
from layout.sql import alter
from layout.sql.statement import Statement
from layout.sql.tokens import split

_MARK = " (being upgraded)"
_LONGEST_COMMENT = 2048
_COMMENT = """
SELECT TABLE_COMMENT FROM information_schema.TABLES
WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s AND TABLE_TYPE <> 'VIEW'"""
_MARKED = """
SELECT TABLE_NAME FROM information_schema.TABLES
WHERE TABLE_SCHEMA = %s AND TABLE_COMMENT LIKE %s"""
_SAMPLE = 64
_Source = tuple[str, Sequence[str]]  # a table, and the partitions meant if it is not all of them


def digest_of(text: str) -> str:
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:32]


def announce(session: MysqlSession, statement: Statement, written: Sequence[str]) -> dict[str, Any]:
    """This may commit. `written` has the tables that a statement other than DDL can change."""
    evidence = _subjects(statement, written)
    if sources := _moved_rows(statement):
        digests = _digests(session, sources)
        evidence["rows"] = {"sources": sources, "digests": list(map(sorted, digests))}
    elif table := marks(session, statement):
        _unmark(session, evidence)  # an interrupted attempt may have left a mark
        comment = _comment(session, table)
        if comment is not None and len(comment + _MARK) <= _LONGEST_COMMENT:
            _set_comment(session, table, comment + _MARK)
            evidence["comment"] = comment
    return {**evidence, "before": _state(session, evidence)}


def sent(session: MysqlSession, statement: Statement, evidence: Mapping[str, Any]) -> Statement:
    """An ALTER TABLE takes the mark off as it takes effect."""
    if statement.verb != "ALTER" or "comment" not in evidence:
        return statement
    return with_clause(statement, f"COMMENT = {session.connection.literal(evidence['comment'])}")


def has_run(
    session: MysqlSession, evidence: Mapping[str, Any], statement: Statement | None
) -> bool | None:
    """None if there is no telling, as for a write that may have been made in part. Release 1 kept
    no targets, so its evidence needs the statement."""
    if evidence["before"] == "done":
        return True
    if rows := evidence.get("rows"):
        return _have_moved(session, rows)
    if "targets" not in evidence:
        if statement is None:
            return None
        evidence = {**evidence, **_subjects(statement, [statement.head.key])}
    if _state(session, evidence) == evidence["before"]:
        return False
    return None if evidence["checksums"] else True


def tidy(session: MysqlSession, evidence: Mapping[str, Any]) -> None:
    """Once the statement has run, or the record says that it has not."""
    if "comment" in evidence:
        _unmark(session, evidence)
    elif "targets" not in evidence:
        marked = session.run(_MARKED, [session.database, f"%{_MARK}"])
        _unmark(session, {"targets": [("table", name) for (name,) in marked]})


def _subjects(statement: Statement, written: Sequence[str]) -> dict[str, Any]:
    if commits(statement):
        return {"targets": targets(statement), "checksums": []}
    return {"targets": [("table", table) for table in written], "checksums": list(written)}


def _state(session: MysqlSession, evidence: Mapping[str, Any]) -> str:
    facts = []
    with session.reading():
        for kind, name in evidence["targets"]:
            sql, _ = inspect.definition(session, kind, name) or ("none", "")
            facts.append(inspect.without_counter(sql))
            if name in evidence["checksums"]:
                facts.append(str(session.run(f"CHECKSUM TABLE {quote(name)}")[0][1]))
    return digest_of(ascii(facts))


def _moved_rows(statement: Statement) -> list[_Source]:
    table = statement.head.key
    match statement.actions:
        case [alter.Partitions(verb="TRUNCATE", names=names)]:
            return [(table, names)]
        case [alter.Partitions(verb="EXCHANGE", names=names, table=other)]:
            return [(table, names), (other, [])]
    return [(table, [])] if statement.verb == "TRUNCATE" else []


def marks(session: MysqlSession, statement: Statement) -> str | None:
    """The table that must be marked, if the statement may leave every definition as it was."""
    if statement.verb == "RENAME":
        return _permuted(session, statement)
    creates = (statement.verb, statement.kind) == ("CREATE", "table")
    is_made_anew = (creates and "REPLACE" in statement.head.words) or _reuses_columns(statement)
    return statement.head.key if is_made_anew else None


def _permuted(session: MysqlSession, statement: Statement) -> str | None:
    """A table that is renamed, if afterwards the same names are in use as before."""
    origins: dict[str, str] = {}
    for item in split([t for t in statement.tokens if t.start >= statement.head.name.start]):
        old, new = session.key(item[0].key), session.key(item[-1].key)
        origins[new] = origins.pop(old, old)
    moved = (old for new, old in origins.items() if old != new)
    return next(moved, None) if set(origins) == set(origins.values()) else None


def _reuses_columns(statement: Statement) -> bool:
    """Whether each name that it takes from a column goes to another column."""
    freed, taken = set[str](), set[str]()
    for action in statement.actions:
        if isinstance(action, alter.DropColumn):
            freed.add(action.name.lower())
        elif isinstance(action, alter.AddColumn):
            taken.add(action.name.lower())
        elif isinstance(action, alter.RenameColumn | alter.RedefineColumn):
            name, new = action.name.lower(), action.new_name.lower()
            freed |= {name} - {new}
            taken |= {new} - {name}
    return bool(freed) and freed == taken


def _unmark(session: MysqlSession, evidence: Mapping[str, Any]) -> None:
    for _, table in evidence["targets"]:
        if (comment := _comment(session, table) or "").endswith(_MARK):
            _set_comment(session, table, comment.removesuffix(_MARK))


def _comment(session: MysqlSession, table: str) -> str | None:
    rows = session.run(_COMMENT, [session.database, table])
    return str(rows[0][0]) if rows else None


def _set_comment(session: MysqlSession, table: str, comment: str) -> None:
    sql = f"ALTER TABLE {quote(table)} COMMENT = {session.connection.literal(comment)}"
    waits.alter_leniently(session, sql)


def _have_moved(session: MysqlSession, testimony: Mapping[str, Any]) -> bool:
    """The application may have written since, so this goes by where the earlier rows are now."""
    before, now = list(map(set, testimony["digests"])), _digests(session, testimony["sources"])
    stayed = sum(len(old & new) for old, new in zip(before, now, strict=True))
    if len(now) == 1:
        return not stayed
    return len(before[0] & now[1]) + len(before[1] & now[0]) > stayed


def _digests(session: MysqlSession, sources: Sequence[_Source]) -> list[set[str]]:
    """For each source, a digest of all of its rows and those of a sample. To see that a table was
    emptied its first rows are enough, while two that trade places may differ in a single row."""
    found: list[set[str]] = [set() for _ in sources]
    limit = f"LIMIT {_SAMPLE}" if len(sources) == 1 else ""
    for digests, (table, partitions) in zip(found, sources, strict=True):
        with session.reading(), session.unless([errors.NO_SUCH_TABLE, *errors.NO_SUCH_PARTITION]):
            columns = (quote(row[0]) for row in session.run(f"SHOW COLUMNS FROM {quote(table)}"))
            values = ", ".join(f"IFNULL(CRC32(CAST({name} AS BINARY)), '')" for name in columns)
            part = f"PARTITION ({', '.join(map(quote, partitions))})" if partitions else ""
            rows = (
                f"(SELECT CRC32(CONCAT_WS(',', {values})) d FROM {quote(table)} {part} {limit}) r"
            )
            digests.add(session.value(f"SELECT CONCAT_WS(' ', count(*), sum(d), '') FROM {rows}"))
            sample = session.run(f"SELECT d FROM {rows} ORDER BY d LIMIT {_SAMPLE}")
            digests.update(str(digest) for (digest,) in sample)
    return found
