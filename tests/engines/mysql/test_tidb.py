"""No TiDB server is at hand, so these take the text that its SHOW CREATE TABLE documents."""

import pytest

from layout.engines.mysql.catalog import tables
from layout.model.catalog import Object
from layout.model.compare import compare

TABLE = """CREATE TABLE `t` (
  `id` bigint NOT NULL /*T![auto_rand] AUTO_RANDOM(5) */,
  `made` timestamp NULL DEFAULT NULL,
  PRIMARY KEY (`id`) /*T![clustered_index] CLUSTERED */
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 /*T![auto_rand_base] AUTO_RANDOM_BASE=30001 */
/*T![ttl] TTL=`made` + INTERVAL 3 MONTH */ /*T![ttl] TTL_ENABLE='ON' */"""


@pytest.mark.parametrize(
    ("old", "new", "details"),
    [
        ("3 MONTH", "3 DAY", ["options"]),
        ("'ON'", "'OFF'", ["options"]),
        ("AUTO_RANDOM(5)", "AUTO_RANDOM(6)", ["column id"]),
        (" CLUSTERED", " NONCLUSTERED", ["PRIMARY KEY"]),
        ("30001", "60001", []),
    ],
)
def test_what_tidb_writes_in_its_own_comments_is_compared(old, new, details):
    texts = TABLE, TABLE.replace(old, new)
    sides = (tables.parse(Object("table", "t", "t", sql=sql), str) for sql in texts)
    assert [difference.detail for difference in compare(*sides)] == details
