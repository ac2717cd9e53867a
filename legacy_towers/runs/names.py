"""The files of a run folder. docs/runs.md describes their formats."""

from pathlib import Path


def description(folder: Path) -> Path:
    return folder / "run.json"


def metrics(folder: Path) -> Path:
    return folder / "metrics.jsonl"


def validation(folder: Path) -> Path:
    return folder / "validation.jsonl"


def best(folder: Path) -> Path:
    return folder / "best"


def profile(folder: Path) -> Path:
    return folder / "profile.json"


def lock(folder: Path) -> Path:
    return folder / ".lock"


def own_checkpoints(folder: Path) -> Path:
    return folder / "own-checkpoints.json"


def new_event_file(folder: Path, timestamp: int, host: str) -> Path:
    return folder / f"events.out.tfevents.{timestamp}.{host}"


def is_event_file(path: Path) -> bool:
    """By its name, as TensorBoard decides."""
    return "tfevents" in path.name


def event_files(folder: Path) -> list[Path]:
    """In the order in which TensorBoard reads them."""
    return sorted(path for path in folder.iterdir() if is_event_file(path) and path.is_file())


def has_losses(folder: Path) -> bool:
    return metrics(folder).is_file() or bool(event_files(folder))
