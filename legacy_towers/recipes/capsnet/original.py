"""The files of naturomics/CapsNet-Tensorflow that its multi-GPU script imports."""

from typing import Any

from ..original import Original, SourceFile, same_names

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
    digests = """
        028e516c49 02f700a192 0483b9d6ef 06616b63d9 0dcfc48bdf 18fbd331d1 1eb977b947 2d7f9200d3 33fbfe1a9c 351b57ff73
        3aafe73450 3d677d0d85 4212b339be 4c55c7f676 50a6f2903a 56ffcd2ad9 579f5311e4 57eca1a82a 65d5452080 8b6a5447bd
        928f3d9cc8 98970e6af9 99de6aa1c5 a3cea6efb2 b1b6465428 b7fa8a8a1b b9d5d37e1c d0e97c8d09 d1bfa568ef da309fdcb3
        df79fbf2d4 e2adcfd281 e5409d3a10 e733e383cc ed93dcd65d f16903c5a0 f390a690a0 f804f4370a
    """

    def constants_from(self, settings: Any) -> dict[str, Any]:
        # The original's net takes the two for one.
        return super().constants_from(settings) | {"batch_size": settings.batch_size_per_gpu}
