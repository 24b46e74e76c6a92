"""Numbers as people read them."""

import math
from typing import Literal, TypeAlias

# How an estimate is written: as it is, as exp() of it, as a percentage, or to three significant figures.
Form: TypeAlias = Literal["difference", "ratio", "risk", "significant"]


def figure(value: float, digits: int = 3) -> str:
    """A number to `digits` significant figures, with an exponent only if it is very large or small."""
    if math.isnan(value):
        return ""
    if math.isinf(value):
        return str(value)
    if value == 0 or not 1e-4 <= abs(value) < 1e6:
        return f"{value:.{digits - 1}g}"
    return f"{value:.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"


def ratio(logarithm: float) -> str:
    return figure(math.exp(min(logarithm, 700.0)))


def percent(share: float, decimals: int = 1) -> str:
    if math.isnan(share):
        return ""
    if decimals and 1 - 0.005 / 10**decimals <= share < 1:  # short of certain, so not to be rounded up to it
        return f">{1 - 0.01 / 10**decimals:.{decimals}%}"
    return f"{share:.{decimals}%}" if share < 1e4 else f"{100 * share:.1e}%"


def p_text(p: float, least: float = 1e-4) -> str:
    """With its sign, as in "= 0.03" or "< 0.0001"."""
    if math.isnan(p):
        return ""
    return f"< {figure(least, 1)}" if p < least else f"= {figure(p, 2)}"


def estimate_figures(median: float, lower: float, upper: float, form: Form) -> list[str]:
    """A difference or a risk gets the decimals that the interval's width deserves."""
    values = (median, lower, upper)
    width = upper - lower
    if form == "ratio":
        return [ratio(value) for value in values]
    if form == "risk" and math.isfinite(width):
        decimals = 1 - math.floor(math.log10(max(100 * width, 1e-5)))
        is_rare = lower >= 0 and median < 0.01
        return [percent(value, max(decimals, 3 if is_rare else 1)) for value in values]
    if form == "difference" and 1e-5 < width < 1e6:
        decimals = max(2 - math.floor(math.log10(2 * width)), 0)
        return [f"{value:z.{decimals}f}" for value in values]
    return [figure(value) for value in values]


def interval(median: float, lower: float, upper: float, form: Form = "difference") -> str:
    """As in 0.52 (0.10 to 0.94)."""
    return "{} ({} to {})".format(*estimate_figures(median, lower, upper, form))
