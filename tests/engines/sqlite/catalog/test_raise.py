"""Since SQLite 3.47, the message of RAISE is an expression."""

from contextlib import closing

import apsw
import pytest

from layout import Layout, diff_layout

SQL = """CREATE TABLE t (a); CREATE TABLE reasons (why); INSERT INTO reasons VALUES ('stored');
CREATE TRIGGER g BEFORE INSERT ON t BEGIN SELECT RAISE(ABORT, {}) FROM reasons; END"""


@pytest.mark.parametrize("name", ["why", '"why"', "[why]", "`why`"])
def test_a_name_is_not_the_text_that_it_spells(name):
    with closing(apsw.Connection(":memory:")) as connection:
        connection.execute(SQL.format(name))
        with pytest.raises(apsw.ConstraintError, match="stored"):
            connection.execute("INSERT INTO t VALUES (1)")
        assert [d.name for d in diff_layout(connection, Layout(SQL.format("'why'")))] == ["g"]
        assert diff_layout(connection, Layout(SQL.format("why"))) == []
