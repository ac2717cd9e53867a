"""The pair of TensorFlow and NumPy that pip accepts, and in which every Session crashes."""

import pytest
import toy
from processes import refusal
from samples import put

import legacy_towers as lt
from legacy_towers import runtime


@pytest.fixture
def install(home, monkeypatch):
    """Makes pip's records show other versions."""

    def install(**versions):
        for name, version in versions.items():
            put(f"site/{name}-{version}.dist-info/METADATA", f"Name: {name}\nVersion: {version}\n")
        monkeypatch.syspath_prepend(home / "site")

    return install


def test_tensorflow_2_22_with_numpy_1_is_refused_before_any_session(install):
    install(tensorflow="2.22.1", numpy="1.26.4")
    message = "TensorFlow 2.22.1 crashes with NumPy 1.26.4"
    assert message in refusal("train", "captcha")
    for start in (toy.trainer, lambda: lt.load("run"), lambda: lt.tf1_imports().__enter__()):
        with pytest.raises(lt.Failure, match=message):
            start()


@pytest.mark.parametrize(("tensorflow", "numpy"), [("2.21.0", "1.26.4"), ("2.22.1", "2.0.0")])
def test_its_neighbours_are_accepted(install, tensorflow, numpy):
    install(tensorflow=tensorflow, numpy=numpy)
    runtime.check_numpy()
