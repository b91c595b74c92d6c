"""A header from an earlier release is renewed, and then knows all that a new one does."""

import pytest

import layout
from layout import Layout, check_layout, ensure_layout, upgrade_layout

SQL = "CREATE TYPE e AS ENUM (); REVOKE ALL ON TYPE e FROM PUBLIC"


def initialise(url):
    ensure_layout(url, Layout(SQL))


@pytest.mark.parametrize("flavour", ["postgres"])
@pytest.mark.parametrize("renew", ["repair_layout", "upgrade_layout"])
def test_what_it_has_no_record_of_is_named_until_then(release, empty, reader, renew):
    release.call(initialise, empty.url)
    assert not upgrade_layout(reader, Layout(SQL)).restamped
    report = check_layout(reader, Layout(SQL)).require_compatible()
    assert report.unchecked == ("REVOKE: an earlier release kept no record of it",)
    assert getattr(layout, renew)(empty.url, Layout(SQL)).restamped
    assert check_layout(reader, Layout(SQL)).unchecked == ()
    empty.run("GRANT ALL ON TYPE e TO PUBLIC")
    assert check_layout(reader, Layout(SQL)).reason == "drift"
