"""A store's objects as a script."""

from collections.abc import Iterable, Iterator

from layout.catalog import Catalog, Object
from layout.engines.mysql import lexical, script
from layout.engines.mysql.inventory import COMPARED, modes_of


def dump(objects: Catalog, unchecked: Iterable[str]) -> str:
    shown = [item for item in objects if item.sql]
    notes = "".join(f"-- Left out: {ascii(words)[1:-1]}\n" for words in unchecked)
    statements = [sql for item in _in_order(shown) for sql in _creating(item)]
    if any(item.type == "table" and " REFERENCES " in item.sql for item in shown):
        # Tables may refer to each other in a circle.
        statements = ["SET foreign_key_checks = 0", *statements, "SET foreign_key_checks = 1"]
    if any(item.type == "table" and _has_fixed_moment(item) for item in shown):
        statements.insert(0, "SET time_zone = '+00:00'")
    return notes + script.join(statements)


def _creating(item: Object) -> list[str]:
    if not (modes := modes_of(item)):
        return [item.sql]
    change = f"SET @layout_mode = @@sql_mode, sql_mode = CONCAT(@@sql_mode, ',{modes}')"
    return [change, item.sql, "SET sql_mode = @layout_mode"]


def _has_fixed_moment(table: Object) -> bool:
    return any("` timestamp" in line and "DEFAULT '" in line for line in table.sql.split("\n"))


def _in_order(objects: Catalog) -> Iterator[Object]:
    """By type, and each view after the views that it reads."""
    views = {item.name: item for item in objects if item.type == "view"}

    def after_its_sources(view: Object) -> Iterator[Object]:
        tokens = lexical.code(view.sql)
        for index, token in enumerate(tokens):
            is_source = lexical.at(tokens, index - 1).word in ("FROM", "JOIN", "STRAIGHT_JOIN", "(")
            if is_source and lexical.at(tokens, index + 1).word != "." and token.name in views:
                yield from after_its_sources(views.pop(token.name))
        yield view

    for item in sorted(objects, key=lambda item: COMPARED.index(item.type)):
        if item.type != "view":
            yield item
        elif item.name in views:
            yield from after_its_sources(views.pop(item.name))
