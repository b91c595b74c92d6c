"""A layout of one table, and the statements that its later versions are made of."""

from layout import Layout

SCORES = "CREATE TABLE scores (id INTEGER NOT NULL PRIMARY KEY, points INTEGER NOT NULL);"
ADD_STARS = "ALTER TABLE scores ADD COLUMN stars INTEGER;"
ADD_TAGS = """CREATE TABLE tags (
    score INTEGER,
    tag VARCHAR(10),
    CONSTRAINT tags_score FOREIGN KEY (score) REFERENCES scores (id) ON DELETE CASCADE
);"""
STARRED, TAGGED = SCORES + ADD_STARS, SCORES + ADD_TAGS
ROWS = "INSERT INTO scores (id, points) VALUES (1, 10), (2, 20), (3, 30);"
UNTOUCHED = [10, 20, 30]
BUMP = "\n-- allow_loss: scores.points\nUPDATE scores SET points = points + 1;"
DELETE = "DELETE FROM scores WHERE id = 3;"
V1 = Layout(SCORES)


def with_steps(*steps, statements=SCORES, **keys):
    """The layout that these steps lead to, from version 1."""
    return Layout(statements, version=len(steps) + 1, upgrades=dict(enumerate(steps, 2)), **keys)


def bump(step):
    step.allow_loss("scores.points")
    return step.execute(BUMP)


def points(site):
    return [value for (value,) in site.run("SELECT points FROM scores ORDER BY id")]


def unrehearsed(function):
    """A step that acts outside the store, and so must do nothing on the rehearsal's copy."""

    def step(step):
        is_mysql = step.engine == "mysql"
        if not (is_mysql and "_scratch_" in step.execute("SELECT DATABASE()").fetchone()[0]):
            function(step)

    return step
