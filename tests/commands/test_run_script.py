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


def test_otherwise_the_trainer_obeys_it():
    run(program(COUNTING + "    lt.run_script(train)"), "--update_ops=all")
    assert tensors("run")["n"] == 2
