"""What Python 2 lays over the tables for Python 3."""

from dataclasses import replace

from ..views import OURS, OldModule, old, picked
from . import core, libraries

_LIBRARY = f"{OURS}.python2.library"
_BINARY = f"{OURS}.python2.binary"
_FILES = f"{OURS}.python2.files"
_PICKLES = f"{OURS}.python2.pickles"
_TENSORS = f"{OURS}.python2.tensors"
_STRING_FILE = f"{_FILES}:string_file"
_GFILE = f"{_TENSORS}:GFile"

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


def _changed(module: str, **names: str) -> dict[str, OldModule]:
    """A module as old code sees it on Python 3, but for some names."""
    entry = {**core.MODULES, **libraries.MODULES}.get(module) or OldModule((module,), constant=True)
    return {module: replace(entry, names={**entry.names, **names})}


MODULES = {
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
    **_changed("math", **picked(_LIBRARY, "floor ceil")),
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
    **_changed("base64", **picked(_BINARY, "b64encode urlsafe_b64encode")),
    **_changed("binascii", **picked(_BINARY, "crc32 hexlify")),
    **_changed(
        "csv", reader=f"{_FILES}:csv_reader", writer=f"{_FILES}:CsvWriter", **picked(_FILES, "DictReader DictWriter")
    ),
    **_changed("hashlib", **picked(_BINARY, "new md5 sha1 sha224 sha256 sha384 sha512")),
    **_changed("gzip", open=f"{_FILES}:gzip_open", **picked(_FILES, "GzipFile")),
    **_changed("io", open=f"{_FILES}:io_open", **picked(_BINARY, "BytesIO")),
    **_changed("pickle", **picked(_PICKLES, "Unpickler load loads")),
    **_changed("struct", **picked(_BINARY, "Struct pack pack_into unpack unpack_from")),
    **_changed("zlib", **picked(_BINARY, "adler32 compress crc32 decompress")),
    **_changed("numpy", divide=f"{_LIBRARY}:divide", load=f"{_PICKLES}:load_arrays", **picked(_BINARY, "frombuffer")),
    **_changed("tensorflow", **picked(_TENSORS, "py_func numpy_function")),
    **_changed("tensorflow.compat", as_bytes=f"{OURS}.python2.process:compat_as_bytes"),
    **_changed("tensorflow.gfile", GFile=_GFILE, FastGFile=_GFILE, Open=_GFILE),
    **_changed("tensorflow.io.gfile", GFile=_GFILE),
    **_changed("tensorflow.io", **picked(_TENSORS, "TFRecordWriter")),
    "tensorflow.python_io": old(f"{core.V1}:python_io", **picked(_TENSORS, "TFRecordWriter")),
    "tensorflow.train": old(f"{core.V1}:train", BytesList=f"{_TENSORS}:bytes_list"),
}
