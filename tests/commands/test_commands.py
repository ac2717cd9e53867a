"""The command line and the drop-in scripts: flags, printed lines and messages."""

import contextlib
import fcntl
import json
import os
import pty
import re
import shutil
import socket
import struct
import subprocess
import sys
import termios
import urllib.request
from pathlib import Path

import numpy as np
import pinned
import pytest
from processes import ROOT, SCRIPTS, Process, refusal, run
from samples import TINY_CAPTCHA, assert_same_run, contents, losses, put, saved, summaries, tensors, write_tiny_captcha

from legacy_towers.commands.command_line import CommandLine
from legacy_towers.commands.scripts import sources
from legacy_towers.inputs.records import write_records
from legacy_towers.recipes import MODELS, spec_of

LEGACY_DEFAULTS = {
    "captcha": "batch_size=128 max_steps=1000000 num_gpus=1 train_dir=./captcha_train",
    "capsnet": "num_gpu=2 batch_size_per_gpu=128 epoch=50 iter_routing=3 logdir=logdir m_plus=0.9 m_minus=0.1 "
    "lambda_val=0.5 dataset=mnist thread_per_gpu=4 is_training=True batch_size=128 mask_with_y=True stddev=0.01 "
    "regularization_scale=0.392 num_threads=8 train_sum_freq=100 val_sum_freq=500 test_sum_freq=500 save_freq=3 "
    "results=results",
    "face": "max_steps=1000000 num_gpus=3 log_device_placement=False batch_size=32 num_classes=10575 dataset=casia "
    "net=resnet_v1_50 initial_learning_rate=0.01 learning_rate_decay_factor=0.1 num_epochs_per_decay=20.0 "
    "num_images_per_epoch=445326 moving_average_decay=0.9999 restore=True",
    "crnn": "img_path_prefix=./data/image img_list_file=./data/image_list.txt label_list_file=./data/label_list.txt "
    "lexicon_file=./data/lexicon.txt with_spatial_transform=False n_gpus=1 batch_size=128 n_epochs=20 val_ratio=0.2 "
    "test_ratio=0.1 validate_every=100 checkpoint_every=2000 checkpoint_dir=./checkpoint max_checkpoints=10",
}


def parse(model, *arguments):
    kind = spec_of(model).settings_type
    return CommandLine(arguments, kind, usage="").settings(kind)


def shape(text):
    """Printed lines without their figures."""
    return [re.sub(r"\d+", "0", line).rstrip() for line in text.splitlines()]


def legacy_log(model):
    return (pinned.RECORDED / f"logs/{model}.log").read_text()


@pytest.mark.parametrize("model", LEGACY_DEFAULTS)
def test_legacy_flags_and_defaults(model):
    pairs = LEGACY_DEFAULTS[model].split()
    assert parse(model, *(f"--{pair}" for pair in pairs)) == parse(model)


@pytest.mark.parametrize(
    ("words", "value"), [("=True", True), (" True", True), ("=False", False), (" False", False), ("", True)]
)
def test_every_spelling_of_a_boolean(words, value):
    settings = parse("crnn", *f"--with_spatial_transform{words} --n_gpus 2".split())
    assert (settings.with_spatial_transform, settings.n_gpus) == (value, 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_flagfile(encoding):
    put("a.flags", '--num_gpus=2 \r\n# a note\r\n\r\n--train_dir "my runs"\r\n--noshuffle\r\n'.encode(encoding))
    assert parse("captcha", "--flagfile", "a.flags") == parse(
        "captcha", "--num_gpus=2", "--train_dir=my runs", "--noshuffle"
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train captcha --num_gpu=2", "Did you mean: num_gpus"),
        ("train captcha num_gpus=2", "Did you mean --num_gpus=2"),
        ("trian captcha", "Did you mean train"),
        ("train capcha", "Did you mean captcha"),
        ("train captcha --num_gpus=0", "--num_gpus must be at least 1"),
        ("train captcha --num_gpus=100000", "--num_gpus must be at most 1024"),
        ("train captcha --dropout_keep_prob=nan", "finite"),
        ("train face --net=alexnet", "one of vgg_16"),
        ("train crnn --val_ratio=0.8 --test_ratio=0.3", "more than 1"),
        ("train crnn --batch_size=2 --n_gpus=3", "no example each"),
        ("compare a", "usage: legacy-towers compare A B"),
    ],
)
def test_wrong_usage(words, message):
    assert message in refusal(*words.split(), status=2)
    assert not os.listdir()


@pytest.mark.parametrize(
    ("model", "sought"),
    [
        ("captcha", "train.tfrecords"),
        ("capsnet", "train-images-idx3-ubyte"),
        ("face", "casia.tfrecord"),
        ("crnn", "image_list.txt"),
    ],
)
def test_missing_data_says_what_was_sought_and_how_to_get_it(model, sought):
    message = refusal(SCRIPTS[model])
    assert sought in message and f"legacy-towers prepare {model}" in message


def test_a_fresh_interpreter_prints_the_legacy_lines_and_no_noise():
    write_tiny_captcha()
    script = put("captcha_multi_gpu_train.py", SCRIPTS["captcha"].read_bytes())
    put("config.py", "CHARS_NUM = 4")
    clean = {name: value for name, value in os.environ.items() if not name.startswith("TF_")} | {
        "CUDA_VISIBLE_DEVICES": ""
    }
    command = [sys.executable, script, *TINY_CAPTCHA, "--num_gpus", "2", "--max_steps", "60"]
    done = subprocess.run(command, env=clean, capture_output=True, text=True, check=True)
    assert shape(done.stdout) == shape(legacy_log("captcha"))
    assert f"step 50, loss = {losses('captcha_train')[50][1][-1]:.2f} " in done.stdout
    config, *notes, closing = [line for line in done.stderr.splitlines() if "NVIDIA" not in line]
    assert "config.py is ignored" in config and "--string_length" in config
    assert closing.startswith("finished with 60 steps done")
    assert notes == [
        "2 towers on CPU:0, taking turns (gradient accumulation); variables on CPU:0",
        "starting afresh; looked in captcha_train for captcha-N",
    ]
    assert saved("captcha_train") == [0, 59]


def test_a_terminal_gets_a_progress_bar():
    write_tiny_captcha()
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    code = f"import os, runpy; os.dup2(os.open({os.ttyname(theirs)!r}, os.O_WRONLY), 2)\n"
    code += f"runpy.run_path({str(SCRIPTS['captcha'])!r}, run_name='__main__')"
    run(put("on_terminal.py", code), *TINY_CAPTCHA, "--max_steps=3")
    assert re.search(rb"training:.*/3 \[\d\d:\d\d<", os.read(ours, 1 << 16))


def test_captcha_repeats_and_resumes_with_shuffling_and_dropout():
    write_tiny_captcha()
    for folder, steps, flags in (
        ("a", 12, []),
        ("b", 12, []),
        ("resumed", 6, []),
        ("resumed", 12, []),
        ("kept", 1, ["--dropout_keep_prob=1"]),
    ):
        run(SCRIPTS["captcha"], *TINY_CAPTCHA, "--num_gpus=2", f"--train_dir={folder}", f"--max_steps={steps}", *flags)
    assert_same_run("a", "b")
    assert_same_run("a", "resumed")
    assert losses("a")[0] != losses("kept")[0]


def test_checkpoints_at_the_legacy_default_path_are_pointed_out():
    write_tiny_captcha()
    run(SCRIPTS["captcha"], *TINY_CAPTCHA, "--max_steps=1", "--train_dir=logs", "--checkpoint=captcha_train/captcha")
    err = run(SCRIPTS["captcha"], *TINY_CAPTCHA, "--max_steps=1", "--train_dir=other").err
    assert "captcha_train/captcha-0 lies at the legacy default path" in err


@pytest.mark.parametrize("prefix", ["saved/", "saved/captcha"])
def test_captcha_checkpoints_outside_the_run_folder(prefix):
    write_tiny_captcha()
    flags = ["--train_dir=run", f"--checkpoint={prefix}"]
    run(SCRIPTS["captcha"], *TINY_CAPTCHA, *flags, "--max_steps=1", "--deterministic")
    assert saved("saved") == [0]
    # The images' size is not repeated here, so it must come from the run folder.
    scored = run(ROOT / "models/captcha/captcha_eval.py", "--train_dir=run", "--checkpoint=saved")
    assert "total_sample_count: 40" in scored.out


def test_a_run_that_diverges_exits_with_a_way_past():
    write_tiny_captcha()
    assert "--clip_norm" in refusal(SCRIPTS["captcha"], *TINY_CAPTCHA, "--learning_rate=1e30", "--max_steps=5")


def test_inspect_reads_captchas_of_another_size():
    row = {"height": 2, "width": 3, "image_raw": bytes(12), "label_raw": bytes(8)}
    write_records(Path("a.tfrecords"), [row, row])
    assert "2 records, for captcha" in run("inspect", "a.tfrecords").out


@pytest.mark.slow
def test_capsnet_lines_cadences_and_resume():
    pinned.write_examples("capsnet", 9)
    flags = [SCRIPTS["capsnet"], "--batch_size_per_gpu=2", "--batch_size=64", "--save_freq=1"]
    done = run(*flags, "--epoch=2")
    assert shape(done.out) == shape(legacy_log("capsnet"))[:4] and saved("logdir") == [2, 3]
    assert all(note in done.err for note in ("--variant=paper", "--batch_size is ignored", "--save_freq has no effect"))
    assert [(step, value.simple_value) for step, value in summaries("logdir") if value.tag == "tower__1/add_1_1"] == [
        (0, losses("logdir")[0][1][1])
    ]
    unbroken = tensors("logdir")
    run(*flags, "--epoch=2", "--restore_step=2")
    assert all((value == unbroken[name]).all() for name, value in tensors("logdir").items())
    scored = run(*flags, "--is_training=False")
    assert "examples: 9" in scored.out and "depends on the rest of its batch" in scored.err


@pytest.mark.slow
def test_crnn_lines_cadences_and_resume_with_batch_norm():
    pinned.write_examples("crnn", 14)
    flags = [SCRIPTS["crnn"], "--variant=paper", "--n_gpus=2", "--batch_size=5", "--val_ratio=0.4", "--test_ratio=0.25"]
    flags += ["--n_epochs=3", "--validate_every=2", "--checkpoint_every=2"]
    done = run(*flags)
    log = [line for line in done.err.splitlines() if line.startswith("[INFO")]
    assert {shape(line)[0] for line in legacy_log("crnn").splitlines()} <= set(shape("\n".join(log)))
    messages = [line.split("] ", 1)[1] for line in log]
    assert messages[0] == "#samples = 14, #train = 6, #val = 5, #test = 3" and messages[2].startswith(
        "step 2, epoch 1, loss "
    )
    assert [m.split(" ")[0] for m in messages[3:]] == ["val", "val", "val", "Storing", "Storing", "Test"]
    assert re.fullmatch(r"val last sample label: \[[\d, ]+\]", messages[5]) and "rounded down" in done.err
    assert done.out == "" and saved("checkpoint") == [1, 2]
    unbroken = tensors("checkpoint")
    run(*flags, "--restore_step=1")
    assert all((value == unbroken[name]).all() for name, value in tensors("checkpoint").items())
    assert unbroken["bn3/moving_mean"].any()


@pytest.mark.slow
@pytest.mark.parametrize("net", ["resnet_v1_50", "vgg_16"])
def test_face_lines_weight_decay_and_restore_step(net):
    pinned.write_examples("face", 5)
    flags = [SCRIPTS["face"], f"--net={net}", "--num_gpus=2", "--batch_size=1", "--num_classes=10", "--summary_every=2"]
    flags += [
        "--num_images_per_epoch=4",
        "--num_epochs_per_decay=1",
        "--initial_learning_rate=1e-3",
        "--weight_decay=1e-4",
    ]
    flags += ["--max_steps=3", "--train_dir=run"]
    done = run(*flags)
    printed = shape(done.out.replace(net, "resnet_v1_50"))
    assert printed == shape(legacy_log("face"))[:-1] and "Decay steps     : 2\n" in done.out
    assert "holds 5 records" in done.err
    first = {value.tag: value.simple_value for step, value in summaries("run") if step == 0}
    squares = sum(
        np.sum(np.square(v), dtype=float) for n, v in tensors(f"run/{net}.ckpt-0").items() if n.endswith("/weights")
    )
    assert first["tower_0/total_loss_1_1"] - first["tower_0/cross_entropy_1"] == pytest.approx(
        1e-4 * squares / 2, rel=1e-2
    )
    unbroken = tensors("run"), losses("run")
    assert "Restoring model...\nModel restored.\n" in run(*flags, "--restore_step=0").out
    assert losses("run") == unbroken[1] and all((v == unbroken[0][n]).all() for n, v in tensors("run").items())


@pytest.mark.slow
def test_tensorboard_shows_an_old_run_and_a_new_one_under_the_same_tags():
    shutil.unpack_archive(pinned.RECORDED / "logs/events.tar.xz", "runs", filter="data")
    pinned.write_examples("capsnet", 4)
    pinned.write_examples("face", 2)
    run(SCRIPTS["capsnet"], "--batch_size_per_gpu=2", "--max_steps=1", "--logdir=runs/capsnet")
    run(SCRIPTS["face"], "--num_gpus=1", "--batch_size=2", "--num_classes=10", "--max_steps=1", "--train_dir=runs/face")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def shows_both():
        with contextlib.suppress(OSError, KeyError):
            for plugin, models in (("scalars", ["capsnet", "face"]), ("histograms", ["face"])):
                tags = json.load(urllib.request.urlopen(f"http://127.0.0.1:{port}/data/plugin/{plugin}/tags"))
                if not all(
                    set() < set(tags[f"{model}-events"]) - queues(tags[f"{model}-events"]) <= set(tags[model])
                    for model in models
                ):
                    return False
            return len(tags["face-events"]) > 300
        return False

    def queues(tags):
        return {tag for tag in tags if "fraction_of" in tag}

    board = Process(
        put("board.py", "from tensorboard import main; main.run_main()"),
        "--logdir=runs",
        "--host=127.0.0.1",
        f"--port={port}",
    )
    try:
        assert board.wait_until(shows_both, patience=120), board.err
    finally:
        board.signal(15)


def test_scripts_are_written():
    run("scripts", "crnn", "mine")
    assert "--n_gpus" in run("mine/train_multi_gpus.py", "--help").out


@pytest.mark.parametrize("model", MODELS)
def test_the_repositorys_drop_ins_are_the_ones_that_scripts_writes(model):
    for name, source in sources(model).items():
        folder = "data" if spec_of(model).drop_ins[name].prepares_data else f"models/{model}"
        assert (ROOT / folder / name).read_text() == source


def test_inspect_describes_data_files_and_changes_nothing():
    for model in SCRIPTS:
        pinned.write_examples(model, 3)
    before = contents(".")
    for path, description in {
        "data/train.tfrecords": "3 records, for captcha",
        "tfrecord": "3 records, for face",
        "data/mnist": "3 images of 28 x 28, for capsnet",
        "data/label_list.txt": "a lexicon of at least 3 words",
        "data/image_list.txt": "3 lines of images",
        "data/image/0.png": "an image of 100 x 32",
    }.items():
        assert description in run("inspect", path).out
    assert contents(".") == before


def test_inspect_names_what_is_wrong_with_a_run():
    write_tiny_captcha()
    run(SCRIPTS["captcha"], *TINY_CAPTCHA, "--max_steps=2")
    os.truncate(next(Path("captcha_train").glob("captcha-1.data*")), 1000)
    out = run("inspect", "captcha_train", status=1).out
    assert "PROBLEM: captcha_train/captcha-1 is damaged" in out and "it fits captcha" in out and "at step 1," in out
