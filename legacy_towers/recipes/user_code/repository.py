"""A user's copy of a model's original repository: which files it has, what was edited, and running those edits."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...console import listing
from ...errors import Failure
from ...tf1.outline import Constant, Outline, defined_names, outline, parse
from ...tf1.python2.evidence import python2_evidence
from .original import Original, SourceFile

if TYPE_CHECKING:
    from ...tf1.isolation import OldModules

# Where an old script started. A drop-in resumes, so these would undo its run at every launch.
_LAUNCH_FLAGS = ("restore", "restore_step")


@dataclass(frozen=True)
class UserFile:
    """The user's copy of one of the original's files."""

    path: Path
    source: SourceFile
    outline: Outline
    original: Original

    @property
    def parts(self) -> dict[str, str]:
        """The digests of the functions that matter to us, by name."""
        wanted = self.source.functions or self.outline.parts
        return {name: digest for name, digest in self.outline.parts.items() if name in wanted}

    def edited_parts(self) -> list[str]:
        """Its functions that are not the original's, and constants that only running it would tell."""
        parts = [name for name, digest in self.parts.items() if digest not in self.original.digests]
        for name, constant in self._edited_constants().items():
            is_read_elsewhere = self.source in self.original.replaced
            if not constant.is_literal and not is_read_elsewhere:
                parts.append(name)
        return parts

    def literals(self) -> dict[str, Any]:
        return {name: constant.value for name, constant in self.outline.constants.items() if constant.is_literal}

    def edited_flags(self) -> dict[str, Any]:
        """The flags that stand for a script's edited constants."""
        flags = {}
        for name, constant in self._edited_constants().items():
            flag = self.source.constants[name]
            if constant.is_literal and flag not in _LAUNCH_FLAGS:
                flags[flag] = self.original.spellings.get(str(constant.value), constant.value)
        return flags

    def is_edited(self) -> bool:
        return bool(self.edited_parts() or self._edited_constants())

    def _edited_constants(self) -> dict[str, Constant]:
        known = self.original.digests
        return {name: found for name, found in self.outline.constants.items() if found.digest not in known}


class UserRepository:
    """The user's versions of the original's files. A file is run only when reading it is not enough.

    Each file is taken from the first folder in which it defines the original's names.

    Attributes:
        passed_over: Files that have the name of the configuration or the model module, and the names that they lack.
    """

    def __init__(self, original: Original, folders: Sequence[Path], script_name: str | None = None) -> None:
        self.original = original
        self.folders = _with_roots(folders, original)
        self.passed_over: dict[Path, list[str]] = {}

        scripts = [source for source in original.scripts if script_name in (None, Path(source.path).name)]
        self.config = self.find(original.config)
        self.net = self._find_all(original.net)
        self.replaced = self._find_all(original.replaced)
        self.script = self.find(scripts[0]) if scripts else None

    def __bool__(self) -> bool:
        return bool(self.config or self.model or self.script)

    @property
    def model(self) -> UserFile | None:
        has_model = self.net and self.net[0].source == self.original.net[0]
        return self.net[0] if has_model else None

    @property
    def files(self) -> list[UserFile]:
        return [file for file in (self.config, *self.net, *self.replaced, self.script) if file]

    def find(self, source: SourceFile) -> UserFile | None:
        is_essential = source in (self.original.config, *self.original.net[:1])
        places = [folder / path for folder in self.folders for path in (source.path, Path(source.path).name)]
        for path in filter(Path.is_file, places):
            lacking = lacking_names(path, source)
            if not lacking:
                return read_as(path, source, self.original)
            if is_essential:
                self.passed_over[path] = lacking
        return None

    def net_edits(self) -> dict[Path, list[str]]:
        """The edited parts that the net or the loss may depend on."""
        edits = {}
        for file in self.net if self.model else ():
            parts = [part for part in file.edited_parts() if part not in self.original.unused]
            if parts:
                edits[file.path] = parts
        return edits

    def unused_edits(self) -> dict[Path, list[str]]:
        """The edited parts that a drop-in does not run."""
        edits = {file.path: file.edited_parts() for file in (*self.replaced, self.script) if file}
        if self.model:
            edits[self.model.path] = [part for part in self.model.edited_parts() if part in self.original.unused]
        return {path: parts for path, parts in edits.items() if parts}

    def net_digest(self) -> str:
        digests = sorted(digest for file in self.net for digest in file.outline.parts.values())
        return hashlib.sha256(" ".join(digests).encode()).hexdigest()[:12]

    def python2_sign(self) -> str | None:
        """Why its files are taken for Python 2, if they are. Every command must come to the same answer."""
        original = self.original
        always_run = (original.config, *original.net[:1], *original.replaced, original.scripts[0])
        for file in self._find_all([*always_run, *original.net[1:]]):
            evidence = python2_evidence(file.path.read_bytes())
            # A port to Python 3 may have left an xrange in a helper that nothing calls.
            if evidence and (evidence.certain or file.source in always_run):
                return f"{file.path}, line {evidence.line}: {evidence.what}"
        return None

    def must_run_config(self) -> bool:
        return bool(self.config and self.config.edited_parts())

    def configured_flags(self, *, may_run: bool = True) -> dict[str, Any]:
        """The configuration's constants, as flags."""
        config = self.config
        if not config:
            return {}

        constants = config.literals()
        if may_run and self.must_run_config():
            with self._modules.running():
                holder = self._config_holder(config)
                constants = {name: getattr(holder, name) for name in config.source.constants if hasattr(holder, name)}
        try:
            return self.original.flags_from(constants)
        except (ValueError, TypeError) as error:
            raise Failure(
                f"{config.path}: {error}. `legacy-towers run` runs your own script as it is, "
                "and --model_code= leaves your files aside."
            ) from None

    @contextmanager
    def running_model(self, settings: Any) -> Iterator[ModuleType]:
        """The model module, to be called inside. Its configuration has the settings' values."""
        config = self.config
        constants = self.original.constants_from(settings)
        assert self.model
        with self._modules.running():
            if config and constants:
                holder = self._config_holder(config)
                for name, value in constants.items():
                    setattr(holder, name, value)
            yield self._modules.load(self.model.path)

    @cached_property
    def _modules(self) -> "OldModules":
        from ...tf1.isolation import OldModules  # it imports TensorFlow

        return OldModules(self.folders, python2=bool(self.python2_sign()))

    def _config_holder(self, config: UserFile) -> Any:
        module = self._modules.load(config.path)
        name = self.original.config_object
        return getattr(module, name) if name else module

    def _find_all(self, sources: Iterable[SourceFile]) -> list[UserFile]:
        return [file for file in map(self.find, sources) if file]


def lacking_names(path: Path, source: SourceFile) -> list[str]:
    wanted = source.defines.split()

    # Another project's file need not even be Python that we can read.
    text = path.read_bytes()
    unmentioned = [name for name in wanted if name.encode() not in text]
    if unmentioned:
        return unmentioned
    defined = defined_names(parse(path))
    return [name for name in wanted if name not in defined]


def read_as(path: Path, source: SourceFile, original: Original) -> UserFile:
    found = outline(parse(path), source.constants)
    return UserFile(path, source, found, original)


def spell_edits(edits: dict[Path, list[str]]) -> str:
    return "; ".join(f"{path} ({listing(parts)})" for path, parts in edits.items())


def _with_roots(folders: Sequence[Path], original: Original) -> list[Path]:
    """A script may lie in a subfolder of its repository."""
    subfolder = Path(original.scripts[0].path).parent.name
    distinct: dict[Path, Path] = {}
    for folder in folders:
        distinct.setdefault(folder.resolve(), folder)
        if subfolder and folder.resolve().name == subfolder:
            root = folder.parent if folder.name == subfolder else folder / ".."
            distinct.setdefault(root.resolve(), root)
    return list(distinct.values())
