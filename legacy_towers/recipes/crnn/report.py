"""The CRNN trainer's log: progress, validation and the final test."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ...console import note, progress
from ...inputs.examples import batched, stack
from ...towers.step import StepGraph
from ...towers.tower import Tower
from ...training.hooks import Hook, Run, Step
from . import ctc, data
from .settings import Settings

# Builds the net for validation on a tower's device, and gives the padded classes that it reads in some images.
Reader = Callable[[Tower, tf.Tensor], tf.Tensor]


def log(legacy_line: int, message: str) -> None:
    """Old logs carried the number of the source line that wrote them, and old parsers may expect it."""
    note(f"[INFO     {time.strftime('%m-%d %H:%M')} L{legacy_line:<4}] {message}")


def _shown(number: float) -> float:
    """As Python 2 printed a float: twelve digits."""
    return float(f"{number:.12g}")


class LegacyReport(Hook):
    """With `spell`, samples are shown as words, as the one-device script showed them."""

    def __init__(
        self, settings: Settings, words: data.Words, per_tower: int, towers: int, read: Reader, *, spell: bool
    ) -> None:
        self._read_images = read
        self._settings = settings
        self._per_tower = per_tower
        self._batch_size = per_tower * towers
        self._spell = spell
        self._train = words.split("train")
        self._val = words.split("val")
        self._test = words.split("test")

    def announce(self) -> None:
        train = len(self._train)
        val = len(self._val)
        test = len(self._test)
        log(151, f"#samples = {train + val + test}, #train = {train}, #val = {val}, #test = {test}")
        log(103, f"max word len: {self._train.longest_word}")

    def build(self, graph: StepGraph) -> None:
        outputs = [tower.outputs for tower in graph.towers]
        self._on_batch = [(ctc.read(output["logits"]).classes, output["labels"]) for output in outputs]
        self._images = tf.placeholder(tf.uint8, [None, data.HEIGHT, self._settings.image_width, 1])
        tower = graph.towers[0]
        with tf.device(tower.device):
            self._found = self._read_images(tower, self._images)

    def fetches(self, run: Run, number: int) -> Any:
        return self._on_batch if (number + 1) % self._settings.validate_every == 0 else ()

    def after_step(self, run: Run, step: Step) -> None:
        if not step.fetched:
            return
        done = step.number + 1
        found, labels = map(np.concatenate, zip(*step.fetched))
        error, _ = data.score(found, labels)
        epoch = done * self._batch_size // len(self._train)
        log(64, f"step {done}, epoch {epoch}, loss {_shown(step.loss)}, train err {_shown(error)}")
        if len(self._val) >= self._settings.batch_size:
            start = (done // self._settings.validate_every - 1) * self._batch_size
            indices = np.arange(start, start + self._batch_size) % len(self._val)
            self._validate(run, step, indices.tolist())

    def before_save(self, run: Run, step: Step) -> None:
        log(22, f"Storing checkpoint {step.number} to {self._settings.checkpoint_dir}.")

    def end(self, run: Run) -> None:
        found, labels = self._read(run, self._test, progress(range(len(self._test)), "testing"))
        if len(labels):
            log(96, f"Test error {_shown(data.score(found, labels)[0])}")

    def _validate(self, run: Run, step: Step, indices: list[int]) -> None:
        found, labels = self._read(run, self._val, indices)
        if not len(labels):
            return
        error, accuracy = data.score(found, labels)
        log(79, f"val err {_shown(error)}, acc {_shown(accuracy)}")
        run.write_summary(step.number, {"val/error": error, "val/accuracy": accuracy})
        if self._spell:
            log(80, f"val sample 0 pred:  {ctc.spell(found[0], self._settings.alphabet)}")
            log(81, f"val sample 0 label: {ctc.spell(labels[0], self._settings.alphabet)}")
        else:
            log(80, f"val last sample pred:  {ctc.classes_in(found[-1])}")
            log(81, f"val last sample label: {ctc.classes_in(labels[-1])}")

    def _read(self, run: Run, words: data.Words, indices: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
        found = []
        labels = []
        examples = (example for _, example in words.usable(indices))
        for batch in batched(examples, self._per_tower):
            images, batch_labels = stack(batch)
            found.append(run.session.run(self._found, {self._images: images}))
            labels.append(batch_labels)
        if not labels:
            return np.zeros(0), np.zeros(0)
        return np.concatenate(found), np.concatenate(labels)
