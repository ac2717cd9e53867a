"""Training on several real worker processes."""

import re
import signal
import subprocess
import time
from pathlib import Path

import pinned
import pytest
from jobs import Job
from processes import ROOT, SCRIPTS, Process, refusal, run
from samples import TINY_CAPTCHA, assert_same_run, losses, metrics, saved, steps_logged, write_tiny_captcha

CAPTCHA = [SCRIPTS["captcha"], *TINY_CAPTCHA]


def assert_resumes_as_one_process(job):
    steps = f"--max_steps={steps_logged('captcha_train') + 3}"
    job.run(*CAPTCHA, steps)
    run(*CAPTCHA, steps, "--num_gpus=2", "--train_dir=unbroken")
    assert_same_run("captcha_train", "unbroken")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["captcha-2x8", "capsnet-2x4", "crnn-2x4", "face-resnet_v2_50-2x2", "face-resnet_v1_50-3x2"]
)
def test_a_worker_a_tower_matches_the_recorded_curve(job, name):
    case = pinned.load(name)
    pinned.lay_out(case)
    flags = [*pinned.flags(case, workers=case["towers"]), f"--max_steps={case['steps']}", "--checkpoint_every=1000"]
    job.run(SCRIPTS[case["model"]], *flags, size=case["towers"])
    pinned.check_losses(case, metrics(pinned.run_folder(case["model"], case.get("net"))))


@pytest.mark.parametrize("example", ["cifar_style", "embedding"])
def test_two_workers_equal_two_towers_and_checkpoints_move_freely(job, example):
    command = [ROOT / f"examples/{example}.py"]
    run(*command, "--num_gpus=2", "--max_steps=12", "--train_dir=unbroken")
    run(*command, "--num_gpus=2", "--max_steps=4")
    chief, other = job.run(*command, "--max_steps=12")
    assert "worker 1 of 2, with 2 towers in all" in other.err and "without authentication" in other.err
    assert other.out == "" and "resuming from" in chief.err and "resuming" not in other.err
    if example == "cifar_style":
        assert_same_run("train_dir", "unbroken")
    else:  # a sparse gradient's rows are added up in another order
        assert [row["loss"] for row in metrics("train_dir")] == pytest.approx(
            [r["loss"] for r in metrics("unbroken")], 1e-6
        )


@pytest.mark.parametrize(
    ("victim", "blow", "cause"),
    [
        (1, signal.SIGKILL, "cannot be reached"),
        pytest.param(0, signal.SIGKILL, "cannot be reached", marks=pytest.mark.slow),
        pytest.param(1, signal.SIGSTOP, "is frozen", marks=pytest.mark.slow),
        pytest.param(0, signal.SIGSTOP, "is frozen", marks=pytest.mark.slow),
    ],
)
def test_a_lost_worker_ends_the_job_and_it_resumes(job, victim, blow, cause):
    write_tiny_captcha()
    workers = job.start_all(*CAPTCHA, "--checkpoint_every=2", "--peer_timeout=10")
    assert workers[0].wait_until(lambda: steps_logged("captcha_train") > 6), workers[0].err
    workers[victim].signal(blow)
    assert re.search(rf"error: worker {victim} \(.*\) {cause}", workers[1 - victim].wait(1).err)
    workers[victim].signal(signal.SIGKILL)
    workers[victim].wait(None)
    assert_resumes_as_one_process(job)


@pytest.mark.slow
@pytest.mark.parametrize("present", [0, 1])
def test_an_absent_worker(job, present):
    write_tiny_captcha()
    run(*CAPTCHA, "--num_gpus=2", "--max_steps=2")
    alone = job.start(present, *CAPTCHA, "--peer_timeout=2").wait(1)
    assert re.search(rf"error: worker {1 - present} .* never started", alone.err)
    assert_resumes_as_one_process(job)


def test_sigterm_to_any_worker_stops_all_at_one_saved_step(job):
    write_tiny_captcha()
    workers = job.start_all(*CAPTCHA)
    assert workers[0].wait_until(lambda: steps_logged("captcha_train") > 3), workers[0].err
    workers[1].signal(signal.SIGTERM)
    (done,) = {re.search(r"with (\d+) steps done", worker.wait(143).err)[1] for worker in workers}
    assert saved("captcha_train") == [0, int(done) - 1]


@pytest.mark.parametrize(
    ("flag", "named"), [("--seed=1", "--seed is 0 on worker 0 and 1"), ("--train_file=other", "data is")]
)
def test_workers_that_differ_refuse_to_start(job, flag, named):
    write_tiny_captcha(seed=1)
    Path("data/train.tfrecords").rename("other")
    write_tiny_captcha()
    for worker in [job.start(0, *CAPTCHA), job.start(1, *CAPTCHA, flag)]:
        assert f"the workers disagree: {named}" in worker.wait(1).err


def test_two_hosts_with_no_shared_folder(new_network, monkeypatch, home):
    holders = [new_network(), new_network()]
    if not all(holders):
        pytest.skip("network namespaces cannot be made here")

    def ip(host, words):
        subprocess.run(["nsenter", f"--target={holders[host]}", "--net", "ip", *words.split()], check=True)

    ip(0, f"link add wire type veth peer name wire netns {holders[1]}")
    for host in range(2):
        ip(host, f"address add 10.77.0.{host + 1}/24 dev wire")
        ip(host, "link set wire up")
        (home / f"host{host}").mkdir()
        monkeypatch.chdir(home / f"host{host}")
        write_tiny_captcha()
    monkeypatch.chdir(home)
    job = Job(["10.77.0.1:2222", "10.77.0.2:2222"], holders)
    for steps in (4, 8):
        for worker in [job.start(host, *CAPTCHA, f"--max_steps={steps}", cwd=f"host{host}") for host in range(2)]:
            worker.wait()
    assert not Path("host1/captcha_train").exists()
    run(*CAPTCHA, "--num_gpus=2", "--max_steps=8", cwd="host1")
    assert losses("host0/captcha_train") == losses("host1/captcha_train")


def test_no_port_is_opened_without_a_cluster():
    write_tiny_captcha()
    process = Process(*CAPTCHA)
    assert process.wait_until(lambda: steps_logged("captcha_train"))
    process.signal(signal.SIGSTOP)
    time.sleep(0.1)
    held = {link.readlink().name for link in Path(f"/proc/{process.pid}/fd").iterdir()}
    tables = [Path(f"/proc/{process.pid}/net/{name}") for name in ("tcp", "tcp6")]
    rows = [row.split() for table in tables if table.exists() for row in table.read_text().splitlines()]
    process.signal(signal.SIGKILL)
    assert ".lock" in held and not held & {f"socket:[{row[9]}]" for row in rows}


@pytest.mark.parametrize(
    "config",
    [
        "{workers}",
        '{"cluster": {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}}',
        '{"cluster": {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}, "task": {"type": "worker", "index": 2}}',
        '{"cluster": {"worker": ["127.0.0.1:1"], "ps": ["127.0.0.1:2"]}, "task": {"type": "worker", "index": 0}}',
    ],
)
def test_a_tf_config_that_cannot_be_used(config):
    write_tiny_captcha()
    assert "TF_CONFIG cannot be used" in refusal(*CAPTCHA, env={"TF_CONFIG": config}, status=2)
