"""Layouts of any size, in groups of six objects."""

_GROUP = """\
CREATE TABLE owners_{n} (
    id INTEGER NOT NULL PRIMARY KEY,
    name TEXT NOT NULL, -- as shown to people
    region TEXT NOT NULL DEFAULT 'eu',
    total INTEGER NOT NULL DEFAULT 0,
    UNIQUE (name, region)
);
CREATE TABLE items_{n} (
    owner_id INTEGER NOT NULL REFERENCES owners_{n} (id) ON DELETE CASCADE,
    position INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'new' CHECK (state IN ('new', 'done')),
    size INTEGER NOT NULL CHECK (size >= 0),
    body TEXT,
    PRIMARY KEY (owner_id, position)
);
CREATE INDEX items_{n}_open ON items_{n} (owner_id, size) WHERE state = 'new';
CREATE INDEX owners_{n}_by_region ON owners_{n} (region, name);
CREATE VIEW sizes_{n} AS SELECT owner_id, sum(size) AS size FROM items_{n} GROUP BY owner_id;
CREATE TRIGGER items_{n}_total AFTER INSERT ON items_{n} BEGIN
    UPDATE owners_{n} SET total = total + new.size WHERE id = new.owner_id;
END;
"""


def generated_statements(objects):
    return "\n".join(_GROUP.format(n=n) for n in range(objects // 6))
