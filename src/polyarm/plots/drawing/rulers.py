"""Axes that people read: ratios on a log scale, risks as percentages, and which side favours what."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator

from polyarm.arrays import Floats
from polyarm.likelihoods.measures import Scale
from polyarm.rendering.numbers import Form, column_decimals, estimate_figures
from polyarm.results.wording import capitalised, effect_form

Estimate: TypeAlias = tuple[float, float, float]  # centre, lower, upper

_LARGEST_LOG = 200.0


class _RatioLocator(Locator):
    """The finest round ratios of which no more than `most` are in view."""

    def __init__(self, most: int) -> None:
        self.most = most

    def __call__(self) -> list[float]:
        assert self.axis is not None
        low, high = sorted(self.axis.get_view_interval())
        if high / low < 4:
            return [tick for tick in MaxNLocator(self.most - 1, steps=[1, 2, 5]).tick_values(low, high) if tick > 0]
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        choices = [[step * 10.0**power for power in powers for step in steps] for steps in ((1, 2, 5), (1, 3))]
        choices += [[10.0**power for power in powers if power % k == 0] for k in (1, 2, 3, 5, 10, 20, 50, 100)]
        seen = ([tick for tick in ticks if low <= tick <= high] for ticks in choices)
        return next((ticks for ticks in seen if len(ticks) <= self.most), [1.0])


def tick_text(value: float, _: Any = None) -> str:
    if value and not 1e-4 <= abs(value) < 1e6:
        digits, power = f"{value:.2e}".split("e")
        return f"{float(digits):g}e{int(power)}".replace("-", "−")
    return f"{value:z,.6g}".replace("-", "−")


@dataclass(frozen=True)
class Ruler:
    """Values are given on the link scale. `sides` say what it means to lie below `null`, and above it.

    Effects within `margin` of `null` are too small to matter.
    """

    label: str = ""
    form: Form = "difference"
    null: float | None = None
    sides: tuple[str, str] | None = None
    margin: float = 0.0

    @classmethod
    def of_effects(
        cls, scale: Scale, better: str | None, treatment: str = "the first", versus: str = "the second"
    ) -> "Ruler":
        sides = {
            "higher": (f"Favours {versus}", f"Favours {treatment}"),
            "lower": (f"Favours {treatment}", f"Favours {versus}"),
            None: (f"Lower with {treatment}", f"Higher with {treatment}"),
        }[better]
        label = f"{scale.label} (log scale)" if scale.is_ratio else scale.label
        return cls(capitalised(label), effect_form(scale), 0.0, sides)

    @classmethod
    def of_absolute(cls, scale: Scale, better: str | None, name: str) -> "Ruler":
        label = f"{name} ({better} is better)" if better else name
        return cls(capitalised(label), "risk" if scale.gives_risks else "difference")

    def about(self, outcome: str | None) -> "Ruler":
        """With the outcome's name in the label."""
        return (
            replace(self, label=f"{capitalised(outcome)}: {self.label[0].lower()}{self.label[1:]}") if outcome else self
        )

    @property
    def sides_in_words(self) -> str:
        if not self.sides:
            return ""
        below, above = (side[0].lower() + side[1:] for side in self.sides)
        return f"Left of {self.shown(0):g}: {below}. Right: {above}."

    def column(self, estimates: Sequence[Estimate], decimals: int | None = None) -> list[str]:
        """As in 0.52 (0.10 to 0.94), all with one number of decimals."""
        decimals = column_decimals(estimates, self.form) if decimals is None else decimals
        texts = (estimate_figures(*estimate, self.form, decimals) for estimate in estimates)
        return ["{} ({} to {})".format(*figures).replace("-", "−") for figures in texts]

    def shown(self, values: Any) -> Floats:
        """As the axis holds them."""
        array = np.asarray(values, float)
        return np.exp(np.clip(array, -_LARGEST_LOG, _LARGEST_LOG)) if self.form == "ratio" else array

    def apply(self, axes: Axes, low: float, high: float, *, along: str = "x", ticks: int = 7) -> None:
        axis = axes.xaxis if along == "x" else axes.yaxis
        if self.form == "ratio":
            axes.set(**{f"{along}scale": "log"})
        axes.set(**{f"{along}lim": tuple(self.shown([low, high]))})
        linear = MaxNLocator(ticks - 1, steps=[1, 2, 2.5, 5, 10])
        axis.set_major_locator(_RatioLocator(ticks) if self.form == "ratio" else linear)
        axis.set_minor_locator(NullLocator())
        in_percent = FuncFormatter(lambda value, _: f"{tick_text(100 * value)}%")
        axis.set_major_formatter(in_percent if self.form == "risk" else FuncFormatter(tick_text))


def without_y_axis(axes: Axes) -> None:
    """Also spares matplotlib the work of laying out its ticks."""
    axes.yaxis.set_major_locator(NullLocator())
    axes.yaxis.set_visible(False)
    axes.spines["left"].set_visible(False)


def padded(low: float, high: float, share: float = 0.05) -> tuple[float, float]:
    margin = share * (high - low) or share * abs(high) or 1.0
    return low - margin, high + margin


def interval_limits(estimates: Floats, null: float | None) -> tuple[float, float]:
    """For rows of (centre, lower, upper): every centre, and the intervals unless one is far wider than the usual."""
    estimates = estimates[np.isfinite(estimates).all(axis=1)]
    if not len(estimates):
        return (0.0, 1.0) if null is None else (null - 1, null + 1)
    centres, lower, upper = estimates.T
    reach = 2 * np.sort(upper - lower)[(len(estimates) - 1) // 2]
    low, high = max(lower.min(), centres.min() - reach), min(upper.max(), centres.max() + reach)
    if null is not None:
        room = 0.1 * (max(high, null) - min(low, null))
        low, high = min(low, null - room), max(high, null + room)
    return padded(float(low), float(high), 0.04)


def apply_to_covariate(axes: Axes, low: float, high: float, ticks: int) -> None:
    """A plain ruler, on which a year has no comma."""
    Ruler().apply(axes, low, high, ticks=ticks)
    if max(abs(low), abs(high)) < 1e4:
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:zg}".replace("-", "−"))
