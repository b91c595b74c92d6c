import shutil

import pytest

from tests.support.stores import ROOT


@pytest.fixture
def project(tmp_path):
    """The test's folder, with the example layout and its snapshots in it."""
    for name in "statements", "snapshots":
        shutil.copytree(ROOT / name, tmp_path / name)
    return tmp_path
