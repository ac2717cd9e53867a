"""The files of chengzhang/CRNN."""

from collections.abc import Mapping
from typing import Any

from ...tf1.outline import TOP_LEVEL
from ..original import Original, SourceFile, same_names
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
    digests = """
        00cadd3f18 0575fff7f5 0f8c3bcc1e 14aa578ad4 16de0add53 18e5212a2f 1abe77765d 1c633f4dc9 1cb0ff43c2 1dfcdad7ba
        1f62c303ae 1f9f700a9a 2b678b1e78 459bb65570 50bcade3fe 50f7b12ca2 51e1bcd997 56ae5194ee 5a04663d47 5d3a1ce9d2
        62d2698992 6adbbbbb11 6eae9518a1 7d7d78a7d3 84b4df97c7 85f77eeb8b 88d8100ef8 88fbe04fe8 8e9a520fe2 92fb5f8735
        abb2f78f9a abbfe4ae2e afda7621db b25923c55f b4b31d4f9d ba9ec43f8b bd1a5248b3 beff90d175 c010cba674 c928bbbaa9
        cde359b7bc ce6e4f47b3 d02a78afca d3916578be e85685efa3 e9b085c4f2 e9ba0b21fd e9df4c4957 efe830b9a7 f00f9ea7bd
        f114c3c411 f390a690a0 f65263f002 f8d3170c8b f9954409f8
    """

    def flags_from(self, constants: Mapping[str, Any]) -> dict[str, Any]:
        return {"alphabet": "".join(constants["CHAR_SET"])} if "CHAR_SET" in constants else {}

    def constants_from(self, settings: Any) -> dict[str, Any]:
        return {}  # the model module does not read it

    def needs_own_net(self, settings: Any) -> bool:
        # Its number of classes does not follow the alphabet, as ours does.
        return len(settings.alphabet) < len(ALPHABET)
