"""A capsule network for MNIST and Fashion-MNIST."""

from ..scripts import Script
from .recipe import CapsNet
from .settings import Settings

RECIPE = CapsNet
SCRIPTS = {"distributed_train.py": Script("Trains CapsNet on several towers.", CapsNet.launch, (Settings,))}
