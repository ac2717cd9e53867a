"""Bounds on input, far above real use. data/README.md states them."""

IMAGE_PIXELS = 50_000_000
IMAGE_BYTES = 256 << 20
RECORD_BYTES = 256 << 20
IDX_BYTES = 2 << 30
TEXT_BYTES = 2 << 30
LINE_CHARACTERS = 65_536
TOWERS = 1024
BATCH = 1 << 20
