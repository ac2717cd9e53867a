"""A picture of two curves and their difference."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .. import files
from ..errors import UsageError, require
from .curves import Comparison

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_POINTS = 4000
_COLOURS = ("#1f6fb2", "#e07b1a")
_LINE_STYLES = ("-", "--")


def plot(comparison: Comparison, names: tuple[str, str], path: Path) -> None:
    figure = draw(comparison, names)
    if path.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise UsageError(f"--plot={path} must end in an image format, such as .png, .svg or .pdf.")
    with files.atomic_write(path) as temporary:
        figure.savefig(temporary)


def draw(comparison: Comparison, names: tuple[str, str]) -> "Figure":
    """Both runs' losses above, and their difference below."""
    figure = require("matplotlib.figure", "plot").Figure(figsize=(8, 5.5), dpi=110, layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    _draw_losses(top, comparison, names)
    _draw_difference(bottom, comparison)

    # There is no step 2.5.
    bottom.locator_params(axis="x", integer=True)
    for axes in (top, bottom):
        axes.spines[["top", "right"]].set_visible(False)
        if comparison.first_difference is not None:
            axes.axvline(comparison.first_difference, color="#b22222", linewidth=0.8)
    return figure


def _draw_losses(axes: "Axes", comparison: Comparison, names: tuple[str, str]) -> None:
    points = comparison._points
    judgement = comparison._judgement

    # Smoothed curves are drawn over the losses that they came from.
    if comparison.method == "smoothed":
        shown = _thinned(points.steps)
        for losses, colour in zip((points.a, points.b), _COLOURS):
            axes.plot(points.steps[shown], losses[shown], color=colour, alpha=0.25, linewidth=0.8)

    shown = _thinned(judgement.steps)
    for side, name, losses, colour, style in zip("AB", names, (judgement.a, judgement.b), _COLOURS, _LINE_STYLES):
        axes.plot(judgement.steps[shown], losses[shown], style, color=colour, label=f"{side}: {name}")
    for text in axes.legend(frameon=False).get_texts():
        text.set_parse_math(False)  # a dollar sign in a path is not a formula

    is_positive = np.nanmin([points.a, points.b]) > 0
    axes.set(ylabel=f"loss ({comparison.quantity})", yscale="log" if is_positive else "linear")
    axes.set_title(str(comparison).splitlines()[0], loc="left")


def _draw_difference(axes: "Axes", comparison: Comparison) -> None:
    judgement = comparison._judgement
    shown = _thinned(judgement.steps)
    axes.plot(judgement.steps[shown], judgement.error[shown], color="0.15", label="difference")
    axes.plot(judgement.steps[shown], judgement.allowed[shown], ":", color="0.45", label="allowed")

    if comparison.method == "steps":
        axes.set_yscale("symlog", linthresh=1e-7)
    axes.set(xlabel="step", ylabel="relative difference")
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, ncols=2)


def _thinned(steps: np.ndarray) -> np.ndarray:
    """Evenly spread rows, with the first and the last."""
    return np.linspace(0, len(steps) - 1, min(len(steps), _MOST_POINTS)).round().astype(int)
