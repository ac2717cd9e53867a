"""Running the owner's configuration and model modules."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..errors import Failure
from .clone import Clone, OwnFile

if TYPE_CHECKING:
    from ..tf1.isolation import OldModules


class OwnCode:
    """A file is run only when reading it is not enough."""

    def __init__(self, clone: Clone) -> None:
        self.clone = clone

    def must_run_config(self) -> bool:
        return bool(self.clone.config and self.clone.config.edited_parts())

    def configured_flags(self, *, may_run: bool = True) -> dict[str, Any]:
        """The configuration's constants, as flags."""
        config = self.clone.config
        if not config:
            return {}

        constants = config.literals()
        if may_run and self.must_run_config():
            with self._modules.running():
                holder = self._config_holder(config)
                constants = {name: getattr(holder, name) for name in config.source.constants if hasattr(holder, name)}
        try:
            return self.clone.original.flags_from(constants)
        except (ValueError, TypeError) as error:
            raise Failure(
                f"{config.path}: {error}. `legacy-towers run` runs your own script as it is, "
                "and --model_code= leaves your files aside."
            ) from None

    @contextmanager
    def model(self, settings: Any) -> Iterator[Any]:
        """The model module, to be called inside. Its configuration has the settings' values."""
        config = self.clone.config
        constants = self.clone.original.constants_from(settings)
        assert self.clone.model
        with self._modules.running():
            if config and constants:
                holder = self._config_holder(config)
                for name, value in constants.items():
                    setattr(holder, name, value)
            yield self._modules.load(self.clone.model.path)

    @cached_property
    def _modules(self) -> "OldModules":
        from ..tf1.isolation import OldModules  # it imports TensorFlow

        return OldModules(self.clone.folders, python2=bool(self.clone.python2_sign()))

    def _config_holder(self, config: OwnFile) -> Any:
        module = self._modules.load(config.path)
        name = self.clone.original.config_object
        return getattr(module, name) if name else module
