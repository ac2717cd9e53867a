"""The face trainer's printed lines and summaries."""

from typing import Any

import tensorflow.compat.v1 as tf

from ...console import say
from ...towers.step import StepGraph
from ...training.hooks import Hook, Run, Step
from .settings import Settings

PROGRESS_LINE = (
    "{time}: step {step}, loss = {loss:.4f}, learning rate = {learning_rate:.1e} "
    "({examples_per_sec:.1f} images/sec; {sec_per_batch:.3f} sec/batch)"
)


def banner(settings: Settings, towers: int, decay_steps: int) -> None:
    rows = {
        "Training dataset": f"{settings.dataset} ",
        "Training model": settings.net,
        "Number of GPUs": towers,
        "Batch size": settings.batch_size,
        "Num batches per epoch": settings.num_images_per_epoch // settings.batch_size,
        "Decay steps": decay_steps,
    }
    lines = [f"{label:16}: {value}" for label, value in rows.items()]
    say("\n".join(["", "    TRAIN  INFORMATION     ", *lines, "-" * 27, "", "Building graph..."]))


class LegacyReport(Hook):
    """The start-up lines, and the summaries under the odd tags that TensorFlow 1 gave them."""

    def build(self, graph: StepGraph) -> None:
        self._cross_entropy = graph.towers[0].outputs["cross_entropy"]
        self._gradients = {f"{variable.op.name}/gradients": gradient for gradient, variable in graph.gradients}
        self._weights = {f"{variable.op.name}_1": variable for variable in tf.trainable_variables()}
        say("Creating session...")

    def begin(self, run: Run) -> None:
        # There are no queue runners, but scripts that watch the output may wait for that line.
        if run.resumed_from:
            say("Start queue runners...\nRestoring model...\nModel restored.")
        else:
            say("Initializing session...\nStart queue runners...")
        say("Start training...")

    def fetches(self, run: Run, number: int) -> Any:
        return (self._cross_entropy, self._gradients) if run.summary_is_due(number) else ()

    def after_step(self, run: Run, step: Step) -> None:
        if step.fetched:
            cross_entropy, gradients = step.fetched
            scalars = {
                "tower_0/cross_entropy_1": cross_entropy,
                "tower_0/total_loss_1_1": step.tower_losses[0],
            }
            run.write_summary(step.number, scalars, gradients | run.session.run(self._weights))
