"""Which Python and which TensorFlow some old code was written for. The user says so: we never guess."""

import re
from types import FrameType
from typing import NamedTuple

from ..errors import OLD_CODE, UsageError, old_code_frame

Version = tuple[int, int]

# The last release of each version, which is what old code finds in `tf.__version__`.
_RELEASES = "0.11.0 0.12.1 1.0.1 1.1.0 1.2.1 1.3.0 1.4.1 1.5.1 1.6.0 1.7.1 1.8.0 1.9.0 1.10.1 1.11.0 1.12.3 1.13.2"
_RELEASES += " 1.14.0 1.15.5"
_NUMBER = re.compile(r"[rv]?(\d{1,3})\.(\d{1,3})(\.\d+)?(-?rc\d+)?")


def _first_two_numbers(text: str) -> Version | None:
    match = _NUMBER.fullmatch(text.strip())
    return (int(match[1]), int(match[2])) if match else None


RELEASES = {_first_two_numbers(release): release for release in _RELEASES.split()}
LATEST = (1, 15)


class Dialect(NamedTuple):
    python2: bool = False
    tensorflow: Version = LATEST


def parse_version(text: str) -> Version:
    """Takes a version as READMEs write it, such as `0.12`, `1.4.1` or `r1.2`."""
    if not isinstance(text, str):
        raise UsageError(f'give the version of TensorFlow as text, such as "1.10". The number {text!r} is ambiguous.')

    version = _first_two_numbers(text)
    if version and version in RELEASES:
        return version
    advice = " Most code for earlier versions runs as 0.11." if version and version < (0, 11) else ""
    raise UsageError(f"the version of TensorFlow must be 0.11, 0.12 or one from 1.0 to 1.15, not {text!r}.{advice}")


def callers_version() -> Version:
    """The version of the innermost old code that is now running in this thread."""
    return _version_of(old_code_frame())


def is_before_1(frame: FrameType | None) -> bool:
    """Whether a frame runs code from before 1.0, or does Python 2's division for such code."""
    while frame and frame.f_globals.get("__name__") == f"{__package__}.python2.semantics":
        frame = frame.f_back
    return _version_of(frame) < (1, 0)


def _version_of(frame: FrameType | None) -> Version:
    return frame.f_builtins.get(OLD_CODE, Dialect()).tensorflow if frame else LATEST


def pass_version(version: str) -> str:
    return (
        f"If the code is for TensorFlow {version} or earlier, pass --tensorflow={version} to `legacy-towers run` "
        f'before the script\'s name, or tensorflow="{version}" to `tf1_imports`.'
    )
