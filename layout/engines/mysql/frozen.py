"""A rendering that is kept beside a snapshot, to serve stores that have no scratch area.

Much inherits the database's default collation, so the statements are also run under others.
`stored` knows how the file is written.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from layout.engines.mysql.catalog import events, facts, history, settings, tables
from layout.engines.mysql.catalog.facts import COLLATION, SQL_MODE
from layout.engines.mysql.catalog.inspect import COMPARED, modes_of, new_object
from layout.engines.mysql.scratch import area as scratch
from layout.engines.mysql.scratch.script import MysqlProgram
from layout.engines.mysql.session import MysqlSession
from layout.engines.program import Rendering
from layout.model.catalog import Catalog, Object
from layout.model.errors import InvalidLayoutError

# Collations that statements hardly ever name, so that wherever one shows, it was inherited.
_PROBES = ("utf8mb4_esperanto_ci", "utf8mb3_esperanto_ci", "latin1_danish_ci")
_CHARSET, _COLLATION = "{database character set}", "{database collation}"
_VARIABLES = {
    "default_storage_engine": "@@GLOBAL.default_storage_engine",
    "explicit_defaults_for_timestamp": "@@GLOBAL.explicit_defaults_for_timestamp",
    "lower_case_table_names": "@@lower_case_table_names",
    "offset from UTC": "CONCAT_WS(' and ', "
    "TIMESTAMPDIFF(MINUTE, '2020-01-15', CONVERT_TZ('2020-01-15', '+00:00', @@GLOBAL.time_zone)), "
    "TIMESTAMPDIFF(MINUTE, '2020-07-15', CONVERT_TZ('2020-07-15', '+00:00', @@GLOBAL.time_zone)))",
}
# These modes change what statements make, if the statements have such text.
_MODES = {
    "ANSI_QUOTES": '"',
    "EMPTY_STRING_IS_NULL": "''",
    "HIGH_NOT_PRECEDENCE": r"\bNOT\b(?! (NULL|EXISTS))",
    "ORACLE": "",
    "PIPES_AS_CONCAT": r"\|\|",
    "REAL_AS_FLOAT": r"\bREAL\b",
}


class Definition(NamedTuple):
    """An object, without what depends on the day or on how a server matches names."""

    type: str
    name: str
    table: str
    sql: str
    modes: str
    facts: dict[str, str]


class Variant(NamedTuple):
    """What changes under a default collation of these character sets, with placeholders."""

    character_sets: list[str]
    definitions: list[Definition]


class Frozen(NamedTuple):
    server: str
    depends_on: Mapping[str, str]  # each setting's value where it was made
    definitions: list[Definition]
    variants: list[Variant]


def freeze(session: MysqlSession, program: MysqlProgram, rendering: Rendering) -> Frozen:
    definitions = _definitions(rendering.objects)
    present = _surroundings(session)
    variants: dict[str, Variant] = {}
    for probe in _PROBES:
        changed = _changed_under(session, program, probe, definitions)
        if changed is not None:
            variant = variants.setdefault(_as_text(changed), Variant([], changed))
            variant.character_sets.append(probe.partition("_")[0])
        if changed == [] and len(variants) == 1:  # nothing inherits, so this serves every default
            break
    depends_on = {name: present[name] for name in _relied_on(program, rendering, present)}
    return Frozen(rendering.server, depends_on, definitions, list(variants.values()))


def thaw(session: MysqlSession, frozen: Frozen) -> Rendering | str:
    server, present = frozen.server, _surroundings(session)
    made_on, flavour = flavour_of(server), flavour_of(session.version)
    if made_on != flavour:
        return f"it was made on {made_on}, and the store is {flavour}"
    objects = {item.identity: item for item in _objects(session, frozen.definitions)}
    for name, value in frozen.depends_on.items():
        if present.get(name) == value:
            continue
        changed = _for_collation(session, frozen, present) if name == COLLATION else None
        if changed is None:
            return f"it was made where the {name} is {value}, and here it is {present.get(name)}"
        objects |= {item.identity: item for item in changed}
    before = history.past(session)
    variants = {}
    inheriting = {
        session.key(each.name) for variant in frozen.variants for each in variant.definitions
    }
    for collation in sorted(before.collations - {present[COLLATION]}):
        if collation == frozen.depends_on.get(COLLATION):
            changed = []
        else:
            changed = _for_collation(session, frozen, present | {COLLATION: collation})
        if changed is not None:
            made = [*_objects(session, frozen.definitions), *changed]
            variants[collation] = list({item.identity: item for item in made}.values())
        elif any(had == collation and key in inheriting for key, had in before.tables):
            return f"it does not cover {collation}, which the store's tables have inherited"
    found = history.with_variants(list(objects.values()), variants, before)
    return Rendering(found, server, unchecked=tuple(events.unchecked(found)))


def flavour_of(version: str) -> str:
    return next((name for name in ("MariaDB", "TiDB") if name in version), "MySQL")


def _surroundings(session: MysqlSession) -> dict[str, str]:
    """All that can make other objects of the same statements, by the names that messages use."""
    values = session.run(f"SELECT {', '.join(_VARIABLES.values())}")[0]
    defaults = settings.defaults(session)
    modes = defaults[SQL_MODE].split(",")
    return {
        COLLATION: defaults[COLLATION],
        **dict(zip(_VARIABLES, map(str, values), strict=True)),
        **{f"mode {mode}": "on" if mode in modes else "off" for mode in _MODES},
        **{f"collation of {row[0]}": row[2] for row in session.run("SHOW CHARACTER SET")},
    }


def _relied_on(
    program: MysqlProgram, rendering: Rendering, present: Mapping[str, str]
) -> Iterator[str]:
    text = " ".join(token.text for each in program.statements for token in each.tokens)
    made = [item for item in rendering.objects if item.type == "table"]
    yield COLLATION
    creations = (s for s in program.statements if (s.verb, s.kind) == ("CREATE", "table"))
    if any("ENGINE" not in statement.words for statement in creations):
        yield "default_storage_engine"
    if any("` timestamp" in table.sql for table in made):
        yield "explicit_defaults_for_timestamp"
    if any(map(tables.has_fixed_moment, made)):
        yield "offset from UTC"
    if present["lower_case_table_names"] == "1" and any(
        effect.key != effect.key.lower() for each in program.statements for effect in each.effects
    ):
        yield "lower_case_table_names"
    yield from (f"mode {m}" for m, sign in _MODES.items() if re.search(sign, text, re.IGNORECASE))
    bare = r"(?i)\b(?:CHARSET|CHARACTER SET) (?:= )?\W?(\w+)\b(?!\W? (?:DEFAULT )?COLLATE)"
    named = {f"collation of {name.lower()}" for name in re.findall(bare, text)}
    yield from sorted(named & present.keys())


def _changed_under(
    session: MysqlSession, program: MysqlProgram, probe: str, usual: list[Definition]
) -> list[Definition] | None:
    """None if the statements cannot be run under this default."""
    if program.mentions(probe):
        return None
    with suppress(InvalidLayoutError), scratch.area(session.options, session).opened() as area:
        if not area.run("SHOW COLLATION LIKE %s", [probe]):
            return None
        area.run(f"ALTER DATABASE COLLATE {probe}")
        text = _as_text(_definitions(scratch.run(area, program).objects))
        text = re.sub(
            rf"(CHARSET[ =]|CHARACTER SET )\w+(?= COLLATE[ =]{probe})", rf"\1{_CHARSET}", text
        )
        made = _from_text(text.replace(probe, _COLLATION))
        before = {(each.type, each.name): each for each in usual}
        return [each for each in made if each != before.get((each.type, each.name))]
    return None


def _for_collation(
    session: MysqlSession, frozen: Frozen, present: Mapping[str, str]
) -> list[Object] | None:
    """The objects that are different under the store's default collation."""
    collation = present[COLLATION]
    charset = re.sub("^utf8$", "utf8mb3", collation.partition("_")[0])
    for variant in frozen.variants:
        if charset in variant.character_sets or not variant.definitions:
            text = _as_text(variant.definitions)
            if not session.is_mariadb and present.get(f"collation of {charset}") == collation:
                # In a function's result, MySQL leaves out a character set's own collation.
                text = text.replace(
                    f"CHARSET {_CHARSET} COLLATE {_COLLATION}", f"CHARSET {charset}"
                )
            text = text.replace(_CHARSET, charset).replace(_COLLATION, collation)
            return _objects(session, _from_text(text))
    return None


def _definitions(objects: Catalog) -> list[Definition]:
    return [
        Definition(o.type, o.name, o.table, tables.timeless(o).sql, modes_of(o), facts.of(o))
        for o in objects
    ]


def _as_text(definitions: list[Definition]) -> str:
    """One text, so that a collation can be replaced in every field at once. It is never stored."""
    return json.dumps(definitions)


def _from_text(text: str) -> list[Definition]:
    return [Definition(*fields) for fields in json.loads(text)]


def _objects(session: MysqlSession, definitions: list[Definition]) -> list[Object]:
    found = []
    for each in definitions:
        texts = each.name, each.table, each.modes, *each.facts.values()
        if each.type not in COMPARED or not all(isinstance(text, str) for text in texts):
            raise ValueError(f"{each.type} {each.name} is malformed")
        item = new_object(session, each.type, each.name, each.table, each.sql, each.modes)
        found.append(facts.added(item, each.facts))
    return found
