"""Every result of a network's fit, in the order in which it is shown."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from polyarm import plots
from polyarm.data.network import Network
from polyarm.errors import InputError
from polyarm.findings import listed
from polyarm.model.effects.terms import find_treatment
from polyarm.model.options import Model
from polyarm.rendering.sections import Drawing, Section, Shown
from polyarm.results.fitted import Fitted
from polyarm.results.patients.covariates import covariate_table
from polyarm.results.ranking import HOW_TO_RANK
from polyarm.views.catalogue import View, always, nothing
from polyarm.views.estimates import convergence_section, with_ratios
from polyarm.views.further import FurtherTables
from polyarm.views.network import absolute, effects, heterogeneity, league, population, ranks
from polyarm.views.network.effects import is_network
from polyarm.views.network.population import as_conditional, as_marginal, is_adjusted
from polyarm.views.survival.catalogue import SURVIVAL_VIEWS, is_survival


def _of_effects(key: str, frame: Callable[[Fitted], pd.DataFrame], *parts: Any, **named: Any) -> View[Fitted]:
    """A view whose sheet has ratios beside their logarithms, and says if they are conditional."""
    view = View(key, frame, *parts, **named)
    return replace(view, sheet=lambda fit: as_conditional(fit, with_ratios(frame(fit), fit.design.scale)))


def _study_effects_sheet(fit: Fitted) -> pd.DataFrame:
    table = with_ratios(fit.study_effects(), fit.design.scale)
    return table.assign(estimand="conditional", population="the study's own patients") if is_adjusted(fit) else table


def _standard(further: FurtherTables) -> list[View[Fitted]]:
    return [
        View("priors", Fitted.priors),
        _of_effects(
            "relative_effects",
            Fitted.relative_effects,
            effects.show_relative,
            figures=effects.relative_figures,
            figure_names=["relative_effects", "relative_effects_bounded", *effects.numbered("studies")],
        ),
        _of_effects("focus_effects", Fitted.focus_effects, effects.show_focus, lambda fit: fit.model.focus),
        View(
            "marginal_effects",
            population.marginal_effects,
            population.show_marginal,
            lambda fit: is_adjusted(fit) and not is_survival(fit),
            lambda fit: as_marginal(fit, with_ratios(population.marginal_effects(fit), fit.design.scale)),
            population.marginal_figures,
            ["marginal_effects"],
        ),
        View("category_effects", Fitted.category_effects),
        View(
            "node_split",
            Fitted.node_split,
            effects.show_split,
            lambda fit: fit.model.split,
            lambda fit: as_conditional(fit, fit.node_split()),
        ),
        View("heterogeneity", heterogeneity.between_studies, heterogeneity.show_heterogeneity),
        View("i_squared", Fitted.i_squared),
        _of_effects(
            "predictions",
            Fitted.predictions,
            nothing,
            lambda fit: fit.design.problem.taus and fit.is_consistent,
        ),
        View(
            "coefficients",
            effects.coefficients,
            effects.show_coefficients,
            figures=lambda fit: () if effects.has_many_bubbles(fit) else effects.bubble_figures(fit),
            figure_names=effects.numbered("bubble", effects.MOST_BUBBLES),
        ),
        View(
            "covariates",
            covariate_table,
            population.show_covariates,
            is_adjusted,
            figures=population.covariate_figures,
            figure_names=["covariates"],
        ),
        View("cutpoints", Fitted.cutpoints, effects.show_cutpoints, lambda fit: fit.design.gap_count),
        View("residual_sds", Fitted.residual_sds),
        *SURVIVAL_VIEWS,
        View(
            "absolute",
            absolute.rates,
            absolute.show_rates,
            lambda fit: fit.posterior.nearest_population,
            lambda fit: as_marginal(fit, absolute.rates(fit)),
            figures=absolute.rate_figures,
            figure_names=["absolute"],
        ),
        View(
            "absolute_effects",
            absolute.rate_contrasts,
            absolute.show_rate_contrasts if further.absolute_effects else nothing,
            sheet=lambda fit: as_marginal(fit, absolute.rate_contrasts(fit)),
        ),
        View(
            "ranks_bounded",
            ranks.bounded_ranks,
            applies=ranks.is_ranked,
            sheet=lambda fit: as_conditional(fit, ranks.bounded_ranks(fit)) if fit.unbounded else pd.DataFrame(),
        ),
        View(
            "ranks",
            Fitted.ranks,
            ranks.show_ranks,
            ranks.is_ranked,
            lambda fit: as_conditional(fit, fit.ranks()),
            figures=ranks.rank_figures,
            figure_names=["ranks", "cumulative_ranks"],
        ),
        View(
            "no_ranks",
            show=lambda fit: [Section("Ranks", [HOW_TO_RANK])],
            applies=lambda fit: fit.is_consistent and is_network(fit) and not fit.network.better,
        ),
        _of_effects(
            "league",
            Fitted.contrasts,
            league.show_league if further.league else nothing,
            always if further.league else lambda fit: len(fit.network.treatments) <= league.LEAGUE_TREATMENTS,
        ),
        View(
            "league_table",
            applies=lambda fit: fit.is_consistent,
            sheet=lambda fit: league.league_sheet(fit),
        ),
        View(
            "study_effects",
            Fitted.study_effects,
            effects.show_study_effects if further.study_effects else nothing,
            always if further.study_effects else lambda fit: len(fit.network.treatments) == 2,
            _study_effects_sheet,
        ),
        View("model_fit", show=effects.show_model_fit, sheet=lambda fit: pd.DataFrame([fit.dic()])),
        View("residual_deviance", Fitted.residual_deviance),
        View("arms", sheet=population.arms_table),
    ]


def _on_request(further: FurtherTables) -> Iterator[View[Fitted]]:
    pair, among = further.contrast, further.rank_among
    if pair:
        yield _of_effects(
            "contrast",
            lambda fit: fit.contrast(*pair),
            lambda fit: [effects.fit_effects_section(fit, "Contrast", fit.contrast(*pair))],
        )
    if (threshold := further.threshold) is not None:
        yield View(
            "probability_above",
            lambda fit: fit.probability_above(threshold, *pair),
            partial(effects.show_exceedance, threshold=threshold, pair=pair),
            sheet=lambda fit: as_conditional(fit, fit.probability_above(threshold, *pair)),
        )
    if among:
        yield View(
            "ranks_among",
            lambda fit: fit.ranks(among),
            lambda fit: [ranks.rank_section(fit, "Ranks among those chosen", fit.ranks(among))],
            sheet=lambda fit: as_conditional(fit, fit.ranks(among)),
        )
    if further.loo:
        yield View("loo", effects.pointwise_fit, effects.show_pointwise_fit)


def network_views(further: FurtherTables) -> list[View[Fitted]]:
    return [*_standard(further), *_on_request(further)]


def check_further(further: FurtherTables, network: Network, model: Model) -> None:
    """Refuse a table that cannot be given. It needs no draws."""
    for name in further.contrast:
        find_treatment(network, name, "--contrast")
    for name in further.rank_among:
        find_treatment(network, name, "--rank-among")
    if model.consistency == "unrelated":
        if asked := [further.flag(name) for name in ("contrast", "threshold") if name in further.changed()]:
            raise InputError(
                "Unrelated mean effects give only the comparisons that studies made, which are all shown. "
                f"Leave out {listed(asked)}, or --consistency unrelated."
            )
    elif further.rank_among and network.better is None:
        raise InputError(HOW_TO_RANK)


def _figure(name: str, title: str, shown: Shown = "always") -> dict[str, Any]:
    """The fields of a view that has the function `name` of `plots`."""
    return {
        "figures": lambda fit: [Drawing(name, title, partial(getattr(plots, name), fit), shown)],
        "figure_names": [name],
    }


def _comparison_figures(fit: Fitted) -> Iterator[Drawing]:
    """A report has that of the first outcome."""
    first, *others = effects.for_each_outcome(fit, "comparisons", "Every study, by comparison", plots.comparisons)
    yield first
    yield from (replace(drawing, shown="never") for drawing in others)


def _show_convergence(fit: Fitted) -> Iterator[Section]:
    yield convergence_section(fit, effects.fit_effects_section(fit, "", fit.relative_effects()))


# What only a report has: before the results, after them, and after the checks.
EVIDENCE = View[Fitted](
    "network", applies=is_network, heading="The evidence", **_figure("network", "The network of direct comparisons")
)
LEAGUE = View[Fitted](
    "league",
    show=league.show_league_in_report,
    applies=lambda fit: fit.is_consistent and is_network(fit),
    figures=league.league_figures,
    figure_names=effects.numbered("league"),
)
DIAGNOSTICS: tuple[View[Fitted], ...] = (
    View(
        "bubbles",
        applies=effects.has_many_bubbles,
        figures=effects.bubble_figures,
        heading="Effects by each covariate",
        place="appendix",
    ),
    View(
        "comparisons",
        applies=is_network,
        figures=_comparison_figures,
        figure_names=effects.numbered("comparisons"),
        heading="The studies",
        place="appendix",
    ),
    View(
        "prior_posterior",
        heading="Priors and posteriors",
        place="aside",
        **_figure("prior_posterior", "Prior against posterior", "on concern"),
    ),
    View(
        "leverage",
        heading="Fit of each data point",
        place="aside",
        **_figure("deviance", "Leverage against deviance", "on concern"),
    ),
    View(
        "convergence", show=_show_convergence, place="check", **_figure("traces", "Traces of the chains", "on concern")
    ),
)
