from layout import Layout

BOOKS = "CREATE TABLE books (id INTEGER NOT NULL PRIMARY KEY, title VARCHAR(50) NOT NULL)"
NOTES = """CREATE TABLE notes (
    id INTEGER NOT NULL PRIMARY KEY,
    book_id INTEGER NOT NULL,
    state VARCHAR(10) NOT NULL DEFAULT 'new',
    CONSTRAINT notes_state CHECK (state IN ('new', 'done')),
    CONSTRAINT notes_book FOREIGN KEY (book_id) REFERENCES books (id)
)"""
STATEMENTS = [
    BOOKS,
    NOTES,
    "CREATE INDEX notes_by_state ON notes (state)",
    "CREATE VIEW open_notes AS SELECT id FROM notes WHERE state = 'new'",
    "INSERT INTO books (id, title) VALUES (1, '100% inbox')",
]
ADD_PAGES = "ALTER TABLE books ADD COLUMN pages INTEGER"


def notes(*more, **keys):
    return Layout([*STATEMENTS, *more], **{"name": "notes", **keys})


def script(*more):
    return "".join(f"{statement};\n" for statement in [*STATEMENTS, *more])


def scratch_arguments(site):
    return ["--scratch", site.scratch] if site.scratch else []
