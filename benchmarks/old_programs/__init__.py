"""Programs as users wrote them for TensorFlow 1. They know nothing of legacy_towers, and are run as scripts."""
