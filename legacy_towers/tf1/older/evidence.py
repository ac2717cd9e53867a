"""What shows, without running it, that code was written before TensorFlow 1.0."""

import ast

from ..names.older import LAST_VERSION_WITH

# By a function's last name, the keywords that it lost in 1.0.
_KEYWORDS = {
    "concat": {"concat_dim"},
    "split": {"split_dim", "num_split"},
    "reverse": {"dims"},
    "sigmoid_cross_entropy_with_logits": {"targets"},
    "uniform_unit_scaling_initializer": {"full_shape"},
}
_CROSS_ENTROPIES = {f"{kind}_cross_entropy_with_logits" for kind in ("softmax", "sparse_softmax", "sigmoid")}


def last_version_with(name: str) -> str | None:
    """The last version that had a name such as `tensorflow.mul`, if 1.15 lacks it and `--tensorflow` brings it back."""
    return next((last for gone, last in LAST_VERSION_WITH.items() if f"{name}.".startswith(f"{gone}.")), None)


def last_version_for_call(name: str, call: ast.Call) -> str | None:
    """The last version that took these arguments, where 1.15 certainly does not."""
    if not name.startswith("tensorflow.") or ".contrib." in name or ".strings." in name:
        return None

    function = name.rpartition(".")[2]
    has_lost_keyword = any(keyword.arg in _KEYWORDS.get(function, ()) for keyword in call.keywords)
    return "0.12" if has_lost_keyword or _has_older_order(function, call.args) else None


def _has_older_order(function: str, arguments: list[ast.expr]) -> bool:
    match function, arguments:
        case "concat" | "split", [ast.Constant(int()) | ast.UnaryOp(ast.USub(), ast.Constant(int())), *_]:
            return True
        case "concat", [_, ast.List(elts=[_, _, *_]) | ast.ListComp(), *_]:
            return True
        case "reverse", [_, ast.List(elts=[ast.Constant(bool()), *_]), *_]:
            return True
        case "zeros_initializer", [ast.List() | ast.Tuple(), *_]:
            return True
        case _, [_, _, *_]:
            return function in _CROSS_ENTROPIES
    return False
