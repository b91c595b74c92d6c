"""Renaming a column that an expression uses. MariaDB rewrites the expression. MySQL refuses, unless
the same statement gives it again."""

from __future__ import annotations

from layout.engines.mysql.ddl.written import Written
from layout.engines.mysql.session import quote
from layout.model.catalog import Object
from layout.sql.dialects import MYSQL
from layout.sql.tokens import Tokens, find, inside, split


def renamed(table: Object, old: str, new: str, written: Written) -> tuple[list[str], Object]:
    """The statements, and the table as that leaves it."""
    head, *lines = table.sql.split("\n")
    drops, change, additions = [], f"RENAME COLUMN {quote(old)} TO {quote(new)}", []
    for number, line in enumerate(lines):
        if not line.startswith("  "):
            break
        tokens = MYSQL.tokens(line)
        lines[number] = line = _respelled(line, tokens, old, new)
        item, first = line.strip().removesuffix(","), tokens[0]
        if not any(t.is_quoted_name and t.key.lower() == old.lower() for t in _formulas(tokens)):
            continue
        if first.is_quoted_name:
            additions.append(f"MODIFY COLUMN {written.column(table, item)}")
        elif first.word == "CONSTRAINT":
            drops.append(f"DROP CHECK {tokens[1].text}")
            additions.append(f"ADD {item}")
        else:
            drops.append(f"DROP INDEX {tokens[find(tokens, '(') - 1].text}")
            additions.append(f"ADD {item}")
    groups = [[*drops, change, *additions]]
    if any(clause.target and old.lower() in clause.columns for clause in table.clauses):
        groups = [drops, [change], additions]  # a foreign key's column is renamed only in place
    statements = [f"ALTER TABLE {quote(table.name)} {', '.join(each)}" for each in groups if each]
    return statements, table._replace(sql="\n".join([head, *lines]))


def _formulas(item: Tokens) -> Tokens:
    """Of a generated column, a default, a CHECK or a functional index."""
    if item[0].is_quoted_name:
        return item[1:]
    if item[0].word == "CONSTRAINT":
        return inside(item) if item[2].word == "CHECK" else ()
    is_functional = any(part[0].word == "(" for part in split(inside(item)))
    return inside(item) if is_functional else ()


def _respelled(line: str, tokens: Tokens, old: str, new: str) -> str:
    """A key's own name stays as it is."""
    start = 0 if tokens[0].is_quoted_name else find(tokens, "(")
    for token in reversed(tokens[start:]):
        if token.is_quoted_name and token.key.lower() == old.lower():
            line = line[: token.start] + quote(new) + line[token.end :]
    return line
