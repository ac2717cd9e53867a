"""Other libraries and Python's own, as they were for old code."""

from ..views import OURS, OldModule, old, picked

_ARRAYS = f"{OURS}.libraries.arrays"
_OLD_NUMPY = f"{_ARRAYS}:OLD_NAMES"
_AUDIO = f"{OURS}.libraries.audio"
_NUMERICS = f"{OURS}.libraries.numerics"
_SCIENCE = f"{OURS}.libraries.science"
_SPLITS = f"{OURS}.libraries.splits"
_YAML = f"{OURS}.libraries.yaml_files"
_EVENTS = "tensorboard.backend.event_processing"
_IMAGES = f"{OURS}.libraries.images"
_STANDARD = f"{OURS}.libraries.standard"
_PICKLE = OldModule(same_as="pickle")


def _librosa(module: str) -> OldModule:
    """Today's module comes last, for the submodules that its own list of names leaves out."""
    return old(f"{_AUDIO}:{module.upper().replace('.', '_')}", rest=f"librosa.{module}")


_NUMPY_ALIASES = {
    **picked("builtins", "bool int float complex object str"),
    "long": "builtins:int",
    "unicode": "builtins:str",
    "math": "math",
    "alen": "builtins:len",
    "load": f"{_ARRAYS}:load",
    "typeDict": "numpy:sctypeDict",
    "warnings": "warnings",
    "product": f"{_OLD_NUMPY}.prod",
    "cumproduct": f"{_OLD_NUMPY}.cumprod",
    "alltrue": f"{_OLD_NUMPY}.all",
    "sometrue": f"{_OLD_NUMPY}.any",
    "round_": f"{_OLD_NUMPY}.round",
    "row_stack": f"{_OLD_NUMPY}.vstack",
    "mat": f"{_OLD_NUMPY}.asmatrix",
    "rank": f"{_OLD_NUMPY}.ndim",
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
    "exceptions.VisibleDeprecationWarning": "VisibleDeprecationWarning",
    "exceptions.ComplexWarning": "ComplexWarning",
    "exceptions.AxisError": "AxisError",
}
for _today, _old_names in _NUMPY_RENAMED.items():
    _NUMPY_ALIASES.update(dict.fromkeys(_old_names.split(), f"numpy:{_today}"))

# These would hide Python's own functions, or those of `math`.
_SHADOWING = "abs acos acosh asin asinh atan atan2 atanh concat long max min pow round unicode"
_NOT_STARRED = frozenset(_SHADOWING.split())
_NUMPY = OldModule((_OLD_NUMPY, "numpy"), _NUMPY_ALIASES, not_starred=_NOT_STARRED, constant=True)

# SciPy offered all of NumPy's names, with these few working on complex numbers.
_SCIPY_NAMES = {
    **_NUMPY_ALIASES,
    **picked("numpy:emath", "arccos arcsin arctanh log log10 log2 power sqrt"),
    **picked("numpy.random", "rand randn"),
}
_WINDOWS = """
    barthann bartlett blackman blackmanharris bohman boxcar chebwin cosine exponential flattop gaussian
    general_gaussian hamming hann kaiser nuttall parzen triang tukey
"""

MODULES = {
    "librosa": old(f"{_AUDIO}:TOP", "librosa"),
    **{f"librosa.{name}": _librosa(name) for name in ["core", "feature", "filters", "util"]},
    **{f"librosa.core.{name}": _librosa(f"core.{name}") for name in ["audio", "constantq", "pitch", "spectrum"]},
    **{f"librosa.feature.{name}": _librosa(f"feature.{name}") for name in ["inverse", "spectral", "utils"]},
    "librosa.effects": old(f"{_AUDIO}:EFFECTS", **picked(_AUDIO, "split trim")),
    "librosa.output": old(_AUDIO),
    "numba": old("numba", f"{OURS}.libraries.compiled"),
    "numpy": _NUMPY,
    "numpy.fft": old(
        "numpy.fft", **picked(_NUMERICS, "fft fft2 fftn ifft ifft2 ifftn rfft rfft2 rfftn irfft irfft2 irfftn")
    ),
    "numpy.lib": old("numpy.lib", _OLD_NUMPY),
    "numpy.linalg": OldModule(("numpy.linalg",), picked(_NUMERICS, "lstsq solve"), constant=True),
    **dict.fromkeys(["numpy.lib.arraypad", "numpy.lib.function_base", "numpy.lib.shape_base"], old(_OLD_NUMPY)),
    "scipy": OldModule(("scipy", _OLD_NUMPY, "numpy"), _SCIPY_NAMES, not_starred=_NOT_STARRED),
    "scipy.integrate": old(
        "scipy.integrate",
        simps=f"{_SCIENCE}:simps",
        trapz="scipy.integrate:trapezoid",
        cumtrapz="scipy.integrate:cumulative_trapezoid",
    ),
    "scipy.linalg": old(
        "scipy.linalg",
        pinv2="scipy.linalg:pinv",
        **picked("numpy", "kron tri tril triu"),
        **picked(_SCIENCE, "eigh sqrtm"),
    ),
    "scipy.misc": old(_IMAGES, **picked("scipy.special", "comb factorial factorial2 factorialk logsumexp")),
    "scipy.ndimage": old("scipy.ndimage", imread=f"{_IMAGES}:imread"),
    "scipy.signal": old(
        "scipy.signal", hanning="scipy.signal.windows:hann", **picked("scipy.signal.windows", _WINDOWS)
    ),
    "scipy.sparse.linalg.eigen": old("scipy.sparse.linalg"),
    "scipy.sparse.linalg.eigen.arpack": old("scipy.sparse.linalg"),
    "scipy.stats": old("scipy.stats", **picked(_SCIENCE, "binom_test itemfreq mode")),
    "sklearn.cross_validation": old(
        _SPLITS, **picked("sklearn.model_selection", "cross_val_predict cross_val_score train_test_split")
    ),
    "sklearn.datasets.samples_generator": old("sklearn.datasets"),
    "sklearn.externals.joblib": old("joblib"),
    "sklearn.externals.six": old("six"),
    "sklearn.externals.six.moves": OldModule(same_as="six.moves"),
    "sklearn.grid_search": old(
        **picked("sklearn.model_selection", "GridSearchCV ParameterGrid ParameterSampler RandomizedSearchCV")
    ),
    "sklearn.learning_curve": old(**picked("sklearn.model_selection", "learning_curve validation_curve")),
    "sklearn.metrics": old("sklearn.metrics", calinski_harabaz_score="sklearn.metrics:calinski_harabasz_score"),
    "sklearn.utils.linear_assignment_": old(linear_assignment=f"{_SCIENCE}:linear_assignment"),
    "tensorboard.summary": old("tensorboard.summary.v1", "tensorboard.summary"),
    "tensorflow.contrib.tensorboard.plugins.projector": old("tensorboard.plugins.projector"),
    "tensorflow.python.summary.event_accumulator": old(f"{_EVENTS}.event_accumulator"),
    "tensorflow.python.summary.event_multiplexer": old(f"{_EVENTS}.event_multiplexer"),
    "tensorflow.tensorboard": old("tensorboard"),
    "yaml": old("yaml", **picked(_YAML, "load load_all")),
    "PIL.Image": old(
        "PIL.Image", ANTIALIAS="PIL.Image:LANCZOS", LINEAR="PIL.Image:BILINEAR", CUBIC="PIL.Image:BICUBIC"
    ),
    "PIL.ImageFont": old("PIL.ImageFont", load_default="PIL.ImageFont:load_default_imagefont"),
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
    "imp": old(reload="importlib:reload", new_module="types:ModuleType"),
}
