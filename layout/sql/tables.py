"""A table's columns and keys in an outline, as CREATE and ALTER write them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from sqlglot import exp

from layout.model.catalog import Clause, Column, Object
from layout.model.text import fold
from layout.sql import alter
from layout.sql.alter import MYSQL_INDEXES, column_key, is_constraint
from layout.sql.dialects import POSTGRES, Dialect
from layout.sql.effects import is_tractable, key_of, parse
from layout.sql.head import name_after
from layout.sql.statement import Statement
from layout.sql.tokens import Tokens, at, find, inside, text_of

_AFTER_A_TYPE = """CONSTRAINT PRIMARY UNIQUE CHECK REFERENCES NOT NULL DEFAULT COLLATE GENERATED AS
    AUTO_INCREMENT COMMENT ON CHARSET""".split()
_DEFAULT_NAMES = {"PRIMARY KEY": "pkey", "UNIQUE": "key", "FOREIGN KEY": "fkey"}


def altered(table: Object, action: alter.Action, statement: Statement) -> Object:
    dialect = statement.dialect
    match action:
        case alter.AddColumn(item=item) | alter.AddConstraint(item=item):
            return with_item(table, item, statement)
        case alter.DropColumn(name=name):
            key = column_key(name, dialect)
            columns = tuple(column for column in table.columns if column.key != key)
            clauses = tuple(clause for clause in table.clauses if key not in clause.columns)
            return table._replace(columns=columns, clauses=clauses)
        case alter.DropConstraint(name=name):
            return without_key(table, name, text_of(action.tokens))
        case alter.RenameConstraint(name=name, new_name=new):
            clauses = tuple(
                c._replace(name=fold(new), text=f"{c.text}; then {text_of(action.tokens)}")
                if c.name == fold(name)
                else c
                for c in table.clauses
            )
            return table._replace(clauses=clauses)
        case alter.RenameColumn(name=name, new_name=new):
            return _renamed(table, column_key(name, dialect), new, dialect)
        case alter.RedefineColumn(name=name, new_name=new, item=item):
            table = _renamed(table, column_key(name, dialect), new, dialect)
            return with_item(table, item, statement)
        case alter.AlterColumn(name=name, change=change):
            return _noted(table, column_key(name, dialect), text_of(change))
    return table


def _noted(table: Object, key: str, change: str) -> Object:
    columns = (
        c._replace(text=f"{c.text}; then {change}") if c.key == key else c for c in table.columns
    )
    return table._replace(columns=tuple(columns))


def without_key(table: Object, name: str, change: str) -> Object:
    """A column's text would go on showing a key that was written on it."""
    gone = [clause for clause in table.clauses if name and clause.name == fold(name)]
    for column in table.columns:
        if any(f"{column.name} {column.text}".startswith(clause.text) for clause in gone):
            table = _noted(table, column.key, change)
    return table._replace(clauses=tuple(c for c in table.clauses if c not in gone))


def _renamed(table: Object, old: str, name: str, dialect: Dialect) -> Object:
    new = column_key(name, dialect)
    return table._replace(
        columns=tuple(c._replace(name=name, key=new) if c.key == old else c for c in table.columns),
        clauses=tuple(
            c._replace(columns=tuple(new if key == old else key for key in c.columns))
            for c in table.clauses
        ),
    )


def with_item(table: Object, item: Tokens, statement: Statement) -> Object:
    """Each item is parsed by itself, so that one which the parser does not know costs no other."""
    text, dialect = text_of(item), statement.dialect
    tree = (is_tractable(item) and parse(f"CREATE TABLE t ({text})", dialect)) or exp.Null()

    def with_keys(clauses: Iterable[Clause], name: str) -> tuple[Clause, ...]:
        keys = (c._replace(name=fold(name or _default_name(c, table, dialect))) for c in clauses)
        return *table.clauses, *keys

    if is_constraint(item, dialect):
        is_named = item[0].word == "CONSTRAINT" and not is_constraint(item[1:], dialect)
        body = item[(item[0].word == "CONSTRAINT") + is_named :]
        if len(body) < 2 or not body[0].word:
            raise statement.invalid(f"{text:.40} is not a whole constraint")
        name = item[1].key if is_named else ""
        if dialect.name == "mysql" and body[0].word == "PRIMARY":
            name = ""  # it ignores the one that is written
        if dialect.name == "mysql" and body[0].word in ("UNIQUE", *MYSQL_INDEXES):
            own = (t.key for t in body[1 : find(body, "(", "USING")] if t.word not in MYSQL_INDEXES)
            name = next(own, name or at(inside(body), 0).key)
        found = [*_keys(tree, (), text, dialect)] or [Clause(body[0].word, "", text)]
        return table._replace(clauses=with_keys(found, name))
    if not item[0].key:
        raise statement.invalid(f"{text:.40} is not a column")
    key, definition = column_key(item[0].key, dialect), item[1:]
    kind = text_of(definition[: find(definition, *_AFTER_A_TYPE)]).lower()
    nullness = tree.find_all(exp.NotNullColumnConstraint, exp.PrimaryKeyColumnConstraint)
    required = [Clause("NOT NULL", "", "") for each in nullness if not each.args.get("allow_null")]
    column = Column(item[0].key, key, kind, kind, text_of(definition), tuple(required[:1]))
    columns = {c.key: c for c in (*table.columns, column)}
    keys = _keys(tree, (key,), f"{item[0].key} {column.text}", dialect)
    clauses = with_keys(keys, name_after(definition, "CONSTRAINT"))
    return table._replace(columns=tuple(columns.values()), clauses=clauses)


def _default_name(key: Clause, table: Object, dialect: Dialect) -> str:
    """What the server calls a key that has no name, unless that name is taken."""
    columns = () if key.kind == "PRIMARY KEY" else key.columns
    if dialect is POSTGRES and key.kind in _DEFAULT_NAMES:
        return "_".join([table.key.rpartition(".")[2], *columns, _DEFAULT_NAMES[key.kind]])
    return {"PRIMARY KEY": "primary", "UNIQUE": "".join(columns[:1])}.get(key.kind, "")


def _keys(tree: Any, own: tuple[str, ...], text: str, dialect: Dialect) -> Iterator[Clause]:
    """`own` is the column that they are written on, if they are."""

    def columns(node: Any) -> tuple[str, ...]:
        listed = node.expressions if node else ()
        names = (key_of(each.find(exp.Identifier), dialect) for each in listed)
        return own or tuple(column_key(name, dialect) for name in names)

    for key in tree.find_all(exp.PrimaryKey, exp.PrimaryKeyColumnConstraint):
        yield Clause("PRIMARY KEY", "", text, columns=columns(key))
    for key in tree.find_all(exp.UniqueColumnConstraint):
        yield Clause("UNIQUE", "", text, columns=columns(key.this))
    for reference in tree.find_all(exp.Reference):
        parts = reference.find(exp.Table).args
        schema, parent = (key_of(parts.get(part), dialect) for part in ("db", "this"))
        if dialect is not POSTGRES:
            schema = ""
        target = f"{schema}\0{parent}"  # the outline finds its table
        yield Clause("FOREIGN KEY", "", text, "", columns(tree.find(exp.ForeignKey)), target)
