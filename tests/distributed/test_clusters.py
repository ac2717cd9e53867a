"""Finding the job from TF_CONFIG or Slurm, and a worker's own GPUs."""

import itertools
import json
import os
import random
import re
import subprocess
from pathlib import Path

import pytest
import toy
from processes import ROOT
from tensorflow.python.eager import context

from legacy_towers import Failure, Options, find_cluster
from legacy_towers._tf.gpus import gpu_config
from legacy_towers.distributed import slurm
from legacy_towers.distributed.cluster import Cluster, take_gpus
from legacy_towers.towers.placement import place, session_config


@pytest.fixture
def from_slurm(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def find(nodes, tasks, **more):
        for name, value in {"STEP_NODELIST": nodes, "STEP_TASKS_PER_NODE": tasks, **more}.items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))
        return find_cluster(Options(slurm=True))

    return find


def test_slurm_is_used_only_when_asked(from_slurm):
    cluster = from_slurm("node[1-2]", "2,1", PROCID=2)
    assert (cluster.index, cluster.addresses) == (2, ("node1:8888", "node1:8889", "node2:8888"))
    assert find_cluster(Options()).size == 1


@pytest.mark.parametrize(
    ("nodes", "hosts"),
    [
        ("gpu[8-11]", "gpu8 gpu9 gpu10 gpu11"),
        ("gpu[098-100,7]", "gpu098 gpu099 gpu100 gpu7"),
        ("z,r[1-2]n[0,3]-ib.lab,a1", "z r1n0-ib.lab r1n3-ib.lab r2n0-ib.lab r2n3-ib.lab a1"),
    ],
)
def test_slurms_host_lists(from_slurm, nodes, hosts):
    cluster = from_slurm(nodes, f"1(x{len(hosts.split())})", PROCID=0)
    assert cluster.addresses == tuple(f"{host}:8888" for host in hosts.split())


def folded(hosts):
    """A list as Slurm writes it: neighbours that differ only in their last number share a bracket."""
    patterns = []
    for (stem, suffix), group in itertools.groupby(hosts, lambda host: (host[0], host[2])):
        runs = []
        for _, number, _ in group:
            if runs and number == f"{int(runs[-1][-1]) + 1:0{len(runs[-1][0])}}":
                runs[-1].append(number)
            else:
                runs.append([number])
        ranges = ",".join(run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
        patterns.append(f"{stem}{ranges}{suffix}" if ranges.isdigit() else f"{stem}[{ranges}]{suffix}")
    return ",".join(patterns)


def test_every_task_of_any_step_finds_its_own_node(from_slurm):
    draw = random.Random(0)
    for _ in range(200):
        hosts = []
        for stem in draw.sample(["gpu", "a-", "r2n", "x"], draw.randint(1, 3)):
            first, width, suffix = draw.choice([0, 7, 96, 997]), draw.randint(1, 4), draw.choice(["", "-ib"])
            numbers = sorted(draw.sample(range(first, first + 8), draw.randint(1, 7)))
            hosts += [(stem, f"{number:0{width}}", suffix) for number in numbers]
        counts = [draw.choice([1, 2, 2, 12]) for _ in hosts]
        repeats = [(count, len(list(same))) for count, same in itertools.groupby(counts)]
        tasks = ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in repeats)
        node = draw.randrange(len(hosts))
        local = draw.randrange(counts[node])

        cluster = from_slurm(folded(hosts), tasks, NODEID=node, LOCALID=local, PROCID=0)
        assert cluster.addresses[cluster.index] == f"{''.join(hosts[node])}:{8888 + local}"
        assert len(set(cluster.addresses)) == cluster.size == sum(counts)
        assert slurm.expand_hosts(folded(hosts)) == ["".join(host) for host in hosts]


def test_slurms_reserved_ports_are_used(from_slurm):
    cluster = from_slurm("a,b", "2,1", PROCID=0, STEP_RESV_PORTS="12000,12004-12005")
    assert cluster.addresses == ("a:12000", "a:12004", "b:12000")


@pytest.mark.parametrize(
    ("nodes", "tasks", "task", "words"),
    [("a[1-", "1", 0, "not a list of hosts"), ("a[1-2]", "1", 0, "2 nodes"), ("a", "1", 1, "task 1 of 1")],
)
def test_slurm_variables_that_make_no_sense(from_slurm, nodes, tasks, task, words):
    with pytest.raises(Failure, match="started by srun"):
        find_cluster(Options(slurm=True))
    with pytest.raises(Failure, match=words):
        from_slurm(nodes, tasks, PROCID=task)


@pytest.mark.parametrize(("status", "requeued"), [(143, "requeue 7\n"), (0, ""), (1, "")])
def test_the_slurm_example_requeues_only_a_run_that_was_stopped(home, status, requeued):
    script = re.search(r"```sh\n(#!/bin/bash.*?)```", (ROOT / "docs/machines.md").read_text(), re.DOTALL)[1]
    for name, body in {"srun": f"exit {status}", "scontrol": 'echo "$@"'}.items():
        Path(name).write_text(f"#!/bin/sh\n{body}\n")
        Path(name).chmod(0o755)
    env = {"PATH": f"{home}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)
    assert (done.stdout, done.returncode) == (requeued, status)


def set_task(monkeypatch, job):
    jobs = {"worker": ["127.0.0.1:2", "127.0.0.1:3"], "evaluator": ["127.0.0.1:4"], "master": ["127.0.0.1:1"]}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": jobs, "task": {"type": job, "index": 0}}))


@pytest.mark.parametrize(("job", "index"), [("master", 0), ("worker", 1)])
def test_a_master_is_worker_0_and_an_evaluator_is_no_worker(monkeypatch, job, index):
    set_task(monkeypatch, job)
    cluster = find_cluster(Options())
    assert (cluster.size, cluster.index, cluster.addresses[0]) == (3, index, "127.0.0.1:1")


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"environment": "cloud"}, Cluster()),
        ({"task": {"type": "master", "index": 0}, "job": {"args": []}}, Cluster()),
        ({"cluster": {}, "task": {}}, Cluster()),
        ({"cluster": {"ps": [], "worker": []}, "task": {"type": "worker", "index": 0}}, Cluster()),
        ({"cluster": {"chief": ["127.0.0.1:1"]}}, Cluster()),
        (
            {"cluster": {"ps": [], "worker": ["127.0.0.1:1", "127.0.0.1:2"]}, "task": {"type": "worker", "index": "1"}},
            Cluster(("127.0.0.1:1", "127.0.0.1:2"), 1),
        ),
    ],
)
def test_tf_config_may_leave_out_what_tensorflow_does_not_need(monkeypatch, config, expected):
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    assert find_cluster(Options()) == expected


def test_an_evaluator_says_that_it_does_not_train(monkeypatch, capsys):
    set_task(monkeypatch, "evaluator")
    with pytest.raises(SystemExit) as exit:
        toy.train(1)
    assert exit.value.code == 0 and "evaluator, which does not train" in capsys.readouterr().err
    assert not Path("run").exists() and not find_cluster(Options()).is_chief


@pytest.fixture
def show_gpus(monkeypatch):
    """Gives TensorFlow a context that has not started, and that believes in some cards."""

    def show(count, variable=None):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if variable:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", variable)
        gpus = [context.PhysicalDevice(f"/physical_device:GPU:{number}", "GPU") for number in range(count)]
        fresh = context.Context()
        fresh._physical_devices = [context.PhysicalDevice("/physical_device:CPU:0", "CPU"), *gpus]
        fresh._visible_device_list = list(fresh._physical_devices)
        fresh._memory_growth_map = dict.fromkeys(gpus)
        fresh._pluggable_devices = []
        monkeypatch.setattr(context, "_context", fresh)
        return fresh

    return show


TWO_MACHINES = ("a:1", "b:1", "a:2", "b:2")


@pytest.mark.parametrize(
    ("addresses", "gpus", "variable", "towers", "opened"),
    [
        (TWO_MACHINES, 8, None, 4, ["0,1,2,3", "0,1,2,3", "4,5,6,7", "4,5,6,7"]),
        (("localhost:1", "127.0.0.1:2"), 4, "4,5,6,7", 2, ["0,1", "2,3"]),
        (("a:1", "a:2"), 2, "2,3", 2, ["0,1", "0,1"]),  # each was shown its own
        (("a:1", "a:2"), 4, None, 8, ["0,1", "2,3"]),
        (("a:1", "a:2", "a:3"), 2, None, 1, ["0", "1", "0"]),
        (("a:1", "b:1"), 2, None, 1, ["0,1", "0,1"]),
    ],
)
def test_workers_on_one_machine_open_only_their_own_gpus(show_gpus, addresses, gpus, variable, towers, opened):
    for index, expected in enumerate(opened):
        show_gpus(gpus, variable)
        for _launch in range(2):
            own = take_gpus(Cluster(addresses, index), towers)
            assert place(towers, Options(), "", own).towers[0] == "/device:GPU:0"
            for config in (session_config(Options()), gpu_config()):
                assert config.gpu_options.visible_device_list == expected


def test_a_worker_keeps_to_its_own_gpus_when_it_is_too_late_to_hide_the_rest(show_gpus, monkeypatch, capsys):
    with monkeypatch.context() as started:
        started.setattr(show_gpus(4), "_context_handle", "started")
        own = take_gpus(Cluster(("a:1", "a:2"), 1), 2)
    assert place(2, Options(), "", own).towers == ["/device:GPU:2", "/device:GPU:3"]
    assert "holds some memory on the other workers' GPUs" in capsys.readouterr().err
