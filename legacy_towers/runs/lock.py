"""One trainer at a time in a folder."""

import errno
import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import files
from .._tf import patches
from ..console import warn
from ..errors import Failure
from . import names

# As Lustre answers without its flock option, and NFS without a lock daemon.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder if need be. The system drops the lock when the process ends, however it ends."""
    with files.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        file = names.lock(folder).open("a")
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure(f"another trainer is using {folder}. Stop it, or choose another folder.") from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            warn(f"the file system of {folder} has no locks, so nothing stops a second trainer from using it.")
        # A process that a hook forks would share the lock, and keep it if it outlived the run.
        patches.FORK_HOOKS(after_in_child=file.close)
        yield
