"""For the tests of what needs consent on a server."""

import pytest

from layout import Layout, LayoutError, ensure_layout, repair_layout


def made(site, statements, *rows, **keys):
    ensure_layout(site.url, layout := Layout(statements, **keys))
    site.run("SELECT 1", *rows)
    return layout


def second(statements, step, **keys):
    return Layout(statements, version=2, upgrades={2: step}, **keys)


def needs_consent(site, layout, name):
    before = site.contents()
    with pytest.raises(LayoutError, match=rf"--allow-loss '?{name}\b"):
        repair_layout(site.url, layout, scratch=site.scratch)
    assert site.contents() == before
