"""The five workloads, and the modes in which they are timed."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

ENDLESS = 10**6
_SLIM_PORT = Path(__file__).resolve().parent / "slim_net/train.py"


@dataclass(frozen=True)
class Workload:
    model: str
    towers: int
    batch: int
    folder: str = "ours"

    def __str__(self) -> str:
        return f"{self.model} {self.towers} x {self.batch}"

    def command(self, **more: Any) -> list[str]:
        """What Python is given to train it, without end unless `more` flags say otherwise."""
        program = [str(_SLIM_PORT)] if self.model == "slim" else ["-m", "legacy_towers", "train", self.model]
        flags = self._flags() | {"max_steps": ENDLESS, "shuffle": False} | more
        return [*program, *(f"--{name}={value}" for name, value in flags.items())]

    def _flags(self) -> dict[str, Any]:
        """Dropout is off for all, so that first losses can be compared."""
        if self.model == "capsnet":
            return {"num_gpu": self.towers, "batch_size_per_gpu": self.batch, "logdir": self.folder}
        if self.model == "crnn":
            sizes = {"n_gpus": self.towers, "batch_size": self.towers * self.batch}
            return {**sizes, "checkpoint_dir": self.folder, "test_ratio": 0, "n_epochs": ENDLESS}
        usual = {"num_gpus": self.towers, "batch_size": self.batch, "train_dir": self.folder}
        return {**usual, "dropout_keep_prob": 1} if self.model == "captcha" else usual


WORKLOADS = {
    "captcha": Workload("captcha", 2, 128),
    "capsnet": Workload("capsnet", 1, 128),
    "crnn": Workload("crnn", 2, 64),
    "face": Workload("face", 2, 8),
    "slim": Workload("slim", 2, 64),
}

# Imitates a CPU without AVX-512, in every library that chooses its instructions as it runs.
AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "TORCHINDUCTOR_CPP_MARCH": "x86-64-v3",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


class Mode(NamedTuple):
    name: str
    precision: str
    env: Mapping[str, str]


MODES = {
    "float32": Mode("float32", "float32", {}),
    "avx2": Mode("avx2", "float32", AVX2),
    "bfloat16": Mode("bfloat16", "bfloat16", {}),
}
