"""NumPy, SciPy, Pillow and the standard library, as they were for old code, and what Python 2 adds to them."""

from ..views import OURS, OldModule, old, picked
from .core import V1

_IMAGES = f"{OURS}.libraries.images"
_STANDARD = f"{OURS}.libraries.standard"
_PICKLE = OldModule(same_as="pickle")

_NUMPY_ALIASES = {
    **picked("builtins", "bool int float complex object str"),
    "long": "builtins:int",
    "unicode": "builtins:str",
    "math": "math",
}
_NUMPY_RENAMED = {
    "float64": "float_",
    "complex128": "complex_ cfloat",
    "longdouble": "longfloat",
    "bytes_": "string_",
    "str_": "unicode_",
    "bool_": "bool8",
    "intp": "int0",
    "uintp": "uint0",
    "nan": "NaN NAN",
    "inf": "Inf Infinity infty PINF",
    "prod": "product",
    "cumprod": "cumproduct",
    "all": "alltrue",
    "any": "sometrue",
    "round": "round_",
    "vstack": "row_stack",
    "asmatrix": "mat",
    "ndim": "rank",
    "exceptions.VisibleDeprecationWarning": "VisibleDeprecationWarning",
    "exceptions.ComplexWarning": "ComplexWarning",
    "exceptions.AxisError": "AxisError",
}
for _today, _old_names in _NUMPY_RENAMED.items():
    _NUMPY_ALIASES.update(dict.fromkeys(_old_names.split(), f"numpy:{_today}"))

MODULES = {
    "numpy": old(f"{OURS}.libraries.arrays", "numpy", **_NUMPY_ALIASES),
    "numpy.lib": old("numpy.lib", pad="numpy:pad"),
    "scipy.misc": old(_IMAGES, **picked("scipy.special", "comb factorial logsumexp")),
    "scipy.ndimage": old("scipy.ndimage", imread=f"{_IMAGES}:imread"),
    "PIL.Image": old(
        "PIL.Image", ANTIALIAS="PIL.Image:LANCZOS", LINEAR="PIL.Image:BILINEAR", CUBIC="PIL.Image:BICUBIC"
    ),
    "pickle": old(f"{OURS}.libraries.pickles", "pickle"),
    "_pickle": _PICKLE,
    "six.moves": old("six:moves"),
    "six.moves.cPickle": _PICKLE,
    "shutil": old("shutil", rmtree=f"{OURS}.deletion:rmtree"),
    "collections": old("collections", "collections.abc"),
    "configparser": old(
        "configparser", ConfigParser=f"{_STANDARD}:ConfigParser", SafeConfigParser=f"{_STANDARD}:ConfigParser"
    ),
    "inspect": old("inspect", **picked(_STANDARD, "ArgSpec getargspec")),
    "random": old("random", **picked(_STANDARD, "randint randrange sample")),
    "time": old("time", clock="time:process_time"),
    "fractions": old("fractions", gcd="math:gcd"),
    # The importer adds the functions that import.
    "importlib": old("importlib"),
    "importlib.util": old("importlib.util"),
    "imp": old(reload="importlib:reload"),
}

_LIBRARY = f"{OURS}.python2.library"
_STRING_FILE = f"{OURS}.python2.strings:string_file"

_PYTHON2_RENAMED = {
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


# What Python 2 lays over the tables for Python 3.
PYTHON2_MODULES = {
    **{name: old(today) for name, today in _PYTHON2_RENAMED.items()},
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
    "numpy": old(*MODULES["numpy"].sources, **MODULES["numpy"].names, divide=f"{_LIBRARY}:divide"),
    "tensorflow.train": old(f"{V1}:train", BytesList=f"{_LIBRARY}:bytes_list"),
}
