"""The one list of what we change for a whole process: in TensorFlow, in other libraries and in the environment.

Each change is made through its entry here, and tests refuse any that is not. Importing this changes nothing, and does
not import TensorFlow. A target is written `module:attribute`.
"""

import ctypes
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import Flag, auto
from pkgutil import resolve_name
from typing import Any


class By(Flag):
    """Who applies a patch."""

    COMMANDS = auto()  # every command that needs TensorFlow, and `run_script`
    MODELS = auto()  # whatever builds or opens a net: a TowerTrainer, `load`, and the commands that do
    OLD_CODE = auto()  # `tf1_imports`, and so `run` and --model_code too
    RUN = auto()
    TRAINING = auto()
    WORKERS = auto()  # training on several machines


class Patch:
    def __init__(self, by: By, *targets: str) -> None:
        self.by = by
        self.targets = targets
        ALL.append(self)

    def __repr__(self) -> str:
        return ", ".join(self.targets)


ALL: list[Patch] = []
# Those that this process has applied, whether or not it has undone them.
APPLIED: set[Patch] = set()

# Given what a library has under a name, returns what is to stand there instead.
Replace = Callable[[Any], Any]


class Attributes(Patch):
    """Replaces attributes of modules or classes. `module:*` means all of a module's public names.

    One that no longer exists raises AttributeError, where an assignment would have succeeded and done nothing.
    """

    def apply(self, replace: Replace) -> None:
        """For the rest of the process. A second call does nothing."""
        if self not in APPLIED:
            self._replace(replace, ExitStack())

    @contextmanager
    def applied(self, replace: Replace) -> Iterator[None]:
        with ExitStack() as undo:
            self._replace(replace, undo)
            yield

    def is_imported(self) -> bool:
        return self.modules() <= sys.modules.keys()

    def modules(self) -> set[str]:
        return {target.partition(":")[0] for target in self.targets}

    def places(self) -> Iterator[tuple[object, str]]:
        """Each target as its module or class, and its name there."""
        for target in self.targets:
            module, _, path = target.partition(":")
            parents, _, name = path.rpartition(".")
            holder = resolve_name(f"{module}:{parents}")
            yield from ((holder, each) for each in (holder.__all__ if name == "*" else [name]))

    def _replace(self, replace: Replace, undo: ExitStack) -> None:
        for holder, name in self.places():
            original = getattr(holder, name)
            setattr(holder, name, replace(original))
            undo.callback(setattr, holder, name, original)
        APPLIED.add(self)


class Additions(Attributes):
    """Gives classes attributes that they no longer have, for the rest of the process."""

    def add(self, *values: Any) -> None:
        for (holder, name), value in zip(self.places(), values, strict=True):
            setattr(holder, name, value)
        APPLIED.add(self)


class Setting(Patch):
    """A library's own function for changing a process-wide setting."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        APPLIED.add(self)
        return resolve_name(self.targets[0])(*arguments, **options)

    def exists(self) -> bool:
        """For a function that only some versions of its library have."""
        module, _, name = self.targets[0].partition(":")
        return hasattr(resolve_name(module), name)


class Variable(Patch):
    """An environment variable, which the processes that we start inherit too."""

    def set(self, value: str) -> None:
        APPLIED.add(self)
        os.environ[self.targets[0]] = value

    def set_default(self, value: str) -> str:
        """Keeps the user's own value. Returns the one in force."""
        APPLIED.add(self)
        return os.environ.setdefault(self.targets[0], value)

    @contextmanager
    def defaulting_to(self, value: str) -> Iterator[None]:
        with ExitStack() as undo:
            if self.targets[0] not in os.environ:
                self.set(value)
                undo.callback(os.environ.pop, self.targets[0])
            yield


tensorflow_logger = logging.getLogger("tensorflow")


def mallopt(parameter: int, value: int) -> None:
    ctypes.CDLL(None).mallopt(parameter, value)


_V1 = "tensorflow.compat.v1"
_PRIVATE = "tensorflow.python"
_FILES = f"{_PRIVATE}.lib.io._pywrap_file_io"
_WRITERS = f"{_PRIVATE}.summary.writer"
_SESSION = f"{_PRIVATE}.client.session:BaseSession"
_IPYTHON = "IPython.core.interactiveshell:InteractiveShell"

# TensorFlow imports these ahead of need, and goes on if it cannot. Commands hold them back until its import is over.
EARLY_KERAS_IMPORTS = {"keras.src.optimizers", "tf_keras.src.optimizers"}

# Starting TensorFlow quickly and quietly.
ALLOCATOR = Setting(By.COMMANDS, f"{__name__}:mallopt")
GARBAGE_THRESHOLD = Setting(By.COMMANDS, "gc:set_threshold")
GARBAGE_FREEZE = Setting(By.COMMANDS, "gc:freeze")
ONEDNN = Variable(By.COMMANDS, "TF_ENABLE_ONEDNN_OPTS")
CPP_LOG_LEVEL = Variable(By.COMMANDS, "TF_CPP_MIN_LOG_LEVEL")
LATE_CPP_LOG_LEVEL = Setting(By.COMMANDS | By.MODELS, "legacy_towers._tf.cpp_logging:exchange_level")
LOG_LEVEL = Setting(By.COMMANDS | By.MODELS | By.RUN, f"{__name__}:tensorflow_logger.setLevel")
WARNING_FILTER = Setting(By.COMMANDS | By.MODELS | By.OLD_CODE, "warnings:filterwarnings")
# Whatever opens the GPUs first decides this for the process, so a Session's `allow_growth` may come too late.
GPU_MEMORY_GROWTH = Variable(By.COMMANDS | By.MODELS, "TF_FORCE_GPU_ALLOW_GROWTH")

# Building a net from slim and `tf.layers`.
SLIM_MODULES = Attributes(
    By.MODELS | By.OLD_CODE,
    "tf_slim.data.tfexample_decoder:array_ops",
    "tf_slim.data.tfexample_decoder:control_flow_ops",
    "tf_slim.layers.layers:array_ops",
    "tf_slim.layers.layers:normalization_layers",
    "tf_slim.layers.layers:ops",
    "tf_slim.layers.optimizers:ops",
    "tf_slim.layers.rev_block_lib:framework_ops",
    "tf_slim.layers.utils:control_flow_ops",
    "tf_slim.layers.utils:ops",
    "tf_slim.learning:ops",
    "tf_slim.metrics.histogram_ops:control_flow_ops",
    "tf_slim.metrics.metric_ops:array_ops",
    "tf_slim.metrics.metric_ops:control_flow_ops",
    "tf_slim.ops.variables:variable_scope",
    "tf_slim.training.training:ops",
)
SLIM_METRIC_LEARNING = Attributes(By.OLD_CODE, "tf_slim.losses.metric_learning:control_flow_ops")
LEGACY_KERAS = Variable(By.MODELS, "TF_USE_LEGACY_KERAS")
LAYER_PENALTIES = Attributes(By.MODELS, f"{_PRIVATE}.keras.legacy_tf_layers.base:Layer._handle_weight_regularization")
KERAS_PENALTIES = Attributes(By.MODELS, "tf_keras.src.legacy_tf_layers.base:Layer._handle_weight_regularization")
ORIGINAL_PENALTIES = Attributes(
    By.MODELS, f"legacy_towers.tf1.original.{_PRIVATE}.layers.base:Layer._handle_weight_regularization"
)

# Which ops Grappler may lower to 16 bits, besides products and convolutions.
_LOWERING = "TF_AUTO_MIXED_PRECISION_GRAPH_REWRITE"
LOWERED_ARITHMETIC = Variable(By.TRAINING | By.RUN, f"{_LOWERING}_INFERLIST_REMOVE")
LOWERED_FOLLOWERS = Variable(By.TRAINING | By.RUN, f"{_LOWERING}_INFERLIST_ADD")
LOWERED_MOVES = Variable(By.TRAINING | By.RUN, f"{_LOWERING}_CLEARLIST_REMOVE")

# Giving the same results every time.
TENSOR_FLOAT_32 = Setting(By.MODELS, f"{_V1}:config.experimental.enable_tensor_float_32_execution")
DETERMINISM = Setting(By.MODELS, f"{_PRIVATE}.framework.config:enable_op_determinism")
UNSEEDED_RANDOM_OPS = Attributes(
    By.MODELS, f"{_PRIVATE}.framework.random_seed:config", f"{_PRIVATE}.ops.image_ops_impl:config"
)
PYTHON_RANDOM = Attributes(By.MODELS, "random:*")
NUMPY_RANDOM = Attributes(By.MODELS, "numpy.random:*")

# Stopping in good order, and sharing a machine or a network with other workers.
SIGNAL_HANDLER = Setting(By.TRAINING | By.RUN, "signal:signal")
FORK_HOOKS = Setting(By.TRAINING, "os:register_at_fork")
VISIBLE_GPUS = Setting(By.WORKERS, f"{_V1}:config.set_visible_devices")
PROXY_EXEMPTIONS = Variable(By.WORKERS, "no_grpc_proxy")

# TensorFlow 1's tensor shapes.
V1_SHAPES = Setting(By.OLD_CODE, f"{_V1}:disable_v2_tensorshape")
WHOLE_FLOAT_SIZES = Attributes(By.OLD_CODE, f"{_V1}:Dimension.__init__")
OUTDATED_SHAPES = Attributes(By.OLD_CODE, f"{_PRIVATE}.framework.importer:_import_graph_def_internal")


def _operators(*names: str) -> list[str]:
    return [f"{_V1}:{kind}.__{name}__" for kind in ("Tensor", "Variable") for name in names]


# Code from before TensorFlow 1.0.
REMAINDERS = Attributes(By.OLD_CODE, *_operators("mod"))
REFLECTED_REMAINDERS = Attributes(By.OLD_CODE, *_operators("rmod"))
QUOTIENTS = Attributes(By.OLD_CODE, *_operators("div", "floordiv"))
REFLECTED_QUOTIENTS = Attributes(By.OLD_CODE, *_operators("rdiv", "rfloordiv"))
REPEATED_ROWS = Attributes(
    By.OLD_CODE,
    f"{_V1}:train.Optimizer._apply_sparse_duplicate_indices",
    f"{_V1}:train.Optimizer._resource_apply_sparse_duplicate_indices",
)
SLOT_CREATION = Attributes(By.OLD_CODE, f"{_PRIVATE}.training.slot_creator:_create_slot_var")
TENSOR_ARRAY_METHODS = Additions(By.OLD_CODE, f"{_V1}:TensorArray.pack", f"{_V1}:TensorArray.unpack")
SPARSE_SHAPE = Attributes(By.OLD_CODE, f"{_V1}:SparseTensor.shape")
SPARSE_VALUE_SHAPE = Additions(By.OLD_CODE, f"{_V1}:SparseTensorValue.shape")
SPARSE_CONSTRUCTORS = Attributes(By.OLD_CODE, f"{_V1}:SparseTensor.__init__", f"{_V1}:SparseTensorValue.__new__")

# Loading TensorFlow 1.15's own Python files.
IMPORT_FINDER = Setting(By.OLD_CODE, "sys:meta_path.insert")
AUTOGRAPH_RULES = Attributes(By.OLD_CODE, f"{_PRIVATE}.autograph.core.config:CONVERSION_RULES")
SAVER_RESTORE = Attributes(By.OLD_CODE, f"{_V1}:train.Saver.restore")
TF_KERAS_CALLS = Attributes(
    By.OLD_CODE, "tf_keras.src.engine.base_layer:Layer.__call__", "tf_keras.src.engine.base_layer_v1:Layer.__call__"
)
KERAS_CONTROL_FLOW = Attributes(By.OLD_CODE, f"{_PRIVATE}.ops.control_flow_util_v2:_is_building_keras_layer")
HDF5_ATTRIBUTES = Attributes(By.OLD_CODE, "h5py:AttributeManager.__getitem__")

# The rest of TensorFlow 1's behaviour, without the notices that it is deprecated.
V1_BEHAVIOUR = Setting(By.RUN, f"{_V1}:disable_v2_behavior")
INITIALIZED_VALUE = Attributes(By.RUN, f"{_PRIVATE}.ops.resource_variable_ops:BaseResourceVariable.initialized_value")
DEPRECATED_FUNCTIONS = Attributes(By.RUN, f"{_PRIVATE}.util.deprecation:_PRINT_DEPRECATION_WARNINGS")
DEPRECATED_NAMES = Attributes(By.RUN, f"{_PRIVATE}.util.module_wrapper:_PER_MODULE_WARNING_LIMIT")
LOG_FILTER = Setting(By.RUN, f"{__name__}:tensorflow_logger.addFilter")

# NumPy 1's arithmetic and printing, in every thread. A port gets them only if its user asks.
NUMPY_RULES = Setting(By.RUN, "numpy:_set_promotion_state")
NUMPY_PRINTING = Setting(By.RUN, "numpy:set_printoptions")
NUMPY_RULES_INHERITED = Variable(By.RUN, "NPY_PROMOTION_STATE")
NUMPY_THREADS = Attributes(By.RUN, "threading:Thread._bootstrap_inner")
NUMPY_PY_FUNCS = Attributes(By.RUN, f"{_PRIVATE}.ops.script_ops:FuncRegistry.__call__")
NUMPY_RAW_THREADS = Attributes(By.RUN, "_thread:start_new_thread")

# Sessions that run a copy of their graph, on the devices that exist and with faster kernels.
SESSION_OPENING = Attributes(By.RUN, f"{_SESSION}.__init__")
SESSION_EXTENDING = Attributes(By.RUN, f"{_SESSION}._extend_graph")

# Python 2's strings, and the order of its sets.
TEXT_AS_BYTES = Attributes(By.OLD_CODE, f"{_PRIVATE}.util.compat:as_bytes")
PRINTED_BYTES = Setting(By.OLD_CODE, "sys:stdout.reconfigure")
FED_STRINGS = Attributes(By.OLD_CODE, f"{_SESSION}._call_tf_sessionrun", f"{_SESSION}._call_tf_sessionprun")
RETURNED_STRINGS = Attributes(By.OLD_CODE, f"{_PRIVATE}.ops.script_ops:FuncRegistry._convert")
EAGER_STRINGS = Attributes(By.OLD_CODE, f"{_PRIVATE}.framework.constant_op:convert_to_eager_tensor")
FETCHED_STRINGS = Attributes(By.RUN, *FED_STRINGS.targets)
HASH_SEED = Variable(By.RUN, "PYTHONHASHSEED")

# Passing `run` on to the processes that a job starts.
PATH = Variable(By.RUN, "PATH")
PYTHON_PATH = Variable(By.RUN, "PYTHONPATH")
JOB_START = Variable(By.RUN, "LEGACY_TOWERS_JOB_START")
EXECUTABLE = Attributes(By.RUN, "sys:executable")
SPAWNED_EXECUTABLE = Setting(By.RUN, "multiprocessing.spawn:set_executable")

# Programs that compile the user's code themselves, and do not import it.
RUNPY_READING = Attributes(By.RUN, "runpy:_get_code_from_file")
RUNPY_RUNNING = Attributes(By.RUN, "runpy:_run_code")
PYTEST_MODULES = Attributes(By.RUN, "_pytest.assertion.rewrite:AssertionRewritingHook.exec_module")
IPYTHON_PARSING = Attributes(By.RUN, "IPython.core.compilerop:CachingCompiler.ast_parse")
IPYTHON_COMPILING = Attributes(By.RUN, "IPython.core.compilerop:CachingCompiler.__call__")
IPYTHON_CELLS = Attributes(By.RUN, f"{_IPYTHON}.run_code")
IPYTHON_FILES = Attributes(By.RUN, f"{_IPYTHON}.safe_execfile")
IPYTHON_ERRORS = Attributes(By.RUN, f"{_IPYTHON}.showtraceback")
CLOUDPICKLE = Attributes(By.RUN, "cloudpickle.cloudpickle:Pickler.reducer_override")
# Before version 1.6, joblib had a copy of its own.
JOBLIB_CLOUDPICKLE = Attributes(By.RUN, "joblib.externals.cloudpickle.cloudpickle:Pickler.reducer_override")

# Running a notebook in its own folder, and without windows.
WORKING_FOLDER = Setting(By.RUN, "os:chdir")
PLOT_BACKEND = Variable(By.RUN, "MPLBACKEND")

# Setting deleted folders aside, and leaving them out of listings.
MKDIR = Attributes(By.RUN, "os:mkdir")
LISTDIR = Attributes(By.RUN, "os:listdir")
GFILE_LIST = Attributes(By.RUN, f"{_FILES}:GetChildren")
SCANDIR = Attributes(By.RUN, "os:scandir")
GFILE_GLOB = Attributes(By.RUN, f"{_FILES}:GetMatchingFiles")
GFILE_DELETE = Attributes(By.RUN, f"{_FILES}:DeleteRecursively")

# `run --verify`: stopping a script before it trains, and sending its checkpoints and summaries to a scratch folder.
SESSION_RUNS = Attributes(By.RUN, f"{_SESSION}._call_tf_sessionrun")
SESSION_CALLABLES = Attributes(By.RUN, f"{_SESSION}._make_callable_from_options")
OVERLAID_SAVER = Attributes(By.RUN, f"{_V1}:train.Saver.save")
OVERLAID_RESTORE = Attributes(By.RUN, f"{_V1}:train.Saver.restore")
OVERLAID_OBJECT_SAVER = Attributes(By.RUN, f"{_PRIVATE}.checkpoint.checkpoint:TrackableSaver.save")
OVERLAID_GRAPHS = Attributes(By.RUN, f"{_PRIVATE}.training.training_util:write_graph")
OVERLAID_EVENTS = Attributes(By.RUN, f"{_WRITERS}.event_file_writer:EventFileWriter.__init__")
OVERLAID_SESSION_EVENTS = Attributes(By.RUN, f"{_WRITERS}.event_file_writer_v2:EventFileWriterV2.__init__")
OVERLAID_SUMMARY_OPS = Attributes(By.RUN, f"{_PRIVATE}.ops.gen_summary_ops:create_summary_file_writer")

# And keeping its other changes out of the old run's folder.
OVERLAID_OPEN = Attributes(By.RUN, "builtins:open", "io:open")
OVERLAID_OS_OPEN = Attributes(By.RUN, "os:open")
OVERLAID_READS = Attributes(By.RUN, "os:stat", "os:lstat", "os:access", "os:listdir", "os:scandir")
OVERLAID_CHANGES = Attributes(By.RUN, "os:chmod", "os:utime", "os:truncate")
OVERLAID_MKDIR = Attributes(By.RUN, "os:mkdir")
OVERLAID_REMOVALS = Attributes(By.RUN, "os:remove", "os:unlink", "os:rmdir")
OVERLAID_RMTREE = Attributes(By.RUN, "shutil:rmtree")
OVERLAID_RENAMES = Attributes(By.RUN, "os:rename", "os:replace")
OVERLAID_HDF5 = Attributes(By.RUN, "h5py:File.__init__")
OVERLAID_GFILE_OPEN = Attributes(By.RUN, f"{_FILES}:WritableFile")
OVERLAID_GFILE_READS = Attributes(
    By.RUN,
    *(f"{_FILES}:{name}" for name in ("BufferedInputStream", "FileExists", "IsDirectory", "Stat", "GetChildren")),
)
OVERLAID_GFILE_MKDIR = Attributes(By.RUN, f"{_FILES}:CreateDir", f"{_FILES}:RecursivelyCreateDir")
OVERLAID_GFILE_REMOVALS = Attributes(By.RUN, f"{_FILES}:DeleteFile")
OVERLAID_GFILE_RENAMES = Attributes(By.RUN, f"{_FILES}:RenameFile")
OVERLAID_GFILE_COPIES = Attributes(By.RUN, f"{_FILES}:CopyFile")
