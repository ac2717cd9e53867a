"""What a run shows on standard error: no noise from TensorFlow, and a closing line whose command works."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf
import toy
from processes import SCRIPTS, program, run
from samples import TINY_CAPTCHA, metrics, write_tiny_captcha

PORT = """
    from dataclasses import dataclass

    @dataclass(frozen=True, kw_only=True)
    class Flags(lt.ScriptFlags):
        held_out: str = lt.flag("absent.npy", "", bookkeeping=True)
        format: str = lt.flag("", "export has a flag of this name too")

    def describe(flags):
        net = lambda x: {"y": tf.get_variable("w", initializer=1.0) * x + tf.get_variable("b", initializer=0.0)}
        error = lambda outputs, targets: {"error": np.abs(outputs["y"] - targets).mean()}
        held_out = lambda: tuple(np.load(flags.held_out))
        return lt.Inference(net, input_spec=tf.TensorSpec([]), validation=held_out, metrics=error)

    def main(flags):
        more = {"options": flags, "inference": describe(flags), "train_dir": flags.train_dir}
        lt.TowerTrainer(toy.line, toy.sgd, lt.array_inputs(toy.X, toy.Y, batch_size=2), **more).train(flags.max_steps)

    np.save("held out.npy", [toy.X, toy.Y])
    print("imported", file=sys.stderr)
    lt.run_script(main, Flags, inference=describe, max_steps=2)
"""


def follow(finished):
    """Types what the closing line suggests."""
    words = shlex.split(finished.err.splitlines()[-1].partition("; next: ")[2])
    return run(*(words[3:] if words[1] == "-m" else words[1:]))


def test_the_result_and_the_closing_line_agree_with_the_run_folder(capsys):
    trainer = toy.trainer()
    assert trainer.result is None
    assert trainer.train(3) is None
    result = trainer.result
    assert (result.steps_done, result.loss) == (3, metrics("run")[-1]["loss"])
    assert result.checkpoint == Path("run/model.ckpt-2") and result.next_command.endswith(" inspect run")
    assert capsys.readouterr().err.splitlines()[-1] == (
        f"finished with 3 steps done, last loss {result.loss:.4g}, checkpoint run/model.ckpt-2; "
        f"next: {result.next_command}"
    )

    trainer.train(2)
    assert (trainer.result.steps_done, trainer.result.loss, trainer.result.checkpoint) == (3, None, result.checkpoint)


def test_a_signal_leaves_a_result_too():
    script = program("""
    class Stop(lt.Hook):
        def after_step(self, run, step):
            os.kill(os.getpid(), signal.SIGTERM)

    trainer = toy.trainer(more={"hooks": [Stop()]})
    try:
        trainer.train(9)
    finally:
        print(trainer.result.steps_done, trainer.result.checkpoint, trainer.result.next_command)
    """)
    stopped = run(script, status=143)
    assert stopped.out == "1 run/model.ckpt-0 None\n"
    assert stopped.err.endswith("1 step done, last loss 7.5, checkpoint run/model.ckpt-0; the same command resumes\n")


def test_a_port_is_offered_evaluate_only_when_its_held_out_data_is_there():
    script = program(PORT)
    assert "wrote my run/export-model.ckpt-1" in follow(run(script, "--train_dir=my run", "--format=mine")).out
    assert "nothing is wrong" in follow(run(script, "--train_dir=my run")).out

    flags = ["--train_dir=my run", "--restore_step=1", "--max_steps=4", "--validate_every=2", "--held_out=held out.npy"]
    evaluated = follow(run(script, *flags))
    assert "error" in evaluated.out and "model.ckpt-3 at step 4" in evaluated.err


@pytest.mark.slow
def test_a_drop_ins_suggestion_keeps_the_flags_that_find_its_data():
    write_tiny_captcha()
    Path("data/valid.tfrecords").rename("other.tfrecords")
    flags = [*TINY_CAPTCHA, "--train_dir=run", "--checkpoint=elsewhere/net", "--valid_file=other.tfrecords"]
    assert "wrote run/export-net-0" in follow(run(SCRIPTS["captcha"], *flags, "--max_steps=1")).out
    assert "accuracy" in follow(run("train", "captcha", *flags, "--max_steps=2", "--validate_every=2")).out


def after_the_imports(script, **env):
    """In a new process, which imports TensorFlow at its own log level."""
    if int(tf.__version__.split(".")[1]) < 22:
        pytest.skip("this TensorFlow may fix the level of its C++ log when it is imported")
    inherited = {name: value for name, value in os.environ.items() if name != "TF_CPP_MIN_LOG_LEVEL"}
    ended = subprocess.run([sys.executable, script], env=inherited | env, capture_output=True, text=True, check=True)
    return ended.stderr.partition("imported\n")[2].splitlines()


def test_a_port_is_quiet_from_run_script_on():
    placement, start, closing = after_the_imports(program(PORT))
    assert placement.startswith("1 tower on") and start.startswith("starting afresh")
    checkpoint = "train_dir/model.ckpt-1"
    assert closing.endswith(
        f"{sys.executable} program.py export train_dir/export-model.ckpt-1 --checkpoint={checkpoint}"
    )


@pytest.mark.slow
def test_the_users_own_log_level_is_obeyed():
    assert len(after_the_imports(program(PORT), TF_CPP_MIN_LOG_LEVEL="0")) > 3


@pytest.mark.slow
def test_load_is_quiet_and_leaves_the_logs_as_they_were():
    follow(run(program(PORT)))
    script = program("""
    from legacy_towers._tf import cpp_logging
    print("imported", file=sys.stderr)
    lt.load("train_dir/export-model.ckpt-1").predict(toy.X)
    tf.logging.warning("the program's own")
    assert cpp_logging.exchange_level(0) == 0
    """)
    assert after_the_imports(script) == ["WARNING:tensorflow:the program's own"]
