"""A picture of two curves and their difference."""

from pathlib import Path

import numpy as np

from .. import files
from ..errors import UsageError, require
from .curves import Comparison

_MOST_POINTS = 4000
_COLOURS = ("#1f6fb2", "#e07b1a")


def plot(comparison: Comparison, names: tuple[str, str], path: Path) -> None:
    figure = require("matplotlib.figure", "plot").Figure(figsize=(8, 5.5), dpi=110, layout="constrained")
    if path.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise UsageError(f"--plot={path} must end in an image format, such as .png, .svg or .pdf.")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    judgement, (steps, *raw) = comparison._judgement, comparison._raw
    thinned, shown = (slice(None, None, len(s) // _MOST_POINTS + 1) for s in (steps, judgement.steps))
    sides = zip("AB", names, raw, (judgement.a, judgement.b), _COLOURS, ("-", "--"))
    for side, name, points, judged, colour, style in sides:
        if comparison.method == "smoothed":
            top.plot(steps[thinned], points[thinned], color=colour, alpha=0.25, linewidth=0.8)
        top.plot(judgement.steps[shown], judged[shown], style, color=colour, label=f"{side}: {name}")
    for text in top.legend(frameon=False).get_texts():
        text.set_parse_math(False)  # a dollar sign in a path is not a formula
    top.set(ylabel=f"loss ({comparison.quantity})", yscale="log" if np.nanmin(raw) > 0 else "linear")
    top.set_title(str(comparison).splitlines()[0], loc="left")

    bottom.plot(judgement.steps[shown], judgement.error[shown], color="0.15", label="difference")
    bottom.plot(judgement.steps[shown], judgement.allowed[shown], ":", color="0.45", label="allowed")
    if comparison.method == "steps":
        bottom.set_yscale("symlog", linthresh=1e-7)
    bottom.set(xlabel="step", ylabel="relative difference")
    bottom.set_ylim(bottom=0)
    bottom.legend(frameon=False, ncols=2)
    for axes in (top, bottom):
        axes.spines[["top", "right"]].set_visible(False)
        if comparison.first_difference is not None:
            axes.axvline(comparison.first_difference, color="#b22222", linewidth=0.8)
    with files.atomic_write(path) as temporary:
        figure.savefig(temporary)
