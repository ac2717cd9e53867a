"""Checkpoints that are not what they seem, and paths that are awkward, in every command that meets them."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pinned
import pytest
import tensorflow.compat.v1 as tf
from processes import SCRIPTS, Process, refusal, run
from samples import TINY_CAPTCHA, png, put, steps_logged, tensors, write_tiny_captcha

from legacy_towers.checkpoints.write import Slice, write_bundle
from legacy_towers.commands import inspect
from legacy_towers.commands.inspect import checkpoints as inspection
from legacy_towers.recipes.captcha.settings import ALPHABET

SIZE = TINY_CAPTCHA[:2]
# As many characters as the default alphabet, and none of them in it.
CYRILLIC = "".join(chr(0x410 + number) for number in range(len(ALPHABET)))
NOT_UTF8 = os.fsdecode(b"caf\xe9")


@pytest.fixture(autouse=True)
def data():
    write_tiny_captcha()
    put("a.png", png(np.random.RandomState(0).randint(256, size=(8, 16, 1), dtype=np.uint8)))


def train(folder, *flags, steps=1):
    return run(SCRIPTS["captcha"], *TINY_CAPTCHA, f"--train_dir={folder}", f"--max_steps={steps}", *flags)


def copy(checkpoint, target):
    Path(target).parent.mkdir(exist_ok=True)
    for ending in (".index", ".data-00000-of-00001"):
        shutil.copy(f"{checkpoint}{ending}", f"{target}{ending}")


def predicts_cyrillic(checkpoint, *flags):
    """Whether the answer is in that alphabet, and what was said about it."""
    done = run("predict", "captcha", "a.png", *SIZE, f"--checkpoint={checkpoint}", *flags)
    label = done.out.split("\t")[1]
    return set(label) <= set(CYRILLIC), done.err


def refuses_the_alphabet(checkpoint):
    """What was said when the alphabet that was assumed proved not to be the checkpoint's own."""
    said = run("predict", "captcha", "a.png", *SIZE, f"--checkpoint={checkpoint}", status=1).err
    assert "was trained on the classes" in said
    return said


def test_unused_tensors_are_a_problem_and_are_refused():
    train("run")
    write_bundle(Path("run/captcha-0"), tensors("run") | {"conv5/weights": np.ones(3, "f4")})
    Path("run/own-checkpoints.json").unlink()
    assert "PROBLEM: it looks like captcha, but the net does not use conv5" in run("inspect", "run", status=1).out

    for command in (["predict", "captcha", "a.png"], ["evaluate", "captcha"], ["export", "captcha", "out"]):
        words = [*command, "--checkpoint=run"]
        assert "does not use conv5/weights" in refusal(*words) and not Path("out").exists()
        assert "does not use conv5/weights" in run(*words, "--allow_unused_tensors").err
    assert "conv5/weights" in refusal(SCRIPTS["captcha"], *TINY_CAPTCHA, "--train_dir=run", "--max_steps=2")
    train("run", "--allow_unused_tensors", steps=2)


def test_settings_come_only_from_the_run_that_wrote_a_checkpoint():
    train("run", f"--alphabet={CYRILLIC}", steps=3)
    train("other", "--seed=1", steps=2)
    copy("run/captcha-2", "run/best")
    for own in ("run", "run/best"):
        is_cyrillic, said = predicts_cyrillic(own)
        assert is_cyrillic and "warning" not in said

    # Under a new name, under another series' name, and over one of the run's own.
    for target in ("run/captcha-1", "run/old-1", "run/captcha-2"):
        copy("other/captcha-1", target)
        is_cyrillic, said = predicts_cyrillic(target)
        assert not is_cyrillic and "its settings are not used" in said and CYRILLIC in said
    assert "its settings are not used" in run("inspect", "run", status=1).out


def test_an_earlier_run_with_another_prefix_is_another_run():
    train("run", "--checkpoint=run/first", "--seed=1")
    train("run", "--checkpoint=run/second", f"--alphabet={CYRILLIC}")
    assert predicts_cyrillic("run/second")[0] and not predicts_cyrillic("run/first")[0]


def test_a_description_without_a_ledger():
    train("run", f"--alphabet={CYRILLIC}")
    copy("run/captcha-0", "shipped/captcha-0")
    shutil.copy("run/run.json", "shipped")
    is_cyrillic, said = predicts_cyrillic("shipped")
    assert is_cyrillic and "are assumed" in said

    # The metrics show that this run never reached that step.
    shutil.copy("run/metrics.jsonl", "shipped")
    copy("run/captcha-0", "shipped/captcha-9")
    assert "its settings are not used" in refuses_the_alphabet("shipped/captcha-9")


def test_a_legacy_checkpoint_that_a_run_resumed():
    train("old")
    copy("old/captcha-0", "run/captcha-0")
    train("run", f"--alphabet={CYRILLIC}", steps=2)
    assert "went on from step 1" in refuses_the_alphabet("run/captcha-0")


def test_a_run_that_saves_outside_its_folder():
    train("job/logs", "--checkpoint=job/saved/", f"--alphabet={CYRILLIC}")
    shutil.move("job", "moved")
    assert predicts_cyrillic("moved/saved", "--train_dir=moved/logs")[0]
    assert "its recorded settings are not used" in refuses_the_alphabet("moved/saved")


def test_inspect_knows_a_checkpoint_that_is_pruned_as_it_is_read(monkeypatch, capsys):
    train("run", steps=2)

    def prune_and_read(path, read=inspection.read):
        if path.name == "captcha-1":
            for file in path.parent.glob("captcha-1.*"):
                file.unlink()
        return read(path)

    monkeypatch.setattr(inspection, "read", prune_and_read)
    with pytest.raises(SystemExit, match="0"):
        inspect.run(["run"])
    out = capsys.readouterr().out
    assert "captcha-1: was pruned" in out and "legacy-towers evaluate captcha --checkpoint=run/captcha-0" in out


def test_a_checkpoint_that_is_pruned_once_read_keeps_its_runs_settings(monkeypatch, capsys):
    train("run", steps=2)

    def read_and_prune(path, read=inspection.read):
        checkpoint = read(path)
        for file in path.parent.glob(f"{path.name}.*"):
            file.unlink()
        return checkpoint

    monkeypatch.setattr(inspection, "read", read_and_prune)
    with pytest.raises(SystemExit, match="0"):
        inspect.run(["run"])
    out = capsys.readouterr().out
    assert "it fits captcha" in out and "not written by the run" not in out


@pytest.mark.slow
def test_inspect_on_a_live_run():
    live = Process(SCRIPTS["captcha"], *TINY_CAPTCHA, "--checkpoint_every=1", "--max_checkpoints=2")
    try:
        assert live.wait_until(lambda: steps_logged("captcha_train") > 5)
        for _ in range(5):
            out = run("inspect", "captcha_train").out
            assert "it fits captcha" in out
    finally:
        live.signal(15)
        live.wait(143)


def test_inspect_finds_nothing_wrong_with_events_that_have_no_loss():
    with tf.Graph().as_default():
        writer = tf.summary.FileWriter("logs")
        writer.add_summary(tf.Summary(value=[tf.Summary.Value(tag="cost", simple_value=1)]), 0)
        writer.close()
    for path in ("logs", *Path("logs").iterdir()):
        assert "--tag: cost" in run("inspect", path).out


def test_inspect_reads_sharded_and_partitioned_checkpoints():
    Path("v1").mkdir()
    for shard in range(2):
        name = f"v1/model.ckpt-500-0000{shard}-of-00002"
        tf.raw_ops.SaveSlices(filename=name, tensor_names=[f"w{shard}"], shapes_and_slices=[""], data=[tf.ones(3)])
    for path in ("v1", name):
        assert run("inspect", path).out.count("a V1 checkpoint at step 501, 2 tensors, 6 values") == 1

    parts = [Slice(f"4 2 {start},2:-", np.ones([2, 2], "f4")) for start in (0, 2)]
    write_bundle(Path("parts/model.ckpt-0"), {"table": parts})
    out = run("inspect", "parts").out
    assert "1 tensors, 8 values" in out and "it holds table\n" in out


@pytest.mark.slow
def test_paths_that_are_not_utf8_work():
    put(f"{NOT_UTF8}/images/ABCDE_{NOT_UTF8}.png", Path("a.png").read_bytes())
    records = [f"--train_file={NOT_UTF8}/t.tfrecords", f"--valid_file={NOT_UTF8}/v.tfrecords"]
    images = f"{NOT_UTF8}/images"
    folders = [f"--train_dir={images}", f"--valid_dir={images}"]
    run("prepare", "captcha", *SIZE, "--train_file=t.tfrecords", "--valid_file=v.tfrecords", *folders)
    for name in ("t.tfrecords", "v.tfrecords"):
        shutil.move(name, NOT_UTF8)
    train(f"{NOT_UTF8}/run", *records)

    checkpoint = f"--checkpoint={NOT_UTF8}/run"
    assert json.loads(run("evaluate", "captcha", checkpoint, *records, "--json").out)["examples"] == 1
    assert "ABCDE_caf" in run("predict", "captcha", images, checkpoint, "--format=csv").out
    assert "it fits captcha" in run("inspect", f"{NOT_UTF8}/run").out
    run("scripts", "captcha", NOT_UTF8)
    run("export", "captcha", f"{NOT_UTF8}/[out]", checkpoint)
    shutil.move(f"{NOT_UTF8}/[out]", "out")
    assert "serving_default" in tf.saved_model.load_v2("out").signatures


@pytest.mark.parametrize(
    "words",
    [
        "inspect {}",
        "predict captcha {}",
        "predict face a.png --checkpoint={}",
        "evaluate crnn --lexicon_file={}",
        "export captcha {}",
        "scripts crnn {}",
        "prepare face --data_dir={}",
        "train capsnet --flagfile={}",
    ],
)
def test_a_symlink_loop_or_a_url_is_named(words):
    Path("loop").symlink_to("loop")
    assert "loop/x: Too many levels of symbolic links" in refusal(*words.format("loop/x").split())
    assert "not the URL gs://bucket/x" in refusal(*words.format("gs://bucket/x").split(), status=2)


@pytest.mark.parametrize(
    ("words", "output"),
    [
        ("export captcha out", "out"),
        ("prepare captcha --train_dir=ann --valid_dir= --train_file=out", "out"),
        ("prepare captcha --generate --train_dir=out --train_file=t --valid_file=v", "out"),
        ("prepare face --data_dir=people --tfrecord_filename=out", "out"),
        ("prepare crnn --annotations=words.txt --img_list_file=out --label_list_file=l --lexicon_file=w", "out"),
        ("prepare capsnet --dataset=./out --checksums=sums --url=file://{}/site", "out/train-images"),
    ],
)
def test_a_full_disk_is_reported_with_the_file(words, output):
    if words.startswith("export"):
        train("captcha_train")
    put("ann/ABCDE.png", Path("a.png").read_bytes())
    put("people/ann/1.png", Path("a.png").read_bytes())
    put("words.txt", "some/long/path/to/an/image.png word\n" * 1000)
    pinned.write_examples("capsnet", 4)
    put("sums", "".join(f"{'0' * 32} {name}\n" for name in os.listdir("data/mnist")))
    put("site/train-images-idx3-ubyte.gz", bytes(5000))

    message = refusal(*words.format(os.getcwd()).split(), file_limit=1000)
    assert output in message and "File too large" in message and "download" not in message
    assert not Path(output).is_file()
