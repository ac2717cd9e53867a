"""What --verify is told about the legacy script."""

from ...verify.bridge import Bridge

BRIDGE = Bridge(
    size_flags=lambda towers, batch: {"num_gpus": towers, "batch_size": batch},
    repaired={
        "A step counter is saved.": "",
        "Towers take disjoint shares of one order, and no longer repeat each other's examples.": "",
        "Every tower is checked for NaN, before the update.": "",
    },
)
