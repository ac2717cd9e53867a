"""NumPy, SciPy, Pillow and the standard library, as they were for old code of either Python."""

from ..views import OURS, OldModule, old, picked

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
