"""How far the studies' true effects differ, in numbers and in words."""

import math
from bisect import bisect
from collections.abc import Iterator

import pandas as pd
from scipy.special import stdtrit

from polyarm.model.parameters import Spread
from polyarm.rendering.numbers import figure, percent
from polyarm.rendering.sections import Section
from polyarm.results.fitted import Fitted
from polyarm.results.wording import Row, in_words, rows_of
from polyarm.thresholds import Z_95
from polyarm.views.estimates import estimate_section

_SIZES = ("small", "moderate", "large", "very large")
_STEPS = (0.1, 0.5, 1.0)  # between those sizes, for the tau of a log ratio
_LOGISTIC_SD = math.pi / math.sqrt(3)  # turns a standardised difference into a log odds ratio
_NAMES: dict[str, tuple[str, str]] = {
    "correlation": ("correlation", "LKJ correlation"),
    "class_sd": ("class_sd", "SD within a class"),
    "interaction_sd": ("interaction_sd", "SD of the slopes"),
    "baseline_sd": ("baseline_sd", "SD of the baselines"),
    "spline_sd": ("spline_sd", "SD of the hazard's random walk"),
}


def spread_words(spread: Spread) -> str:
    return in_words(spread.name.replace(*_NAMES[spread.kind], 1) if spread.kind in _NAMES else spread.name)


def _size(fit: Fitted, tau: float) -> str:
    """In the outcome's own units there is no usual yardstick but the effects."""
    scale = fit.design.scale
    if scale.is_ratio or scale.is_standardised:
        return _SIZES[bisect(_STEPS, tau if scale.is_ratio else tau * _LOGISTIC_SD)]
    typical = fit.relative_effects()["median"].abs().median()
    return f"{'larger' if tau > typical else 'smaller'} than the typical effect"


def _meaning(fit: Fitted, tau: Row, subject: str) -> str:
    scale = fit.design.scale
    df = fit.design.problem.student_df
    reach = tau.median * (stdtrit(df, 0.975) if df else Z_95)
    span = f"within {figure(reach, 2)} of the average"
    if scale.is_ratio:
        factor = math.exp(min(reach, 700))
        digits = 2 if factor > 1.5 else 3
        span = f"between {figure(1 / factor, digits)} and {figure(factor, digits)} times the average"
    told = f"{subject} is {_size(fit, tau.median)}: at its median, 95% of studies have a true {scale.label} {span}."
    if _size(fit, tau.lower) != _size(fit, tau.upper):
        told += f" It could be anything from {_size(fit, tau.lower)} to {_size(fit, tau.upper)}."
    return told


def _spreads(fit: Fitted) -> list[Spread]:
    """Without the SDs that only smooth a survival curve, which are among its shapes."""
    return [spread for spread in fit.design.spreads if spread.kind != "spline_sd"]


def between_studies(fit: Fitted) -> pd.DataFrame:
    table = fit.estimates.spreads()
    return table[table["parameter"].isin([spread.name for spread in _spreads(fit)])].reset_index(drop=True)


def show_heterogeneity(fit: Fitted) -> Iterator[Section]:
    spreads = _spreads(fit)
    table = between_studies(fit)
    if table.empty:
        return
    table = table.assign(parameter=list(map(spread_words, spreads)))
    above = []
    if taus := [row for row, spread in zip(rows_of(table), spreads, strict=True) if spread.kind == "tau"]:
        largest = max(taus, key=lambda row: row.median)
        above.append(_meaning(fit, largest, "Tau" if len(taus) == 1 else f"The largest, {largest.parameter},"))
    for row in rows_of(fit.i_squared().dropna(subset="median")):
        shares = f"{percent(row.median, 0)} ({percent(row.lower, 0)} to {percent(row.upper, 0)})"
        above.append(f"I², the share of the scatter between studies that chance does not explain, is {shares}.")
    above.append(f"SDs are of the {fit.design.scale.link_label}.")
    yield estimate_section("Heterogeneity", [" ".join(above)], table, ["parameter"])
