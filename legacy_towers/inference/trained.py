"""The one way from a checkpoint to a model, for `load`, the commands and users' scripts."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..checkpoints import find, layout, matching, resuming
from ..checkpoints.policy import CheckpointPolicy
from ..checkpoints.read import Checkpoint, Tensors
from ..console import listing, note, warn
from ..errors import Failure, UsageError
from ..inputs.examples import Examples
from ..inputs.images import ImageFiles
from ..runs.provenance import Location, provenance
from ..towers import ema
from ..towers.names import OWN_SCOPE
from .description import Inference
from .evaluation import Evaluation, evaluate
from .held_out import held_out
from .model import InferenceModel
from .net import Net

_CLASS_NAMES = OWN_SCOPE + "classes"


class Repairs:
    """How a model makes up for what its original script left out of checkpoints. By default it does not."""

    def ready_to_infer(self, checkpoint: Checkpoint, images: Examples | None) -> Checkpoint:
        """Gets the weights that will be used, under the net's names. `images` are about to be read."""
        return checkpoint

    def may_lack(self, name: str) -> bool:
        """Whether a variable may keep its initial value, because the old script did not save it."""
        return False

    def may_ignore(self, name: str) -> bool:
        """Whether a stored tensor belongs to a part of the net that only training builds."""
        return False

    def mismatch(self, net: Net, checkpoint: Checkpoint) -> matching.Mismatch:
        required = [name for name in net.variables if not self.may_lack(name)]
        mismatch = matching.mismatch(checkpoint.tensors, net.variables, required)
        return replace(mismatch, unused=[name for name in mismatch.unused if not self.may_ignore(name)])


@dataclass(frozen=True)
class Trained:
    """A model's description and a checkpoint for it.

    Attributes:
        checkpoint: As it is stored.
        ema: Use the moving averages of the weights, even if the description does not ask for them.
        allow_unused: Only warn of weights that the net does not use, even if the policy is strict.
        policy: In place of the description's.
    """

    inference: Inference
    checkpoint: Checkpoint
    ema: bool = False
    allow_unused: bool = False
    policy: CheckpointPolicy | None = None
    repairs: Repairs = Repairs()

    def open(self, images: Examples | None = None) -> InferenceModel:
        """`images` are about to be read, and may help to repair what an old checkpoint lacks."""
        policy = self._policy
        net = Net(self.inference)
        weights = self.repairs.ready_to_infer(self._weights_for(net, policy), images)

        _check_classes(self.inference.classes, self.checkpoint)
        mismatch = self.repairs.mismatch(net, weights)
        mismatch.refuse_if_unfit(weights.path, "Pass the flags that it was trained with.")
        mismatch.report_unused(weights.path, refuse=policy.strict and not self.allow_unused)

        model = InferenceModel(self.inference, net)
        matching.initialize(model.session, net.variables, weights.tensors)
        return model

    def score(self, most: int | None, examples: Examples | None = None) -> Evaluation:
        """On the first `most` of the examples, which by default are the held-out ones."""
        examples = held_out(self.inference) if examples is None else examples
        examples.sample()
        with self.open(examples) as model:
            return evaluate(model, examples, range(len(examples))[:most])

    def image_files(self, paths: Sequence[Path]) -> ImageFiles:
        """Image files, read as this model's own data was."""
        if not self.inference.preprocess:
            raise UsageError("this model has no `preprocess`, so it reads no images. Predict with lt.load.")
        return ImageFiles(paths, self.inference.preprocess, exif_orientation=self.inference.exif_orientation)

    def announce(self) -> None:
        note(f"using {self.checkpoint.path} at step {self.step}{', EMA weights' if self._uses_ema else ''}")

    @property
    def step(self) -> int:
        """The steps done, as resuming counts them."""
        return self._counted.step

    @cached_property
    def _counted(self) -> Checkpoint:
        """An old graph is slow to read, so it is asked only where global_step did not count."""
        stored = self.checkpoint
        graph = None if stored.step_variable and stored.step else resuming.graph_beside(stored)
        return resuming.with_its_step(stored, self._policy, graph)

    @property
    def _policy(self) -> CheckpointPolicy:
        return self.policy or self.inference.checkpoint_policy or CheckpointPolicy()

    @property
    def _uses_ema(self) -> bool:
        return self.ema or self.inference.ema

    def _weights_for(self, net: Net, policy: CheckpointPolicy) -> Checkpoint:
        """From the stored tensors to those that the net's variables take."""
        checkpoint = layout.migrated(self.checkpoint, policy, net.variables)
        counters = {policy.step_variable} | ({self._counted.step_variable} - net.variables.keys())
        tensors = {name: value for name, value in checkpoint.tensors.items() if name not in counters}
        if self._uses_ema:
            tensors = ema.averaged_weights(tensors, checkpoint.path)
        tensors = layout.split_partitioned(tensors, net.variables)

        for name, source in trained_names(net.variables, tensors, policy).items():
            tensors[name] = tensors.pop(source)
        return replace(checkpoint, tensors=tensors)


def recorded_flags(checkpoint: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings and the absl flags of the script that wrote a checkpoint; empty if that run is not known."""
    folder = checkpoint.parent
    source = provenance(checkpoint, lambda _run: Location(folder, folder / find.series_name(checkpoint)), folder)
    if source.remark:
        warn(source.remark)
    flags = source.run.get("flags", {})
    settings = {name: tuple(value) if isinstance(value, list) else value for name, value in flags.items()}
    return settings, source.run.get("absl_flags", {})


def trained_names(wanted: Collection[str], trained: Collection[str], policy: CheckpointPolicy) -> dict[str, str]:
    """What training calls each variable that it has. An average of a tensor has the first tower's scope in its name."""
    scope = policy.tower_scope.format(0) + "/"
    names = {name.replace(scope, ""): name for name in trained if scope in name}
    names |= {name: name for name in trained}
    return {name: names[name] for name in wanted if name in names}


def class_names_tensor(classes: Sequence[str]) -> Tensors:
    """What a checkpoint keeps, so that its scores can never be given other names."""
    text = json.dumps(list(classes))
    return {_CLASS_NAMES: np.frombuffer(text.encode(), np.uint8)} if classes else {}


def _check_classes(classes: Sequence[str], stored: Checkpoint) -> None:
    if not classes or _CLASS_NAMES not in stored.tensors:
        return
    trained = json.loads(stored.tensors[_CLASS_NAMES].tobytes())
    if trained != list(classes):
        changed = sorted(set(trained) ^ set(classes))
        difference = f"they differ in {listing(changed)}" if changed else "their order differs"
        raise Failure(
            f"{stored.path} was trained on the classes {listing(trained)}, and not on these: {difference}. "
            "Pass the flags that it was trained with."
        )
