import shutil

import pytest
from processes import ROOT


@pytest.fixture(scope="session")
def old_runs(tmp_path_factory):
    """The run folders that recorded/graphs/old_programs.py wrote on TensorFlow 1.15."""
    folder = tmp_path_factory.mktemp("old_runs")
    shutil.unpack_archive(ROOT / "tests/recorded/graphs/tf1.15.tar.xz", folder, filter="data")
    return folder
