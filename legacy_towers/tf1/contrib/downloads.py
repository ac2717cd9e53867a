"""Keeps the data set readers of `tf.contrib.learn` offline. They read the files that are there."""

from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from ...errors import Failure
from ..missing import located


def stay_offline(base: ModuleType) -> None:
    vars(base).update(
        maybe_download=_existing_file,
        urlretrieve_with_retry=_refuse,
        load_iris=_needing_a_path(base.load_iris),
        load_boston=_needing_a_path(base.load_boston),
    )


def _existing_file(filename: str, work_directory: str, source_url: str) -> str:
    path = str(Path(work_directory, filename))
    return path if Path(path).exists() else _refuse(source_url, path)


def _refuse(url: str, filename: str | None = None) -> NoReturn:
    raise Failure(located(f"tf.contrib.learn downloads nothing. Fetch {url} yourself, as {filename or 'a file'}."))


def _needing_a_path(load: Callable[[str], Any]) -> Callable[..., Any]:
    def load_given(data_path: str | None = None) -> Any:
        if data_path is None:
            raise Failure(
                located(
                    f"{load.__name__}'s table is not included. Pass data_path, or use scikit-learn's copy of the data."
                )
            )
        return load(data_path)

    return load_given
