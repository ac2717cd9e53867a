"""The rule that docs/extending.md adds, under the test that it gives, and a mistake that a rule may make."""

import re

import pytest
import tensorflow.compat.v1 as tf
from cpu_kernels import MARKS
from processes import ROOT

from legacy_towers.cpu import kernels
from legacy_towers.cpu.rules import Rule, with_fallback

pytestmark = MARKS


def test_the_rule_in_the_docs(monkeypatch):
    section = (ROOT / "docs/extending.md").read_text().partition("## Adding a rule for a CPU kernel")[2]
    section = section.partition("### Seeing it run")[0]
    example = {"__package__": "legacy_towers.cpu"}
    for block in re.findall(r"```python\n(.*?)```", section, re.DOTALL):
        exec(block, example)
    monkeypatch.setattr(kernels, "RULES", [*kernels.RULES, Rule(["AvgPool"], example["as_mean"])])

    test = example["test_a_pooling_of_the_whole_image"]
    (parameters,) = test.pytestmark
    for shape, is_ours in parameters.args[1]:
        test(shape, is_ours)


def test_no_input_may_go_without_a_condition():
    op = tf.image.resize_nearest_neighbor(tf.zeros([1, 2, 2, 1]), [4, 4]).op
    with pytest.raises(AssertionError, match="each of its 2 inputs"):
        with_fallback(op, [tf.constant(True)], lambda inputs: inputs[:1])
