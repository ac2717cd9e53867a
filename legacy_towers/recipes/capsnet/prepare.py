"""Checking or downloading MNIST and Fashion-MNIST."""

import hashlib
import urllib.request
import zlib
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path

from ... import files
from ...console import progress, say
from ...errors import Failure, UsageError
from ...inputs.idx import find_idx, open_unzipped
from ...text import numbered_lines
from . import data
from .settings import Preparation

_CHUNK_BYTES = 1 << 20
_MD5_DIGITS = 32
_NAMES = (*data.file_names("train"), *data.file_names("t10k"))
_URLS = {
    "mnist": "https://ossci-datasets.s3.amazonaws.com/mnist",
    "fashion-mnist": "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
}
# Of the unzipped files, so that one sum serves however a copy is stored.
_MD5 = {
    "mnist": (
        "6bbc9ace898e44ae57da46a324031adb",
        "a25bea736e30d166cdddb491f175f624",
        "2646ac647ad5339dbf082846283269ea",
        "27ae3e4e09519cfbb04c329615203637",
    ),
    "fashion-mnist": (
        "f4a8712d7a061bf5bd6d2ca38dc4d50a",
        "9018921c3c673c538a1fc5bad174d6f9",
        "8181f5470baa50b63fa0f6fddb340f0a",
        "15d484375f8d13e6eb1aabb0c3f46965",
    ),
}


def prepare(flags: Preparation) -> None:
    folder = data.folder_of(flags.dataset)
    for name, expected in _checksums(flags, folder.name).items():
        if path := find_idx(folder, name):
            _verify(path, expected, str(path), "Move it away, and it will be downloaded again.")
            say(f"{path}: checksum right")
            continue

        site = flags.url or _URLS.get(folder.name)
        if not site:
            raise UsageError(f"{folder} has no {name}. Say where to download it with --url.")
        url = f"{site.rstrip('/')}/{name}.gz"
        path = folder / f"{name}.gz"
        with files.atomic_write(path) as temporary:
            with temporary.open("wb") as file:
                file.writelines(_download(url, path.name))
            _verify(temporary, expected, url, "Try again, or name another site with --url.")
        say(f"{path}: downloaded, checksum right")


def _checksums(flags: Preparation, dataset: str) -> dict[str, str]:
    if not flags.checksums:
        if dataset not in _MD5:
            raise UsageError(f"--dataset must be {' or '.join(_MD5)}, unless --checksums is given; not {dataset!r}.")
        return dict(zip(_NAMES, _MD5[dataset]))
    lines = [line.replace(".idx", "-idx") for _, line in numbered_lines(Path(flags.checksums))]
    sums = {name: line[:_MD5_DIGITS].lower() for line in lines for name in _NAMES if line.endswith(name)}
    if absent := [name for name in _NAMES if name not in sums]:
        raise Failure(f"{flags.checksums} has no line for {absent[0]}.")
    return {name: sums[name] for name in _NAMES}


def _download(url: str, label: str) -> Iterator[bytes]:
    """Only a failure to read is the site's; the caller reports one to write."""
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            size = int(response.headers.get("Content-Length", 0))
            with progress(None, label, total=size, unit="B", unit_scale=True) as bar:
                while chunk := response.read(_CHUNK_BYTES):
                    bar.update(len(chunk))
                    yield chunk
    except (OSError, HTTPException, ValueError) as error:
        raise Failure(f"could not download {url} ({error}). Name another site with --url.") from None


def _verify(path: Path, expected: str, source: str, advice: str) -> None:
    digest = hashlib.md5(usedforsecurity=False)
    try:
        with open_unzipped(path) as file:
            while chunk := file.read(_CHUNK_BYTES):
                digest.update(chunk)
    except (OSError, EOFError, zlib.error) as error:
        raise Failure(f"{source} is damaged ({error}). {advice}") from None
    if digest.hexdigest() != expected:
        raise Failure(f"{source} has the MD5 checksum {digest.hexdigest()}, not {expected}. {advice}")
