"""What compiling old code leaves alone."""

import pytest

from legacy_towers.tf1.source import compile_old

BODY = "def best(scores, n):\n    return scores.argsort()[n]\n"


def names_used(source):
    (function,) = [
        code for code in compile_old(source.encode(), "old.py", False).co_consts if hasattr(code, "co_names")
    ]
    return function.co_names


@pytest.mark.parametrize(
    "heading",
    ["import numba\n@numba.jit", "import numba as nb\n@nb.njit(cache=True)", "from numba import jit as fast\n@fast"],
)
def test_a_function_that_numba_compiles_calls_none_of_our_helpers(heading):
    assert names_used(f"{heading}\n{BODY}") == ("argsort",)


def test_another_decorator_of_the_same_name_does_not_count():
    assert "__old_argsort__" in names_used(f"from tools import jit\n@jit\n{BODY}")
