import pytest

from legacy_towers import runtime

runtime.start_tensorflow()

pytest_plugins = ["jobs"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test works in an empty folder, as the legacy scripts' default paths expect."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TF_CONFIG", raising=False)
    return tmp_path
