"""What hooks may do: change variables, keep state, ask for a save or a stop."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import toy
from processes import program, run
from samples import assert_same_run, metrics, saved, summaries, tensors

from legacy_towers import Failure, Hook


def test_an_assignment_before_a_save_is_in_the_checkpoint():
    class Clip(Hook):
        def before_save(self, run, step):
            run.assign("w", 7)

    toy.train(3, more={"hooks": [Clip()]})
    assert tensors("run")["w"] == 7


def test_a_summary_has_the_values_of_the_moment():
    class Reuse(Hook):
        scalars = {}
        values = np.zeros(2_000_000)

        def after_step(self, run, step):
            self.scalars["n"] = step.number
            self.values[-1] = step.number
            run.write_summary(step.number, self.scalars, {"values": self.values})
            self.scalars["n"] = self.values[-1] = 99

    toy.train(3, more={"hooks": [Reuse()]})
    written = [value.simple_value or value.histo.max for _, value in summaries("run") if value.tag != "loss"]
    assert written == [0, 0, 1, 1, 2, 2]


def test_a_fetch_that_changes_the_model_comes_after_the_update():
    class Double(Hook):
        def build(self, graph):
            self.double = tf.get_variable("w").assign(2 * tf.get_variable("w"))

        def fetches(self, run, number):
            return self.double

    toy.train(3, toy.slope, toy.unit_sgd, more={"hooks": [Double()]})
    assert [row["loss"] for row in metrics("run")] == [0, -2, -6]


def test_a_hook_asks_for_a_save_and_a_stop():
    class Decide(Hook):
        def after_step(self, run, step):
            {2: run.request_save, 4: run.request_stop}.get(step.number, list)()

        def end(self, run):
            ended.append(saved("run"))

    ended = []
    toy.train(np.inf, more={"hooks": [Decide()]})
    assert ended == [[0, 2, 4]] and len(metrics("run")) == 5


def test_state_that_cannot_be_saved_and_a_variable_that_is_not_there():
    class Odd(Hook):
        def state_dict(self):
            return {"x": {1}}

    class Misspelt(Hook):
        def begin(self, run):
            run.assign("rate", 1)

    with pytest.raises(Failure, match="Odd.state_dict cannot be saved: a set"):
        toy.train(1, more={"hooks": [Odd()]})
    with pytest.raises(Failure, match="no variable 'rate'"):
        toy.train(1, more={"hooks": [Misspelt()]})


PLATEAU = """
    def rate(_step):
        return tf.get_variable("rate", initializer=0.1, trainable=False)

    class Plateau(lt.Hook):
        best, waited = np.inf, 0

        def build(self, graph):
            self.w = tf.get_variable("w")
            self.clip = self.w.assign(tf.minimum(self.w, 1.9))
            self.own = tf.get_variable("steps_seen", initializer=0.0, trainable=False).assign_add(1.0)

        def begin(self, run):
            if not run.resumed_from:
                with run.session.graph.as_default():
                    self.w.load(0.5, run.session)

        def after_step(self, run, step):
            run.session.make_callable([self.clip, self.own])()
            self.waited = 0 if step.loss < self.best else self.waited + 1
            self.best = min(self.best, np.float64(step.loss))
            if self.waited == 3:
                self.waited = 0
                run.assign("rate", step.learning_rate / 2)
            if step.learning_rate < 0.02:
                run.request_stop()

        def state_dict(self):
            return {"best": self.best, "waited": self.waited}

        def load_state_dict(self, state):
            self.best, self.waited = state["best"], state["waited"]

    def main(flags):
        lt.TowerTrainer(
            toy.noisy_line, lambda step: tf.train.GradientDescentOptimizer(rate(step) / 4),
            lt.array_inputs(toy.X, toy.Y, batch_size=1), num_towers=flags.num_gpus, train_dir=flags.train_dir,
            learning_rate=rate, options=flags, hooks=[Plateau()],
        ).train(flags.max_steps)

    lt.run_script(main)
"""


def test_reduce_on_plateau_resumes_exactly_and_is_the_same_on_two_workers(job):
    script = program(PLATEAU)
    run(script, "--num_gpus=2", "--train_dir=whole")
    rates = [row["learning_rate"] for row in metrics("whole")]
    assert sorted(set(rates)) == pytest.approx([0.0125, 0.025, 0.05, 0.1]) and len(rates) < 100
    for steps in (rates.index(rates[-2]) - 1, len(rates) - 2, 1000):
        run(script, "--num_gpus=2", "--train_dir=resumed", f"--max_steps={steps}")
    assert_same_run("resumed", "whole")
    job.run(script, "--train_dir=workers")
    assert_same_run("workers", "whole")
