"""Writing a model in one of the formats, whole or not at all, and opening what was written."""

from pathlib import Path

import tensorflow.compat.v1 as tf

from .. import files
from ..checkpoints.model_files import SAVED_MODEL
from ..console import counted
from ..errors import Failure, cause_of_file_error
from . import converted, saved_model, weights
from .converters import FORMATS, format_of
from .model import InferenceModel, Model


def destination(path: Path, format_name: str, version: int | None) -> Path:
    """Where the export will be. It refuses what it can before any model is opened."""
    if format_name in FORMATS:
        FORMATS[format_name].require()
    weights.require_writer(format_name)
    if version is not None:
        if (path / SAVED_MODEL).exists() or path.is_file():
            raise Failure(f"{path} is an export without a version. Name another folder to hold the versions.")
        path = path / str(version)

    # A file is named by its ending; any other path is a folder for it.
    if format_name in (*FORMATS, *weights.FORMATS) and (
        path.suffix.lower() != f".{format_name}" or version is not None
    ):
        path = path / f"model.{format_name}"
    files.refuse_existing(path)
    return path


def export(model: InferenceModel, path: Path, format_name: str) -> str:
    """Returns what to tell the user."""
    if format_name in weights.FORMATS:
        return weights.write(model.weights(), path, format_name)
    report = _write(model, path, format_name)
    if not model.inference.fixed_batch:
        return report
    size = model.inference.batch_size
    inputs = counted(size, "image" if model.inference.preprocess else "input")
    return f"{report}\nit takes at most {inputs} at once, the batch size that its net was built for"


def _write(model: InferenceModel, path: Path, format_name: str) -> str:
    if format_name in FORMATS:
        content, agreement = converted.convert(model, FORMATS[format_name])
        with files.writing(path), files.atomic_write(path) as temporary:
            temporary.write_bytes(content)
        outputs = ", ".join(sorted(model.net.numeric))
        return f"wrote {path}; its outputs are {outputs}, {agreement}"

    try:
        with files.writing(path), files.atomic_write(path.resolve()) as temporary:
            names = saved_model.write(model, temporary)
    except tf.errors.OpError as error:
        raise Failure(f"could not write {path}: {cause_of_file_error(error)}.") from None
    return f"wrote {path}; its outputs are {', '.join(names)}"


def find_export(path: Path) -> Path | None:
    """The SavedModel's folder or the converted file that a path means. Of several versions, it is the highest."""
    if path.is_file():
        if path.name == SAVED_MODEL:
            return path.parent
        return path if format_of(path) else None
    if not path.is_dir():
        return None

    if (path / SAVED_MODEL).is_file():
        return path
    for name in FORMATS:
        if (path / f"model.{name}").is_file():
            return path / f"model.{name}"
    versions = [folder for folder in path.iterdir() if folder.name.isdecimal() and folder.is_dir()]
    return find_export(max(versions, key=lambda folder: int(folder.name))) if versions else None


def open_export(path: Path) -> Model:
    """Opens what `find_export` found."""
    form = format_of(path) if path.is_file() else None
    return converted.ConvertedModel(path, form) if form else saved_model.read(path)
