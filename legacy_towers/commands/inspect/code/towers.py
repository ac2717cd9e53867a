"""Whether a program builds one copy of its model for each device."""

import ast
import re
from collections.abc import Iterator

from .program import Program
from .sources import Reach, Scope, Source, last_name, text_of

# Libraries' functions that build the towers themselves.
_REPLICATORS = re.compile(
    r"replicate_model_fn|multi_gpu_model|MirroredStrategy|create_clones|(Sync|Async)MultiGPUTrainer\w*|Parallelism"
)
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.GeneratorExp)
_SCOPES = ("name_scope", "variable_scope")


def place_of_towers(program: Program) -> str | None:
    """Where it builds them. Of several places, one in a file that computes gradients comes first."""
    found = [
        ((_has_gradients(scope.source), reach), scope.source.place(line))
        for scope, node, reach in program.nodes(ast.Call, *_LOOPS)
        if reach >= Reach.POSSIBLE
        for line in _lines_with_towers(node, scope)
    ]
    return max(found, key=lambda one: one[0])[1] if found else None


def _has_gradients(source: Source) -> bool:
    return any("gradients" in node.attr for _, node, _ in source.nodes(ast.Attribute))


def _lines_with_towers(node: ast.Call | ast.For, scope: Scope) -> Iterator[int]:
    if isinstance(node, ast.Call):
        if _REPLICATORS.fullmatch(last_name(node.func)) and scope.dotted(node.func):
            yield node.lineno
        return

    parts = list(ast.walk(node))
    varying = {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
    for call in (part for part in parts if isinstance(part, ast.Call) and part.args):
        inner = list(ast.walk(call.args[0]))
        words = " ".join(text_of(part) or last_name(part) for part in inner).lower()
        varies = any(isinstance(part, ast.Name) and part.id in varying for part in inner)
        if varies and _names_a_tower(call, words, scope):
            yield call.lineno


def _names_a_tower(call: ast.Call, words: str, scope: Scope) -> bool:
    """It chooses a device, or names a scope after a tower."""
    function = last_name(call.func)
    if function in _SCOPES:
        return "tower" in words and "gpu" in " ".join(scope.source.strings).lower()
    return function == "device" and scope.dotted(call.func).startswith("tensorflow.")
