"""Tables of the modules that old code imports, and where their names are today."""

from functools import cache

from ..views import Views
from . import advice, contrib, core, libraries

_PYTHON3 = {**core.MODULES, **contrib.MODULES, **libraries.MODULES}
_PYTHON2 = {**_PYTHON3, **libraries.PYTHON2_MODULES}


@cache
def _views(for_python2: bool) -> Views:
    return Views(_PYTHON2 if for_python2 else _PYTHON3, advice.ADVICE)


def views_for(python2: bool) -> Views:
    return _views(bool(python2))
