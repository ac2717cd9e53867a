"""What --verify is told about the legacy script."""

from ...verify.bridge import Bridge

BRIDGE = Bridge(
    size_flags=lambda towers, batch: {"num_gpu": towers, "batch_size_per_gpu": batch},
    repaired={
        "The step is counted in int64, not in float32.": "",
        "The images are not embedded in the graph.": "",
        "Every tower is checked for NaN, before the update.": "",
    },
)
