"""`Design`: all that a model implies for one network, from the engine's arrays to the names of what they hold."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.data.geometry import connected_parts
from polyarm.data.network import Network
from polyarm.data.options import Better
from polyarm.data.outcomes import outcome_names
from polyarm.engine.kernels.likelihoods import TRAITS
from polyarm.engine.problem import Coefficients, Problem
from polyarm.engine.recession import Recession, unbounded_directions
from polyarm.errors import DataError, ModelError
from polyarm.findings import listed
from polyarm.likelihoods.base import Likelihood, Observations, RowData
from polyarm.likelihoods.measures import Scale
from polyarm.likelihoods.multinomial import category_mixing
from polyarm.likelihoods.registry import likelihood_of
from polyarm.model.baselines import Baselines, build_baselines
from polyarm.model.choices import Choices, PriorUse
from polyarm.model.effects.components import is_additive
from polyarm.model.effects.regression import Regression
from polyarm.model.effects.terms import Terms, build_terms
from polyarm.model.heterogeneity import Heterogeneity, build_heterogeneity
from polyarm.model.observations import correct_zeros
from polyarm.model.options import Model
from polyarm.model.parameters import Spread
from polyarm.model.patients.adjustment import Adjustment, patient_variables
from polyarm.model.patients.rows import RowModel, column_slopes
from polyarm.model.priors.distributions import HalfNormal, Prior
from polyarm.model.scale import choose_scale, has_curves
from polyarm.model.studies import Grouping
from polyarm.model.survival.curves import Curves, check_survival
from polyarm.model.survival.shapes import Shapes

_LARGEST_CATEGORY_DESIGN = 1e8  # arms x treatments x categories^2, which bounds the entries of its matrices


@dataclass(frozen=True, eq=False)
class Design:
    """`network` holds the counts as fitted: after any zero correction, and without any incomplete cases."""

    network: Network
    scale: Scale
    priors: tuple[PriorUse, ...]
    observations: Observations
    regression: Regression | None
    terms: Terms
    heterogeneity: Heterogeneity
    baselines: Baselines
    problem: Problem
    group_arms: tuple[Ints, ...]  # for each of the problem's groups of studies, its arms as (study, arm)
    rows: RowModel | None = None  # in a model of patients

    @property
    def adjustment(self) -> Adjustment | None:
        """The regression, if it is on the patients' own covariates."""
        return self.rows.adjustment if self.rows else None

    @property
    def shapes(self) -> Shapes | None:
        """Of the curves, in a survival model."""
        return self.rows.shapes if self.rows else None

    @property
    def better(self) -> Better | None:
        """The side of an effect that is better. The network's is that of its outcome, such as events."""
        better = self.network.better
        if better is None or not self.scale.is_of_times:
            return better
        return "higher" if better == "lower" else "lower"

    @property
    def refinement(self) -> int:
        """Of the averaging over aggregate arms' covariates, and of the compression of survival times."""
        return self.rows.refinement if self.rows else 0

    @property
    def predictor_width(self) -> int:
        """How many predictors a draw keeps for each arm: those of its observation, then any further ones."""
        return self.problem.predictor_count // len(self.network.study)

    @property
    def likelihood(self) -> Likelihood:
        return likelihood_of(self.network)

    @property
    def effect_width(self) -> int:
        """How many numbers an effect is: one, or for multinomial data one for each category after the first."""
        return self.likelihood.effect_width(self.network)

    @property
    def gap_count(self) -> int:
        return self.observations.gap_count

    @property
    def gap_columns(self) -> slice:
        """Among the problem's coefficients, those that are gaps between cut-points."""
        return slice(len(self.terms.names) * self.effect_width, self.problem.coefficient_count)

    def prior_of(self, name: str) -> Prior:
        """The first that this field of `Priors` sets."""
        return next(use.prior for use in self.priors if use.name == name)

    def lift(self, rows: Floats) -> Floats:
        """Combinations of the terms (..., term), as (..., effect width, coefficient of the problem)."""
        mixing = category_mixing(self.effect_width, self.terms.symmetric)
        lifted = rows[..., None, :, None] * mixing[:, None, :]
        lifted = lifted.reshape(*rows.shape[:-1], len(mixing), rows.shape[-1] * len(mixing))
        return np.concatenate([lifted, np.zeros((*lifted.shape[:-1], self.gap_count))], axis=-1)

    def levels(self, model: Model) -> Floats:
        """(treatment, term): each treatment's level at the covariate values, or in the population, of a model."""
        if self.terms.comparisons:
            raise ModelError(
                "Unrelated mean effects say nothing of comparisons that no study made; see relative_effects()."
            )
        if self.regression is None:
            if model.at:
                raise ModelError("--at needs a --regression.")
            return self.terms.levels
        return self.terms.levels + np.tensordot(self.regression.reported_distance(model), self.terms.slopes, 1)

    def _arms_at(self, columns: Floats) -> Floats:
        assert self.adjustment is not None
        varying = self.adjustment.varying
        slopes = column_slopes(self.adjustment, self.terms)[self.network.treatment][:, varying]
        own, wanted = self.adjustment.arm_means, np.broadcast_to(columns, self.adjustment.arm_means.shape)
        without = self.terms.arms - np.einsum(
            "ak,akt->at", own[:, varying], slopes
        )  # so that equal rows stay exactly so
        return np.asarray(without + np.einsum("ak,akt->at", wanted[:, varying], slopes))

    def arms_in_population(self, model: Model) -> Floats:
        """(arm, term): each arm's level if its patients had the mean covariates of the model's population."""
        return self._arms_at(self.adjustment.cohort(model).means) if self.adjustment else self.terms.arms

    @cached_property
    def arms_at_study_means(self) -> Floats:
        """Likewise, with those of its own study."""
        return self._arms_at(self.adjustment.study_means[self.network.study]) if self.adjustment else self.terms.arms

    @cached_property
    def coefficient_names(self) -> tuple[str, ...]:
        width, outcomes = self.effect_width, outcome_names(self.network)
        names = [name if width == 1 else f"{name}[{k + 1}]" for name in self.terms.names for k in range(width)]
        return (*names, *(f"gap[{outcome}]" for outcome in outcomes[: self.gap_count]))

    @cached_property
    def hyperparameter_names(self) -> tuple[str, ...]:
        active = [self.network.treatments[t] for t in self.heterogeneity.active]
        partials = [f"partial_correlation[{active[j]}, {name}]" for i, name in enumerate(active) for j in range(i)]
        return (*self.heterogeneity.names, *partials, *self.terms.sds)

    @cached_property
    def spreads(self) -> tuple[Spread, ...]:
        """The taus, the LKJ correlations, and the SDs of classes, slopes and baselines."""
        found = [Spread("tau", name, (k,), self.prior_of("tau")) for k, name in enumerate(self.heterogeneity.names)]
        active = [self.network.treatments[t] for t in self.heterogeneity.active]
        for i, j in combinations(range(len(active)), 2):
            name = f"correlation[{active[i]}, {active[j]}]"
            found.append(Spread("correlation", name, (i, j), self.prior_of("correlation")))
        found += [Spread(sd.kind, name, (k,), sd.prior) for k, (name, sd) in enumerate(self.terms.sds.items())]
        return tuple(found)

    @cached_property
    def recession(self) -> Recession:
        """The directions in which the data, as fitted, leave the coefficients free."""
        gap = np.zeros(self.problem.coefficient_count, bool)
        gap[self.gap_columns] = True
        held = np.concatenate([np.repeat(self.terms.pooled, self.effect_width), np.zeros(self.gap_count, bool)])
        return unbounded_directions(self.problem, held, positive=gap)


def _check_baseline_risk(network: Network, model: Model, observations: Observations) -> None:
    if has_curves(network):
        raise ModelError("A regression on baseline risk is not available for survival curves.")
    if observations.width > 1 or TRAITS[observations.kernel].is_capped or model.consistency != "assumed":
        raise ModelError(
            "A regression on baseline risk is not available for categories, the log link of a risk, unrelated "
            "effects, or a sampled residual SD, which --arm-sd known avoids."
        )
    without = network.lacks_reference
    unknown = (network.is_contrast[network.first_arm] & ~without) | (without & (model.interactions != "common"))
    if unknown.any() or without.all():
        raise ModelError(
            "The effects in "
            f"{listed([network.studies[s] for s in np.flatnonzero(unknown | without.all())])} depend on a "
            f"baseline risk that needs arm data on {network.reference}. Leave them out with --exclude or, if they lack "
            "that arm, use --interactions common, under which the slope cancels."
        )


def check_category_count(network: Network) -> None:
    if len(network.study) * len(network.treatments) * len(network.categories) ** 2 > _LARGEST_CATEGORY_DESIGN:
        raise ModelError(f"{len(network.categories):,} categories are too many for a network of this size.")


def _observe(network: Network, model: Model, scale: Scale) -> tuple[Network, Observations, Regression | None]:
    """The network as it is fitted, its observations, and any regression."""
    likelihood = likelihood_of(network)
    if variables := patient_variables(network, model):
        if model.zero_correction:
            raise ModelError("A zero correction cannot be added to single patients. Leave out --zero-correction.")
        adjustment = Adjustment(network, model, variables, is_linear=scale.in_outcome_units)
        own = {arm: values for arm, values in adjustment.arm_covariates.items() if adjustment.is_own[arm]}
        return adjustment.network, likelihood.observe_adjusted(adjustment.network, scale, model.arm_sd, own), adjustment
    network = correct_zeros(network, model.zero_correction)
    observations = likelihood.observe(network, scale, model.arm_sd)
    return network, observations, Regression(network, model, observations) if model.regression else None


def _aimed(design: Design) -> Design:
    """With the averages over aggregate arms in their final form."""
    if design.rows is None or not design.rows.integrates:
        return design
    rows = design.rows.aimed(design.problem)
    groups = [
        replace(group, kernel=rows.averaged) if rows.averaged and group.kernel is design.rows.averaged else group
        for group in design.problem.studies
    ]
    return replace(design, rows=rows, problem=replace(design.problem, studies=tuple(groups)))


def build_design(network: Network, model: Model, refinement: int = 0) -> Design:
    check_category_count(network)
    if network.options.components and not is_additive(network, model) and len(parts := connected_parts(network)) > 1:
        shown = "; ".join(listed(part) for part in parts)
        raise DataError(f"Without its components the network is disconnected. Its parts are: {shown}.")
    scale, choices = choose_scale(network, model), Choices(model.priors)
    if has_curves(network):
        check_survival(network, model)
    network, observations, regression = _observe(network, model, scale)
    shapes = Shapes(Curves(network, model), choices) if has_curves(network) else None
    if shapes:
        observations = shapes.curves.observed(observations)
    likelihood = likelihood_of(network)
    adjustment = regression if isinstance(regression, Adjustment) else None
    on_baseline_risk = regression is not None and regression.on_baseline_risk
    if on_baseline_risk:
        _check_baseline_risk(network, model, observations)
    prognostic = adjustment.prognostic_columns if adjustment else None
    terms = build_terms(network, model, scale, choices, regression, prognostic, shapes.blocks if shapes else ())
    baselines = build_baselines(network, scale, observations, choices, on_baseline_risk, model, terms)
    if baselines.exchangeable:
        terms = baselines.exchangeable.added_to(terms)
    heterogeneity = build_heterogeneity(network, model, scale, choices)

    copies = likelihood.effect_width(network)
    coefficients = [replace(group, count=group.count * copies) for group in terms.groups]
    if observations.gap_count:
        gap_prior = choices.positive("cutpoints", HalfNormal(10), "gaps between cut-points")
        coefficients.append(Coefficients(observations.gap_count, gap_prior))
    rows = None
    if adjustment or shapes:
        data = RowData(network, observations, scale, baselines.pooled_shares(network), np.arange(len(network.study)))
        rows = RowModel.of(data, terms, adjustment, shapes, refinement)
    grouping = Grouping(network, observations, terms, heterogeneity, baselines, on_baseline_risk, rows)
    arms, studies = zip(*grouping.groups(), strict=True)
    problem = Problem(
        studies=studies,
        coefficients=tuple(coefficients),
        taus=heterogeneity.priors,
        coefficient_sds=tuple(sd.density for sd in terms.sds.values()),
        lkj=heterogeneity.lkj,
        student_df=model.student_df if heterogeneity.names else None,
        baseline_centre=float(regression.centre["baseline_risk"]) if regression and on_baseline_risk else 0.0,
        predictor_count=len(network.study) * grouping.width,
        floors=heterogeneity.floors,
        baseline_means=baselines.exchangeable.design.shape[1] if baselines.exchangeable else 0,
    )
    uses = tuple(choices.uses)
    design = Design(
        network, scale, uses, observations, regression, terms, heterogeneity, baselines, problem, arms, rows
    )
    return _aimed(design)
