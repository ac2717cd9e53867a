"""Verifying pairs of faces the LFW way: the cosine of two images' features, against a threshold."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from ... import files
from ...console import listing, note, progress, warn
from ...errors import Failure, UsageError
from ...inference.description import Inference, Metrics
from ...inference.trained import Repairs, Trained
from ..base import existing
from ..layers import flatten
from . import align, data, net
from .lists import Landmarks, Pair, pair_image, read_pairs
from .settings import FaceEvaluation, Settings

_FOLDS = 10
_LEGACY_LANDMARKS = Path("txt/lfw_landmark.txt")


def features(layers: dict[str, tf.Tensor], layer: str | None) -> tf.Tensor:
    layer = layer or ("fc7" if "fc7" in layers else "block")
    if layer not in layers:
        raise UsageError(f"--layer={layer} is not in this net, which has {', '.join(layers)}.")
    return flatten(layers[layer])


def best_threshold(cosines: np.ndarray, same: np.ndarray) -> float:
    """Pairs above it are called the same person. It lies midway between two neighbouring cosines."""
    values = np.unique(cosines)
    thresholds = np.concatenate([[values[0] - 1e-6], (values[1:] + values[:-1]) / 2, [values[-1] + 1e-6]])
    rejected_different = np.sort(cosines[~same]).searchsorted(thresholds, "right")
    rejected_same = np.sort(cosines[same]).searchsorted(thresholds, "right")
    return float(thresholds[np.argmax(rejected_different - rejected_same)])


def score(cosines: np.ndarray, same: np.ndarray) -> Metrics:
    threshold = best_threshold(cosines, same)
    right = (cosines > threshold) == same
    correct = int(right.sum())
    metrics: Metrics = {
        "pairs": len(same),
        "threshold": threshold,
        "correct": correct,
        "correct_same": int(right[same].sum()),
        "correct_different": int(right[~same].sum()),
        "accuracy": correct / len(same),
    }
    if len(same) < _FOLDS:
        return metrics

    # LFW's protocol scores each fold at the threshold that suits the other nine.
    accuracies = []
    for held_out in np.array_split(np.arange(len(same)), _FOLDS):
        chosen = best_threshold(np.delete(cosines, held_out), np.delete(same, held_out))
        accuracies.append(np.mean((cosines[held_out] > chosen) == same[held_out]))
    metrics["ten_fold_accuracy"] = float(np.mean(accuracies))
    metrics["ten_fold_standard_error"] = float(np.std(accuracies, ddof=1) / np.sqrt(_FOLDS))
    return metrics


def verify(settings: Settings, trained: Trained, flags: FaceEvaluation) -> Metrics:
    pairs_file = existing(flags.pairs_file or "", "pairs_file", "fetch LFW's pairs.txt.")
    pairs = read_pairs(pairs_file)[: flags.num_examples]
    faces = _faces(pairs, flags)
    faces.sample()

    def infer(images: tf.Tensor) -> dict[str, tf.Tensor]:
        layers = net.build(images, settings, batch_statistics=flags.batch_norm_on_pairs)
        return {"features": features(layers, flags.layer)}

    # With each pair's own statistics the stored ones go unused, so none are estimated.
    repairs = Repairs() if flags.batch_norm_on_pairs else trained.repairs
    model = replace(trained, inference=Inference(infer, preprocess=data.preprocess), repairs=repairs).open(faces)

    # Each pair is a batch of its own, as it was in the legacy script.
    cosines = []
    scored = []
    kept_features = []
    with model:
        for index, pair in enumerate(progress(pairs, "verifying", unit=" pairs")):
            both = [image for _, (image,) in faces.usable([2 * index, 2 * index + 1])]
            if len(both) < 2:
                continue
            vectors = model.predict(both, preprocessed=True)["features"]
            cosines.append(_cosine(*vectors.astype(np.float64)))
            scored.append(pair)
            if flags.features_file:
                kept_features.append(vectors)
    if not scored:
        raise Failure(f"no pair in {flags.pairs_file} has two images that can be read.")

    same = np.array([pair.same for pair in scored])
    if flags.features_file:
        images = np.array([(pair.first, pair.second) for pair in scored])
        with files.atomic_write(Path(flags.features_file)) as temporary, temporary.open("wb") as file:
            np.savez(file, features=np.array(kept_features), images=images, same=same)
    return score(np.array(cosines), same) | {"left_out": len(pairs) - len(scored)}


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    lengths = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / (lengths or 1))


def _faces(pairs: list[Pair], flags: FaceEvaluation) -> align.Faces:
    """Both images of each pair, in order."""
    paths = [pair_image(Path(flags.lfw_data_dir), name) for pair in pairs for name in (pair.first, pair.second)]
    landmark_file = Path(flags.landmark_file or _LEGACY_LANDMARKS)
    if not flags.landmark_file and not landmark_file.exists():
        note(f"there is no {landmark_file}, so faces are resized and not aligned; --landmark_file names another")
        return align.Faces(paths, [None] * len(paths), flags)

    landmarks = Landmarks(landmark_file)
    points = [landmarks.of(path) for path in paths]
    unaligned = sorted({path for path, found in zip(paths, points) if found is None})
    if unaligned:
        warn(f"{landmark_file} has no landmarks for {listing(unaligned, 3)}. Those are resized and not aligned.")
    return align.Faces(paths, points, flags)
