"""Classifies faces with a slim net, whose features then verify pairs."""

from ..base import Script
from . import companions, prepare
from .recipe import Face

RECIPE = Face
SCRIPTS = {
    "multi_gpu_train.py": Script("Trains a face net on several towers.", Face.train_command),
    "test_lfw.py": Script("Verifies LFW pairs with a face net's features.", companions.verify_lfw),
    "make_tfrecords.py": Script("Aligns listed faces into records.", prepare.legacy_command, prepares_data=True),
}
