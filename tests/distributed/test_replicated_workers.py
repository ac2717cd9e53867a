"""Replicated variables on several worker processes."""

import numpy as np
import pytest
from processes import ROOT, run
from samples import metrics, tensors

REPLICATED = ["--num_gpus=2", "--logical_devices=2", "--variable_update=replicated"]


@pytest.mark.parametrize(
    "example",
    ["cifar_style", "embedding", *(pytest.param(name, marks=pytest.mark.slow) for name in ("gan", "language_model"))],
)
def test_two_workers_with_two_devices_each_match_four_towers(job, example):
    command = [ROOT / f"examples/{example}.py", "--batch_size=8", "--update_ops=all"]
    run(*command, "--num_gpus=4", "--max_steps=7", "--train_dir=four")
    job.run(*command, *REPLICATED, "--max_steps=7")

    expected, found = ([row["tower_losses"] for row in metrics(folder)] for folder in ("four", "train_dir"))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)
    expected, found = tensors("four"), tensors("train_dir")
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-3, atol=1e-4, err_msg=name)
