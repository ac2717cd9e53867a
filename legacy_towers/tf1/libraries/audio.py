"""librosa as it was until 0.7. It has since made most arguments keyword-only, and changed how it pads a signal."""

import inspect
from collections.abc import Callable
from functools import cache, partial, update_wrapper
from importlib import import_module
from types import ModuleType
from typing import Any

import librosa
import numpy as np

__all__ = ["write_wav"]

# By function, the defaults that have changed, beyond the padding of those that name it.
_OLD_DEFAULTS: dict[str, dict[str, Any]] = {
    "stft": {"dtype": np.complex64},
    "istft": {"dtype": np.float32},
    "griffinlim": {"dtype": np.float32},
    "mfcc": {"pad_mode": "reflect"},
}
# Functions whose arguments have changed places, with those that may still be given by position.
_OLD_ORDERS = {
    "istft": "stft_matrix hop_length win_length window center dtype length",
    "griffinlim": "S n_iter hop_length win_length window center dtype length pad_mode momentum init random_state",
    "chroma": "sr n_fft n_chroma tuning",
    "constant_q": "sr fmin n_bins bins_per_octave",
    "constant_q_lengths": "sr fmin n_bins bins_per_octave",
}
_MEL_FILTERS = ("mel", "melspectrogram")
# librosa 1.0 gives these the type of the samples.
_ALWAYS_FLOAT64 = ("spectral_centroid", "spectral_bandwidth", "spectral_rolloff", "spectral_contrast", "poly_features")


class _OldModule:
    """One of librosa's modules, whose functions take their arguments as they did."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module
        self.__all__ = [name for name in dir(module) if not name.startswith("_")]

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._module, name)
        return _old_function(found) if inspect.isfunction(found) else found


@cache
def _old_function(function: Callable[..., Any]) -> Callable[..., Any]:
    parameters = inspect.signature(function).parameters
    order = [name for name, parameter in parameters.items() if parameter.kind is not parameter.VAR_KEYWORD]
    if function.__name__ in _OLD_ORDERS:
        order = _OLD_ORDERS[function.__name__].split()

    defaults = dict(_OLD_DEFAULTS.get(function.__name__, {}))
    if "pad_mode" in parameters:
        defaults["pad_mode"] = "reflect"

    # A partial can be pickled, for a pool of processes.
    return update_wrapper(partial(_call, function, order, defaults), function)


def _call(function: Any, order: list[str], defaults: dict[str, Any], /, *arguments: Any, **options: Any) -> Any:
    if len(arguments) > len(order):
        raise TypeError(f"{function.__name__}() takes at most {len(order)} positional arguments.")
    given = dict(**dict(zip(order, arguments)), **options)

    if function.__name__ in _MEL_FILTERS and given.get("norm") == 1:
        given["norm"] = "slaney"  # 1 now makes each filter sum to one
    result = function(**{**defaults, **given})
    return result.astype(np.float64) if function.__name__ in _ALWAYS_FLOAT64 else result


def split(y: Any, top_db: float = 60, ref: Any = np.max, frame_length: int = 2048, hop_length: int = 512) -> Any:
    """The start and end of each stretch of sound. Today's has no argument for the padding."""
    level = librosa.feature.rms(
        y=librosa.to_mono(y), frame_length=frame_length, hop_length=hop_length, pad_mode="reflect"
    )
    is_loud = librosa.power_to_db(level[0] ** 2, ref=ref, top_db=None) > -top_db
    changes = np.flatnonzero(np.diff(is_loud, prepend=False, append=False))
    return np.minimum(changes * hop_length, y.shape[-1]).reshape(-1, 2)


def trim(y: Any, top_db: float = 60, ref: Any = np.max, frame_length: int = 2048, hop_length: int = 512) -> Any:
    sounds = split(y, top_db, ref, frame_length, hop_length)
    start, end = sounds.ravel()[[0, -1]] if len(sounds) else (0, 0)
    return y[..., start:end], np.array([start, end])


def write_wav(path: Any, y: Any, sr: int, norm: bool = False) -> None:
    """Samples keep their type. Stereo comes with its channels first."""
    from scipy.io import wavfile

    if norm and y.dtype.kind == "f":
        y = librosa.util.normalize(y, axis=None)
    is_stereo = y.ndim == 2 and len(y) == 2
    wavfile.write(path, sr, y.T if is_stereo else y)


def __getattr__(name: str) -> _OldModule:
    """`TOP` stands for librosa itself, and `CORE_AUDIO` for `librosa.core.audio`. Each is slow to import."""
    if not name.isupper():
        raise AttributeError(name)
    globals()[name] = _OldModule(
        librosa if name == "TOP" else import_module(f"librosa.{name.lower().replace('_', '.')}")
    )
    return globals()[name]
