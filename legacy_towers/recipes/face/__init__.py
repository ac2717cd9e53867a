"""Classifies faces with a slim net, whose features then verify pairs."""

from ..scripts import Script
from ..settings import Weights
from .interface import FaceInterface
from .settings import FaceEvaluation, Preparation, Settings

INTERFACE = FaceInterface
SCRIPTS = {
    "multi_gpu_train.py": Script("Trains a face net on several towers.", "recipe:Face.launch", (Settings,)),
    "test_lfw.py": Script(
        "Verifies LFW pairs with a face net's features.",
        "companions:verify_lfw",
        (Weights, FaceEvaluation, Settings),
        defaults={"pairs_file": "txt/pairs.txt", "features_file": "lfw_features.npz"},
    ),
    "make_tfrecords.py": Script(
        "Aligns listed faces into records.",
        "companions:make_records",
        (Preparation,),
        defaults={"list_file": "txt/casia.txt", "tfrecord_filename": "./casia.tfrecord"},
        prepares_data=True,
    ),
}
