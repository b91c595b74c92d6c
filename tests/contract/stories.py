"""Seeded stores with awkward rows, and steps for them as a person might write them.

Every row has an `id` that no step changes, whether or not the engine knows it for a key.
"""

from dataclasses import dataclass, field

VALUES = {
    "INTEGER": ["NULL", "0", "-1", "7", "2147483", "501"],
    "VARCHAR(20)": ["NULL", "''", "' '", "'007'", "'a '", "'É'", "'é'", "'it''s'", "'5%s'", "'A'"],
    "DECIMAL(10, 2)": ["NULL", "0", "19.99", "-0.5", "3", "1000.1"],
}
OTHER_TYPES = {
    "INTEGER": ["BIGINT", "DECIMAL(12, 1)"],
    "VARCHAR(20)": ["VARCHAR(40)", "TEXT"],
    "DECIMAL(10, 2)": ["DECIMAL(14, 4)", "DECIMAL(10, 0)", "DECIMAL(10, 1)"],
}
# The ledger takes the same number twice, so it shows a statement that took effect twice.
# The gate has a row, which makes OBSTACLE fail until someone removes it.
FIXTURES = [
    "CREATE TABLE ledger (n INTEGER)",
    "CREATE TABLE gate (id INTEGER NOT NULL PRIMARY KEY)",
]
OBSTACLE = "INSERT INTO gate VALUES (1)"


@dataclass
class Table:
    name: str
    origin: str
    is_keyed: bool
    types: dict
    origins: dict  # of each column that the step found, by its present name
    is_wired: bool = False  # to another table, by a trigger or a foreign key

    def creation(self, name, types):
        key = "id INTEGER NOT NULL" + " PRIMARY KEY" * self.is_keyed
        return f"CREATE TABLE {name} ({', '.join([key, *map(' '.join, types.items())])})"


@dataclass
class Story:
    rng: object
    engine: str
    tables: list = field(default_factory=list)
    schema: list = field(default_factory=lambda: [*FIXTURES])
    rows: list = field(default_factory=lambda: [OBSTACLE])
    moves: list = field(default_factory=list)  # each is a few statements that belong together
    new_names: list = field(default_factory=list)
    # Each name under which the values of an old table and column may be, the latest first.
    places: dict = field(default_factory=dict)

    def __post_init__(self):
        for name in ["one", "two", "six"][: self.rng.randint(1, 3)]:
            self._make(name)
        if len(self.tables) > 1 and self.rng.random() < 0.5:
            self._wire(*self.tables[:2])
        for number in range(self.rng.randint(1, 5)):
            if self.tables:
                table = self.rng.choice(self.tables)
                self.moves.append(self.rng.choice(MOVES)(self, table, f"new{number}"))
                self._note_places()
            if self.rng.random() < 0.5:
                self.moves.append([f"INSERT INTO ledger VALUES ({number})"])

    def _make(self, name):
        rng = self.rng
        types = {column: rng.choice([*VALUES]) for column in "abcd"[: rng.randint(2, 4)]}
        table = Table(name, name, rng.random() < 0.7, types, {column: column for column in types})
        self.tables.append(table)
        self.schema.append(table.creation(name, types))
        is_empty = {column: rng.random() < 0.15 for column in types}
        for key in range(1, rng.choice([0, 2, 4, 6]) + 1):
            values = ("NULL" if is_empty[c] else rng.choice(VALUES[t]) for c, t in types.items())
            self.rows.append(f"INSERT INTO {name} VALUES ({key}, {', '.join(values)})")
        self._note_places()

    def _wire(self, source, target):
        """A write to one then loses values of the other, which no statement of the step says."""
        source.is_wired = target.is_wired = True
        event = self.rng.choice(["INSERT", "UPDATE", "DELETE"])
        action = self.rng.choice(["DELETE FROM {}", "UPDATE {} SET a = NULL"]).format(target.name)
        action += f" WHERE id = {'old' if event == 'DELETE' else 'new'}.id % 5"
        trigger = f"CREATE TRIGGER wire AFTER {event} ON {source.name} FOR EACH ROW"
        if self.engine == "postgres":
            body = f"$$ BEGIN {action}; RETURN NULL; END $$"
            self.schema.append(f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS {body}")
            self.schema.append(f"{trigger} EXECUTE FUNCTION f()")
        else:
            self.schema.append(f"{trigger} BEGIN {action}; END")

    def _note_places(self):
        for table in self.tables:
            for column, origin in {"id": "id", **table.origins}.items():
                places = self.places.setdefault((table.origin, origin), [])
                places[:0] = [(table.name, column), *((table.name, c) for _, c in places)]

    def column(self, table):
        return self.rng.choice([*table.types])

    def condition(self):
        return self.rng.choice(["", " WHERE id = 1", " WHERE id > 2", " WHERE id < 0"])


def overwrite(story, table, _):
    column = story.column(table)
    is_text = table.types[column].startswith(("VARCHAR", "TEXT"))
    values = ["upper({})", "trim({})", "''"] if is_text else ["{} * 2", "abs({})", "0"]
    value = story.rng.choice([*values, "NULL", "{}"]).format(column)
    return [f"UPDATE {table.name} SET {column} = {value}{story.condition()}"]


def delete(story, table, _):
    return [f"DELETE FROM {table.name}{story.condition()}"]


def insert(story, table, name):
    return [f"INSERT INTO {table.name} (id) VALUES (10{name[-1]})"]


def add_column(story, table, name):
    source = story.column(table)
    table.types[name] = table.types[source]
    story.new_names.append(name)
    added = f"ALTER TABLE {table.name} ADD COLUMN {name} {table.types[name]}"
    return [added, f"UPDATE {table.name} SET {name} = {source}"][: story.rng.randint(1, 2)]


def add_index(story, table, name):
    return [f"CREATE INDEX {name} ON {table.name} (id)"]


def reshaping(move):
    """It would break the trigger of a table that has one."""

    def guarded(story, table, name):
        is_free = not table.is_wired and len(table.types) > 1
        return (move if is_free else overwrite)(story, table, name)

    return guarded


@reshaping
def drop_column(story, table, _):
    column = story.column(table)
    del table.types[column]
    table.origins.pop(column, None)
    return [f"ALTER TABLE {table.name} DROP COLUMN {column}"]


@reshaping
def rename_column(story, table, name):
    column = story.column(table)
    table.types = {name if each == column else each: t for each, t in table.types.items()}
    if column in table.origins:
        table.origins[name] = table.origins.pop(column)
    else:
        story.new_names.append(name)
    return [f"ALTER TABLE {table.name} RENAME COLUMN {column} TO {name}"]


@reshaping
def rename_table(story, table, name):
    old, table.name = table.name, name
    return [f"ALTER TABLE {old} RENAME TO {name}"]


@reshaping
def drop_table(story, table, _):
    story.tables.remove(table)
    return [f"DROP TABLE {table.name}"]


@reshaping
def retype(story, table, name):
    column = story.column(table)
    kind = table.types[column] = story.rng.choice(OTHER_TYPES.get(table.types[column], ["TEXT"]))
    if story.engine == "sqlite":
        return _made_anew(story, table, name, "")
    change = f"MODIFY {column}" if story.engine == "mysql" else f"ALTER {column} TYPE"
    return [f"ALTER TABLE {table.name} {change} {kind}"]


@reshaping
def make_anew(story, table, name):
    return _made_anew(story, table, name, story.rng.choice(["", "", story.condition()]))


def _made_anew(story, table, name, condition):
    story.new_names.append(name)
    for column, origin in {"id": "id", **table.origins}.items():
        story.places[table.origin, origin].append((name, column))
    return [
        table.creation(name, table.types),
        f"INSERT INTO {name} SELECT * FROM {table.name}{condition}",
        f"DROP TABLE {table.name}",
        f"ALTER TABLE {name} RENAME TO {table.name}",
    ]


MOVES = [overwrite, overwrite, delete, insert, add_column, add_column, add_index, drop_column]
MOVES += [rename_column, rename_table, drop_table, retype, retype, make_anew]
