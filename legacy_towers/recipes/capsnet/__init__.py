"""A capsule network for MNIST and Fashion-MNIST."""

from ..scripts import Script
from .interface import CapsNetInterface
from .settings import Settings

INTERFACE = CapsNetInterface
SCRIPTS = {"distributed_train.py": Script("Trains CapsNet on several towers.", "recipe:CapsNet.launch", (Settings,))}
