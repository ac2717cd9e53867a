"""Checkpoints whose RNN variables have the names of another version. The tensors themselves never changed.

Before 1.0                                      1.0 and 1.1                              Since 1.2
RNN/BasicLSTMCell/Linear/Matrix                 rnn/basic_lstm_cell/weights              rnn/basic_lstm_cell/kernel
BiRNN/FW/MultiRNNCell/Cell0/LSTMCell/B          bidirectional_rnn/fw/multi_rnn_cell/cell_0/lstm_cell/biases, .../bias
"""

import re
from collections import defaultdict
from collections.abc import Collection

from ..errors import Failure
from .versions import pass_version

_IN_AN_RNN = re.compile(r"(?i)cell|wrapper|rnn|attention_decoder")
_LAYER = re.compile(r"(?<=/)cell_\d+(?=/)")

# These bring a name that is already in snake case to one form, whichever version gave it.
_REWRITES = [
    (r"\bbi_rnn\b", "bidirectional_rnn"),
    (r"\bbi_rnn_(?=[fb]w/)", "bidirectional_rnn/"),
    (r"_(?=[fb]w/)", "/"),
    (r"/cell(\d+)/", r"/cell_\1/"),
    (r"\b(embedding|input_projection|output_projection)_wrapper/(?=\w+_(cell|wrapper)/)", ""),
    (r"/linear/(?=matrix|weights|bias)", "/"),
    (r"(?<=cell)/w_p_0\b", "/projection/kernel"),
    (r"(?<=cell)/w(_0)?\b", "/kernel"),
    (r"(?<=cell)/b\b", "/bias"),
    (r"/(matrix|weights)\b", "/kernel"),
    (r"/biases\b", "/bias"),
    (r"\blstm_block_cell\b", "lstm_cell"),
]


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def _common_form(name: str) -> str:
    name = snake_case(name)
    for pattern, replacement in _REWRITES:
        name = re.sub(pattern, replacement, name)
    return name


def _by_form(names: Collection[str]) -> dict[str, list[str]]:
    forms = defaultdict(list)
    for name in filter(_IN_AN_RNN.search, names):
        forms[_common_form(name)].append(name)
    return forms


def renamed_between_versions(stored: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """For each stored name that nothing wants, the one wanted name that is another version's name for it."""
    spare = _by_form([name for name in stored if name not in wanted])
    lacking = _by_form([name for name in wanted if name not in stored])
    pairs = ((spare[form], lacking[form]) for form in spare if form in lacking)
    return {then[0]: now[0] for then, now in pairs if len(then) == len(now) == 1}


def check_no_layer_is_lost(stored: Collection[str], in_graph: Collection[str]) -> None:
    """`[cell] * 2` had two sets of weights until 1.0. On 1.15 it has one, which the first of them would fill."""
    forms = _by_form(in_graph)
    for form, (name, *_) in _by_form(stored).items():
        if form not in forms and _LAYER.sub("cell_0", form) in forms:
            version = "1.0" if "/cell_" in name else "0.12"
            raise Failure(
                f"the checkpoint has {name}, but the graph has no variables for that layer. The layers of "
                f"`MultiRNNCell([cell] * n)` had their own weights until 1.0, and now share one set. "
                + pass_version(version)
            )


def unmatched_advice(stored: Collection[str], lacking: Collection[str]) -> str:
    """Says why a graph's RNN variables were not found, if the checkpoint's have an older version's names."""
    if not any(map(_IN_AN_RNN.search, lacking)):
        return ""
    for version, older in [("0.12", r"Cell\d*/"), ("1.1", r"_cell/(\w+/)?weights\b")]:
        if name := next((name for name in sorted(stored) if re.search(older, name)), None):
            return f"The checkpoint's RNN variables have older names, such as {name}. {pass_version(version)}"
    return ""
