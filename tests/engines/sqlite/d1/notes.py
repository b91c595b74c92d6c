"""A layout with one of everything, whose seed row would show a second run."""

from layout import Layout

STATEMENTS = [
    "CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT DEFAULT '')",
    "CREATE TABLE IF NOT EXISTS tags (note REFERENCES notes ON DELETE CASCADE, tag UNIQUE)",
    "CREATE INDEX IF NOT EXISTS by_note ON tags (note)",
    "CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(body)",
    "CREATE VIEW IF NOT EXISTS bodies AS SELECT body FROM notes",
    "CREATE TRIGGER IF NOT EXISTS noted AFTER INSERT ON notes "
    "BEGIN INSERT INTO words VALUES (new.body); END",
    "INSERT INTO notes (body) VALUES ('first; é')",
]
SQL = ";\n".join(STATEMENTS)
NOTES = Layout(SQL)
SEEDS = "SELECT body FROM notes"
