"""What workers must agree on, and how a fault between them is reported."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import tensorflow.compat.v1 as tf
from jobs import free_port
from processes import Process, program

from legacy_towers import Failure, ScriptFlags, example_inputs, flag
from legacy_towers.distributed import agreement
from legacy_towers.distributed.job import Job
from legacy_towers.recipes.capsnet.settings import Settings as CapsNet
from legacy_towers.recipes.crnn.settings import Settings as Crnn
from legacy_towers.runs.description import describe


@dataclass(frozen=True, kw_only=True)
class Own(ScriptFlags):
    data: str = flag("", "Not declared to be a path.")


def facts(settings, towers=("CPU:0",), variables="CPU:0"):
    devices = {"towers": [f"/device:{name}" for name in towers], "variables": f"/device:{variables}"}
    return agreement.facts_of(describe(settings, devices=devices), max_steps=10)


@pytest.mark.parametrize(
    ("kind", "common", "name"),
    [
        (CapsNet, {"max_steps": 10}, "epoch"),
        (Crnn, {"max_steps": 10}, "n_epochs"),
        (Own, {}, "patience"),
        (Own, {"patience": 1}, "validate_every"),
    ],
)
def test_a_flag_that_ends_the_run_must_agree(kind, common, name):
    with pytest.raises(Failure, match=f"--{name} is 2 on worker 0 and 3 on worker 1"):
        agreement.refuse_differences([facts(kind(**common, **{name: value})) for value in (2, 3)])


def test_paths_may_differ_whatever_their_flag_is_called():
    for folder in "ab":
        Path(folder).mkdir()
        Path(folder, "part-0").touch()
    agreement.refuse_differences([facts(Own(data="a/part-0")), facts(Own(data="b/part-*", profile=True))])
    for values in (("a", "b"), ("a/part-0", "b/missing")):
        with pytest.raises(Failure, match="--data is a"):
            agreement.refuse_differences([facts(Own(data=value)) for value in values])


def test_a_list_of_files_is_known_by_their_content(home):
    Path("a").mkdir()
    Path("a/image").write_text("cat")
    for copy in "bc":
        shutil.copytree("a", copy)
    Path("c/image").write_text("dog")
    inputs = [example_inputs([(str(home / folder / "image"), 1)], batch_size=1) for folder in "abc"]
    a, b, c = (each.examples.fingerprint for each in inputs)
    assert a == b != c


def with_cards(monkeypatch, *cards):
    lines = [f"device: 0, name: {name}, pci bus id: 0000:0{bus}:00.0, compute capability: 7.0" for name, bus in cards]
    monkeypatch.setattr(agreement, "describe_gpus", lambda: lines)
    return facts(Own(), [f"GPU:{number}" for number in range(len(cards))])


def test_workers_compare_their_devices(monkeypatch, capsys):
    first = with_cards(monkeypatch, ("V100", 1), ("V100", 2))
    for other, has in ((facts(Own()), "1 CPU"), (with_cards(monkeypatch, ("V100", 3)), "1 GPU")):
        with pytest.raises(Failure, match=f"worker 0 has towers on 2 GPUs .* worker 1 .* has towers on {has}"):
            agreement.refuse_differences([first, other])

    agreement.warn_of_uneven_workers([first, with_cards(monkeypatch, ("V100", 3), ("V100", 4))])
    assert not capsys.readouterr().err
    agreement.warn_of_uneven_workers([first, with_cards(monkeypatch, ("V100", 2), ("P100", 3))])
    said = capsys.readouterr().err
    assert "different GPUs (P100, V100)" in said and "workers 0, 1 share the GPU at 0000:02:00.0" in said


# Collective ops of one key that differ in size, which TensorFlow refuses.
UNEVEN = """
def loss(tower, batch):
    with tf.device(tower.device):
        total = tf.raw_ops.CollectiveReduceV2(
            input=tf.ones([1 + tower.index]), group_size=2, group_key=77, instance_key=7777777,
            ordering_token=[], merge_op="Add", final_op="Id",
        )
    return toy.line(tower, batch) + tf.reduce_sum(total)
"""


def test_a_failed_collective_is_reported_by_its_cause(job):
    script = program(UNEVEN + "lt.run_script(lambda flags: toy.train(1, loss, towers=1))")
    workers = job.start_all(script)
    # TensorFlow tells only the one that came second.
    workers[0].wait_until(lambda: workers[1].status is not None)
    said = next(worker for worker in workers if worker.status is not None).wait(1).err
    assert "error: a collective op failed: Shape mismatch" in said and "frozen" not in said


@pytest.mark.slow
def test_a_slow_worker_is_not_called_frozen(job):
    script = program("""
        import time
        class Slow(lt.Hook):
            def after_step(self, run, step):
                time.sleep(600)
        lt.run_script(lambda flags: toy.train(2, towers=1, peer_timeout=8, more={"hooks": [Slow()]}))
    """)
    _, waiting = job.start_all(script)
    assert "all running, but this one waited longer than --peer_timeout=8" in waiting.wait(1).err


def test_a_master_and_a_worker_train_together_behind_a_proxy(job):
    script = program("lt.run_script(lambda flags: toy.train(2, towers=1, peer_timeout=30))")
    jobs = {"master": job.addresses[:1], "worker": job.addresses[1:2], "evaluator": job.addresses[2:]}
    proxy = {"grpc_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": "", "no_grpc_proxy": ""}
    network = job.holders[0] and f"/proc/{job.holders[0]}/ns/net"
    for task in jobs:
        config = json.dumps({"cluster": jobs, "task": {"type": task, "index": 0}})
        job.started.append(Process(script, env={"TF_CONFIG": config, **proxy}, network=network))
    master, worker, evaluator = (process.wait().err for process in job.started)
    assert "worker 0 of 2" in master and "worker 1 of 2" in worker and "does not train" in evaluator


@pytest.mark.parametrize(
    "message",
    [
        "NCCL: unhandled system error.\n\t [[{{node sum}}]]",
        "From /job:worker/replica:0/task:1:\nCollective ops is aborted by: NCCL: unhandled system error\nThe error",
        "Graph execution error:\n\nDetected at node 'sum' defined at (most recent call last):\n"
        "    File \"collectives.py\", line 1, in f\n      return g()\nNode: 'sum'\n"
        "2 root error(s) found.\n  (0) UNKNOWN: NCCL: unhandled system error\n  (1) CANCELLED: Cancelled",
    ],
)
def test_the_cause_is_found_in_each_form_of_message(message):
    failure = Job().explain(tf.errors.UnknownError(None, None, message))
    assert str(failure).startswith("a collective op failed: NCCL: unhandled system error. Run with")


def test_workers_may_differ_in_an_absl_flag_with_a_warning(capsys):
    devices = {"towers": ["/device:CPU:0"], "variables": "/device:CPU:0"}
    described = describe(Own(), devices=devices)
    workers = [agreement.facts_of(described | {"absl_flags": {"task": n, "data_dir": str(n)}}, 10) for n in range(2)]
    agreement.refuse_differences(workers)
    agreement.warn_of_uneven_workers(workers)
    (warning,) = capsys.readouterr().err.splitlines()
    assert "--task is 0 on worker 0 and 1 on worker 1" in warning
