import os

import pytest

from legacy_towers import runtime
from legacy_towers.tf1 import wheels

# A test that moves the cache or the home folder must not download TensorFlow 1.15's sources again.
os.environ[wheels.FOLDER_VARIABLE] = str(wheels.cache_folder())
runtime.start_tensorflow()

pytest_plugins = ["jobs"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test works in an empty folder, as the legacy scripts' default paths expect."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TF_CONFIG", raising=False)
    return tmp_path
