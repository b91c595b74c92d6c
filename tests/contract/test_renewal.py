"""A header that another series of the server wrote is renewed, and no object is touched."""

import json

import pytest

from layout import check_layout, read_header, repair_layout, upgrade_layout
from tests.contract.scores import V1


@pytest.mark.parametrize("renew", [repair_layout, upgrade_layout])
def test_it_is_renewed_once(old, renew):
    details = {**read_header(old.url, V1).details, "engine_version": "1.0.0"}
    with old.connect() as connection:
        sql = f"UPDATE _layout_header SET details = {old.placeholder}"
        connection.cursor().execute(sql, [json.dumps(details)])
        connection.commit()
    contents = old.contents()
    assert renew(old.url, V1, dry_run=True).restamped == old.is_server
    assert old.contents() == contents
    assert [renew(old.url, V1).restamped for _ in range(2)] == [old.is_server, False]
    assert check_layout(old.url, V1).verdict == "compatible"
