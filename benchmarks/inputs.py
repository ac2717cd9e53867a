"""How fast each model's training inputs come, with nothing to train: per CPU-second, and on one core and on two."""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from io import StringIO
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from legacy_towers import runtime
from legacy_towers.console import say
from legacy_towers.errors import Failure

from .processes import environment, result_of

_ONE_CORE = "one core"
# What `runtime` sets on a machine with GPUs. Without any it also sets one arena, for whose lock readers queue.
_MANY_ARENAS = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}
# Two towers, each with the batch of the model's old script.
_FLAGS: dict[str, dict[str, Any]] = {
    "captcha": {"batch_size": 128},
    "capsnet": {"batch_size_per_gpu": 128},
    "crnn": {"n_gpus": 2, "batch_size": 128},
    "face": {"batch_size": 32},
}
_TOWERS = 2
_SECONDS_PER_TURN = 1.5
# More steps than any pipeline holds ready.
_PREFETCHED = 12


class Rate(NamedTuple):
    per_second: float
    per_cpu_second: float


def report(models: Sequence[str], folder: Path, turns: int, examples: int) -> None:
    """The processes take turns, so that all meet the same drift."""
    models = [model for model in models if model in _FLAGS]
    cores = sorted(os.sched_getaffinity(0))
    folder.mkdir()
    os.chdir(folder)
    result_of("inputs.write_data", models, examples)

    cases = {
        _ONE_CORE: [reader(cores[:1], {})],
        "two cores": [reader(cores[:2], {})],
        "two cores, allocating as beside GPUs": [reader(cores[:2], _MANY_ARENAS)],
        # They share no lock, so this is the most that the machine's second core can add.
        "two processes on a core each": [reader([core], {}) for core in cores[:2]],
    }
    found: dict[tuple[str, str], list[Rate]] = defaultdict(list)
    with ExitStack() as stack:
        readers = {case: list(map(stack.enter_context, starts)) for case, starts in cases.items()}
        for model, _, case in product(models, range(turns), readers):
            found[model, case].append(take_turn(readers[case], model))

    for model in models:
        say(f"\n{model}: examples read")
        for case in cases:
            _report_case(case, found[model, case], found[model, _ONE_CORE])


def _report_case(case: str, rates: Sequence[Rate], on_one_core: Sequence[Rate]) -> None:
    per_second, per_cpu_second = map(median, zip(*rates))
    gain = median(rate.per_second / one.per_second for rate, one in zip(rates, on_one_core))
    say(f"  {case}: {per_second:,.0f} per second, {per_cpu_second:,.0f} per CPU-second, {gain:.2f} times one core")


@contextmanager
def reader(cores: Sequence[int], env: Mapping[str, str]) -> Iterator[subprocess.Popen[str]]:
    """A process that reads when it is asked to."""
    command = [sys.executable, "-m", "benchmarks.inputs", *map(str, cores)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=environment(env), stdin=pipe, stdout=pipe, text=True) as job:
        try:
            yield job
        finally:
            job.kill()


def take_turn(jobs: Sequence[Any], model: str) -> Rate:
    """The rate of processes that read at the same time."""
    for job in jobs:
        print(model, file=job.stdin, flush=True)
    rates = [_rate_from(job, model) for job in jobs]
    per_second = sum(rate.per_second for rate in rates)
    busy_cores = sum(rate.per_second / rate.per_cpu_second for rate in rates)
    return Rate(per_second, per_second / busy_cores)


def _rate_from(job: Any, model: str) -> Rate:
    for line in job.stdout:
        if line.startswith("["):
            return Rate(*json.loads(line))
    raise Failure(f"reading the inputs of {model} failed.")


def write_data(models: Sequence[str], count: int) -> None:
    for model in models:
        _write_data_of(model, count)


def _write_data_of(model: str, count: int) -> None:
    """At the model's default paths. Only the CRNN's images are compressed, so only their content affects the rate."""
    from legacy_towers.inputs.records import write_records

    random = np.random.RandomState(0)
    for folder in ("data/mnist", "data/image", "tfrecord"):
        Path(folder).mkdir(parents=True, exist_ok=True)

    rows: Iterator[dict[str, Any]]
    if model == "captcha":
        rows = ({"image_raw": random.bytes(48 * 128 * 2), "label_raw": bytes(5 * 59)} for _ in range(8 * count))
        write_records(Path("data/train.tfrecords"), rows)
    elif model == "face":
        rows = ({"image_raw": random.bytes(224 * 224 * 3), "label": random.randint(10_575)} for _ in range(count))
        write_records(Path("tfrecord/casia.tfrecord"), rows)
    elif model == "capsnet":
        for name, shape in {"images-idx3": (60_000, 28, 28), "labels-idx1": (60_000,)}.items():
            header = np.array([0x800 + len(shape), *shape], ">u4")
            values = random.randint(10, size=shape, dtype=np.uint8)
            Path(f"data/mnist/train-{name}-ubyte").write_bytes(header.tobytes() + values.tobytes())
    else:
        _write_words(count, random)


def _write_words(count: int, random: np.random.RandomState) -> None:
    """Colour JPEGs, 31 pixels high and as wide as their word, as in the Synth90k data set."""
    font = ImageFont.load_default(26)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    words = ["".join(random.choice(letters, random.randint(4, 13))) for _ in range(count)]
    for number, word in enumerate(words):
        paper = random.randint(150, 190, size=(31, int(font.getlength(word)) + 10, 3), dtype=np.uint8)
        image = Image.fromarray(paper)
        ImageDraw.Draw(image).text((5, 0), word, tuple(random.randint(100, size=3)), font)
        image.save(f"data/image/{number}.jpg")
    Path("data/image_list.txt").write_text("".join(f"./{number}.jpg\n" for number in range(count)))
    Path("data/label_list.txt").write_text("".join(f"{number}\n" for number in range(count)))
    Path("data/lexicon.txt").write_text("\n".join(words))


def _inputs_of(model: str) -> Any:
    """What the model's own `train` hands to the trainer."""
    from unittest.mock import Mock

    from legacy_towers.recipes import recipe_of

    kind = recipe_of(model)
    recipe: Any = kind(kind.spec.settings_type(**_FLAGS[model]))
    recipe.trainer = Mock()
    recipe.train()
    _tower_loss, _optimizer, inputs = recipe.trainer.call_args.args
    return inputs


class _Pipeline:
    def __init__(self, inputs: Any) -> None:
        import tensorflow.compat.v1 as tf

        from legacy_towers import Share

        self._examples_per_step = _TOWERS * inputs.batch_size
        config = tf.ConfigProto(device_count={"GPU": 0})
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.Graph().as_default():
            iterator = tf.data.make_initializable_iterator(inputs(Share(0, 0, _TOWERS, _TOWERS)))
            self._session = tf.Session(config=config)
            self._session.run(iterator.initializer)
            self._step = self._session.make_callable(iterator.get_next()[0].op)

    def rate(self) -> Rate:
        for _ in range(_PREFETCHED):
            self._step()

        examples = 0
        began = time.perf_counter()
        cpu_began = time.process_time()
        while (elapsed := time.perf_counter() - began) < _SECONDS_PER_TURN:
            self._step()
            examples += self._examples_per_step
        rate = Rate(examples / elapsed, examples / (time.process_time() - cpu_began))

        # Reading ahead must end before another process's turn.
        cpu_before = 0.0
        while time.process_time() - cpu_before > 0.002:
            cpu_before = time.process_time()
            time.sleep(0.02)
        return rate


def _serve() -> None:
    # TensorFlow sizes its thread pools by the cores that it may use when it starts.
    os.sched_setaffinity(0, map(int, sys.argv[1:]))
    runtime.start_tensorflow()
    pipelines = {}
    for model in map(str.strip, sys.stdin):
        if model not in pipelines:
            with redirect_stderr(StringIO()):  # a model's notes on its data, once for each reader
                pipelines[model] = _Pipeline(_inputs_of(model))
        print(json.dumps(pipelines[model].rate()), flush=True)


if __name__ == "__main__":
    _serve()
