"""A layout as a JavaScript module, which guards a Durable Object from inside."""

import json
from importlib.resources import files
from typing import Any

from layout import engines
from layout.engines.base import Options
from layout.gate.verbs import new_header
from layout.model.catalog import Catalog, Clause, Object
from layout.model.errors import InvalidLayoutError
from layout.model.header import READY, digest
from layout.model.log import logger
from layout.source import Layout
from layout.sql import skim
from layout.store import Store, scratch

_FIRST_LINE = (
    "// Written by `layout export --format durable-object`. Export it again; do not edit it."
)
_MOST_TEXT = 1_500_000  # bytes. The header keeps the objects' text, and a row holds 2 MB.
_SHADOW = "shadow table "


def durable_object(layout: Layout) -> str:
    host = engines.named(engines.OF_DURABLE_OBJECTS)
    if layout.engine not in (None, host.name):
        raise InvalidLayoutError(f"{layout} is for {layout.engine}, but a Durable Object is SQLite")
    layout = layout.for_engine(host.name)
    with scratch(layout, Options()) as db:
        db.expected.script(layout)  # raises unless the statements can initialise a store
        host.batch.vet(program := db.expected.program(layout))
        (creation,) = db.session.create_header
        header = new_header(layout, READY, **db.expected.claim(layout).stored())
        facts = {
            "header": header._asdict(),
            "retired": sorted(layout.retired.items()),
            "versionQuery": layout.version_query and next(skim.split(layout.version_query))[1],
            "touched": sorted({each.head.key for each in program.statements if each.kind}),
            "statements": host.batch.statements(program),
            "createHeader": creation.format(db.session.header_table),
            **_expectation(db, layout),
        }
    if layout.tolerate:
        logger().warning("the module does not parse SQL, so it tolerates nothing. Use `ignore`.")
    code = files(__name__).joinpath("durable_object.js").read_text("utf-8")
    # JSON in ASCII is JavaScript, and no text can end its own quotes there.
    return f"{_FIRST_LINE}\n\nconst LAYOUT = {json.dumps(facts, indent=2)};\n\n{code}"


def _expectation(db: Store, layout: Layout) -> dict[str, Any]:
    """The objects, each with the texts that are known to mean it."""
    claim, declared = db.expected.claim(layout), db.expected.catalog(layout)
    catalog = claim.select(declared)
    if len(json.dumps([item.sql for item in catalog])) > _MOST_TEXT:
        raise InvalidLayoutError(
            f"{layout.source}: the objects pass a Durable Object's limit of {_MOST_TEXT:,} bytes"
        )
    texts, meanings = {item.identity: [item.sql] for item in catalog}, _meanings(catalog)
    snapshot = layout.snapshot_of(layout.version)
    if snapshot and not db.expected.program(snapshot).runs_like(db.expected.program(layout)):
        frozen = claim.select(db.expected.catalog(snapshot))
        if _meanings(frozen) == meanings:
            for item in frozen:
                if item.sql not in texts[item.identity]:
                    texts[item.identity].append(item.sql)
    objects = [
        {
            "type": item.type,
            "name": item.name,
            "texts": texts[item.identity],
            "shadows": _shadows(item),
        }
        for item in catalog
    ]
    unseen = [name for item in declared if item.identity not in texts for name in _shadows(item)]
    return {"ignore": [*layout.ignore, *unseen], "meanings": meanings, "objects": objects}


def _shadows(item: Object) -> list[str]:
    return [part.removeprefix(_SHADOW) for part in item.parts if part.startswith(_SHADOW)]


def _meanings(catalog: Catalog) -> list[str]:
    """The same for two detailed catalogs between which `compare` finds no difference. Objects keep
    them in their headers, so they are a stored format."""

    def said(clauses: tuple[Clause, ...]) -> list[tuple[str, str, str]]:
        return sorted((clause.kind, clause.meaning, clause.name) for clause in clauses)

    def meant(item: Object) -> bytes:
        columns = [(c.key, c.type, c.storage, said(c.clauses)) for c in item.columns]
        return json.dumps([item.identity, columns, said(item.clauses), item.parts]).encode()

    return sorted(digest([meant(item)]) for item in catalog)
