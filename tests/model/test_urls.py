"""A URL has the same parts for every reader, once it is said where its password ends."""

import pytest

from layout.model.urls import TO_FIRST_AT, TO_LAST_AT, Url


@pytest.mark.parametrize(
    ("text", "login", "parts"),
    [
        ("x://h", TO_LAST_AT, (None, None, "h", "", [])),
        ("x://u@h/d?a=1&&b", TO_LAST_AT, ("u", None, "h", "/d", ["a=1", "b"])),
        ("x://u:p@/?#@h:1/d", TO_LAST_AT, ("u", "p@/?#", "h:1", "/d", [])),
        ("x://u:p@h/d?user=a@b", TO_LAST_AT, ("u", "p", "h", "/d", ["user=a@b"])),
        ("x://u:p?@h/d@e", TO_FIRST_AT, ("u", "p?", "h", "/d@e", [])),
    ],
)
def test_a_password_ends_where_its_reader_has_it_end(text, login, parts):
    url = Url(text, login, known=["user"])
    assert (url.user, url.password, url.hosts, url.path, url.options) == parts
