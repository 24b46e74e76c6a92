"""What the methods of a paper say of a survival model."""

from collections.abc import Iterator

import numpy as np

from polyarm.engine.rows.survival.clocks import SplineTiming
from polyarm.findings import counted
from polyarm.model.survival.curves import Curves
from polyarm.rendering.numbers import figure
from polyarm.results.fitted import Fitted
from polyarm.results.survival.tables import no_curves
from polyarm.results.survival.wording import describe_effects, time_text

_ROUNDING = 1e-4


def _spline(curves: Curves) -> str:
    counts = [len(own.basis.knots) - 2 for own in curves.timings.values() if isinstance(own, SplineTiming)]
    knots = counted(max(counts), "internal knot")
    if min(counts) < max(counts):
        knots = f"{min(counts)} to {knots}"
    whose = "all the studies'" if curves.model.hazards == "varying" else "each study's"
    form = "a cubic M-spline" if curves.family.degree else "piecewise constant"
    return (
        f"The hazard was {form}, with {knots} at even quantiles of {whose} event times and a random-walk prior on "
        "its log coefficients (Phillippo et al. 2025); it was constant after the last observed time."
    )


def _hazards(curves: Curves) -> str:
    if curves.model.hazards == "by_arm":
        return "Each arm's curve had its own shape, so that hazards were not assumed to be proportional."
    if curves.model.hazards == "varying":
        prior = "a further random walk" if curves.family.degree is not None else "a normal(0, 1) prior on each pair"
        return (
            f"Each study had its own baseline curve, and treatments acted on its shape too, with {prior} and alike in "
            "every study, so that hazards were not assumed to be proportional."
        )
    if curves.family.is_accelerated:
        return "Each study had its own baseline curve, and treatments multiplied time (accelerated failure)."
    return "Each study had its own baseline curve, and hazards were proportional."


def curve_sentences(fit: Fitted) -> Iterator[str]:
    """In place of those on an arm's likelihood."""
    assert fit.design.shapes is not None
    curves = fit.design.shapes.curves
    entry = " and delayed entry" if np.any(curves.rows.entry > 0) else ""
    yield f"We modelled each patient's time to the event, with right censoring{entry}."
    yield f"The curves were {curves.family.title}." if curves.family.degree is None else _spline(curves)
    yield _hazards(curves)
    if error := fit.compression_error:
        size = f"less than {figure(_ROUNDING, 1)}" if error < _ROUNDING else f"at most {figure(error, 2)}"
        yield (
            "The times of an arm's patients without covariates of their own were replaced by a Gauss rule of their "
            f"distribution, which changed the log likelihood by {size} over a sample of the draws."
        )


def curve_result_sentences(fit: Fitted) -> Iterator[str]:
    if effects := describe_effects(fit.design):
        yield effects.strip()
    if no_curves(fit.posterior):
        return
    draws = fit.curves.draws
    yield (
        f"Survival curves, medians and restricted means (to time {time_text(draws.horizon)}) are for "
        f"{draws.population}; after time {time_text(draws.shared_follow_up)} some or all of them are extrapolated."
    )
    if fit.design.problem.taus:
        yield "They take each treatment's mean effect, and not that of a new study."
