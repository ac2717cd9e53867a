"""TensorFlow 1 tower training on today's TensorFlow. The names below are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Loaded on first use, so that a command can quieten TensorFlow before importing it.
_HOMES = {
    "TowerTrainer": "training.trainer",
    "Tower": "towers.tower",
    "Update": "towers.updates",
    "Ema": "towers.ema",
    "average_gradients": "towers.gradients",
    "Options": "options",
    "ScriptFlags": "options",
    "flag": "flags",
    "run_script": "commands.script",
    "array_inputs": "inputs.batches",
    "example_inputs": "inputs.batches",
    "record_inputs": "inputs.records",
    "generator_inputs": "inputs.streams",
    "Examples": "inputs.examples",
    "UnusableExample": "inputs.examples",
    "Share": "inputs.order",
    "Hook": "training.hooks",
    "Run": "training.hooks",
    "Step": "training.hooks",
    "StepGraph": "towers.step",
    "PrintProgress": "training.hooks",
    "CheckpointPolicy": "checkpoints.policy",
    "Checkpoint": "checkpoints.read",
    "Inference": "inference.description",
    "ImageFolder": "inputs.class_folders",
    "Model": "inference.model",
    "load": "loading",
    "find_cluster": "distributed.cluster",
    "tf1_imports": "tf1.imports",
    "compare_curves": "compare.curves",
    "Bridge": "verify.bridge",
    "Failure": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


if TYPE_CHECKING:
    from .checkpoints.policy import CheckpointPolicy as CheckpointPolicy
    from .checkpoints.read import Checkpoint as Checkpoint
    from .commands.script import run_script as run_script
    from .compare.curves import compare_curves as compare_curves
    from .distributed.cluster import find_cluster as find_cluster
    from .errors import Failure as Failure
    from .flags import flag as flag
    from .inference.description import Inference as Inference
    from .inference.model import Model as Model
    from .inputs.batches import array_inputs as array_inputs
    from .inputs.batches import example_inputs as example_inputs
    from .inputs.class_folders import ImageFolder as ImageFolder
    from .inputs.examples import Examples as Examples
    from .inputs.examples import UnusableExample as UnusableExample
    from .inputs.order import Share as Share
    from .inputs.records import record_inputs as record_inputs
    from .inputs.streams import generator_inputs as generator_inputs
    from .loading import load as load
    from .options import Options as Options
    from .options import ScriptFlags as ScriptFlags
    from .tf1.imports import tf1_imports as tf1_imports
    from .towers.ema import Ema as Ema
    from .towers.gradients import average_gradients as average_gradients
    from .towers.step import StepGraph as StepGraph
    from .towers.tower import Tower as Tower
    from .towers.updates import Update as Update
    from .training.hooks import Hook as Hook
    from .training.hooks import PrintProgress as PrintProgress
    from .training.hooks import Run as Run
    from .training.hooks import Step as Step
    from .training.trainer import TowerTrainer as TowerTrainer
    from .verify.bridge import Bridge as Bridge
