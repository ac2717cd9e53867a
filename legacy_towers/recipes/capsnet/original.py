"""The files of naturomics/CapsNet-Tensorflow that its multi-GPU script imports."""

from pathlib import Path
from typing import Any

from ..user_code.original import Original, SourceFile, same_names

_FLAGS = (
    "dataset num_gpu batch_size_per_gpu epoch iter_routing logdir m_plus m_minus lambda_val thread_per_gpu is_training "
    "regularization_scale batch_size mask_with_y stddev num_threads train_sum_freq val_sum_freq test_sum_freq "
    "save_freq results"
)


class CapsNetOriginal(Original):
    repository = "naturomics/CapsNet-Tensorflow"
    config = SourceFile("config.py", "cfg m_plus iter_routing batch_size_per_gpu", same_names(_FLAGS))
    config_object = "cfg"
    net = (SourceFile("dist_version/capsnet_slim.py", "build_arch loss"),)
    replaced = (SourceFile("utils.py", "load_mnist", functions=("load_mnist", "load_fashion_mnist", "load_data")),)
    scripts = (
        SourceFile(
            "dist_version/distributed_train.py",
            "create_inputs tower_loss",
            {"AdamOptimizer()": "learning_rate", "learning_rate=": "learning_rate"},
        ),
    )
    digests_file = Path(__file__).with_name("digests.txt")  # of commits b147ee4, b5ef85b and 5b464ca

    def constants_from(self, settings: Any) -> dict[str, Any]:
        # The original's net takes the two for one.
        return super().constants_from(settings) | {"batch_size": settings.batch_size_per_gpu}
