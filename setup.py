from pathlib import Path

from setuptools import find_packages, setup

TENSORFLOW = ">=2.22,<2.23"

setup(
    name="legacy-towers",
    version="0.1.0",
    description="TensorFlow 1 multi-GPU tower training scripts, running on today's TensorFlow",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    packages=find_packages(include=["legacy_towers", "legacy_towers.*"]),
    package_data={"legacy_towers": ["py.typed"]},
    python_requires=">=3.10,<3.14",
    install_requires=[
        f"tensorflow{TENSORFLOW}",
        "numpy>=2.2,<3",
        "absl-py>=2.5,<3",
        "tf-slim==1.1.0",
        "google-crc32c>=1.9,<2",
        "tqdm>=4.70,<5",
        "pillow>=11",
        "charset-normalizer>=3.4,<4",
    ],
    extras_require={
        "gpu": [f"tensorflow[and-cuda]{TENSORFLOW}"],
        "plot": ["matplotlib>=3.10,<4"],
        "captcha": ["captcha>=0.7.1,<0.8"],
        "layers": [f"tf-keras{TENSORFLOW}"],
        "tf1": [f"tf-keras{TENSORFLOW}", "fissix>=24.4,<25", "scipy>=1.15,<2"],
        "onnx": ["tf2onnx>=1.17,<2", "onnx>=1.24,<2", "onnxruntime>=1.32,<2"],
        "tflite": ["ai-edge-litert>=2.4,<3"],
        "bench": ["torch==2.13.0"],
        "test": ["pytest", "pytest-xdist", "tensorboard", "opencv-python-headless"],
        "lint": ["ruff", "mypy", "import-linter"],
    },
    entry_points={"console_scripts": ["legacy-towers = legacy_towers.commands:main"]},
)
