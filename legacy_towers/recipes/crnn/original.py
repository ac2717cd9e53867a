"""The files of chengzhang/CRNN."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...tf1.outline import TOP_LEVEL
from ..user_code.original import Original, SourceFile, same_names
from .alphabet import ALPHABET

_FLAGS = {
    **same_names("img_path_prefix img_list_file label_list_file lexicon_file with_spatial_transform batch_size"),
    **same_names("n_epochs val_ratio test_ratio validate_every checkpoint_every checkpoint_dir max_checkpoints"),
    "AdamOptimizer()": "learning_rate",
    "learning_rate=": "learning_rate",
}


class CrnnOriginal(Original):
    repository = "chengzhang/CRNN"
    # The alphabet lies among the input code.
    config = SourceFile("dataset.py", "CHAR_SET Dataset", {"CHAR_SET": "alphabet"}, functions=(TOP_LEVEL,))
    net = (SourceFile("model.py", "CRNN _inference _loss"), SourceFile("spatial_transformer.py", "transformer"))
    unused = ("CRNN._predict", "CRNN._error")
    replaced = (
        SourceFile("dataset.py", "Dataset", {"CHAR_SET": ""}),
        SourceFile("utils.py", "dense2sparse", functions=("dense2sparse",)),
        SourceFile("multi_gpus.py", "MultiGpusCRNN"),
    )
    scripts = (
        SourceFile("train_multi_gpus.py", "MultiGpusCRNN main", _FLAGS | same_names("n_gpus")),
        SourceFile("train.py", "CRNN Dataset img_path_prefix", _FLAGS),
    )
    digests_file = Path(__file__).with_name("digests.txt")  # of commit 3902bb1

    def flags_from(self, constants: Mapping[str, Any]) -> dict[str, Any]:
        return {"alphabet": "".join(constants["CHAR_SET"])} if "CHAR_SET" in constants else {}

    def constants_from(self, settings: Any) -> dict[str, Any]:
        return {}  # the model module does not read it

    def needs_user_model(self, settings: Any) -> bool:
        # Its number of classes does not follow the alphabet, as ours does.
        return len(settings.alphabet) < len(ALPHABET)
