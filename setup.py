import site
import sys
from importlib.metadata import distributions
from pathlib import Path

from setuptools import find_packages, setup

TENSORFLOW = ">=2.15.1,<2.23"
OLDER_SERIES = [f"2.{minor}" for minor in range(15, 22)]

EXTRAS = {
    # cuDNN 9.11 dropped the V100, the P100 and GTX 10 cards. NCCL 2.32 still has code for them.
    "gpu": [f"tensorflow[and-cuda]{TENSORFLOW}", "nvidia-cudnn-cu12<9.11", "nvidia-nccl-cu12<2.33"],
    "plot": ["matplotlib>=3.10,<4"],
    "captcha": ["captcha>=0.7.1,<0.8"],
    "layers": [f"tf-keras{TENSORFLOW}"],
    # NumPy 2.2 dropped the switch to the rules by which old code mixed types.
    "tf1": [f"tf-keras{TENSORFLOW}", "fissix>=24.4,<25", "scipy>=1.15,<2", "numpy<2.2", "pyyaml>=6,<7"],
    # onnx 1.19.0 accepts the ml_dtypes of TensorFlow 2.15 to 2.17, but cannot be imported with it.
    "onnx": ["tf2onnx>=1.17,<2", "onnx>=1.18,<2,!=1.19.0", "onnxruntime>=1.23,<2"],
    "tflite": ["ai-edge-litert>=2.4,<3"],
    "safetensors": ["safetensors>=0.4,<1"],
    "notebook": ["ipykernel>=6.29,<8", "nbformat>=5.10,<6"],
    "bench": ["torch==2.13.0"],
    "test": [
        *["pytest", "pytest-xdist", "tensorboard", "opencv-python-headless", "pyyaml", "scikit-learn", "librosa"],
        *["mlflow-skinny", "sqlalchemy", "alembic"],  # MLflow, with its default store and without its web server
    ],
    "lint": ["ruff", "mypy", "import-linter"],
}


def keep_older_tensorflow() -> list[str]:
    """The requirement that keeps an installed older TensorFlow: pip would replace it to suit the newest tf-keras."""
    # pip's isolated build takes these folders off `sys.path`.
    folders = site.getsitepackages()
    if sys.prefix == sys.base_prefix:
        folders.insert(0, site.getusersitepackages())

    installed = next(iter(distributions(name="tensorflow", path=folders)), None)
    series = ".".join(installed.version.split(".")[:2]) if installed else None
    return [f"tensorflow=={series}.*"] if series in OLDER_SERIES else []


setup(
    name="legacy-towers",
    version="0.1.0",
    description="TensorFlow 1 multi-GPU tower training scripts, running on today's TensorFlow",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    packages=find_packages(include=["legacy_towers", "legacy_towers.*"]),
    package_data={"legacy_towers": ["py.typed", "recipes/*/digests.txt"]},
    python_requires=">=3.10,<3.14",
    install_requires=[
        f"tensorflow{TENSORFLOW}",
        "numpy>=1.26,<3",
        "absl-py>=2.5,<3",
        "tf-slim==1.1.0",
        "google-crc32c>=1.9,<2",
        "tqdm>=4.70,<5",
        "pillow>=11",
        "charset-normalizer>=3.4,<4",
    ],
    extras_require={name: requirements + keep_older_tensorflow() for name, requirements in EXTRAS.items()},
    entry_points={"console_scripts": ["legacy-towers = legacy_towers.commands:main"]},
)
