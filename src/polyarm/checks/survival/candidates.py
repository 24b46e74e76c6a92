"""Refits with other families and kinds of hazards, and how well each predicts the patients who are left out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, get_args
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from polyarm import thresholds
from polyarm.arrays import Floats
from polyarm.checks.auditee import Auditee
from polyarm.checks.survival.gains import Gains
from polyarm.checks.survival.horizons import Horizons
from polyarm.checks.survival.trends import trend_tests
from polyarm.data.network import Network
from polyarm.jobs.parallel import Failure
from polyarm.model.options import Hazards, Model, Sampling
from polyarm.model.survival.families import FAMILIES
from polyarm.refits.jobs import refit
from polyarm.results.fitted import Fitted

_LOO_DRAWS = 500
_HAZARDS = {"varying": "varying hazards", "by_arm": "a shape for each arm"}


class Choice(NamedTuple):
    family: str
    hazards: Hazards

    @classmethod
    def of(cls, model: Model) -> "Choice":
        return cls(model.survival or "m_spline", model.hazards)

    def __str__(self) -> str:
        title = FAMILIES[self.family].title
        return title if self.hazards == "proportional" else f"{title} with {_HAZARDS[self.hazards]}"

    @property
    def flags(self) -> str:
        return f"--survival {self.family} --hazards {self.hazards}"


CHOICES = [
    Choice(name, hazards)
    for name, family in FAMILIES.items()
    for hazards in get_args(Hazards)
    if hazards == "proportional" or family.shapes or family.degree is not None
]
FREE = Choice("m_spline", "varying")  # the model that assumes least, and still joins the network


@dataclass(frozen=True, eq=False)
class Candidate:
    """`elpd` is each patient's, in an order that every model shares. It is never shown."""

    elpd: Floats
    p_loo: float
    pareto_k: float
    gains: Gains
    trends: pd.DataFrame | None


class Shortfall(NamedTuple):
    """How much lower one model's elpd is than another's, with the standard error of the patients' paired values."""

    elpd: float
    se: float

    @classmethod
    def of(cls, model: Candidate, other: Candidate) -> "Shortfall":
        gaps = other.elpd - model.elpd
        return cls(float(gaps.sum()), float(gaps.std() * len(gaps) ** 0.5))

    @property
    def is_slight(self) -> bool:
        return self.elpd <= max(thresholds.SLIGHT_ELPD, thresholds.SLIGHT_ELPD_ERRORS * self.se)

    @property
    def is_plain(self) -> bool:
        return self.elpd > max(thresholds.SLIGHT_ELPD, thresholds.PLAIN_ELPD_ERRORS * self.se)

    def __str__(self) -> str:
        return f"{self.elpd:.1f}, with a standard error of {self.se:.1f}"


def _summarised(fit: Fitted, times: Sequence[float], *, tested: bool) -> Candidate:
    arms = fit.with_draws(fit.posterior.thinned(_LOO_DRAWS)).deviance.patient_loo.values()
    without, within, pareto_k = map(np.concatenate, zip(*arms, strict=True))
    if not np.isfinite(without).all():
        raise ArithmeticError("it gives some patient's time no chance at all")
    trends = trend_tests(fit) if tested else None
    return Candidate(without, float((within - without).sum()), float(pareto_k.max()), Gains.of(fit, times), trends)


def _refitted(network: Network, model: Model, sampling: Sampling, times: Sequence[float], *, tested: bool) -> Candidate:
    return _summarised(refit(network, model, sampling), times, tested=tested)


_KNOWN: WeakKeyDictionary[Auditee, dict[Choice, Candidate | Failure]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Candidates:
    """All are fitted without the studies that give only a hazard ratio, which most of them could not take."""

    auditee: Auditee

    @property
    def own(self) -> Choice:
        return Choice.of(self.auditee.fit.model)

    @property
    def constant(self) -> Choice:
        """The fit's own family, with effects that do not change with time."""
        return self.own._replace(hazards="proportional")

    @cached_property
    def horizons(self) -> Horizons | None:
        return Horizons.of(self.auditee.fit)

    @property
    def left_out(self) -> list[str]:
        network = self.auditee.fit.network
        return network.study_names(network.is_contrast)

    @cached_property
    def _network(self) -> Network:
        network = self.auditee.fit.network
        return network.select(~network.is_contrast) if self.left_out else network

    def _model(self, choice: Choice) -> Model:
        model = self.auditee.model_for(self._network)
        if self.horizons is not None:
            reported = self.horizons.fit.model
            population = model.population if reported.population in self.left_out else reported.population
            model = replace(model, population=population, absolute_studies=reported.absolute_studies)
        return replace(model, survival=choice.family, hazards=choice.hazards)  # type: ignore[arg-type]

    def _times(self, choice: Choice) -> list[float]:
        if self.horizons is None:
            return []
        if choice in (FREE, self.own):
            return [*self.horizons.for_extrapolation, *self.horizons.for_hazards]
        return self.horizons.for_extrapolation

    def _job(self, choice: Choice) -> partial[Candidate]:
        tested = choice == self.constant and choice != self.own
        if choice == self.own and not self.left_out:
            fit = self.horizons.fit if self.horizons else self.auditee.fit
            few = fit.with_draws(fit.posterior.thinned(2 * _LOO_DRAWS).compact())
            return partial(_summarised, few, self._times(choice), tested=tested)
        draws = thresholds.REFIT_DRAWS if choice == FREE else thresholds.FAMILY_DRAWS
        sampling = self.auditee.sampling(draws)
        return partial(_refitted, self._network, self._model(choice), sampling, self._times(choice), tested=tested)

    def fitted(self, check: str, choices: Iterable[Choice]) -> dict[Choice, Candidate | Failure]:
        """Each is fitted once in an audit."""
        known, wanted = _KNOWN.setdefault(self.auditee, {}), list(dict.fromkeys(choices))
        new = [choice for choice in wanted if choice not in known]
        results = self.auditee.run(check, {str(choice): self._job(choice) for choice in new})
        known.update(zip(new, results.values(), strict=True))
        return {choice: known[choice] for choice in wanted}

    @property
    def proviso(self) -> str:
        """To follow the name of a model."""
        return ", without the studies that give only a hazard ratio," if self.left_out else ""


def usable(results: dict[Choice, Candidate | Failure]) -> dict[Choice, Candidate]:
    return {choice: item for choice, item in results.items() if isinstance(item, Candidate)}
