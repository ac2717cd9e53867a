"""What Python 3.11 and 3.12 took from the standard library, so that old code runs alike on every Python."""

import configparser
import inspect
import random
from collections.abc import Iterable, Set
from typing import Any, NamedTuple


class ArgSpec(NamedTuple):
    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


def getargspec(func: Any) -> ArgSpec:
    spec = inspect.getfullargspec(func)
    return ArgSpec(spec.args, spec.varargs, spec.varkw, spec.defaults)


class ConfigParser(configparser.ConfigParser):
    def readfp(self, fp: Iterable[str], filename: str | None = None) -> None:
        self.read_file(fp, filename)


def randint(a: Any, b: Any) -> int:
    if type(a) is type(b) is int:
        return random.randint(a, b)
    return random.randint(_whole(a), _whole(b))


def randrange(start: Any, stop: Any = None, step: Any = 1) -> int:
    return random.randrange(_whole(start), _whole(stop), _whole(step))


def sample(population: Any, k: int, **options: Any) -> list[Any]:
    """A set, or a dict's keys, would do as a population."""
    return random.sample(tuple(population) if isinstance(population, Set) else population, k, **options)


def _whole(number: Any) -> Any:
    """A bound such as `width / 2` was accepted as long as it was whole."""
    return int(number) if number is not None and number == int(number) else number
