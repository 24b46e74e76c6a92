"""The results of a survival model, in the order in which they are shown."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pandas as pd

from polyarm import plots
from polyarm.rendering.columns import Label, Share
from polyarm.rendering.sections import Drawing, Section, Shown
from polyarm.results.fitted import Fitted
from polyarm.results.survival.studies import shape_table, study_differences
from polyarm.results.survival.tables import no_curves
from polyarm.results.survival.wording import (
    BEYOND,
    describe_missing_curves,
    describe_population,
    effect_measure,
    time_text,
)
from polyarm.views.catalogue import View
from polyarm.views.estimates import with_ratios
from polyarm.views.survival import curves

_STUDIES_A_FIGURE, _MOST_FIGURES = 6, 10
_SCALES = {
    "survival": "the share of patients without the event",
    "hazard_ratios": "log hazard ratio of the population's curves at that time, averaged within its studies",
    "median_survival": "time, in the data's unit; null where it is infinite",
    "restricted_mean": "time, in the data's unit",
}


def is_survival(fit: Fitted) -> bool:
    return fit.design.shapes is not None


def has_population(fit: Fitted) -> bool:
    return is_survival(fit) and not no_curves(fit.posterior)


def _of_population(key: str, frame: Callable[[Fitted], pd.DataFrame], show: Any, **named: Any) -> View[Fitted]:
    """A view whose sheet, which may be read alone, says whom it is for."""
    table = named.pop("sheet", frame)
    named.setdefault("applies", has_population)
    return View(
        key, frame, show, sheet=lambda fit: table(fit).assign(population=str(fit.curves.draws.population)), **named
    )


def _curve_figures(fit: Fitted) -> Iterator[Drawing]:
    if fit.curves.draws.has_curve.any():
        draw = partial(plots.survival, fit)
        yield Drawing("survival", "The population's survival curves", draw, among=fit.network.treatments)


def _ratio_figures(fit: Fitted) -> Iterator[Drawing]:
    has_curve = fit.curves.draws.has_curve
    if has_curve[fit.network.reference_index] and has_curve.sum() > 1:
        shown: Shown = "never" if fit.curves.draws.has_constant_ratios else "always"
        title = f"Hazard ratios against {fit.network.reference}, over time"
        yield Drawing("hazard_ratios", title, partial(plots.hazard_ratios, fit), shown, fit.network.treatments)


def _pages(name: str) -> list[str]:
    return [name, *(f"{name}_{k + 2}" for k in range(_MOST_FIGURES - 1))]


def _study_figures(name: str, title: str, pages: slice, shown: Shown, fit: Fitted) -> list[Drawing]:
    """A few studies to a figure, so that each fits a page. The function `name` of `plots` draws them."""
    studies = fit.network.study_names(fit.network.has_rows)
    drawings = []
    for start, page in zip(range(0, len(studies), _STUDIES_A_FIGURE), _pages(name), strict=False):
        some = studies[start : start + _STUDIES_A_FIGURE]
        which = f": studies {start + 1} to {start + len(some)} of {len(studies)}" if len(some) < len(studies) else ""
        drawings.append(Drawing(page, title + which, partial(getattr(plots, name), fit, some), shown))
    return drawings[pages]


def _show_ranks(fit: Fitted) -> Iterator[Section]:
    """Only where they can differ from those by the relative effects."""
    adjustment = fit.design.adjustment
    if fit.model.hazards == "proportional" and not (adjustment and adjustment.columns):
        return
    table = fit.restricted_mean_ranks(bounded=True)
    if len(table) < 3:
        return
    above = f"Up to {time_text(fit.curves.draws.horizon)}, in the same population."
    if table["beyond_follow_up"].any():
        above += f" That is {BEYOND}."
    if len(table) < fit.curves.draws.has_curve.sum():
        above += " Only the curves that the data bound are ranked."
    columns = [Label("treatment"), Share("p_best", "probability of being best"), Share("sucra", "SUCRA")]
    yield Section("Ranks by restricted mean", [above], table, columns)


_FITTED = "Fitted curves over the Kaplan-Meier estimates"
SURVIVAL_VIEWS: tuple[View[Fitted], ...] = (
    View(
        "no_curves",
        show=lambda fit: [Section("Survival", [no_curves(fit.posterior)])],
        applies=lambda fit: is_survival(fit) and not has_population(fit),
    ),
    _of_population(
        "survival", Fitted.survival, curves.show_survival, figures=_curve_figures, figure_names=["survival"]
    ),
    _of_population("restricted_mean", Fitted.restricted_mean, curves.show_restricted_means),
    _of_population("median_survival", Fitted.median_survival, curves.show_medians),
    _of_population("survival_differences", Fitted.survival_differences, curves.show_differences),
    View(
        "study_restricted_means",
        lambda fit: study_differences(fit.estimates),
        curves.show_study_differences,
        lambda fit: is_survival(fit) and fit.model.hazards == "by_arm",
    ),
    _of_population(
        "restricted_mean_ranks",
        Fitted.restricted_mean_ranks,
        _show_ranks,
        applies=lambda fit: has_population(fit) and fit.network.better,
    ),
    _of_population(
        "hazard_ratios",
        Fitted.hazard_ratios,
        curves.show_hazard_ratios,
        sheet=lambda fit: with_ratios(fit.hazard_ratios(), fit.design.scale),
        figures=_ratio_figures,
        figure_names=["hazard_ratios"],
    ),
    View(
        "kaplan_meier",
        applies=is_survival,
        figures=partial(_study_figures, "kaplan_meier", _FITTED, slice(1), "always"),
        figure_names=_pages("kaplan_meier"),
        heading="The fit to each study",
    ),
    View(
        "further_kaplan_meier",
        applies=is_survival,
        figures=partial(_study_figures, "kaplan_meier", _FITTED, slice(1, None), "always"),
        heading="The fit to the other studies",
        place="appendix",
    ),
    View(
        "log_cumulative_hazards",
        applies=is_survival,
        figures=partial(_study_figures, "log_cumulative_hazards", "Log cumulative hazards", slice(None), "always"),
        figure_names=_pages("log_cumulative_hazards"),
        heading="Whether hazards look proportional",
        place="appendix",
    ),
    View("shapes", lambda fit: shape_table(fit.estimates), curves.show_shapes, is_survival, place="appendix"),
)


def curve_facts(fit: Fitted) -> dict[str, Any]:
    """For JSON."""
    if fit.design.shapes is None:
        return {"curves": None}
    facts: dict[str, Any] = {
        "family": fit.model.survival or "m_spline",
        "hazards": fit.model.hazards,
        "effect_time": fit.design.shapes.curves.effect_time,
        "compression_error": fit.compression_error,
        "scales": {"relative_effects": effect_measure(fit.design), **_SCALES},
    }
    if not has_population(fit):
        return {"curves": facts | {"population": None, "horizon": None, "follow_up": None, "without_curve": None}}
    draws = fit.curves.draws
    names = fit.network.treatments
    facts["population"] = str(draws.population)
    facts["horizon"] = draws.horizon
    facts["follow_up"] = dict(zip(names, draws.follow_up, strict=True))
    facts["without_curve"] = [name for name, has in zip(names, draws.has_curve, strict=True) if not has]
    return {"curves": facts}


def key_to_curves(fit: Fitted) -> dict[str, str]:
    """For a workbook's cover."""
    if not has_population(fit):
        return {"curves": no_curves(fit.posterior)} if is_survival(fit) else {}
    draws = fit.curves.draws
    return {
        "curves": f"{describe_population(draws)} Times are in the data's unit.",
        "without_curve": describe_missing_curves(draws),
        "hazard_ratios": f"The {_SCALES['hazard_ratios']}.",
        "beyond_follow_up": "Where true, the figure is extrapolated, and rests on the family of curves.",
    }
