"""A URL has the same parts for every reader, once it is said where its password ends,
and is shown without its secrets."""

import pytest

from layout.model.urls import TO_FIRST_AT, TO_LAST_AT, Url, redacted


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


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://u:PW@a:1,[::1]:2/d", "postgresql://u:***@a:1,[::1]:2/d"),
        ("mysql://me@corp:P@W/?@h/my%20db", "mysql://me@corp:***@h/my%20db"),
        ("mysql://h:1/d?password=P@W&ssl-ca=/a", "mysql://h:1/d?password=***&ssl-ca=/a"),
        ("mysql://h/d?password=P&W=1&W", "mysql://h/d?password=***&***&***"),
        ("mysql://h/d?invented=PW", "mysql://h/d?invented=***"),
        ("mysql://h:1/d?invented=P@W", "mysql://h:***"),
        ("mysql://h/d;password=PW", "mysql://h/***"),
        ("mysql://u:PW/d", "mysql://***"),
        ("mysql://h/d?host=h;password=PW", "mysql://h/d?host=***"),
        ("postgres://?options=-csearch_path%3Da,b", "postgres://?options=-csearch_path%3Da,b"),
        ("postgres://?options=-crole%3Da%20-capp.key%3DPW", "postgres://?options=***"),
        (f"postgres://?options={'-crole=a   ' * 40}PW", "postgres://?options=***"),
        ("sqlite:///year=2020/me@h.db", "sqlite:///year=2020/me@h.db"),
    ],
)
def test_only_the_harmless_parts_of_a_url_are_shown(url, shown):
    assert redacted(url) == shown


@pytest.mark.parametrize("address", ["tcp(h:3306)", "unix(/run/s)"])
def test_a_go_password_that_begins_with_two_slashes_is_not_shown_as_a_user(address):
    assert redacted(f"mysql://hunter2@{address}/d") == "mysql://***"
