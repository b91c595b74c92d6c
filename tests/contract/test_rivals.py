"""What a plain connection commits while a step runs is kept, or the step is refused."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from layout import UpgradeError, upgrade_layout
from tests.contract.abilities import only_where
from tests.contract.scores import SCORES, unrehearsed, with_steps

pytestmark = only_where(is_server=True)

SWAP = [
    SCORES.replace("scores", "new").replace("PRIMARY KEY", ""),
    "INSERT INTO new SELECT * FROM scores",
    "DROP TABLE scores",
    "ALTER TABLE new RENAME TO scores",
]


@pytest.mark.parametrize("mode", ["none", None])
@pytest.mark.parametrize(
    ("write", "rows"),
    [
        ("UPDATE scores SET points = 99 WHERE id = 1", [(1, 99), (2, 20), (3, 30)]),
        ("INSERT INTO scores VALUES (4, 99)", [(1, 10), (2, 20), (3, 30), (4, 99)]),
        ("DELETE FROM scores WHERE id = 1", [(2, 20), (3, 30)]),
    ],
)
def test_a_write_between_the_copy_and_the_drop_is_not_lost(old, write, rows, mode):
    def step(step):
        for statement in SWAP:
            if statement.startswith("DROP"):
                if not old.transactional_ddl:
                    step.execute("ALTER TABLE new FORCE")  # so that the copy holds no row lock
                unrehearsed(lambda _: pool.submit(old.run, write).result(60))(step)
            step.execute(statement)

    step.transaction = mode
    with ThreadPoolExecutor() as pool, suppress(UpgradeError):
        upgrade_layout(old.url, with_steps(step, statements=SCORES.replace("PRIMARY KEY", "")))
    assert old.rows("scores") == rows
