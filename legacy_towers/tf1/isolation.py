"""Running a user's modules inside our process, so that neither sees the other's modules, flags or shapes."""

import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType

import tensorflow.compat.v1 as tf
from absl import flags

from ..errors import Failure
from .imports import OldLoader, load_file, tf1_imports
from .views import ORIGINAL


class OldModules:
    """The old modules of some folders. Load them, and call their functions, inside `running`."""

    def __init__(self, folders: Sequence[Path], *, python2: bool) -> None:
        self._folders = [folder.absolute() for folder in folders]
        self._python2 = python2
        self._modules: dict[str, ModuleType] = {}
        self._flags: dict[str, flags.Flag] = {}

    def load(self, path: Path) -> ModuleType:
        """Runs a file once. The others can then import it by its name."""
        if path.stem not in self._modules:
            self._modules[path.stem] = load_file(path, python2=self._python2)
        return self._modules[path.stem]

    @contextmanager
    def running(self) -> Iterator[None]:
        """An exception in the user's code becomes a Failure that names the user's line."""
        with ExitStack() as stack:
            if not isinstance(tf.TensorShape([1])[0], tf.Dimension):
                stack.callback(tf.enable_v2_tensorshape)
            stack.enter_context(tf1_imports(self._python2))
            stack.enter_context(self._own_modules())
            stack.enter_context(self._own_flags())
            stack.enter_context(warnings.catch_warnings())
            try:
                yield
            except Failure:
                raise
            except Exception as error:
                raise Failure(f"{self._place_of(error)}: {type(error).__name__}: {error}") from error

    @contextmanager
    def _own_modules(self) -> Iterator[None]:
        path_before = sys.path
        modules_before = dict(sys.modules)
        sys.path = [*map(str, self._folders), *sys.path]
        sys.modules.update(self._modules)
        try:
            yield
        finally:
            sys.path = path_before
            for name, module in list(sys.modules.items()):
                if module is not modules_before.get(name) and self._is_own(module):
                    self._modules[name] = sys.modules.pop(name)

            # Put back the modules that the user's had shadowed.
            for name in self._modules.keys() & modules_before.keys():
                sys.modules[name] = modules_before[name]

    def _is_own(self, module: ModuleType) -> bool:
        # Not getattr, which would make a lazy module load.
        namespace = vars(module) if type(module) is ModuleType else {}
        file = Path(namespace.get("__file__") or "/")
        is_old = isinstance(namespace.get("__loader__"), OldLoader)
        return is_old and any(file.is_relative_to(folder) for folder in self._folders)

    @contextmanager
    def _own_flags(self) -> Iterator[None]:
        """The command line is ours, so old code sees an empty one."""
        arguments = sys.argv
        sys.argv = arguments[:1]
        before = set(flags.FLAGS)
        for name, entry in self._flags.items():
            flags.FLAGS[name] = entry
        try:
            yield
        finally:
            sys.argv = arguments
            for name in set(flags.FLAGS) - before:
                # A library that old code imported keeps its flags.
                module = flags.FLAGS.find_module_defining_flag(name) or ""
                if not module.startswith(("absl.", "tensorflow.", "tf_slim.", "tf_keras.", f"{ORIGINAL}.")):
                    self._flags[name] = flags.FLAGS[name]
                    delattr(flags.FLAGS, name)

    def _place_of(self, error: Exception) -> str:
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            if isinstance(frame.f_globals.get("__loader__"), OldLoader):
                return f"{frame.f_code.co_filename}, line {line}"
        return f"the model code in {self._folders[0]}"
