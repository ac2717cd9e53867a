"""Checkpoints that old code wrote while its layers were tf-keras's, which names some variables otherwise.

tf-keras                                       TensorFlow 1.15
lstm/lstm_cell/kernel                          lstm/kernel
rnn/stacked_rnn_cells/lstm_cell_1/kernel       rnn/kernel_1
conv_lstm2d/kernel                             conv_lst_m2d/kernel
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection

# The cell of an LSTM, GRU or SimpleRNN layer, or any cell of an RNN layer.
_CELL = re.compile(r"(?<=/)(lstm|gru|simple_rnn)_cell(_\d+)?/")
_ANY_CELL = re.compile(r"(\brnn(?:_\d+)?/)(?:\w+_cell(?:_\d+)?/|\w+/(?=(?:kernel|recurrent_kernel|bias)\b))")
_STACKED = re.compile(
    r"(?P<layer>.*/)stacked_rnn_cells(_\d+)?/(?P<kind>\w+?)(_(?P<number>\d+))?/(?P<weight>\w+)(?P<slot>.*)"
)
# 1.15 began a word at a capital before a digit, so that the class VGG16 gave `vg_g16`.
_BEFORE_A_DIGIT = re.compile(r"_(?=[a-z]\d)")


def renamed_since(stored: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """For each stored name that nothing wants, the wanted name that it stands for and that is not stored itself."""
    lacking = {_BEFORE_A_DIGIT.sub("", name): name for name in wanted if name not in stored}
    spare = [name for name in stored if name not in wanted]
    unstacked = _unstacked(stored)

    found = {}
    for name in spare:
        forms = [unstacked[name]] if name in unstacked else [name]
        if "/stacked_rnn_cells" not in name:
            forms += [_CELL.sub("", name), _ANY_CELL.sub(r"\1", name)]
        keys = (_BEFORE_A_DIGIT.sub("", form) for form in forms)
        if key := next(filter(lacking.__contains__, keys), None):
            found[name] = lacking[key]

    claims = Counter(found.values())
    return {name: now for name, now in found.items() if claims[now] == 1}


def _unstacked(stored: Collection[str]) -> dict[str, str]:
    """Only cells of one class are numbered together. The names of a mixed stack do not tell its order."""
    stacks = defaultdict(list)
    for match in filter(None, map(_STACKED.fullmatch, stored)):
        stacks[match["layer"]].append(match)

    names = {}
    for layer, matches in stacks.items():
        numbers = sorted({int(match["number"] or 0) for match in matches})
        if len({match["kind"] for match in matches}) == 1:
            for match in matches:
                position = numbers.index(int(match["number"] or 0))
                names[match.string] = layer + match["weight"] + (f"_{position}" if position else "") + match["slot"]
    return names
