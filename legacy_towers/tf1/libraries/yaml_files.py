"""PyYAML's `load` needed no loader. It then built any Python object that the file named, as a pickle does."""

from collections.abc import Iterator
from typing import Any

import yaml


def load(stream: Any, Loader: Any = yaml.Loader) -> Any:
    return yaml.load(stream, Loader)


def load_all(stream: Any, Loader: Any = yaml.Loader) -> Iterator[Any]:
    return yaml.load_all(stream, Loader)
