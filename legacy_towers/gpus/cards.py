"""The machine's cards and NVIDIA libraries, and what is known not to work together."""

import platform
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from ..errors import install_hint

Version = tuple[int, ...]

_CUDNN_WITHOUT_OLD_CARDS = (9, 11)


class Card(NamedTuple):
    name: str
    capability: Version

    def __str__(self) -> str:
        return f"{self.name}, compute capability {_dotted(self.capability)}"


def visible_cards() -> list[Card]:
    """Those that TensorFlow sees. It takes no memory on them."""
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [Card(card.get("device_name", "unknown"), card.get("compute_capability", ())) for card in details]


def libraries() -> dict[str, str]:
    """The versions of Python, TensorFlow and NVIDIA's packages."""
    installed = {package.metadata["Name"] or "": package.version for package in metadata.distributions()}
    wanted = sorted(name for name in installed if name.startswith(("nvidia", "legacy")))
    return {"Python": platform.python_version(), "TensorFlow": tf.__version__} | {n: installed[n] for n in wanted}


def ask_driver(*arguments: str) -> list[str]:
    """What nvidia-smi prints; nothing if it is absent or fails."""
    if not shutil.which("nvidia-smi"):
        return []
    answer = subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True)
    return answer.stdout.strip().splitlines() if answer.returncode == 0 else []


def faults(cards: Sequence[Card], versions: Mapping[str, str], *, driver_sees_cards: bool) -> list[str]:
    """docs/gpus.md has the table behind these."""
    if driver_sees_cards and not cards:
        return [f"the driver has cards, but TensorFlow sees none. Check CUDA_VISIBLE_DEVICES. {install_hint('gpu')}"]

    cudnn = max((_parsed(version) for name, version in versions.items() if "cudnn" in name), default=())
    oldest_supported = (5, 0) if _parsed(versions["TensorFlow"]) < (2, 17) else (6, 0)
    found = []
    for card in dict.fromkeys(card for card in cards if card.capability):
        if card.capability < oldest_supported:
            found.append(f"TensorFlow {versions['TensorFlow']} has no code for the {card}. See docs/gpus.md.")
        elif card.capability < (7, 5) and cudnn >= _CUDNN_WITHOUT_OLD_CARDS:
            found.append(f"cuDNN {_dotted(cudnn)} has dropped the {card}. {install_hint('gpu')}")
    return found


def _parsed(version: str) -> Version:
    return tuple(int(part) for part in version.split(".")[:2])


def _dotted(version: Version) -> str:
    return ".".join(map(str, version)) or "unknown"
