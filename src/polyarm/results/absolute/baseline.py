"""The baseline that absolute rates rest on: draws of one treatment's predictor in a stated population."""

from dataclasses import dataclass, replace

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.engine.problem import Coefficients, Problem, Studies
from polyarm.engine.sampler.converging import Request, sample
from polyarm.engine.simulation import quantile
from polyarm.errors import ModelError
from polyarm.findings import counted, listed
from polyarm.model.design import Design
from polyarm.model.effects.regression import BASELINE_RISK
from polyarm.model.effects.terms import find_treatment
from polyarm.model.options import Model
from polyarm.model.priors.distributions import Beta, HalfNormal, Normal
from polyarm.results.absolute.alike import studies_like

_SUPPLY = "Give a baseline with --absolute-rate or --absolute-baseline"
NO_BASELINE = f"These data hold no baseline for absolute rates. {_SUPPLY}."
_WORDS = {
    "studies": "the fitted values",
    "rate_mean": "the weighted mean of the fitted values",
    "link_mean": "the plain mean of the linear predictors",
    "random_mean": "the mean of a separate random-effects model",
    "random_new": "a new study from a separate random-effects model",
}


@dataclass(frozen=True, eq=False)
class Population:
    """`arms` are those of `treatment` that the baseline is taken from; none if the user gave it.

    `distances` (arm, column) say how far their studies are from the covariate values that results are given at. If no
    study is like those, the arms are the nearest and `lack` says why they give no absolute rates.
    """

    design: Design
    model: Model
    treatment: int
    arms: Ints
    distances: Floats | None = None
    lack: str = ""

    @classmethod
    def of(cls, design: Design, model: Model) -> "Population | None":
        """None where the data hold no baseline: contrasts alone, or means that were standardised or reversed."""
        network = design.network
        given = bool(model.absolute_baseline or model.absolute_rate)
        treatment = find_treatment(network, model.absolute_treatment or network.reference, "--absolute-treatment")
        check_one_baseline(model)
        chosen = (network.treatment == treatment) & ~network.is_contrast & ~network.is_reversed & (not given)
        if model.absolute_studies:
            if turned := [name for name in network.study_names(network.is_reversed) if name in model.absolute_studies]:
                raise ModelError(
                    f"--absolute-studies: the scale of {listed(turned)} is reversed, so it has no baseline."
                )
            known = {network.studies[s]: s for s in network.study[chosen]}
            if unknown := [name for name in model.absolute_studies if name not in known]:
                raise ModelError(
                    f"--absolute-studies: there is no arm data on {network.treatments[treatment]} in "
                    f"{listed(unknown)}. "
                    f"Choose from {listed(list(known), 30)}."
                )
            chosen &= np.isin(network.study, [known[name] for name in model.absolute_studies])
        if not given and (design.scale.is_standardised or not chosen.any()):
            return None
        population = cls(design, model, treatment, np.flatnonzero(chosen))
        if population.is_averaged and not model.absolute_studies:
            population = population._like_the_covariates()
        population._check()
        return population

    def _like_the_covariates(self) -> "Population":
        network, regression = self.design.network, self.design.regression
        if regression is None or not regression.formula.terms:
            return self
        alike = studies_like(network, regression, np.unique(network.study[self.arms]), dict(self.model.at))
        arms = self.arms[np.isin(network.study[self.arms], alike.studies)]
        lack = ""
        if alike.lack:
            lack = (
                f"No absolute rates are given, as no study with arm data on {network.treatments[self.treatment]} has "
                f"{alike.lack}. {_SUPPLY}, name its studies with --absolute-studies, or choose other values with --at."
            )
        distances = alike.distances[np.searchsorted(alike.studies, network.study[arms])]
        return replace(self, arms=arms, distances=distances, lack=lack)

    def _check(self) -> None:
        design, model = self.design, self.model
        if isinstance(model.absolute_baseline, Beta):
            if design.likelihood.effect_per_category or not design.scale.gives_risks:
                raise ModelError("--absolute-baseline takes a beta distribution only for one risk.")
        elif model.absolute_baseline and (
            design.likelihood.effect_per_category or np.isnan(quantile(model.absolute_baseline.density, np.array(0.5)))
        ):
            raise ModelError(
                "--absolute-baseline takes a proper distribution of one number; for categories use --absolute-rate."
            )
        if len(self.arms) and model.absolute_from.startswith("random") and self.design.observations.width > 1:
            raise ModelError(
                "A separate baseline model is not available for categories, continuous patient rows or --arm-sd shared."
            )
        if len(self.arms) and model.absolute_from.startswith("random") and design.scale.can_pass_one:
            raise ModelError(
                "A separate baseline model is not available under the log link, where it could pass a risk of 1."
            )
        reference = design.network.reference
        if design.regression and design.regression.on_baseline_risk and self.name != reference:
            raise ModelError(
                f"Under a regression on baseline risk, the baseline must be that of the reference, {reference}. Leave "
                "out --absolute-treatment."
            )
        timed = design.scale.is_timed and design.network.is_timed
        if timed and not model.follow_up and not np.isfinite(design.network.time[self.arms]).any():
            raise ModelError("Say with --follow-up at what time the risks are wanted, in the unit of the data's time.")
        if model.absolute_rate:
            self._given_rate()

    @property
    def name(self) -> str:
        return self.design.network.treatments[self.treatment]

    @property
    def stated_risk(self) -> float | None:
        """A `baseline_risk` given with `at` is itself the baseline of the studies that are like it."""
        regression = self.design.regression
        model = self.model
        from_studies = len(self.arms) and model.absolute_from == "studies" and not model.absolute_studies
        if regression and from_studies and BASELINE_RISK in dict(model.at):
            return float(regression.settle(dict(model.at))[BASELINE_RISK])
        return None

    @property
    def is_averaged(self) -> bool:
        """Whether effects are applied to each arm's own baseline, and not to one that stands for them all."""
        return bool(len(self.arms)) and self.model.absolute_from == "studies" and self.stated_risk is None

    @property
    def empty_cells(self) -> Bools:
        """(arm, cell), of the cells that bound a baseline."""
        counts = self.design.likelihood.bounding_cells(self.design.network)
        return np.asarray(counts[self.arms if self.stated_risk is None else self.arms[:0]] == 0)

    @property
    def bounded(self) -> bool:
        """False if some cell is empty in every arm, so that the prior sets the baseline."""
        return not self.empty_cells.all(axis=0).any() if len(self.empty_cells) else True

    @property
    def weights(self) -> Floats:
        network = self.design.network
        sizes = self.design.likelihood.sizes(network)[self.arms]
        sizes = sizes if np.isfinite(sizes).all() else network.se[self.arms] ** -2
        return np.asarray(sizes / sizes.sum())

    @property
    def follow_up(self) -> float | None:
        """The time at which risks are given, under the cloglog link."""
        if not self.design.scale.is_timed:
            return None
        times = self.design.network.time[self.arms]
        known = np.isfinite(times).any()
        return self.model.follow_up or (float(times @ self.weights) if known else 1.0)

    @property
    def _log_time(self) -> float:
        return float(np.log(self.follow_up or 1.0))

    @property
    def is_mean_rate(self) -> bool:
        """Whether the user gave the baseline as a risk, rate or mean, and not on the link scale."""
        return bool(self.model.absolute_rate) or isinstance(self.model.absolute_baseline, Beta)

    @property
    def _when(self) -> str:
        return f", at time {self.follow_up:.3g}" if self.follow_up else ""

    def __str__(self) -> str:
        network = self.design.network
        model = self.model
        name = self.name
        when = self._when
        if isinstance(model.absolute_baseline, Beta):
            return f"{name} at a risk of {model.absolute_baseline.text()}{when}"
        if self.stated_risk is not None:
            return f"{name} at {self.stated_risk:.4g} on the link scale{when}"
        if model.absolute_baseline:
            return f"{name} at {model.absolute_baseline.text()} on the link scale{when}"
        if model.absolute_rate:
            return f"{name} at {', '.join(f'{rate:g}' for rate in model.absolute_rate)}{when}"
        studies = listed(model.absolute_studies) or counted(len(set(network.study[self.arms])), "study", "studies")
        source = f"{_WORDS[model.absolute_from]} of {name} in {studies}"
        if self.distances is not None:
            source += " with like covariates"
        if self.is_averaged:
            source += ", averaged over their patients"
        return f"{source}{when}"

    def _given_rate(self) -> Floats:
        network = self.design.network
        rates = np.array(self.model.absolute_rate)
        with np.errstate(divide="ignore", invalid="ignore"):
            predictor = self.design.likelihood.predictors_of(rates, self.design.scale) - self._log_time
        whole = not network.categories or (abs(rates.sum() - 1) < 0.011 and rates.min() > 0)
        if len(rates) != max(len(network.categories), 1) or not whole or not np.isfinite(predictor).all():
            wanted = "a proportion for each category, summing to 1" if network.categories else "one possible value"
            raise ModelError(f"--absolute-rate takes {wanted}; risks are proportions between 0 and 1.")
        return np.asarray(predictor)

    def draws(self, predictors: Floats, cutpoints: Floats, seed: int) -> Floats:
        """(chain, draw, outcome): one baseline, from the `predictors` of `arms` and any cut-points."""
        model = self.model
        shape = predictors.shape[:2]
        random = np.random.default_rng([seed, 1001])
        if self.stated_risk is not None:
            return np.full((*shape, 1), self.stated_risk)
        if model.absolute_rate:
            return self._given_rate() + np.zeros((*shape, 1))
        if isinstance(model.absolute_baseline, Beta):
            link = self.design.scale.function
            given = model.absolute_baseline
            risks = link.inside(random.beta(given.events, given.others, (*shape, 1)))
            return np.asarray(link.of(risks) - self._log_time - cutpoints)
        if model.absolute_baseline:
            return quantile(model.absolute_baseline.density, random.random((*shape, 1))) - cutpoints
        if model.absolute_from.startswith("random"):
            mean, sd = self._separate_model(Request(draws=shape[1], chains=shape[0], seed=seed + 1, threads=1))
            return (mean + (model.absolute_from == "random_new") * sd * random.standard_normal(shape))[:, :, None]
        predictors = predictors - cutpoints[:, :, None, :]
        if model.absolute_from == "link_mean":
            return np.asarray(predictors.mean(axis=2))
        return self.pooled(predictors, self.weights)

    def rates_of(self, predictors: Floats) -> Floats:
        """(..., outcome): risks, rates or means. Under the log link a risk can pass 1."""
        scores = self.design.likelihood.scores(predictors)
        return self.design.scale.function.inverse(scores + self._log_time if self.follow_up else scores)

    def pooled(self, predictors: Floats, weights: Floats) -> Floats:
        """The predictor that gives the mean rate of `predictors` (..., arm, predictor) under `weights` (..., arm)."""
        return self.design.likelihood.mean_predictors(predictors, weights, self.design.scale, self._log_time)

    def _separate_model(self, request: Request) -> tuple[Floats, Floats]:
        """The arms' predictors as normal about one mean (NICE DSU TSD 5), with no say in the relative effects."""
        observations = self.design.observations
        unit = self.design.scale.unit
        ones = np.ones((len(self.arms), 1, 1))
        start = observations.start[self.arms, None]
        arms = Studies(
            kernel=observations.kernel,
            data=observations.data[self.arms, None],
            start=start,
            offset=0 * ones[:, 0],
            columns=np.zeros((len(ones), 1), np.intp),
            x=ones,
            z=ones,
            b=ones[:, :, :0],
            baseline_priors=(),
            tau_shares=ones,
            predictors=np.full((len(ones), 1), -1),
        )
        centre = self.design.likelihood.baseline_centre(start)
        problem = Problem(
            (arms,), (Coefficients(1, Normal(centre, 10 * unit).density),), (HalfNormal(2.5 * unit).density,)
        )
        values = sample(problem, request, lambda values: values)[0].values
        return values[:, :, 0], values[:, :, 1]


def check_one_baseline(model: Model) -> None:
    if sum(map(bool, (model.absolute_baseline, model.absolute_rate, model.absolute_studies))) > 1:
        raise ModelError("Give only one of --absolute-baseline, --absolute-rate and --absolute-studies.")
