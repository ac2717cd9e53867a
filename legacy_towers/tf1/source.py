"""Compiles a file of old code. The file is never changed, and tracebacks keep its line numbers."""

import ast
from types import CodeType

from ..console import warn
from ..errors import UsageError
from . import methods
from .python2 import semantics, syntax
from .python2.evidence import python2_evidence

PASS_PYTHON2 = "Pass --python2 to `legacy-towers run` before the script's name, or python2=True to `tf1_imports`."

# The functions that compiled old code calls, by the names that it knows them by.
HELPERS = {**methods.HELPERS, **semantics.HELPERS}


def compile_old(source: bytes, path: str, python2: bool) -> CodeType:
    if python2:
        tree = semantics.as_python2(syntax.parse(source, path))
    else:
        _check_not_python2(source, path)
        tree = ast.parse(source, path)

    tree = methods.with_removed_methods(tree, python2)
    return compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)


def _check_not_python2(source: bytes, path: str) -> None:
    evidence = python2_evidence(source)
    if evidence is None:
        return

    if evidence.certain:
        raise UsageError(f"{path}, line {evidence.line}: this is Python 2 ({evidence.what}). {PASS_PYTHON2}")
    # The line may never run: many programs for Python 3 keep such a leftover.
    warn(f"{path}, line {evidence.line}: this looks like Python 2 ({evidence.what}). If it is: {PASS_PYTHON2}")
