"""What --verify is told about the legacy script."""

from ...verify.bridge import Bridge

BRIDGE = Bridge(
    size_flags=lambda towers, batch: {"n_gpus": towers, "batch_size": towers * batch},
    repaired={
        "The whole state is saved, and not only the trainable variables.": "",
        "The beam search runs only when it is printed, and no longer merges doubled letters.": "",
        "Every tower is checked for NaN, before the update.": "",
    },
)
