"""Reads a word from an image, with a convolutional and recurrent net and CTC."""

from ..scripts import Script
from .recipe import Crnn, train_on_one_device
from .settings import Settings

RECIPE = Crnn
SCRIPTS = {
    "train_multi_gpus.py": Script("Trains the CRNN on several towers.", Crnn.launch, (Settings,)),
    "train.py": Script("Trains the CRNN on one device.", train_on_one_device, (Settings,)),
}
