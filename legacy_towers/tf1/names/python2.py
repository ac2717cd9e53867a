"""Python 2's standard library."""

from collections.abc import Mapping

from ..views import OURS, OldModule, old, picked
from .core import V1

_LIBRARY = f"{OURS}.python2.library"
_STRING_FILE = f"{OURS}.python2.strings:string_file"

_RENAMED = {
    "__builtin__": "builtins",
    "BaseHTTPServer": "http.server",
    "copy_reg": "copyreg",
    "HTMLParser": "html.parser",
    "httplib": "http.client",
    "Queue": "queue",
    "SocketServer": "socketserver",
    "thread": "_thread",
    "Tkinter": "tkinter",
    "urlparse": "urllib.parse",
}


def modules(python3: Mapping[str, OldModule]) -> dict[str, OldModule]:
    """What Python 2 lays over the table for Python 3."""
    numpy = python3["numpy"]
    return {
        **{name: old(today) for name, today in _RENAMED.items()},
        "ConfigParser": OldModule(same_as="configparser"),
        "cPickle": OldModule(same_as="pickle"),
        "StringIO": old(StringIO=_STRING_FILE),
        "cStringIO": old(StringIO=_STRING_FILE),
        "commands": old(getoutput="subprocess:getoutput"),
        "sets": old(Set="builtins:set", ImmutableSet="builtins:frozenset"),
        "UserDict": old(UserDict="collections:UserDict"),
        "urllib": old("urllib", "urllib.request", "urllib.parse"),
        "urllib2": old("urllib.request", "urllib.error", "urllib.parse"),
        "itertools": old(
            "itertools",
            izip="builtins:zip",
            imap=f"{_LIBRARY}:imap",
            ifilter="builtins:filter",
            ifilterfalse="itertools:filterfalse",
            izip_longest="itertools:zip_longest",
        ),
        "math": old("math", **picked(_LIBRARY, "floor ceil")),
        "operator": old("operator", div=f"{OURS}.python2.semantics:divide"),
        "os": old("os", getcwdu="os:getcwd"),
        "string": old(
            "string",
            lowercase="string:ascii_lowercase",
            uppercase="string:ascii_uppercase",
            letters="string:ascii_letters",
            atoi="builtins:int",
            atof="builtins:float",
            join=f"{_LIBRARY}:join",
            **picked("builtins:str", "maketrans split strip lower upper replace find zfill"),
        ),
        "sys": old("sys", maxint="sys:maxsize", setdefaultencoding=f"{_LIBRARY}:setdefaultencoding"),
        "numpy": old(*numpy.sources, **numpy.names, divide=f"{_LIBRARY}:divide"),
        "tensorflow.train": old(f"{V1}:train", BytesList=f"{_LIBRARY}:bytes_list"),
    }
