"""Which of the names that old code wants we offer. Nothing here runs the user's code."""

from types import ModuleType

from .._tf.originals import Absent
from .missing import MissingModule
from .views import Views


def first_missing(name: str, views: Views) -> str | None:
    """The shortest start of a dotted name, such as `tensorflow.contrib.crf.crf_decode`, that we lack."""
    path, *parts = name.split(".")
    found: object = views.view(path)
    for part in parts:
        # Only modules are checked: an attribute of a class or a value is not ours to offer.
        if not isinstance(found, ModuleType) or part.startswith("__"):
            break
        path = f"{path}.{part}"
        if path in views.table:
            found = views.view(path)
        elif hasattr(found, part):
            found = getattr(found, part)
        else:
            try:
                found = views.module(path)
            except MissingModule:
                return path
        if isinstance(found, type) and issubclass(found, Absent):
            return path
    return None
