"""What an ALTER TABLE will make of a column's values, found out in a temporary table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack

from layout.engines.mysql.ddl.creation import ZONE
from layout.engines.mysql.ddl.trials import ROW_KEY, TRIAL, is_numbered, temporary, type_in
from layout.engines.mysql.ddl.widening import keeps_values
from layout.engines.mysql.session import MysqlSession, quote
from layout.engines.steps.tables import Table, Threat
from layout.engines.steps.values import Values, change_in
from layout.model.change.loss import Loss, differ
from layout.model.errors import UpgradeError
from layout.sql import alter
from layout.sql.statement import Statement
from layout.sql.tokens import Tokens, at, find

_AT_ONCE = 12  # columns in one trial, so that they fit into a row twice
_COLLATION = """SELECT TABLE_COLLATION FROM information_schema.TABLES
WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = %s"""


def type_of(declared: str, collation: str | None) -> str:
    return f"{declared} COLLATE {collation}" if collation else declared


def is_text(type: str) -> bool:
    return " COLLATE " in type


def is_computed(definition: Tokens) -> bool:
    return find(definition, "AS") < len(definition)


def definitions_in(statement: Statement, table: Table) -> dict[str, Tokens]:
    """The new definition of each column that it converts. A later one prevails."""
    found: dict[str, Tokens] = {}
    for action in statement.actions:
        if (action.tokens[0].word, at(action.tokens, 1).word) == ("CONVERT", "TO"):
            text = [action.tokens[0]._replace(text="LONGTEXT", word="LONGTEXT")]
            found |= {name: text for name in table.stored if is_text(table.columns[name])}
    for action in statement.actions:
        if isinstance(action, alter.RedefineColumn) and action.name.lower() in table.columns:
            found[action.name.lower()] = action.item[1:]
    return found


def at_risk(session: MysqlSession, statement: Statement, table: Table, is_lax: bool) -> list[str]:
    """The columns of which it could change a value. Under a strict mode, NOT NULL fills a NULL
    only in a TIMESTAMP. This reads no row, and commits nothing."""
    definitions = {n: d for n, d in definitions_in(statement, table).items() if not is_computed(d)}
    if not definitions:
        return []
    had = {row[0].lower(): row for row in session.run(f"SHOW COLUMNS FROM {table.source}")}
    found: list[str] = []
    for some in _in_parts(definitions):
        made = ", ".join(
            f"n{i} {type_in(definition)}" for i, definition in enumerate(some.values())
        )
        try:
            with temporary(session, f"({ROW_KEY}, {made}) {_options(session, statement, table)}"):
                shown = session.run(f"SHOW FULL COLUMNS FROM {TRIAL}")[1:]
        except session.Error as error:
            if session.is_outage(error):
                raise
            found += some  # the statement itself may yet be sound
            continue
        for (name, definition), (_, kind, collation, nullable, *_) in zip(
            some.items(), shown, strict=True
        ):
            old, _, old_collation = table.columns[name].partition(" COLLATE ")
            fills_nulls = had[name][2] == "YES" and nullable == "NO"
            if (
                not keeps_values(old, old_collation, kind, collation or "")
                or (fills_nulls and (is_lax or kind.startswith("timestamp")))
                or (is_numbered(definition) and "auto_increment" not in had[name][5])
            ):
                found.append(name)
    return found


def tried(
    values: Values, statements: Sequence[Statement], threat: Threat, *, is_strict: bool
) -> list[Loss]:
    """What the last statement makes of the values, after the others, which have yet to run too.
    This commits. Only an ALTER converts each value as an ALTER does."""
    own = [each for each in statements if each.head.key == statements[-1].head.key]
    definitions = definitions_in(own[-1], threat.table)
    losses: list[Loss] = []
    for some in _in_parts({name: definitions[name] for name in threat.columns}):
        losses += _trial(values, own, threat.table, some, is_strict=is_strict and not losses)
    return losses


def _trial(
    values: Values,
    statements: Sequence[Statement],
    table: Table,
    definitions: Mapping[str, Tokens],
    *,
    is_strict: bool,
) -> list[Loss]:
    """Put each value beside itself, and give one of the two its new type."""
    session, key = values.session, values.unique_key(table)
    assert isinstance(session, MysqlSession)
    made = [ROW_KEY]
    selected = [f"{quote(name)} AS k{i}" for i, name in enumerate(key)]
    for i, name in enumerate(definitions):
        selected += f"{quote(name)} AS o{i}", f"{quote(name)} AS n{i}"
        if (old := table.columns[name]).startswith("var"):  # two long ones would not fit into a row
            made.append(f"o{i} {'LONGTEXT' if is_text(old) else 'LONGBLOB'}{old.partition(')')[2]}")
    filling = f"SELECT {', '.join(selected)} FROM {table.history or table.source}"
    trial = f"({', '.join(made)}) {_options(session, statements[-1], table)} {filling}"
    with temporary(session, trial):
        names, objection = list(definitions), ""
        for given in (definitions_in(statement, table) for statement in statements):
            changes = [
                f"MODIFY n{i} {type_in(given[n])}" for i, n in enumerate(names) if n in given
            ]
            if changes:
                objection = _convert(session, changes, is_strict=is_strict) or objection
        losses = list(_losses(values, session, table, definitions))
    if losses or not objection:
        return losses
    if len(names) == 1:
        raise UpgradeError(f"column {table.key}.{names[0]} cannot be converted: {objection}")
    for name in names:  # to find the one that is to blame
        losses += _trial(values, statements, table, {name: definitions[name]}, is_strict=is_strict)
    if not losses:
        raise UpgradeError(f"table {table.key} cannot be converted: {objection}")
    return losses


def _losses(
    values: Values, session: MysqlSession, table: Table, definitions: Mapping[str, Tokens]
) -> Iterator[Loss]:
    key, commits = values.unique_key(table), session.commits
    with ExitStack() as stack:
        if commits is not None and commits.has_set("@@time_zone") and not commits.has_set(ZONE):
            # The application will read them in its own zone, and not in the step's.
            stack.enter_context(session.scope({"@@time_zone": "@@GLOBAL.time_zone"}))
        shown = session.run(f"SHOW FULL COLUMNS FROM {TRIAL}")
        types = {row[0]: type_of(row[1], row[2]) for row in shown}
        numbered = {
            r[0].lower()
            for r in session.run(f"SHOW COLUMNS FROM {table.source}")
            if "auto_increment" in r[5]
        }
        for i, (name, definition) in enumerate(definitions.items()):
            test = values.differs(f"o{i}", f"n{i}", (types[f"o{i}"], types[f"n{i}"]))
            if is_numbered(definition) and name not in numbered:
                test += f" OR o{i} IS NULL OR o{i} = 0"
            if count := values.count(f"{TRIAL} WHERE {test}"):
                columns = [*(f"k{n}" for n in range(len(key))), f"o{i}", f"n{i}"]
                listed = ", ".join(values.shown(column, types[column]) for column in columns)
                rows = values.sample(f"SELECT {listed} FROM {TRIAL} WHERE {test}")
                text = f"column {table.key}.{name}: {differ(count)}"
                yield Loss(table.key, name, text, tuple(change_in(key, row) for row in rows))


def _convert(session: MysqlSession, changes: Sequence[str], *, is_strict: bool) -> str:
    """Returns the server's objection. A lax mode then shows what would become of the values, unless
    none lets them through."""
    sql, objection = f"ALTER TABLE {TRIAL} {', '.join(changes)}", ""
    for mode in ["'STRICT_ALL_TABLES,ALLOW_INVALID_DATES'", "''"] if is_strict else ["''"]:
        try:
            with session.scope({"@@sql_mode": mode}):
                session.run(sql)
            break
        except session.Error as error:
            if session.is_outage(error):
                raise
            objection = session.driver.words_of(error)
    return objection


def _in_parts(definitions: Mapping[str, Tokens]) -> Iterator[dict[str, Tokens]]:
    pairs = list(definitions.items())
    return (dict(pairs[start : start + _AT_ONCE]) for start in range(0, len(pairs), _AT_ONCE))


def _options(session: MysqlSession, statement: Statement, table: Table) -> str:
    if charset := _character_set(statement.actions):
        return f"ENGINE=InnoDB DEFAULT CHARSET={quote(charset)}"
    return f"ENGINE=InnoDB DEFAULT COLLATE={session.value(_COLLATION, [table.key])}"


def _character_set(actions: Sequence[alter.Action]) -> str:
    """The one that an ALTER TABLE makes the table's default, if any."""
    for action in (each for each in actions if isinstance(each, alter.Other)):
        tokens = [token for token in action.tokens if token.word not in ("=", "SET")]
        if name := at(tokens, find(tokens, "CHARACTER", "CHARSET") + 1).value:
            return name
        if name := at(tokens, find(tokens, "COLLATE") + 1).value:
            return name.partition("_")[0]
    return ""
