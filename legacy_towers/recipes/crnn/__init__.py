"""Reads a word from an image, with a convolutional and recurrent net and CTC."""

from ..scripts import Script
from .interface import CrnnInterface
from .settings import Settings

INTERFACE = CrnnInterface
SCRIPTS = {
    "train_multi_gpus.py": Script("Trains the CRNN on several towers.", "recipe:Crnn.launch", (Settings,)),
    "train.py": Script("Trains the CRNN on one device.", "recipe:train_on_one_device", (Settings,)),
}
