"""Tables of the modules that old code imports, and where their names are today."""

from functools import cache

from ..versions import LATEST, RELEASES, Version
from ..views import Views
from . import advice, contrib, core, keras, libraries, older, originals, python2

_PYTHON3 = {**originals.ROOTS, **core.MODULES, **contrib.MODULES, **keras.MODULES, **libraries.MODULES}
_PYTHON2 = {**_PYTHON3, **python2.MODULES}


@cache
def _views(for_python2: bool, version: Version) -> Views:
    table = older.as_of(version, _PYTHON2 if for_python2 else _PYTHON3)
    return _reporting(version, Views(table, advice.ADVICE, originals.is_served))


def _reporting(version: Version, views: Views) -> Views:
    """Old code chooses between spellings by TensorFlow's version."""
    vars(views.view("tensorflow")).update(__version__=RELEASES[version], VERSION=RELEASES[version])
    vars(views.view("tensorflow.version")).update(VERSION=RELEASES[version])
    return views


def views_for(python2: bool, version: Version = LATEST) -> Views:
    return _views(bool(python2), version)


@cache
def views_for_originals() -> Views:
    """What 1.15's own files see: each other, and elsewhere what old code sees."""
    shared = {name: module for name, module in _PYTHON3.items() if not originals.is_served(name)}
    return _reporting(LATEST, Views({**originals.ROOTS, **shared, **originals.MODULES}, {}, originals.is_served))
