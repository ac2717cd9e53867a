"""Lets the old Kerases read and write their files with today's h5py and TensorFlow."""

import re
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import wraps
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import h5py
import numpy as np
import tensorflow.compat.v1 as tf

from .._tf import patches
from .names.keras import KERAS, LATER
from .views import ORIGINAL, fetch

_ASK_TO_OVERWRITE = f"{KERAS}.utils.io_utils:ask_to_proceed_with_overwrite"
_COPY = "assets.extra/keras_model.h5"


def read_attributes_as_bytes(module: ModuleType) -> None:
    """h5py 3 gives text where h5py 2 gave the bytes that Keras goes on to decode. Other callers still get text."""
    patches.HDF5_ATTRIBUTES.apply(_bytes_for_originals)


def _bytes_for_originals(read: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
    def read_attribute(attributes: Any, name: str) -> Any:
        value = read(attributes, name)
        caller = sys._getframe(1)
        if caller.f_globals.get("__name__") == "collections.abc":  # `attrs.get`
            caller = caller.f_back or caller
        return _as_bytes(value) if caller.f_globals.get("__name__", "").startswith(ORIGINAL) else value

    return read_attribute


def _as_bytes(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype == object:
        return np.array([_as_bytes(item) for item in value])
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


def with_todays_saved_models(save: Any) -> None:
    """1.15's way of putting a model's layers into a SavedModel is gone. A copy in HDF5 goes with it instead."""
    save.saved_model_save = SimpleNamespace(save=_save)
    save.saved_model_load = SimpleNamespace(load=_load)
    load_model = save.load_model

    @wraps(load_model)
    def load_either(filepath: Any, *arguments: Any, **options: Any) -> Any:
        copy = Path(filepath, _COPY) if isinstance(filepath, str) else None
        if copy and copy.is_file():
            return load_model(str(copy), *arguments, **options)
        load = fetch(LATER).models.load_model if _is_from_tf_keras(filepath) else load_model
        return load(filepath, *arguments, **options)

    save.load_model = load_either


def _is_from_tf_keras(path: Any) -> bool:
    """Such an `.h5` file describes its layers with arguments that 1.15's do not take."""
    if not isinstance(path, str | Path) or not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r") as file:
        version = _as_bytes(file.attrs.get("keras_version", b""))
    return bool(re.match(rb"2\.\d\d", version))


def _save(model: Any, folder: str, overwrite: bool, include_optimizer: bool, signatures: Any) -> None:
    backend = fetch(f"{KERAS}.backend")
    if not overwrite and Path(folder).exists() and not fetch(_ASK_TO_OVERWRITE)(folder):
        return

    session = nullcontext() if tf.executing_eagerly() else backend.get_session().as_default()
    with session, backend.learning_phase_scope(0):
        served = signatures or fetch(f"{KERAS}.saving.saving_utils:trace_model_call")(model)
        tf.saved_model.save(model, folder, served)

    copy = Path(folder, _COPY)
    copy.unlink(missing_ok=True)
    copy.parent.mkdir(exist_ok=True)
    with suppress(NotImplementedError):  # a model or a layer that cannot describe itself
        model.to_json()
        model.save(str(copy), include_optimizer=include_optimizer)


def _load(folder: str, compile: bool) -> Any:
    """A SavedModel that 1.15 or tf-keras wrote."""
    return fetch(LATER).models.load_model(folder, compile=compile)
