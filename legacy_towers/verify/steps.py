"""The test steps that the two programs take side by side."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from ..checkpoints.read import Tensors
from ..console import counted
from .agreement import Deviation, Outcome, Quantity, TestStep, deviations
from .diagnosis import Explanation, LayerComparison
from .penalties import compare_penalties
from .program import Values
from .schedules import FURTHEST_DUE, due_steps, later_steps
from .side_by_side import SideBySide
from .verdict import Findings, Undecided

_STEPS_PER_UPDATE = 3
_LARGE_GRADIENT = 1e5
_SMALL_SCALE = 2.0**-16
# The rounding of a sum whose terms cancel, as a share of one term.
_CANCELLATION = 2.0**-20
# With more rounding than this on moved weights, the checkpoint's own are the sharper test.
_STEADY = 1e-3
# Beyond these shares, rounding would hide a mistake.
_MOST_NOISE = 0.1
_MOST_LOSS_NOISE = 1e-3


class _NotFinite(Undecided):
    """A step gave NaN or infinity."""


class TestSteps:
    """Takes the steps, measures their rounding where it must, and adds what it sees to the findings."""

    def __init__(self, both: SideBySide, layers: LayerComparison, findings: Findings) -> None:
        self._both = both
        self._layers = layers
        self._findings = findings
        self._gradient_norm = 0.0
        self._has_converged = False
        self._error = 0.0
        self._relative_noise: dict[Quantity, float] = {}
        self._largest_error = 0.0
        self._usual_sizes: dict[Quantity, float] = {}
        # Given one gradient, an optimizer op is the same arithmetic on both sides.
        self._exact = {name for theirs, _ in both.dense for name in (theirs.variable, *theirs.slots.values())}

    def run(self, first: int) -> None:
        """Stops at the first step in which the programs disagree."""
        both = self._both
        findings = self._findings
        numbers = due_steps(both.port, first, _STEPS_PER_UPDATE)
        updates_due = {update for number in numbers for update in both.port.due(number)}
        if len(updates_due) < len(both.port.objectives):
            raise Undecided(f"One of the port's updates is not due in the {FURTHEST_DUE} steps from step {first}.")

        # Ordinary steps, each from the state that the one before left.
        if not all(self._agree(TestStep(number), carry_on=True) for number in numbers):
            return
        self._has_converged |= bool(both.dense) and not self._gradient_norm
        penalty = compare_penalties(both, numbers[-1])
        if penalty:
            findings.measured.append(penalty)
            return

        # The checkpoint's weights may hide a mistake: a bias near zero does, and so does a fit that leaves no gradient.
        following = due_steps(both.port, numbers[-1] + 1, 1)
        is_moved = self._move_weights(following)
        if findings.measured:
            return
        if both.dense and not self._gradient_norm:
            findings.unchecked.append("Every gradient was zero on these examples, so the steps showed nothing.")
            return

        # Clipping acts only on large gradients. A power of two scales them without rounding.
        exponent = np.ceil(np.log2(_LARGE_GRADIENT / (self._gradient_norm or 1)))
        scale = 2.0 ** np.clip(exponent, 4, 30)
        if not all(self._agree(TestStep(number, scale, is_moved)) for number in following):
            return

        # An average's decay shows only after its warm-up, and only where the average lags behind.
        averages = [name for name in both.state if both.pairs.cause_for(name) == "EMA"]
        both.state = both.state | {name: both.state[name] / 2 for name in averages}
        later = later_steps(both, findings)
        if not all(self._agree(TestStep(number, is_moved=is_moved)) for number in later):
            return
        self._say_what_was_checked(numbers, later)

    def _move_weights(self, numbers: list[int]) -> bool:
        """Takes steps on moved weights. Returns whether those are kept, as the better test, for the steps to come."""
        both = self._both
        findings = self._findings
        at_checkpoint = (both.state, self._gradient_norm, self._relative_noise)
        both.state = both.state | _moved(both)
        self._gradient_norm = self._error = 0.0
        self._relative_noise = {}

        # Beside small gradients, whatever is added to them shows.
        tests = [TestStep(number, scale, is_moved=True) for scale in (1.0, _SMALL_SCALE) for number in numbers]
        try:
            if not all(self._agree(test, is_decisive=self._has_converged) for test in tests):
                return True
        except _NotFinite:
            if self._has_converged:
                raise Undecided(
                    "The gradients at this checkpoint are too small to compare, "
                    "and with the weights moved away from it they are not finite. Name an earlier checkpoint."
                ) from None
            findings.not_seen.append(
                "Other weights than the checkpoint's: "
                "with the weights moved away from those, a step gave NaN or infinity."
            )
        else:
            findings.checked.append("Steps on weights moved far from the checkpoint's, also with small gradients.")
            if self._has_converged or (self._error < _STEADY and (self._gradient_norm or not both.dense)):
                return True
        both.state, self._gradient_norm, self._relative_noise = at_checkpoint
        return False

    def _agree(self, test: TestStep, *, carry_on: bool = False, is_decisive: bool = True) -> bool:
        """A step `is_decisive` if rounding that could hide a mistake in it leaves the verdict open."""
        both = self._both
        ours, values = both.step_port(test)
        theirs = both.step_old(test, ours, values)
        if not _is_finite(theirs):
            raise _NotFinite(f"The old graph's loss or gradients are not finite at {test}.")
        if test.is_moved and not _is_finite(ours):
            raise _NotFinite(f"The port's loss or gradients are not finite at {test}.")

        found = self._with_lost_terms(list(deviations(theirs, ours, both.changing)), test)
        ours.after = {}  # the largest thing held, and no longer needed
        failing = self._beyond_rounding(found, test, theirs, ours, values, reuse=not carry_on)
        if carry_on and (failing or _too_far_apart(self._errors(found))):
            # Steps on moved weights must then make up for this one.
            noise = self._cancellation(test, ours, values)
            failing = [deviation for deviation in failing if deviation.exceeds(noise.get(deviation.quantity, 0))]
            is_decisive = False
            self._has_converged = True
        if failing:
            explanation = Explanation(both, self._layers, test, theirs, ours)
            self._findings.measured += explanation.of(failing, self._findings.certain)
            return False

        self._note_the_error(found, test, is_decisive)
        if test.gradient_scale == 1:
            size = math.hypot(*(gradient.old for gradient in _of_kind(found, "gradient")))
            self._gradient_norm = min(filter(None, [self._gradient_norm, size]), default=0)
        if carry_on:
            both.state = theirs.after
        return True

    def _with_lost_terms(self, found: list[Deviation], test: TestStep) -> list[Deviation]:
        """A sparse update adds its rows one by one, so rounding may swallow all that a tiny gradient brings."""
        if test.gradient_scale == 1:
            changes = [change for change in _of_kind(found, "change") if change.quantity.key not in self._exact]
            self._usual_sizes |= {change.quantity: change.old for change in changes}
        if test.gradient_scale >= 1:
            return found
        lost = {quantity: size * test.gradient_scale for quantity, size in self._usual_sizes.items()}
        return [replace(deviation, floor=deviation.floor + lost.get(deviation.quantity, 0)) for deviation in found]

    def _note_the_error(self, found: list[Deviation], test: TestStep, is_decisive: bool) -> None:
        """Agreement within rounding proves little where the rounding is large."""
        errors = self._errors(found)
        self._error = max(self._error, *errors.values())
        if not is_decisive:
            return

        gradients = _of_kind(found, "gradient")
        error = _share([gradient.distance for gradient in gradients], gradients)
        self._largest_error = max(self._largest_error, error)
        kind = _too_far_apart(errors)
        if kind and not self._findings.unchecked:
            self._findings.unchecked.append(
                f"At {test} the two sides are {errors[kind]:.1%} apart ({kind}). Rounding alone moves the old "
                "graph by as much, and so could hide a mistake. Another checkpoint or a larger batch may be steadier."
            )

    def _errors(self, found: list[Deviation]) -> dict[str, float]:
        """How far apart the two sides are in each kind of quantity, as a share of it."""
        groups = defaultdict(list)
        for deviation in found:
            kind = deviation.quantity.kind
            if kind == "change":
                kind = self._both.pairs.cause_for(str(deviation.quantity.key))
            groups[kind].append(deviation)
        return {
            kind: _share([max(deviation.distance - deviation.floor, 0) for deviation in group], group)
            for kind, group in groups.items()
        }

    def _cancellation(self, test: TestStep, ours: Outcome, values: Values) -> dict[Quantity, float]:
        """The rounding at a converged checkpoint, which moving the weights by a hair does not show.

        A gradient there is a small difference of large terms, such as a probability less 1. Weights that fit badly show
        how large the terms are, and a step with a tiny share of their gradient shows what their rounding does.
        """
        both = self._both
        scales = (0.0, _CANCELLATION)
        with both.weights_set_to(_moved(both)):
            still, stirred = (both.step_old(replace(test, gradient_scale=scale), ours, values) for scale in scales)
        found = list(deviations(still, stirred, both.changing))
        noise = {deviation.quantity: deviation.distance for deviation in found}
        noise |= {loss.quantity: loss.old * _CANCELLATION for loss in _of_kind(found, "loss")}
        return {quantity: size for quantity, size in noise.items() if np.isfinite(size)}

    def _beyond_rounding(
        self, found: list[Deviation], test: TestStep, theirs: Outcome, ours: Outcome, values: Values, *, reuse: bool
    ) -> list[Deviation]:
        """Rounding is measured only where the fixed tolerance is not enough, as it costs a step each time."""
        known = self._relative_noise if reuse else {}
        failing = [each for each in found if each.exceeds(known.get(each.quantity, 0) * each.old)]
        noise: dict[Quantity, float] = {}
        inexact = [name for name in self._both.changing if name not in self._exact]

        # A ReLU or a maximum that rounding tipped one way is tipped by one of the two directions.
        for sign in (1, -1):
            if not failing:
                break
            for deviation in deviations(theirs, self._both.step_old(test, ours, values, nudge=sign), inexact):
                if np.isfinite(deviation.distance):
                    noise[deviation.quantity] = max(noise.get(deviation.quantity, 0), deviation.distance)
                    self._relative_noise[deviation.quantity] = noise[deviation.quantity] / (deviation.old or np.inf)
            failing = [deviation for deviation in failing if deviation.exceeds(noise.get(deviation.quantity, 0))]
        return failing

    def _say_what_was_checked(self, numbers: list[int], later: list[int]) -> None:
        both = self._both
        towers = counted(len(both.port.towers), "tower")
        changing = [name for name in both.pairs.places if name in both.old.variables.written]
        causes = [both.pairs.cause_for(name) for name in changing]
        weights = len(set(changing) & set(both.pairs.weights))
        slots = causes.count("optimizer") - weights
        lines = [
            f"{counted(len(numbers), 'step')} from step {numbers[0]}, "
            f"each begun from the same state on both sides: the losses of {towers}, "
            f"and {counted(len(both.dense), 'averaged gradient')} (apart by {self._largest_error:.1e} of their norm).",
            f"The change in {counted(weights, 'weight')}, {counted(slots, 'slot')}, "
            f"{counted(causes.count('statistics'), 'statistic')} and {counted(causes.count('EMA'), 'moving average')}.",
            "Any penalties on the weights, separately from the rest of the loss.",
            "A step with the gradients scaled up, so that any clipping takes effect.",
        ]
        if later:
            lines.append(
                f"{counted(len(later), 'more step')}, with the step and its "
                f"counters set to later values, up to {later[-1]}."
            )
        self._findings.checked[:0] = lines


def _moved(both: SideBySide) -> Tensors:
    """Weights of about the checkpoint's size that fit nothing, and of which none is near zero."""
    random = np.random.default_rng(0)
    moved = {}
    for name in both.trained:
        value = both.state[name]
        shuffled = random.permutation(value.ravel()).reshape(value.shape)
        inputs_per_unit = math.prod(value.shape[:-1])
        noise = random.random(value.shape, np.float32) - 0.5
        moved[name] = np.asarray(0.7 * shuffled + 0.5 * noise / math.sqrt(inputs_per_unit), value.dtype)
    return moved


def _of_kind(found: list[Deviation], kind: str) -> list[Deviation]:
    return [deviation for deviation in found if deviation.quantity.kind == kind]


def _is_finite(outcome: Outcome) -> bool:
    return all(np.isfinite(result).all() for result in (*outcome.losses.values(), *outcome.gradients.values()))


def _too_far_apart(errors: dict[str, float]) -> str | None:
    """The first kind of quantity that is."""
    limits = {"loss": _MOST_LOSS_NOISE}
    return next((kind for kind, error in errors.items() if error > limits.get(kind, _MOST_NOISE)), None)


def _share(distances: list[float], group: list[Deviation]) -> float:
    """The distances together, as a share of the old quantities together."""
    return math.hypot(*distances) / (math.hypot(*(deviation.old for deviation in group)) or 1)
