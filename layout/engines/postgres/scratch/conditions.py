"""What a rendering took from the scratch area, and so must find in any store that it serves."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from layout.engines.postgres.catalog.definitions import facts_of
from layout.engines.postgres.scratch import area
from layout.engines.postgres.scratch.script import PostgresProgram
from layout.engines.postgres.session import PostgresSession
from layout.model.catalog import Catalog
from layout.model.errors import InvalidLayoutError

_MOMENT = re.compile(r"\d\d:\d\d:\d\d[.\d]*\+00\b")
# Equal for zones that differ only in name, such as UTC and Etc/UTC.
_OFFSETS = """
SELECT string_agg(extract(timezone FROM day::timestamptz)::int::text, ' ')
FROM unnest(ARRAY['2020-01-01', '2020-07-01']) day
"""
# Each setting that decides how a constant is read: what such a constant looks like once it is
# rendered, and a value for each way of reading. The first stands for any value that is not listed.
_STYLES = {
    "DateStyle": (re.compile(r"\d{4}-\d\d-\d\d"), ("MDY", "DMY", "YMD")),
    "IntervalStyle": (
        re.compile(r"\d (?:year|mon|day)|\d\d:\d\d:\d\d"),
        ("postgres", "sql_standard"),
    ),
}


class Conditions(NamedTuple):
    schema: str | None  # the only home for which it holds, if it does not for any
    offsets: str | None  # of the time zone in which its timestamps were read, if it has any
    unfit_styles: Mapping[str, list[str]]  # of each setting, the values that it does not hold under


def of(session: PostgresSession, program: PostgresProgram, objects: Catalog) -> Conditions:
    has_moments = any(_MOMENT.search(fact.text) for fact in facts_of(objects))
    return Conditions(
        schema=session.home if _is_bound_to(session.home, program, objects) else None,
        offsets=session.value(_OFFSETS) if has_moments else None,
        unfit_styles={name: _unfit_styles(session, program, objects, name) for name in _STYLES},
    )


def unmet(session: PostgresSession, objects: Catalog, held: Conditions) -> str | None:
    home = session.home
    if held.schema not in (None, home) or any(item.schema == home for item in objects):
        return f'it does not hold for a store in schema "{home}", which needs `--schema {home}`'
    if held.offsets and held.offsets != session.value(_OFFSETS):
        return "its timestamps were read in another time zone than the store's, which PGTZ can set"
    for name, styles in held.unfit_styles.items():
        if styles and (style := _style(session, name)) in styles:
            return (
                f"a constant in the statements reads differently under the store's {name}, "
                f"{style}. Write it unambiguously, "
                f"or freeze it with --scratch URL and PGOPTIONS=-c{name}={style}"
            )
    return None


def _style(session: PostgresSession, name: str) -> str:
    value, styles = session.value("SELECT current_setting(%s)", [name]), _STYLES[name][1]
    return next((style for style in styles if value.endswith(style)), styles[0])


def _unfit_styles(
    session: PostgresSession, program: PostgresProgram, objects: Catalog, name: str
) -> list[str]:
    """The values of a setting under which the statements make something else, or fail. Only the
    server knows which type a constant has, so they are run under each."""

    def is_alike(style: str) -> bool:
        try:
            return facts_of(area.objects_made(session, program, **{name: style})) == facts
        except InvalidLayoutError:
            return False

    facts, (constant, styles) = facts_of(objects), _STYLES[name]
    if not any(constant.search(fact.text) for fact in facts):
        return []
    return [style for style in styles if style != _style(session, name) and not is_alike(style)]


def _is_bound_to(home: str, program: PostgresProgram, objects: Catalog) -> bool:
    """Whether the same statements would make something else of a store in another schema."""
    if any(each.schema == home for each in program.declared):
        return True
    facts, name = facts_of(objects), rf'(?<![\w$])"?{re.escape(home)}"?'
    own = {fact.name.lower() for fact in facts if not fact.schema}
    written = "\n".join(statement.sql for statement in program.statements)
    rendered = "\n".join(fact.text for fact in facts)
    qualified = re.findall(rf'(?i){name}\s*\.\s*(?:"([^"]+)"|([\w$]+))', f"{written}\n{rendered}")
    if any((quoted or bare).lower() in own for quoted, bare in qualified):
        return True
    takes_path = re.search(r"(?i)\bfrom\s+current\b|\bcurrent_schema", written)
    return bool(
        re.search(rf"IN SCHEMA {name}(?![\w$])", rendered)
        or (takes_path and re.search(name, rendered))
    )
