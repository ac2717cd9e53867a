"""What shows that code was written before TensorFlow 1.0: a name, the form of a call, or an error."""

import ast
import re

from ..names.older import LAST_VERSION_WITH
from ..versions import Version, pass_version

# By a function's last name, the keywords that it lost in 1.0.
_KEYWORDS = {
    "concat": {"concat_dim"},
    "split": {"split_dim", "num_split"},
    "reverse": {"dims"},
    "sigmoid_cross_entropy_with_logits": {"targets"},
    "uniform_unit_scaling_initializer": {"full_shape"},
}
_CROSS_ENTROPIES = {f"{kind}_cross_entropy_with_logits" for kind in ("softmax", "sparse_softmax", "sigmoid")}

# How Python refuses the older forms that have no message of ours.
_ERRORS = re.compile(
    r"unexpected keyword argument '(full_shape|new_height|new_width|split_dim|weight|targets)'"
    r"|SparseTensor\S* got an unexpected keyword argument 'shape'"
    r"|'TensorArray' object has no attribute '(un)?pack'|'SparseTensorValue' object has no attribute 'shape'"
    r"|'tensorflow\.python\.ops\S*' has no attribute '(mul|sub|neg|select|batch_matmul|pack|unpack)'"
)


def advice_on(error: Exception, version: Version) -> str:
    """Names `--tensorflow` if an error is one that it would cure."""
    if version == (0, 12) and re.search(r"/biased(_\d+)? does not exist", str(error)):
        return f"0.12 could not average a tensor under `reuse`. {pass_version('0.11')}"
    return pass_version("0.12") if version >= (1, 0) and _ERRORS.search(str(error)) else ""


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
