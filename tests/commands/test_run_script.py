"""The command line of a user's own script."""

import pytest
from processes import program, run
from samples import tensors

COUNTING = """
    from dataclasses import dataclass

    def loss(tower, batch):
        tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, tf.get_variable("n", initializer=0.0).assign_add(1.0))
        return toy.slope(tower, batch)

    def train(flags):
        inputs = lt.array_inputs(toy.X, batch_size=1)
        lt.TowerTrainer(loss, toy.sgd, inputs, num_towers=2, train_dir="run", options=flags).train(1)
"""
OWN_FLAG = {
    "absl": """
    tf.app.flags.DEFINE_string("update_ops", "mine", "")
    lt.run_script(lambda flags: (train(flags), print(tf.app.flags.FLAGS.update_ops)))
    """,
    "field": """
    @dataclass(frozen=True, kw_only=True)
    class Flags(lt.ScriptFlags):
        update_ops: str = lt.flag("mine", "")

    lt.run_script(lambda flags: (train(flags), print(flags.update_ops)), Flags)
    """,
}


def test_help_shows_the_scripts_own_defaults():
    script = program("""
    tf.app.flags.DEFINE_integer("batch_size", 7, "")
    lt.run_script(print, max_steps=300)
    """)
    shown = " ".join(run(script, "--help").out.split())
    assert "in all. (default: 300)" in shown and "per tower. (default: 7)" in shown


@pytest.mark.parametrize("kind", OWN_FLAG)
@pytest.mark.parametrize(("flags", "value"), [([], "mine"), (["--update_ops=all"], "all")])
def test_a_programs_own_flag_of_a_later_name_stays_its_own(kind, flags, value):
    assert run(program(COUNTING + OWN_FLAG[kind]), *flags).out == f"{value}\n"
    assert tensors("run")["n"] == 1


def test_a_flag_that_the_script_does_not_pass_on_gets_a_warning():
    script = program(COUNTING + "    lt.run_script(train)")
    said = run(script, "--num_gpus=4", "--train_dir=other").err
    assert "--num_gpus=4 was given, but the script passes 2 " in said and "but the script passes run " in said
    assert "was given, but" not in run(script, "--num_gpus=2", "--train_dir=./run/", "--max_steps=5").err

    script = program(COUNTING + "    lt.run_script(lambda flags: train(lt.Options()))")
    assert "--clip_norm=0.5 was given, but the script passes None " in run(script, "--clip_norm=0.5").err


def test_otherwise_the_trainer_obeys_it():
    run(program(COUNTING + "    lt.run_script(train)"), "--update_ops=all")
    assert tensors("run")["n"] == 2


SCALED = """
    import enum
    from absl import flags

    Sign = enum.Enum("Sign", {"PLUS": 1, "MINUS": -1})
    tf.app.flags.DEFINE_float("scale", 1.0, "")
    tf.app.flags.DEFINE_string("update_ops", "mine", "")
    flags.DEFINE_enum_class("sign", Sign.PLUS, Sign, "")
    FLAGS = tf.app.flags.FLAGS

    def net(x):
        return {"y": x * FLAGS.scale * FLAGS.sign.value * len(FLAGS.update_ops) + 0 * tf.get_variable("w", [])}

    inference = lt.Inference(net, input_spec=tf.TensorSpec([]))
    main = lambda flags: toy.train(flags.max_steps, toy.slope)
"""


def test_absl_flags_are_recorded_and_a_change_is_reported():
    script = program(SCALED + "    lt.run_script(main)")
    run(script, "--max_steps=1", "--scale=0.5")
    assert "changed since" not in run(script, "--max_steps=2", "--scale=0.5").err
    assert "--scale was 0.5, and is now 1.0" in run(script, "--max_steps=3").err


def test_a_change_is_reported_in_an_absl_flag_that_is_named_like_our_bookkeeping():
    script = program(SCALED + "    flags.DEFINE_integer('patience', 3, '')\n    lt.run_script(main)")
    run(script, "--max_steps=1")
    assert "--patience was 3, and is now 5" in run(script, "--max_steps=2", "--patience=5").err


def test_an_export_and_load_use_the_runs_absl_flags():
    script = program(SCALED + "    lt.run_script(main, inference=inference, train_dir='run')")
    run(script, "--max_steps=1", "--scale=0.5", "--sign=MINUS", "--update_ops=ab")
    assert "using --scale=0.5, --update_ops=ab, --sign=MINUS" in run(script, "export", "recorded").err
    run(script, "export", "given", "--scale=3")
    loading = """
    models = lt.load("recorded"), lt.load("given"), lt.load("run", inference), lt.load("run", inference, scale=2.0)
    print([model.predict([1.0])["y"].item() for model in models], FLAGS.scale)
    """
    assert run(program(SCALED + loading, "loading.py")).out == "[-1.0, -6.0, -1.0, -4.0] 1.0\n"


@pytest.mark.slow
def test_a_constant_computed_from_flags_at_import_gets_a_warning():
    script = program(SCALED + "    FLAGS.scale; lt.run_script(main, inference=inference, train_dir='run', max_steps=1)")
    run(script, "--scale=0.5")
    assert "If the net depends on that, pass --scale=0.5." in run(script, "export", "out").err
