"""What --verify is told about the legacy script."""

from ...verify.bridge import Bridge

BRIDGE = Bridge(
    size_flags=lambda towers, batch: {"num_gpus": towers, "batch_size": batch},
    repaired={
        "Batch norm's moving statistics are updated, which the old step never did.": r"/moving_(mean|variance)$",
        "The step is counted in int64, not in float32.": "",
        "Every tower is checked for NaN, before the update.": "",
    },
)
