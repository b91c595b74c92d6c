"""PostgreSQL. A store is a schema, with whatever its statements create elsewhere."""

from layout.engines import Engine

ENGINE = Engine(
    "postgres",
    "PostgreSQL",
    is_server=True,
    transactional_ddl=True,
    tracks_dependencies=True,
    abilities=("schemas", "databases", "online", "rehearsal"),
    instead={
        "backup": "Run pg_dump first, then upgrade without it.",
        "rebuild": "PostgreSQL's ALTER TABLE does it in place.",
    },
)
