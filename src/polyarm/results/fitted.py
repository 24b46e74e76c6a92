"""`Fitted`: a network, a model and posterior draws, with every table that follows from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from polyarm.arrays import Ints
from polyarm.data.network import Network
from polyarm.data.outcomes import collapsed, outcome_names
from polyarm.data.ratings import study_ratings
from polyarm.data.subgroups import studies_by_level
from polyarm.errors import ModelError
from polyarm.findings import Finding, listed
from polyarm.jobs.parallel import core_count
from polyarm.model.design import Design, build_design
from polyarm.model.effects.terms import find_treatment
from polyarm.model.observations import has_zero_cell
from polyarm.model.options import REPORTING_OPTIONS, Model
from polyarm.options import names
from polyarm.results import pairwise, ranking
from polyarm.results.absolute.reporting import check_reporting
from polyarm.results.estimates import PAIR, SUMMARIES, Estimates, no_rows
from polyarm.results.model_fit.deviance import ModelFit
from polyarm.results.model_fit.integration import compression_error, integration_error
from polyarm.results.posterior import Posterior
from polyarm.results.sampled import Sampled, every_pair
from polyarm.results.support import Support, leaves_unbounded
from polyarm.results.survival.tables import CurveEstimates
from polyarm.results.wording import names_at


def check_claiming(design: Design, model: Model) -> None:
    """Refuse a focus, an important effect or ratings that no claim could use. It needs no draws."""
    if model.focus is not None:
        find_treatment(design.network, model.focus, "--focus")
        if design.terms.comparisons:
            raise ModelError("Unrelated mean effects give only the comparisons that studies made. Leave out --focus.")
    if model.important == 1 and design.scale.is_ratio:
        raise ModelError(f"--important: a {design.scale.label} of 1 is no effect. Give one such as 1.25.")
    risk_of_bias(design.network, model)
    indirectness(design.network, model)
    for column in model.by:
        studies_by_level(design.network, column)


def risk_of_bias(network: Network, model: Model) -> Ints | None:
    """Each study's place in `ratings.LEVELS`, if the model names a column for it."""
    if model.risk_of_bias is None:
        return None
    return study_ratings(network, model.risk_of_bias, Model.flag("risk_of_bias"))


def indirectness(network: Network, model: Model) -> Ints | None:
    """Likewise."""
    if model.indirectness is None:
        return None
    return study_ratings(network, model.indirectness, Model.flag("indirectness"))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fitted(Sampled):
    """The tables of a network's fit. `polyarm.Fit` adds its findings, printing and saving."""

    network: Network
    model: Model
    design: Design
    outdated: tuple[Finding, ...] = ()  # what has been corrected since an earlier polyarm made the draws

    @cached_property
    def posterior(self) -> Posterior:
        """The draws of every quantity, as arrays."""
        threads = self.sampling.threads or core_count()
        return Posterior(self.design, self.model, self.values, self.sampling.seed, threads)

    @cached_property
    def estimates(self) -> Estimates:
        return Estimates(self.posterior)

    @cached_property
    def deviance(self) -> ModelFit:
        return ModelFit(self.posterior)

    @cached_property
    def curves(self) -> CurveEstimates:
        """Of a survival model."""
        return CurveEstimates.of(self.estimates)

    @cached_property
    def integration_error(self) -> float:
        """The most, in posterior SDs, that the error of averaging over aggregate arms' covariates moves any figure."""
        return integration_error(self.posterior)

    @cached_property
    def compression_error(self) -> float:
        """The most that the compression of survival times changes the log likelihood."""
        return compression_error(self.posterior)

    @property
    def leaves_unbounded(self) -> bool:
        return leaves_unbounded(self.design, self.model)

    @property
    def is_consistent(self) -> bool:
        """False under unrelated mean effects, which give no ranks, rates or league table."""
        return not self.design.terms.comparisons

    @property
    def unbounded(self) -> tuple[str, ...]:
        """The treatments whose effects the data do not bound."""
        return names_at(self.network.treatments, np.flatnonzero(~self.estimates.support.bounded))

    @cached_property
    def made_by_correction(self) -> tuple[str, ...]:
        """The treatments that the corrected counts bound and the real counts do not."""
        if not (self.model.zero_correction and self.is_consistent and has_zero_cell(self.network).any()):
            return ()
        model = replace(self.model, zero_correction=0)
        made = self.estimates.support.bounded & ~Support.of(build_design(self.network, model), model).bounded
        return names_at(self.network.treatments, np.flatnonzero(made))

    @cached_property
    def bounded_alone(self) -> dict[str, tuple[str, ...]]:
        """For each cumulative outcome, the treatments that its own counts bound though the categories' counts do not.

        An empty category leaves an effect free, and the model carries that into every outcome. The estimates of
        these treatments must come from a fit of that outcome alone.
        """
        loose = {*self.unbounded, *self.made_by_correction} if self.is_consistent else set()
        if not (loose and self.design.likelihood.effect_per_category):
            return {}
        found = {}
        model = replace(self.model, zero_correction=0, absolute_rate=())
        for k, outcome in enumerate(outcome_names(self.network)):
            bounded = Support.of(build_design(collapsed(self.network, k), model), model).bounded
            if names := tuple(
                name for name in names_at(self.network.treatments, np.flatnonzero(bounded)) if name in loose
            ):
                found[outcome] = names
        return found

    def reported(self, **options: Any) -> Self:
        """The same draws with other covariate values (`at`), `population`, baseline (`absolute_...`) or claims."""
        if unknown := sorted(set(options) - REPORTING_OPTIONS):
            raise ModelError(
                f"{listed(unknown)} cannot change without a refit; {listed(sorted(REPORTING_OPTIONS))} can."
            )
        if options.keys() & {"absolute_from", "absolute_studies", "absolute_baseline", "absolute_rate"}:
            options = {"absolute_studies": (), "absolute_baseline": None, "absolute_rate": (), **options}
        if not options:
            return self
        model = replace(self.model, **options)
        check_reporting(self.design, model)
        check_claiming(self.design, model)
        return replace(self, model=model)

    def with_draws(self, posterior: Posterior) -> Self:
        """With a selection from its own `posterior`. `run` and `diverged` still describe the whole."""
        return replace(self, values=posterior.values)

    def _indices(self, treatments: Sequence[str]) -> Ints:
        return np.array([find_treatment(self.network, name) for name in treatments], np.intp)

    def _against(self, versus: str | None) -> tuple[Ints, Ints]:
        index = find_treatment(self.network, versus or self.network.reference)
        others = np.delete(np.arange(len(self.network.treatments)), index)
        return others, np.full_like(others, index)

    def relative_effects(
        self, versus: str | None = None, *, at: Mapping[str, float | str] | None = None, population: Any = None
    ) -> pd.DataFrame:
        """Each treatment against the reference, or `versus`. For multinomial data, on each cumulative outcome."""
        fit = self.reported(at=at) if at else self
        if population is not None:
            fit = fit.reported(population=population)
        if not self.is_consistent and versus is None:
            pairs = self.design.terms.comparisons
            labels = {"treatment": [pair[0] for pair in pairs], "versus": [pair[1] for pair in pairs]}
            return self.estimates.combinations(
                {**labels, "outcome": [None] * len(pairs)}, np.array(list(pairs.values()))
            )
        return fit.estimates.effects(*self._against(versus))

    def marginal_effects(self, versus: str | None = None, **population: Any) -> pd.DataFrame:
        """With patients' covariates: the effects on a population's mean outcome. The options are those of `reported`.

        `relative_effects` are conditional: those for a patient with the population's mean covariates.
        """
        return self.reported(**population).estimates.marginal_effects(*self._against(versus))

    def focus_effects(self) -> pd.DataFrame:
        """The model's `focus` against each other treatment."""
        if self.model.focus is None:
            return no_rows(*PAIR, *SUMMARIES, "bounded")
        others, focus = self._against(self.model.focus)
        return self.estimates.effects(focus, others)

    def contrast(self, treatment: str, versus: str) -> pd.DataFrame:
        """The first minus the second."""
        return self.estimates.effects(self._indices([treatment]), self._indices([versus]))

    def contrasts(self) -> pd.DataFrame:
        """Every pair once, the later treatment of the network minus the earlier."""
        if not self.is_consistent:
            return no_rows(*PAIR, *SUMMARIES, "bounded")
        return self.estimates.effects(*every_pair(len(self.network.treatments)))

    def league(self, outcome: str | None = None) -> pd.DataFrame:
        """Text for people: the row against the column, as a median and 95% interval, and as ratios if they apply."""
        return pairwise.league(self.estimates, outcome)

    def probability_above(
        self, threshold: float, treatment: str | None = None, versus: str | None = None
    ) -> pd.DataFrame:
        """That `treatment` (default: each) minus `versus` (the reference) exceeds `threshold`, on the link scale."""
        first, second = self._against(versus)
        if treatment is not None:
            first, second = self._indices([treatment]), second[:1]
        return self.estimates.exceedance(first, second, threshold)

    def predictions(self, versus: str | None = None) -> pd.DataFrame:
        """The true effect in a new study, under random effects."""
        return self.estimates.predictions(*self._against(versus))

    def category_effects(self) -> pd.DataFrame:
        """The multinomial parameters: effects on the log odds of each category against the first."""
        if not self.is_consistent or not self.design.likelihood.effect_per_category:
            return no_rows("treatment", "versus", "category", *SUMMARIES, "bounded")
        first, second = self._against(None)
        levels = self.design.levels(self.model)
        known = self.network.treatments
        labels = {"treatment": [known[t] for t in first], "versus": [known[t] for t in second]}
        return self.estimates.combinations(labels, levels[first] - levels[second])

    def heterogeneity(self) -> pd.DataFrame:
        """Each tau, each LKJ correlation, and the SDs of classes, slopes and splines. Empty if the model has none."""
        return self.estimates.spreads()

    def coefficients(self) -> pd.DataFrame:
        """Regression slopes, component effects, and class effects against the reference's class."""
        terms = self.design.terms
        rows, evidence = (np.array(list(named.values())) for named in (terms.reported, terms.evidence))
        return self.estimates.combinations({"parameter": list(terms.reported)}, rows, evidence)

    def cutpoints(self) -> pd.DataFrame:
        """For ordered data: P(outcome) = F(predictor - cut-point), with the loosest outcome's cut-point at zero."""
        return self.estimates.cutpoints()

    def residual_sds(self) -> pd.DataFrame:
        """For continuous patient rows: the SD of patients in each study."""
        return self.estimates.residual_sds()

    def node_split(self) -> pd.DataFrame:
        """For a model with `split`: the direct and indirect effects, their difference, and its two-sided tail p."""
        return pairwise.node_split(self.estimates)

    def study_effects(self) -> pd.DataFrame:
        """Each study's own effects as the model sees them: under random effects, shrunken towards the mean."""
        return self.estimates.study_effects()

    def i_squared(self) -> pd.DataFrame:
        """For a pairwise analysis: the share of a typical study's variance that is between studies.

        It is withheld where few studies show no heterogeneity, since it would then be only the prior's.
        """
        return pairwise.i_squared(self.estimates)

    def ranks(self, among: Sequence[str] | str | None = None, *, bounded: bool = False) -> pd.DataFrame:
        """P(best), SUCRA and rank probabilities: of all treatments, of those named, or of those that the data bound."""
        if not self.is_consistent:
            return no_rows(*ranking.COLUMNS)
        chosen = np.arange(len(self.network.treatments)) if among is None else np.unique(self._indices(names(among)))
        return ranking.rank_table(self.estimates, chosen[self.estimates.support.bounded[chosen]] if bounded else chosen)

    def absolute(self, **baseline: Any) -> pd.DataFrame:
        """Each treatment's risk, rate or mean. The options are those of `reported`."""
        return self.reported(**baseline).estimates.rates()

    def absolute_effects(self, versus: str | None = None, **baseline: Any) -> pd.DataFrame:
        """The difference and ratio of absolute rates, and the number needed to treat for one more event.

        Where the difference may have either sign, the last interval runs outwards from its ends, through infinity.
        """
        return self.reported(**baseline).estimates.rate_contrasts(*self._against(versus))

    def survival(self, **options: Any) -> pd.DataFrame:
        """Each treatment's survival at `times`, in a `population`. The options are those of `reported`."""
        return self.reported(**options).curves.survival()

    def hazard_ratios(self, versus: str | None = None, **options: Any) -> pd.DataFrame:
        """Likewise, the log hazard ratio of each curve against the reference's. It is taken within studies."""
        return self.reported(**options).curves.hazard_ratios(*self._against(versus))

    def median_survival(self, **options: Any) -> pd.DataFrame:
        """When each curve reaches a half. `p_reached` is the probability that it does so within follow-up."""
        return self.reported(**options).curves.medians()

    def restricted_mean(self, **options: Any) -> pd.DataFrame:
        """The area under each curve, up to the `horizon`."""
        return self.reported(**options).curves.restricted_means()

    def survival_differences(self, versus: str | None = None, **options: Any) -> pd.DataFrame:
        """In restricted mean and in median: each treatment minus `versus`.

        Without `versus`, each minus the reference, or the `focus` minus each other treatment.
        """
        fit = self.reported(**options)
        if versus is None and fit.model.focus is not None:
            others, focus = self._against(fit.model.focus)
            return fit.curves.differences(focus, others)
        return fit.curves.differences(*self._against(versus))

    def restricted_mean_ranks(self, *, bounded: bool = False, **options: Any) -> pd.DataFrame:
        """As `ranks`, but by restricted mean, which needs no proportional hazards."""
        return self.reported(**options).curves.ranks(bounded=bounded)

    def residual_deviance(self) -> pd.DataFrame:
        """For each arm, or each study of contrasts, with its leverage."""
        return self.deviance.points.copy()

    def dic(self) -> dict[str, float]:
        """The total `residual_deviance`, to be set beside `data_points`; `pd`; and their sum, `dic`."""
        return self.deviance.totals()

    def loo(self) -> pd.DataFrame:
        """PSIS-LOO for each point, its study's own parameters integrated out. A `pareto_k` over 0.7 is unreliable."""
        return self.deviance.loo.copy()
