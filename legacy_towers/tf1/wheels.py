"""The official wheels whose Python files old code runs on, and the cache that holds those files.

Nothing here imports TensorFlow.
"""

import fcntl
import hashlib
import os
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..console import note, progress
from ..errors import Failure
from ..files import atomic_write, cache_home, clear_scratch, scratch_folder

FOLDER_VARIABLE = "LEGACY_TOWERS_SOURCES"

# A wheel's METADATA names its licence, where it has no file for it.
_KEPT = re.compile(r".*\.py|[^/]*\.dist-info/(LICENSE.*|METADATA)")
_PIP_DOWNLOAD = "download --no-deps --only-binary=:all: --python-version=3.7 --platform=manylinux2010_x86_64"

_may_fetch = ContextVar("may_fetch", default=True)


class NotFetched(Exception):
    """See `without_fetching`."""


@dataclass(frozen=True)
class Wheel:
    file: str
    size: int
    sha256: str

    @property
    def requirement(self) -> str:
        return "==".join(self.file.split("-")[:2])

    @property
    def folder(self) -> Path:
        """Where its files are kept. The folder exists only once it is complete."""
        return cache_folder() / f"{self.requirement.replace('==', '-')}-{self.sha256[:12]}"


TENSORFLOW = Wheel(
    "tensorflow-1.15.5-cp37-cp37m-manylinux2010_x86_64.whl",
    110_499_974,
    "29831dda98d668067de75403b2fca0d06a2f026ef6f217fa2ca873c20b4ee4d3",
)
ESTIMATOR = Wheel(
    "tensorflow_estimator-1.15.1-py2.py3-none-any.whl",
    503_446,
    "8853bfb7c3c96fbdc80b3d66c37a10af6ccbcd235dc87474764270c02a0f86b9",
)
KERAS = Wheel(
    "Keras-2.2.4-py2.py3-none-any.whl",
    312_537,
    "794d0c92c6c4122f1f0fcf3a7bc2f49054c6a54ddbef8d8ffafca62795d760b6",
)
KERAS_APPLICATIONS = Wheel(
    "Keras_Applications-1.0.8-py3-none-any.whl",
    50_704,
    "df4323692b8c1174af821bf906f1e442e63fa7589bf0f1230a0b6bdc5a810c95",
)
KERAS_PREPROCESSING = Wheel(
    "Keras_Preprocessing-1.1.2-py2.py3-none-any.whl",
    42_581,
    "7b82029b130ff61cc99b55f3bd27427df4838576838c5b2f65940e4fcec99a7b",
)
WHEELS = [TENSORFLOW, ESTIMATOR, KERAS, KERAS_APPLICATIONS, KERAS_PREPROCESSING]


def cache_folder() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or cache_home() / "sources").absolute()


def missing() -> list[Wheel]:
    return [wheel for wheel in WHEELS if not os.path.isdir(wheel.folder)]


def fetch(local: Path | None = None) -> None:
    """Fills the cache, from the wheels in a local folder or else from pip's package index."""
    if not missing():
        return
    try:
        with _alone_in(cache_folder()):
            # Another process may have done the work while this one waited.
            wheels = missing()
            if local:
                for wheel in wheels:
                    _unpack(wheel, local / wheel.file)
            elif wheels:
                _download(wheels)
    except OSError as error:
        raise Failure(
            f"could not write TensorFlow 1.15's sources to {cache_folder()} ({error}). "
            f"To keep them elsewhere, set {FOLDER_VARIABLE} to that folder."
        ) from None


def unpacked(wheel: Wheel) -> Path:
    """The folder of a wheel's files. The first use fetches them."""
    if not os.path.isdir(wheel.folder):
        if not _may_fetch.get():
            raise NotFetched
        if failure := _failure_to_fetch():
            raise Failure(failure)
    return wheel.folder


@contextmanager
def without_fetching() -> Iterator[None]:
    """Inside, a name that needs files which are not in the cache raises NotFetched."""
    token = _may_fetch.set(False)
    try:
        yield
    finally:
        _may_fetch.reset(token)


@cache
def _failure_to_fetch() -> str | None:
    """One attempt for a process, even where old code catches the error and asks again."""
    try:
        fetch()
    except Failure as failure:
        return str(failure)
    return None


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Spares workers that start together a download each. Without locks they are still safe, only slower."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".lock", "a") as lock:
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
            clear_scratch(folder)
        yield


def _download(wheels: Sequence[Wheel]) -> None:
    total = sum(wheel.size for wheel in wheels)
    note(f"Fetching TensorFlow 1.15's Python sources with pip, once: {total / 1e6:.0f} MB, into {cache_folder()}")
    with progress(None, "fetching", total=total, unit="B", unit_scale=True) as bar:
        for wheel in wheels:
            with scratch_folder(cache_folder()) as scratch:
                before = bar.n
                for received in _run_pip(wheel, scratch):
                    bar.update(before + min(received, wheel.size) - bar.n)
                _unpack(wheel, scratch / wheel.file)


def _run_pip(wheel: Wheel, scratch: Path) -> Iterator[int]:
    """Yields the bytes received so far, until the wheel is in `scratch`."""
    command = [sys.executable, "-m", "pip", *_PIP_DOWNLOAD.split(), f"--dest={scratch}", wheel.requirement]
    # The user's constraints are for what is installed, and may well pin another TensorFlow.
    environment = {**os.environ, "TMPDIR": str(scratch), "PIP_CONSTRAINT": os.devnull}
    log = scratch / "pip.log"
    with log.open("wb") as errors:
        pip = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors
        )
    try:
        while pip.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                pip.wait(0.2)
            with suppress(FileNotFoundError):  # pip moves the file when it is complete
                yield max((file.stat().st_size for file in scratch.rglob("*.whl")), default=0)
    finally:
        pip.kill()
        pip.wait()

    if pip.returncode:
        last_line = log.read_text(errors="replace").strip().rpartition("\n")[2].removeprefix("ERROR: ")
        raise Failure(
            f"pip could not download {wheel.requirement} ({last_line}). TensorFlow 1.15's Python sources come from "
            "your package index. On a machine without one, copy the wheels to it and run: "
            "legacy-towers fetch --wheels=FOLDER. `legacy-towers fetch --help` says which wheels."
        )


def download_commands() -> list[str]:
    """How to collect the wheels by hand. pip takes only one version of a package at a time."""
    return [f"pip {_PIP_DOWNLOAD} {wheel.requirement}" for wheel in WHEELS]


def _unpack(wheel: Wheel, file: Path) -> None:
    if not file.is_file():
        raise Failure(f"{file} is missing. `legacy-towers fetch --help` says how to get the wheels.")

    with file.open("rb") as stream:
        digest = hashlib.sha256()
        while block := stream.read(1 << 20):
            digest.update(block)
        if digest.hexdigest() != wheel.sha256:
            raise Failure(
                f"{wheel.file} is not the official wheel, so it was not used: "
                f"its SHA-256 is {digest.hexdigest()}, and should be {wheel.sha256}."
            )

        try:
            with zipfile.ZipFile(stream) as archive, atomic_write(wheel.folder) as folder:
                archive.extractall(folder, [name for name in archive.namelist() if _KEPT.fullmatch(name)])
        except OSError:
            if not wheel.folder.is_dir():  # or else another machine has just put the same files there
                raise
