"""What shows that a program was written for a TensorFlow before 1.15, and needs `--tensorflow`."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple, TypeGuard

from ....tf1.older.evidence import last_version_for_call, last_version_with
from .obstacles import Obstacle, library_uses
from .program import Program
from .readmes import stated_versions
from .sources import Reach, Scope, last_name

_SINCE_0_12 = re.compile(
    r"tensorflow\.(global_variables|local_variables_initializer|variables_initializer|concat_v2|split_v"
    r"|summary\.(scalar|histogram|image|merge|FileWriter)|ones_initializer\(\))"
)
_HAS_SLOTS = re.compile(r"(Adam|Momentum|RMSProp|Adagrad|Adadelta|Ftrl)Optimizer|ExponentialMovingAverage")


class Sign(NamedTuple):
    version: str  # the last that ran it
    what: str
    scope: Scope
    node: ast.expr | ast.stmt
    reach: Reach

    @property
    def is_unconditional(self) -> bool:
        """Whether it runs each time that its function does."""
        return (self.node, Reach.CERTAIN) in self.scope.nodes


def older_tensorflow(program: Program) -> tuple[str, Obstacle] | None:
    """The version to ask for and the sign of it, if the program is from before 1.0.

    A stray old line in later code is not such a sign: that version's argument orders would break the rest.
    """
    stated = stated_versions(program.repository)
    is_later = _has_later_calls(program) or min(stated, default=(0, 0)) >= (1, 0)
    signs = [
        sign
        for sign in (*_lost_names(program), *_older_calls(program), *_leaked_reuse(program))
        if sign.reach == Reach.CERTAIN or (sign.reach == Reach.POSSIBLE and sign.is_unconditional and not is_later)
    ]
    if not signs:
        return None

    sign = min(signs, key=lambda sign: (sign.version, -sign.reach))
    is_earlier = list(stated) == [(0, 11)] or (has_averages(program) and not _shows_0_12(program))
    version = "0.11" if is_earlier else sign.version
    return version, Obstacle(sign.scope.source.place(sign.node.lineno), sign.what, sign.reach)


def has_averages(program: Program) -> bool:
    """0.12 alone corrected a tensor's moving average for starting at zero, and could not make one under `reuse`."""
    used = (node.attr for _, node, reach in program.nodes(ast.Attribute) if reach >= Reach.POSSIBLE)
    return "ExponentialMovingAverage" in used


def _shows_0_12(program: Program) -> bool:
    names = [name for _, _, name, _ in library_uses(program)]
    names += [f"{scope.dotted(call.func)}()" for scope, call, _ in program.nodes(ast.Call) if not call.args]
    return (0, 12) in stated_versions(program.repository) or any(map(_SINCE_0_12.match, names))


def repeated_cells(program: Program) -> Iterator[str]:
    """The places of `MultiRNNCell([cell] * n)`, whose layers have shared their weights since 1.2."""
    for scope, call, reach in program.nodes(ast.Call):
        match call:
            case ast.Call(function, [ast.BinOp(ast.List([_]), ast.Mult()), *_]) if reach >= Reach.POSSIBLE:
                if last_name(function) == "MultiRNNCell":
                    yield scope.source.place(call.lineno)


def _lost_names(program: Program) -> Iterator[Sign]:
    for scope, node, name, reach in library_uses(program):
        if version := last_version_with(name):
            yield Sign(version, f"it uses {_short(name)}", scope, node, reach)


def _older_calls(program: Program) -> Iterator[Sign]:
    for scope, call, reach in program.nodes(ast.Call):
        name = scope.dotted(call.func)
        if version := last_version_for_call(name, call):
            yield Sign(version, f"{_short(name)} has its older arguments", scope, call, reach)


def _leaked_reuse(program: Program) -> Iterator[Sign]:
    """From 1.0 on, an optimizer cannot make its slots after a loop of towers has left the scope reusing."""
    for scope, loop, reach in program.nodes(ast.For):
        reuses = [node for node in ast.walk(loop) if _reuses_current_scope(node) and _is_unscoped(node, scope)]
        if not reuses or not any(_HAS_SLOTS.fullmatch(node.attr) for _, node, _ in scope.source.nodes(ast.Attribute)):
            continue
        what = f"the reuse_variables() of line {reuses[0].lineno} still holds when the optimizer makes its slots"
        for node, own in scope.nodes:
            is_update = isinstance(node, ast.Call) and last_name(node.func) in ("apply_gradients", "minimize")
            if is_update and node.lineno > loop.end_lineno and _is_unscoped(node, scope):
                yield Sign("0.12", what, scope, node, min(reach, own))


def _reuses_current_scope(node: ast.AST) -> TypeGuard[ast.Call]:
    match node:
        case ast.Call(ast.Attribute(ast.Call(function), "reuse_variables")):
            return last_name(function) == "get_variable_scope"
    return False


def _is_unscoped(call: ast.Call, scope: Scope) -> bool:
    """Whether it is outside every `with tf.variable_scope` of its function."""
    blocks = (node for node, _ in scope.nodes if isinstance(node, ast.With) and call in ast.walk(node))
    opened = (item.context_expr for block in blocks for item in block.items)
    return not any(isinstance(one, ast.Call) and last_name(one.func) == "variable_scope" for one in opened)


def _has_later_calls(program: Program) -> bool:
    for scope, call, reach in program.nodes(ast.Call):
        has_axis = any(word.arg == "axis" for word in call.keywords)
        starts_with_list = bool(call.args) and isinstance(call.args[0], ast.List | ast.Tuple)
        is_reordered = scope.dotted(call.func) in ("tensorflow.concat", "tensorflow.split")
        if reach >= Reach.POSSIBLE and is_reordered and (has_axis or starts_with_list):
            return True
    return False


def _short(name: str) -> str:
    return name.replace("tensorflow", "tf", 1)
