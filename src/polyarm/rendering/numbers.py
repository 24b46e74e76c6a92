"""Numbers as people read them."""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

# How an estimate is written: as it is, as exp() of it, as a percentage, or to three significant figures.
Form: TypeAlias = Literal["difference", "ratio", "risk", "significant"]

_HUGE_RATIO = 10_000
_ROUNDING = 1e-9  # relative to a figure that was given, the width that solving for it leaves
_MOST_RATIO_DECIMALS = 4
_MOST_FURTHER_DECIMALS = 3


def figure(value: float, digits: int = 3) -> str:
    """A number to `digits` significant figures, with an exponent only if it is very large or small."""
    if math.isnan(value):
        return ""
    if math.isinf(value):
        return str(value)
    if value == 0 or not 1e-4 <= abs(value) < 1e6:
        return f"{value:.{digits - 1}g}"
    return f"{value:.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"


def _exp(logarithm: float) -> float:
    return math.exp(min(logarithm, 700.0))


def ratio(logarithm: float) -> str:
    return figure(_exp(logarithm))


def percent(share: float, decimals: int = 1) -> str:
    """Never 0% or 100%, which draws cannot show and which rounding would claim."""
    if math.isnan(share):
        return ""
    step = 0.01 / 10**decimals
    if abs(share) <= step / 2:
        return f"<{step:.{decimals}%}" if share >= 0 else f">{-step:.{decimals}%}"
    if 1 - step / 2 <= share <= 1 + step / 2:
        return f">{1 - step:.{decimals}%}"
    return f"{share:.{decimals}%}" if share < 1e4 else f"{100 * share:.1e}%"


def positive(value: float, decimals: int) -> str:
    """A ratio or the like, in a column of so many decimals. One that is out of all range is given as a limit."""
    if math.isnan(value):
        return ""
    if 0 < value <= 0.5 / 10**decimals:
        return f"<{1 / 10**decimals:.{decimals}f}"
    return f">{_HUGE_RATIO}" if value > _HUGE_RATIO else f"{value:z.{decimals}f}"


def p_text(p: float, least: float = 1e-4) -> str:
    """With its sign, as in "= 0.03" or "< 0.0001"."""
    if math.isnan(p):
        return ""
    return f"< {figure(least, 1)}" if p < least else f"= {figure(p, 2)}"


def _deserved_decimals(median: float, lower: float, upper: float, form: Form) -> int | None:
    """By the width of the interval. None where only significant figures will do."""
    width = upper - lower
    if form == "risk" and math.isfinite(width):
        is_rare = lower >= 0 and median < 0.01
        return max(1 - math.floor(math.log10(max(100 * width, 1e-5))), 3 if is_rare else 1)
    if form == "difference" and 1e-5 < width < 1e6:
        return max(2 - math.floor(math.log10(2 * width)), 0)
    return None


def column_decimals(estimates: Sequence[Sequence[float]], form: Form) -> int | None:
    """One number of decimals for estimates that stand in a column, each a median and its bounds."""
    if form in ("risk", "difference"):
        deserved = [
            _deserved_decimals(median, lower, upper, form)
            for median, lower, upper in estimates
            if upper - lower > _ROUNDING * abs(median)
        ]
        return None if None in deserved else max(filter(None, deserved), default=0 if deserved else 1)
    decimals = 2
    for estimate in estimates:
        median, lower, upper = map(_exp, estimate) if form == "ratio" else estimate
        if 0 < (finest := min(median, upper - lower)) < math.inf:
            decimals = max(decimals, -math.floor(math.log10(finest / 3)))
    return min(decimals, _MOST_RATIO_DECIMALS)


def _clear_of_null(text: str, limit: float, form: Form) -> str:
    """The nearer limit of an interval that excludes no effect. It gets more decimals if `text` would deny that."""
    null, value = (1.0, _exp(limit)) if form == "ratio" else (0.0, limit)
    if text.startswith(("<", ">")) or float(text) != null:
        return text
    decimals = len(text.partition(".")[2])
    for more in range(decimals + 1, decimals + 1 + _MOST_FURTHER_DECIMALS):
        if round(value, more) != null:
            return f"{value:.{more}f}"
    return f"{'>' if limit > 0 else '<'}{null:g}"


def estimate_figures(median: float, lower: float, upper: float, form: Form, decimals: int | None = None) -> list[str]:
    """Without `decimals`, a difference or a risk gets those that the interval's width deserves."""
    values = (median, lower, upper)
    if decimals is None:
        decimals = _deserved_decimals(median, lower, upper, form)
    if decimals is None:
        texts = [ratio(value) if form == "ratio" else figure(value) for value in values]
    elif form == "risk":
        texts = [percent(value, decimals) for value in values]
    elif form == "difference":
        texts = [f"{value:z.{decimals}f}" for value in values]
    else:
        texts = [positive(_exp(value) if form == "ratio" else value, decimals) for value in values]
    if form in ("ratio", "difference"):
        if lower > 0:
            texts[1] = _clear_of_null(texts[1], lower, form)
        if upper < 0:
            texts[2] = _clear_of_null(texts[2], upper, form)
    return texts


def interval(median: float, lower: float, upper: float, form: Form = "difference") -> str:
    """As in 0.52 (0.10 to 0.94)."""
    return "{} ({} to {})".format(*estimate_figures(median, lower, upper, form))
