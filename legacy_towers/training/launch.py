"""One call of `TowerTrainer.train`: join the job, find where to start, build the graph, restore, and loop."""

from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from .._tf import compat
from ..checkpoints.policy import CheckpointPolicy
from ..checkpoints.read import Tensors
from ..console import counted, note
from ..cpu.kernels import faster_training_step, tensorflows_kernels
from ..cpu.matrix_products import faster_loops
from ..distributed.cluster import find_cluster, take_gpus
from ..distributed.workers import job_of
from ..graph.walk import ancestors
from ..inference.description import Inference
from ..inference.trained import class_names_tensor
from ..inputs.batches import Inputs, StepInputs
from ..inputs.order import Share
from ..inputs.towers import TowerInputs
from ..options import Options
from ..runs import description as descriptions
from ..runs.folder import RunFolder
from ..runs.metrics import check_loss_names
from ..towers.mixed_precision import MixedPrecision, note_slow_hardware
from ..towers.placement import place, session_config
from ..towers.randomness import seed_by_name
from ..towers.replicated import suggest_replication
from ..towers.review import review_step
from ..towers.step import BuiltStep, TrainingSpec, build_step
from .failures import Diagnosis
from .flag_rules import check_validation_flags
from .hooks import Hook, Requests, Run, restore_hooks
from .loop import Loop
from .profile import Profile
from .restore import RestoreSource, find_source, restore
from .saving import Saver
from .session import TrainingSession
from .validation import Validation


@dataclass(frozen=True)
class Plan:
    """All that a TowerTrainer was given. `settings` are the program's own, of which the step has the trainer's part."""

    step: TrainingSpec
    inputs: Inputs
    train_dir: Path
    num_towers: int
    policy: CheckpointPolicy
    hooks: Sequence[Hook]
    settings: Options
    inference: Inference | None = None


class Launch:
    """Builds the graph, opens the Session and restores the run. `stack` closes them."""

    def __init__(self, plan: Plan, max_steps: int, stack: ExitStack) -> None:
        self._plan = plan
        self._options = plan.step.options
        check_validation_flags(plan.settings, plan.inference)
        self._max_steps = max_steps
        self._stack = stack
        cluster = find_cluster(self._options)
        self._job = job_of(cluster, self._options.peer_timeout)
        self._hooks = list(plan.hooks) if self._job.is_chief else []
        self._validation: Validation | None = None
        self._requests = Requests()
        self._placement = place(plan.num_towers, self._options, self._job.task, take_gpus(cluster, plan.num_towers))
        self._on_gpus = any("GPU" in device for device in self._placement.towers)
        self._total_towers = self._job.size * plan.num_towers

    def start(self) -> Loop:
        """Does all that comes before the first step. The run folder changes only once the rest has succeeded."""
        job = self._job
        worker = f"worker {job.index} of {job.size}, with {counted(self._total_towers, 'tower')} in all: "
        note(f"{worker if job.size > 1 else ''}{self._placement}")
        note_slow_hardware(self._options.precision, on_gpus=self._on_gpus)
        if self._options.xla:
            note("XLA compiles the step once it has run a few times, so a resumed run is equal only up to rounding")
        self._stack.enter_context(compat.repeatable_kernels(self._options.deterministic))
        config = session_config(self._options)
        description = self._describe()

        with job.starting(config):
            job.check_agreement(description, self._max_steps)
            folder, start = self._open_folder()
            self._add_validation(folder)
            share = self._share(first_step=job.all_gather(start.step)[0])

            with tf.Graph().as_default() as graph, tf.device(self._placement.host):
                inputs = TowerInputs(self._plan.inputs, share)
                with faster_loops() if self._options.cpu_kernels and not self._on_gpus else nullcontext():
                    step = self._build(inputs)
                session = self._open_session(step, config)
                self._stack.callback(job.close, session, inputs.destroy)
                saver = Saver(session, step, start.policy, job, folder, self._hooks, self._class_names())
                restore(session, step, start, self._options, job)
            session.run(inputs.initializer)
            session.changed.clear()
            if start.checkpoint and start.resumed_from:
                restore_hooks(self._hooks, start.checkpoint.tensors)

            if self._is_over(share.first_step):
                folder = None  # nothing will be written, so nothing is set aside
            if folder and self._validation:
                self._validation.prepare(session, share.first_step, self._max_steps)
            if folder:
                folder.begin(start.resumed_from, share.first_step, description, graph)
            if folder and self._validation:
                self._validation.recover_best()
        return self._loop(session, step, saver, share, start, folder)

    def _open_session(self, step: BuiltStep, config: tf.ConfigProto) -> TrainingSession:
        job = self._job
        mixed = MixedPrecision(step.lowered_to, on_gpus=self._on_gpus)
        mixed.configure(config)
        rewrite = mixed.rewrite(faster_training_step if self._options.cpu_kernels else tensorflows_kernels)
        has_followers = job.size > 1 and job.is_chief
        return TrainingSession(
            job.target, config, rewrite, mixed.edit_function, tracking=has_followers, copy_ops=step.copy_ops
        )

    def _add_validation(self, folder: RunFolder | None) -> None:
        inference = self._plan.inference
        if folder and inference and self._options.validate_every:
            self._validation = Validation(inference, self._options, self._plan.policy, folder)
            self._stack.callback(self._validation.close)
            self._hooks.append(self._validation)

    def _class_names(self) -> Tensors:
        inference = self._plan.inference
        return class_names_tensor(inference.classes) if inference else {}

    def _is_over(self, first_step: int) -> bool:
        """Whether an earlier launch reached the step limit, or ran out of patience."""
        validation = self._validation
        if validation and validation.is_out_of_patience:
            note(f"nothing to train: {validation.why_it_stopped()}. To go on, pass a larger --patience")
            self._requests.stop = True
        elif first_step >= self._max_steps:
            note(
                f"nothing to train: {first_step} steps are done, and {self._max_steps} were asked for. "
                "Ask for more to go on, or name a new run folder to start again"
            )
        else:
            return False

        if validation:
            validation.finish_interrupted_copy()
        return True

    def _describe(self) -> descriptions.Description:
        facts: dict[str, Any] = {
            "model": self._plan.policy.model,
            "workers": self._job.size,
            "towers": self._total_towers,
            "devices": {"towers": self._placement.towers, "variables": self._placement.variables},
        }
        inputs = self._plan.inputs
        if isinstance(inputs, StepInputs):
            facts["batch"] = self._total_towers * inputs.batch_size
            facts["data"] = {"examples": len(inputs.examples), "fingerprint": inputs.examples.fingerprint}
        return descriptions.describe(self._plan.settings, **facts)

    def _open_folder(self) -> tuple[RunFolder | None, RestoreSource]:
        """Only worker 0 has a run folder."""
        options = self._options
        path = self._plan.train_dir
        policy = self._plan.policy
        policy = replace(policy, checkpoint_every=options.checkpoint_every or policy.checkpoint_every)
        if not self._job.is_chief:
            return None, RestoreSource(policy)

        folder = self._stack.enter_context(RunFolder(path, policy.prefix_in(path).parent))
        start = find_source(path, options, policy)
        keep = policy.max_checkpoints if options.max_checkpoints is None else options.max_checkpoints
        prefix = start.policy.prefix_in(path)
        folder.keep_checkpoints(prefix, keep=keep, hourly=policy.hourly, numbered_from=start.policy.numbered_from or 0)
        return folder, start

    def _share(self, first_step: int) -> Share:
        towers = self._plan.num_towers
        first_tower = self._job.index * towers
        return Share(first_step, first_tower, towers, self._total_towers, self._options.seed, self._options.shuffle)

    def _build(self, inputs: TowerInputs) -> BuiltStep:
        step = build_step(self._plan.step, inputs.batches, self._placement, self._job.collectives)
        suggest_replication(self._placement, step.for_hooks().gradients)
        check_loss_names(step.builder.passes[0].losses, step.updates[0].loss)
        summaries = step.builder.summaries if self._options.summary_every else []
        review_step(ancestors([*tf.nest.flatten(step.fetches), *summaries, inputs.initializer]))
        for hook in self._hooks:
            with step.builder.hook_scope():
                hook.build(step.for_hooks())
        seed_by_name(tf.get_default_graph(), self._options.seed)
        return step

    def _loop(
        self,
        session: TrainingSession,
        step: BuiltStep,
        saver: Saver,
        share: Share,
        start: RestoreSource,
        folder: RunFolder | None,
    ) -> Loop:
        job = self._job
        requests = self._requests
        run = Run(session, share.first_step, start.resumed_from, folder, self._options.summary_every, requests)
        profile = Profile(folder, share.first_step, self._max_steps) if folder and self._options.profile else None
        diagnosis = Diagnosis(self._plan.inputs, share, job, folder)
        return Loop(run, requests, session, step, saver, job, folder, self._hooks, self._validation, diagnosis, profile)
