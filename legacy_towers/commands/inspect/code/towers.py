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
    helpers = {scope.name for scope in program.reach if _places_by_its_argument(scope)}
    found = [
        ((_has_gradients(scope.source), reach), scope.source.place(line))
        for scope, node, reach in program.nodes(ast.Call, *_LOOPS)
        if reach >= Reach.POSSIBLE
        for line in _lines_with_towers(node, scope, helpers)
    ]
    return max(found, key=lambda one: one[0])[1] if found else None


def _has_gradients(source: Source) -> bool:
    return any("gradients" in node.attr for _, node, _ in source.nodes(ast.Attribute))


def _lines_with_towers(node: ast.Call | ast.For, scope: Scope, helpers: set[str]) -> Iterator[int]:
    if isinstance(node, ast.Call):
        if _REPLICATORS.fullmatch(last_name(node.func)) and scope.dotted(node.func):
            yield node.lineno
        return

    parts = list(ast.walk(node))
    varying = {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
    for call in (part for part in parts if isinstance(part, ast.Call)):
        calls_helper = last_name(call.func) in helpers and varying & _names_in(call)
        if calls_helper or (call.args and varying & _names_in(call.args[0]) and _names_a_tower(call, scope)):
            yield call.lineno


def _places_by_its_argument(scope: Scope) -> bool:
    """As in `def tower(i): with tf.device("/gpu:%d" % i)`."""
    if not isinstance(scope.node, ast.FunctionDef):
        return False
    parameters = {argument.arg for argument in scope.node.args.args} - {"self"}
    calls = (node for node, _ in scope.nodes if isinstance(node, ast.Call) and node.args)
    devices = (call.args[0] for call in calls if scope.dotted(call.func) == "tensorflow.device")
    return any("gpu:" in _words(device) and parameters & _names_in(device) for device in devices)


def _names_a_tower(call: ast.Call, scope: Scope) -> bool:
    """It chooses a device, or names a scope after a tower."""
    function = last_name(call.func)
    if function in _SCOPES:
        return "tower" in _words(call.args[0]) and "gpu" in " ".join(scope.source.strings).lower()
    is_colocation = isinstance(call.args[0], ast.Attribute) and call.args[0].attr == "device"  # tf.device(var.device)
    return function == "device" and scope.dotted(call.func).startswith("tensorflow.") and not is_colocation


def _names_in(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _words(node: ast.AST) -> str:
    return " ".join(text_of(part) or last_name(part) for part in ast.walk(node)).lower()
