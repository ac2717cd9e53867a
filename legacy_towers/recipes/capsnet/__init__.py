"""A capsule network for MNIST and Fashion-MNIST."""

from ..base import Script
from .recipe import CapsNet

RECIPE = CapsNet
SCRIPTS = {"distributed_train.py": Script("Trains CapsNet on several towers.", CapsNet.train_command)}
