"""Verifying pairs of faces the LFW way: the cosine of two images' features, against a threshold."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from ... import files
from ...console import note, progress
from ...errors import Failure, UsageError
from ...inputs.examples import stack
from ...text import numbered_lines
from ..base import Metrics, existing
from ..inference import Model, Net
from ..layers import flatten
from . import align, net
from .settings import FaceEvaluation

_FOLDS = 10
_LEGACY_LANDMARKS = Path("txt/lfw_landmark.txt")


class Pair(NamedTuple):
    first: str
    second: str
    same: bool


def features(layers: dict[str, tf.Tensor], layer: str | None) -> tf.Tensor:
    layer = layer or ("fc7" if "fc7" in layers else "block")
    if layer not in layers:
        raise UsageError(f"--layer={layer} is not in this net, which has {', '.join(layers)}.")
    return flatten(layers[layer])


def read_pairs(path: Path) -> Iterator[Pair]:
    def image(name: str, number: str) -> str:
        return f"{name}/{name}_{int(number):04d}.jpg"

    for order, (number, line) in zip(count(), numbered_lines(path)):
        words = re.findall(r'[^\s,;"]+', line)
        form = "".join("9" if re.fullmatch("[0-9]{1,9}", word) else "a" for word in words)
        if not words or (order == 0 and form in ("9", "99")):  # LFW's own file starts with counts
            continue
        if form[1:] == "99":
            yield Pair(image(words[0], words[1]), image(words[0], words[2]), True)
        elif len(form) == 4 and form[1::2] == "99":
            yield Pair(image(*words[:2]), image(*words[2:]), False)
        else:
            raise Failure(f"{path}, line {number}: expected `name i j` or `name i other j`, found {line[:80]!r}.")


def read_landmarks(path: Path) -> dict[str, np.ndarray | None]:
    """By the image's file name, which is unique in LFW."""
    found = {}
    for number, line in numbered_lines(path):
        image, words = align.split_line(line)
        found[re.split(r"[\\/]", image)[-1]] = landmarks = align.landmarks_in(words)
        if landmarks is None and len(words) > 5:
            raise Failure(f"{path}, line {number}: expected it to end with 10 landmark numbers, found {line[:80]!r}.")
    return found


def best_threshold(cosines: np.ndarray, same: np.ndarray) -> float:
    """Pairs above it are called the same person. It lies midway between two neighbouring cosines."""
    values = np.unique(cosines)
    thresholds = np.concatenate([[values[0] - 1e-6], (values[1:] + values[:-1]) / 2, [values[-1] + 1e-6]])
    rejected_different = np.sort(cosines[~same]).searchsorted(thresholds, "right")
    rejected_same = np.sort(cosines[same]).searchsorted(thresholds, "right")
    return float(thresholds[np.argmax(rejected_different - rejected_same)])


def score(cosines: np.ndarray, same: np.ndarray) -> Metrics:
    threshold = best_threshold(cosines, same)
    correct = int(((cosines > threshold) == same).sum())
    figures: Metrics = {
        "pairs": len(same),
        "threshold": threshold,
        "correct": correct,
        "accuracy": correct / len(same),
    }
    if len(same) < _FOLDS:
        return figures
    folds = []
    for held_out in np.array_split(np.arange(len(same)), _FOLDS):
        chosen = best_threshold(np.delete(cosines, held_out), np.delete(same, held_out))
        folds.append(np.mean((cosines[held_out] > chosen) == same[held_out]))
    error = np.std(folds, ddof=1) / np.sqrt(_FOLDS)
    return figures | {"ten_fold_accuracy": float(np.mean(folds)), "ten_fold_standard_error": float(error)}


def verify(model: Model, flags: FaceEvaluation) -> Metrics:
    pairs = list(read_pairs(existing(flags.pairs_file or "", "pairs_file", "fetch LFW's pairs.txt.")))[
        : flags.num_examples
    ]
    faces = _faces([name for pair in pairs for name in pair[:2]], flags)
    faces.sample()
    settings, on_pairs = model.recipe.settings, flags.batch_norm_on_pairs
    graph = Net(
        model.recipe,
        lambda x: {"features": features(net.build(x, settings, batch_statistics=on_pairs), flags.layer)},
    )
    session = graph.session(model.checkpoint) if on_pairs else model.open(faces, graph)[1]
    cosines, scored, kept = [], [], []
    with session:
        for index, pair in enumerate(progress(pairs, "verifying", unit=" pairs")):
            both = [example for _, example in faces.usable([2 * index, 2 * index + 1])]
            if len(both) == 2:
                vectors = session.run(graph.outputs["features"], {graph.images: stack(both)[0]})
                first, second = vectors.astype(np.float64)
                cosines.append(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1))
                scored.append(pair)
                kept += [vectors] if flags.features_file else []
    if not scored:
        raise Failure(f"no pair in {flags.pairs_file} has two images that can be read.")
    same = np.array([pair.same for pair in scored])
    if flags.features_file:
        with files.atomic_write(Path(flags.features_file)) as temporary, temporary.open("wb") as file:
            np.savez(file, features=np.array(kept), images=np.array([pair[:2] for pair in scored]), same=same)
    return score(np.array(cosines), same) | {"left_out": len(pairs) - len(scored)}


def _faces(names: list[str], flags: FaceEvaluation) -> align.Faces:
    landmark_file = Path(flags.landmark_file or _LEGACY_LANDMARKS)
    if flags.landmark_file or landmark_file.exists():
        landmarks = read_landmarks(landmark_file)
    else:
        landmarks = {}
        note(f"there is no {landmark_file}, so faces are resized and not aligned; --landmark_file names another")
    paths = [Path(flags.lfw_data_dir, name) for name in names]
    return align.Faces(paths, [landmarks.get(path.name) for path in paths])
