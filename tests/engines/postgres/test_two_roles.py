"""Two roles, each with a layout, in one schema."""

import pytest

from layout import Layout, StoreUnavailableError, ensure_layout, upgrade_layout


def layout_of(name, **keys):
    return Layout(f"CREATE TABLE {name}_t (a integer PRIMARY KEY)", name=name, **keys)


def test_the_second_role_is_given_the_grant_that_lets_it_in(servers):
    site = servers("postgres").new_site()
    first, second = (site.limited(may_write=True) for _ in range(2))
    guest, app = layout_of("a", owns=["a_*"]), layout_of("b")
    ensure_layout(first, guest)
    with pytest.raises(StoreUnavailableError, match="may not write") as refusal:
        ensure_layout(second, app)
    site.run(*(line for line in str(refusal.value).splitlines() if line.startswith("GRANT")))
    assert ensure_layout(second, app).created
    for url, layout in (first, guest), (second, app):
        later = layout.replace(version=2, upgrades={2: "SELECT 1"})
        assert upgrade_layout(url, later).action == "upgraded"
