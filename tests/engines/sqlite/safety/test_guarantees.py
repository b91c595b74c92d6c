import re

import pytest

from tests.support.stores import ROOT


@pytest.mark.parametrize("name", ["guarantees.md", "transactions.md"])
def test_every_guarantee_names_a_test_that_exists(name):
    page = (ROOT / "docs" / name).read_text()
    folders = ROOT / "tests/engines/sqlite/safety", ROOT / "tests" / "contract"
    sources = "".join(path.read_text() for folder in folders for path in folder.glob("test_*.py"))
    named = set(re.findall(r"`(test_\w+)`", page))
    assert named
    assert named <= set(re.findall(r"^def (test_\w+)", sources, re.MULTILINE))
