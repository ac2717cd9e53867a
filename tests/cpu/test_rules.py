"""The rule that docs/extending.md adds, under the test that it gives."""

import re

from cpu_kernels import MARKS
from processes import ROOT

from legacy_towers.cpu import kernels
from legacy_towers.cpu.rules import Rule

pytestmark = MARKS


def test_the_rule_in_the_docs(monkeypatch):
    section = (ROOT / "docs/extending.md").read_text().partition("## Adding a rule for a CPU kernel")[2]
    example = {"__package__": "legacy_towers.cpu"}
    for block in re.findall(r"```python\n(.*?)```", section, re.DOTALL):
        exec(block, example)
    monkeypatch.setattr(kernels, "RULES", [*kernels.RULES, Rule(["AvgPool"], example["as_mean"])])

    test = example["test_a_pooling_of_the_whole_image"]
    (parameters,) = test.pytestmark
    for shape, is_ours in parameters.args[1]:
        test(shape, is_ours)
