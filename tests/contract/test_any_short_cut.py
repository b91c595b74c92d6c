"""After any change, a short cut accepts only what the full comparison accepts."""

import random

import pytest

from layout import Layout, ensure_layout
from tests.contract.agreement import verdicts
from tests.contract.test_any_drift import SEEDS, statements_of, two_schemas

# Each with the statement that undoes it.
CHANGES = [
    ("ALTER TABLE {t} ADD z INTEGER", "ALTER TABLE {t} DROP COLUMN z"),
    ("CREATE TABLE z (a INTEGER)", "DROP TABLE z"),
    ("CREATE VIEW z AS SELECT id FROM {t}", "DROP VIEW z"),
    ("ALTER TABLE {t} RENAME TO z", "ALTER TABLE z RENAME TO {t}"),
    ("ALTER TABLE {t} RENAME COLUMN p_id TO z", "ALTER TABLE {t} RENAME COLUMN z TO p_id"),
    ("INSERT INTO {t} SELECT * FROM {t}", "DELETE FROM {t}"),
]


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_every_way_to_check_agrees(site, seed):
    rng = random.Random(seed)
    meant, _ = two_schemas(rng)
    kinds = ["extra-table", "extra-column", "extra-view", "additions"]
    tolerate = rng.sample(kinds, rng.randint(0, 2))
    layout = Layout(";\n".join(statements_of(meant)), tolerate=tolerate)
    ensure_layout(site.url, layout)
    assert verdicts(site, layout) == {True}
    for change in rng.sample(CHANGES, 3):
        table = rng.choice(sorted(meant))
        for statement in change:
            site.run(statement.format(t=table))
            assert len(verdicts(site, layout)) == 1, statement
