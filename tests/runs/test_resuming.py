"""A run is never lost: resuming, setting aside, pruning and old formats."""

import errno
import fcntl
import json
import os
import re
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import toy
from pinned import RECORDED
from processes import program, refusal, run
from pytest import approx
from samples import TINY_CAPTCHA, assert_same_run, contents, losses, metrics, put, saved, tensors, write_tiny_captcha
from toy import legacy_checkpoint

from legacy_towers import Failure, Hook
from legacy_towers.runs import checkpoint_store
from legacy_towers.runs import metrics as metrics_file
from legacy_towers.runs.checkpoint_store import CheckpointStore


def set_aside(folder="run"):
    (aside,) = Path(folder).glob("set-aside-*")
    return aside


def test_the_same_command_twice_deletes_nothing(capsys):
    put("run/notes.txt", "mine")
    toy.train(3)
    before = contents("run")
    toy.train(3)
    assert contents("run") == before and Path("run/notes.txt").read_text() == "mine"
    err = capsys.readouterr().err
    assert "starting afresh; looked in run" in err and "resuming from run/model.ckpt-2" in err


def test_another_programs_metrics_and_run_files_are_set_aside():
    legacy_checkpoint("run/model.ckpt-4")
    theirs = {Path("metrics.jsonl"): b'{"epoch": 1}\n', Path("run.json"): b'{"owner": "lab"}'}
    for name, content in theirs.items():
        put("run" / name, content)
    toy.train(6)
    assert contents(set_aside()) == theirs and [row["step"] for row in metrics("run")] == [5]


def shared_start(tower, batch):
    start = tf.constant(0.1)
    w, b = (tf.get_variable(name, initializer=start) for name in "wb")
    return tf.reduce_mean(tf.square(w * batch[0] + b - batch[1]))


def named_like_an_old_cell(tower, batch):
    return tf.reduce_mean(tf.square(tf.get_variable("my_cell/weights", []) * batch[0] - batch[1]))


def with_an_average_of_its_own(tower, batch):
    averages, mean = tf.train.ExponentialMovingAverage(0.9), tf.reduce_mean(batch[0])
    with tf.control_dependencies([averages.apply([mean])]):
        return toy.line(tower, (batch[0] - averages.average(mean).read_value(), batch[1]))


@pytest.mark.parametrize("loss", [shared_start, named_like_an_old_cell, with_an_average_of_its_own])
def test_unusual_variables_resume(loss):
    for folder, steps in (("whole", 5), ("run", 3), ("run", 5)):
        toy.train(steps, loss, toy.adam, folder=folder, towers=1, more={"ema_decay": 1})
    assert_same_run("whole", "run")


def test_a_folder_named_like_a_pattern_resumes():
    for folder, steps in (("whole", 5), ("lr[0.1]", 3), ("lr[0.1]", 5)):
        toy.train(steps, folder=folder)
    assert losses("whole") == losses("lr[0.1]")


def test_restore_step_beside_a_checkpoint_with_no_number():
    toy.train(3, checkpoint_every=1)
    legacy_checkpoint("run/model.ckpt")
    before = losses("run")
    toy.train(3, restore_step=1)
    assert losses("run") == before


def test_norestore_sets_the_run_aside(capsys):
    toy.train(3)
    before = tensors("run"), losses("run")
    toy.train(2, restore=False)
    assert str(set_aside()) in capsys.readouterr().err
    assert (tensors(set_aside() / "model.ckpt-2"), losses(set_aside())) == before
    assert saved("run") == [0, 1] and losses("run") == before[1][:2]


def test_restore_step_continues_exactly_and_sets_later_work_aside(capsys):
    options = {"checkpoint_every": 3, "shuffle": True, "more": {"ema_decay": 0.9}}
    toy.train(10, toy.noisy_line, toy.adam, **options)
    shutil.copytree("run", "unbroken")
    toy.train(10, toy.noisy_line, toy.adam, restore_step=3, **options)
    assert_same_run("run", "unbroken")
    assert saved(set_aside()) == [6, 9] and len(metrics(set_aside())) == 10
    assert str(set_aside()) in capsys.readouterr().err
    with pytest.raises(Failure, match="--restore_step=4.*It has: 9, 6, 3, 0"):
        toy.train(10, restore_step=4)


def test_a_refused_start_changes_nothing():
    toy.train(3)
    before = contents("run")
    with pytest.raises(Failure, match="no checkpoint at nowhere"):
        toy.train(3, restore=False, init_checkpoint="nowhere")
    assert contents("run") == before


@pytest.mark.parametrize("state_file", ["absolute", "absent"])
def test_a_copied_folder_never_touches_the_original(home, state_file):
    toy.train(3, folder="original", checkpoint_every=1)
    shutil.copytree("original", "copy")
    legacy_checkpoint("copy/model.ckpt-2")
    line = f'"{home}/original/model.ckpt-2"\n'
    state = put("copy/checkpoint", f"model_checkpoint_path: {line}all_model_checkpoint_paths: {line}")
    if state_file == "absent":
        state.unlink()
    before = contents("original")
    toy.train(6, folder="copy", checkpoint_every=1, max_checkpoints=1)
    assert metrics("copy")[3]["tower_losses"] == [0.125, 1.625]  # from the copy's own weights
    assert contents("original") == before and saved("copy") == [2, 5]  # we did not write that 2


@pytest.mark.parametrize("damage", ["data cut", "index cut", "index empty", "data gone", "index gone", "bit flipped"])
def test_a_damaged_newest_checkpoint(damage, capsys):
    toy.train(6, folder="unbroken", checkpoint_every=2)
    toy.train(5, checkpoint_every=2)
    (file,) = Path("run").glob("model.ckpt-4.index" if "index" in damage else "model.ckpt-4.data*")
    data = file.read_bytes()
    file.write_bytes(
        {"cut": data[: len(data) // 2], "flipped": bytes([data[0] ^ 1]) + data[1:]}.get(damage.split()[1], b"")
    )
    if "gone" in damage:
        file.unlink()
    fault = f"is incomplete: {file.name} is missing" if "gone" in damage else "is damaged"
    with pytest.raises(Failure, match=f"model.ckpt-4 {fault}"):
        toy.train(6, restore_step=4)
    toy.train(6, checkpoint_every=2)
    assert f"warning: run/model.ckpt-4 {fault}" in capsys.readouterr().err
    assert_same_run("run", "unbroken")


def test_a_folder_of_only_damaged_checkpoints_is_not_restarted():
    toy.train(1)
    put("run/model.ckpt-0.index", "")
    with pytest.raises(Failure, match="damaged.*--norestore"):
        toy.train(2)


def test_a_kill_between_the_renames_of_the_first_save(capsys):
    toy.train(1)
    Path("run/.unfinished-a").mkdir()
    Path("run/model.ckpt-0.index").rename("run/.unfinished-a/model.ckpt-0.index")
    Path("run/checkpoint").unlink()
    toy.train(2)
    assert "resuming from run/model.ckpt-0" in capsys.readouterr().err and saved("run") == [0, 1]


def test_a_disk_that_fills_during_a_save():
    write_tiny_captcha()
    run("train", "captcha", *TINY_CAPTCHA, "--max_steps=2")
    before = tensors("captcha_train")
    assert "could not save" in refusal("train", "captcha", *TINY_CAPTCHA, "--max_steps=4", file_limit=1 << 20)
    assert saved("captcha_train") == [0, 1] and not list(Path("captcha_train").glob(".unfinished*"))
    assert all((value == before[name]).all() for name, value in tensors("captcha_train").items())


def test_a_checkpoint_is_on_disk_before_it_counts(monkeypatch):
    def fsync(descriptor):
        seen.append((Path(os.readlink(f"/proc/self/fd/{descriptor}")).name, Path("run/model.ckpt-0.index").exists()))

    seen = []
    monkeypatch.setattr(os, "fsync", fsync)
    toy.train(1)
    early = {name for name, counted in seen if not counted}
    assert {"metrics.jsonl", "model.ckpt-0.index", "model.ckpt-0.data-00000-of-00001"} <= early
    assert ("run", True) in seen


def test_keep_two_across_restarts():
    for steps in (2, 4, 5):
        toy.train(steps, checkpoint_every=1, max_checkpoints=2)
    assert saved("run") == [3, 4]
    assert tf.train.get_checkpoint_state("run").all_model_checkpoint_paths == ["run/model.ckpt-3", "run/model.ckpt-4"]


def test_legacy_checkpoints_are_never_pruned():
    for number in range(20):
        legacy_checkpoint(f"run/model.ckpt-{number}")
    toy.train(26, checkpoint_every=1, max_checkpoints=2)
    assert saved("run") == [*range(20), 24, 25]


def test_a_legacy_name_that_ran_ahead_of_its_step_is_not_overwritten():
    legacy_checkpoint("run/model.ckpt-1000", global_step=np.float32(1000))
    toy.train(1002)
    assert tensors(set_aside() / "model.ckpt-1000")["w"] == 1.5 and saved("run") == [1000, 1001]


def test_an_hourly_checkpoint_is_never_pruned(home, monkeypatch):
    for number in range(9):
        monkeypatch.setattr(checkpoint_store.time, "time", lambda number=number: number * 1300.0)
        CheckpointStore(home / "net", keep=1, hourly=True, set_aside=list).save({"w": np.float32(0)}, number)
    assert saved(home) == [3, 6, 8]


def test_resuming_a_million_steps_reads_only_the_tail(monkeypatch):
    toy.train(1)
    events = {path: path.read_bytes() for path in Path("run").glob("events*")}
    head = "".join(f'{{"step": {step}, "tower_losses": [1.0]}}\n' for step in range(1_000_000))
    put("run/metrics.jsonl", head + '{"step": 1000000, "loss": 9.0}\n{"step": 10')
    legacy_checkpoint("run/model.ckpt-999999")
    parsed, loads = [], json.loads
    monkeypatch.setattr(metrics_file.json, "loads", lambda text: (parsed.append(text), loads(text))[1])
    toy.train(1_000_001)
    assert len(parsed) < 20
    text = Path("run/metrics.jsonl").read_text()
    assert text.startswith(head) and loads(text[len(head) :])["step"] == 1_000_000
    assert all(path.read_bytes() == data for path, data in events.items())


def test_resuming_says_what_changed(capsys):
    toy.train(2)
    toy.train(4, towers=3, batch=1, data=(toy.Y, toy.X))
    err = capsys.readouterr().err
    assert "towers was 2, and is now 3" in err and "batch was 4, and is now 3" in err and "data was" in err
    assert len(metrics("run")) == 4


def test_a_shared_file_system_that_cannot_lock_or_sync_a_folder(monkeypatch, capsys):
    def sync_only_files(descriptor):
        if os.path.isdir(descriptor):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(fcntl, "flock", mock.Mock(side_effect=OSError(errno.ENOSYS, "Function not implemented")))
    monkeypatch.setattr(os, "fsync", sync_only_files)
    toy.train(1)
    assert saved("run") == [0] and "has no locks" in capsys.readouterr().err


def test_a_second_trainer_is_refused():
    class Intrude(Hook):
        def after_step(self, run, step):
            messages.append(refusal("train", "captcha", *TINY_CAPTCHA, "--train_dir=run"))

    messages = []
    write_tiny_captcha()
    toy.train(1, more={"hooks": [Intrude()]})
    assert "another trainer is using" in messages[0]


def test_the_golden_run_folder_of_format_1_resumes():
    shutil.copytree(RECORDED / "run-format-1", "run")
    toy.train(8, toy.noisy_line, toy.adam, shuffle=True, max_checkpoints=2, checkpoint_every=2, more={"ema_decay": 0.9})
    toy.train(8, toy.noisy_line, toy.adam, shuffle=True, folder="fresh", more={"ema_decay": 0.9})
    assert [row["loss"] for row in metrics("run")] == approx([row["loss"] for row in metrics("fresh")], rel=1e-6)
    assert tensors("run") == approx(tensors("fresh"), rel=1e-6) and saved("run") == [6, 7]
    assert "format 1" in run("inspect", RECORDED / "run-format-1").out


def test_a_later_format_is_refused():
    put("run/run.json", '{"format_version": 2, "flags": {}}')
    with pytest.raises(Failure, match="format version 2.*Upgrade"):
        toy.train(1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "changed"),
    [
        (["--num_gpus=2"], ["--num_gpus"]),
        (["--batch_size=2"], ["--batch_size"]),
        (["--num_gpus=3", "--batch_size=2", "--checkpoint_every=7"], ["--batch_size", "--num_gpus"]),
        (["--train_file=other"], ["--train_file"]),
    ],
)
def test_a_changed_setting_is_reported_once(flags, changed):
    write_tiny_captcha(seed=1)
    Path("data/train.tfrecords").rename("other")
    write_tiny_captcha()
    run("train", "captcha", *TINY_CAPTCHA, "--max_steps=1")
    said = run("train", "captcha", *TINY_CAPTCHA, "--max_steps=2", *flags).err
    assert sorted(re.findall(r"changed since this run was saved: (\S+) was", said)) == changed


def test_a_checkpoint_copied_over_one_of_ours_is_not_pruned():
    toy.train(2, checkpoint_every=1)
    legacy_checkpoint("run/model.ckpt-0")
    toy.train(5, checkpoint_every=1, max_checkpoints=1)
    assert saved("run") == [0, 4]


def test_a_folder_whose_name_is_not_utf8():
    folder = os.fsdecode(b"r\xe9sultats")
    for steps in (2, 4):
        toy.train(steps, folder=folder)
    Path(folder).rename("run")
    toy.train(4, folder="unbroken")
    assert_same_run("run", "unbroken")


def test_a_run_folder_that_cannot_be_made_is_named():
    Path("loop").symlink_to("loop")
    with pytest.raises(Failure, match="loop/run: Too many levels of symbolic links"):
        toy.train(1, folder="loop/run")
    with pytest.raises(Failure, match="could not write file/run: Not a directory"):
        toy.train(1, folder=put("file", "") / "run")


@pytest.mark.parametrize(("summary_every", "named"), [(0, "run/metrics.jsonl"), (1, "run/events.out.tfevents")])
def test_a_disk_that_fills_with_metrics_or_summaries_names_the_file(summary_every, named):
    script = program("""
    class Histograms(lt.Hook):
        def after_step(self, run, step):
            if run.summary_is_due(step.number):
                run.write_summary(step.number, histograms={"x": np.random.randn(999)})

    lt.run_script(lambda flags: toy.train(9999, summary_every=flags.summary_every, more={"hooks": [Histograms()]}))
    """)
    message = refusal(script, f"--summary_every={summary_every}", file_limit=100_000)
    assert f"could not write {named}" in message and "File too large" in message
