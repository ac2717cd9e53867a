"""What our CPU kernels cost in memory, what `NCHW` and dilations cost in time, and what bfloat16 saves."""

from pathlib import Path
from statistics import median

from legacy_towers.console import say

from .processes import result_of
from .timing import contestants, spread, time_in_turns
from .workloads import AVX2

_PROGRAMS = Path(__file__).resolve().parent / "old_programs"


def memory(batch: int) -> None:
    say(f"\nPeak memory on six 3 x 3 layers at {batch} x 64 x 64 x 128. A ratio is our kernels' over TensorFlow's.")
    for case, known_batch in {"known batch size": True, "unknown batch size": False}.items():
        our_start, ours = result_of("kernel_programs.peak_memory", True, batch, known_batch)
        their_start, theirs = result_of("kernel_programs.peak_memory", False, batch, known_batch)
        added = (ours - our_start) / (theirs - their_start)
        say(f"  {case}: {ours:.0f} MB and {theirs:.0f} MB, ratio {ours / theirs:.2f}; of what steps add, {added:.2f}")


def convolution_forms(batch: int, turns: int) -> None:
    say(f"\nA training step on {batch} images of 32 x 32, held to AVX2. A ratio is its time over undilated NHWC's.")
    for channels in (32, 128):
        for net, forms in result_of("kernel_programs.convolution_forms", batch, channels, turns, env=AVX2).items():
            usual = forms.pop("NHWC")
            say(f"  {net}, {channels} channels: {median(usual):.3f} s in NHWC")
            for form, seconds in forms.items():
                say(f"    {form:24}ratio {spread([own / other for own, other in zip(seconds, usual)])}")


def bfloat16(steps: int) -> None:
    say("\nUnedited programs under `run`. A ratio is float32's time over bfloat16's, turn by turn.")
    for program in ("conv_net", "lstm"):
        script = str(_PROGRAMS / f"{program}.py")
        precisions = ("float32", "bfloat16")
        commands = {name: ["-m", "legacy_towers", "run", f"--precision={name}", script, name] for name in precisions}
        with contestants(commands, {}) as runs:
            exact, rounded = time_in_turns(runs, steps).values()
        ratios = spread([first / second for first, second in zip(exact, rounded)])
        say(f"  {program}: {median(exact):.3f} s and {median(rounded):.3f} s per step, ratio {ratios}")
