"""An `Inference` with weights: those of a checkpoint, or of a run in progress."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ..checkpoints import layout, matching
from ..checkpoints.policy import CheckpointPolicy
from ..checkpoints.read import Checkpoint, Tensors
from ..console import listing
from ..errors import Failure
from ..towers import ema
from ..towers.names import OWN_SCOPE
from .description import Inference
from .graph import Net
from .model import Interface, SessionModel, new_session

_CLASS_NAMES = OWN_SCOPE + "classes"


class DescribedModel(SessionModel):
    """A model whose description is at hand, so that it can be evaluated and exported. It starts without weights."""

    def __init__(self, inference: Inference, net: Net | None = None) -> None:
        self.inference = inference
        net = net or Net(inference)
        self.net = net
        self.session = new_session(net.graph)
        interface = interface_of(inference, net)
        super().__init__(interface, self.session, net.inputs, net.outputs, net.rgb, net.preprocessed)
        self.session.run(net.table_initializers)

    def restore(self, checkpoint: Checkpoint, mismatch: matching.Mismatch, *, refuse_unused: bool) -> None:
        """Takes the weights of a checkpoint whose tensors have the graph's names, unless the mismatch forbids it."""
        mismatch.refuse_if_unfit(checkpoint.path, "Pass the flags that it was trained with.")
        mismatch.report_unused(checkpoint.path, refuse=refuse_unused)
        matching.initialize(self.session, self.net.variables, checkpoint.tensors)

    def assign(self, weights: Tensors) -> None:
        matching.assign(self.session, self.net.variables, weights)

    def weights(self) -> Tensors:
        return self.session.run(self.net.variables)


def interface_of(inference: Inference, net: Net) -> Interface:
    return Interface(
        outputs=sorted(net.outputs),
        classes=list(inference.classes),
        batch_size=inference.batch_size,
        takes_images=inference.preprocess is not None,
        exif_orientation=inference.exif_orientation,
    )


def open_checkpoint(
    inference: Inference, stored: Checkpoint, *, use_ema: bool = False, allow_unused: bool = False
) -> DescribedModel:
    """A user's model, with the weights of a checkpoint as it was read."""
    _check_classes(inference.classes, stored)
    model = DescribedModel(inference)
    variables = model.net.variables
    policy = inference.checkpoint_policy or CheckpointPolicy()

    # From the stored tensors to those that this net's variables take.
    checkpoint = replace(stored, tensors=layout.unpack(stored.tensors, policy, variables))
    if policy.migrate:
        checkpoint = policy.migrate(checkpoint)
    tensors = {name: value for name, value in checkpoint.tensors.items() if name != policy.step_variable}
    if use_ema or inference.ema:
        tensors = ema.averaged_weights(tensors, stored.path)
    tensors = layout.split_partitioned(tensors, variables)

    for name, source in trained_names(variables, tensors, policy).items():
        tensors[name] = tensors.pop(source)

    mismatch = matching.mismatch(tensors, variables, variables)
    model.restore(replace(checkpoint, tensors=tensors), mismatch, refuse_unused=policy.strict and not allow_unused)
    return model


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
        raise Failure(f"{stored.path} was trained on the classes {listing(trained)}, and not on these: {difference}.")
