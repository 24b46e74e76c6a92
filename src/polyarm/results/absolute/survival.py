"""The population that survival curves are for: its covariates, and the studies that give its baseline hazard."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyarm.arrays import Floats
from polyarm.errors import ModelError
from polyarm.findings import listed
from polyarm.model.design import Design
from polyarm.model.options import Model
from polyarm.model.patients.population import EVERYONE, find_population
from polyarm.results.absolute.adjusted import AdjustedPopulation, anchor_arms


@dataclass(frozen=True, eq=False)
class SurvivalPopulation(AdjustedPopulation):
    """The model need not have the patients' covariates."""

    @classmethod
    def of(cls, design: Design, model: Model) -> "SurvivalPopulation":
        if model.absolute_baseline or model.absolute_rate or model.absolute_from != "studies":
            raise ModelError("A baseline hazard comes from a study: name one with --population or --absolute-studies.")
        if design.adjustment is not None:
            adjusted = AdjustedPopulation.of(design, model)
            population = cls(design, model, adjusted.treatment, adjusted.arms, studies=adjusted.studies)
        else:
            studies = _named_studies(design, model)
            treatment = design.network.reference_index
            population = cls(design, model, treatment, anchor_arms(design, treatment, studies), studies=studies)
        if population.studies:
            return population
        lack = f"Curves for {population.whom} need a baseline hazard. Take a study's with --absolute-studies."
        return replace(population, lack=lack)

    @property
    def whom(self) -> str:
        if self.design.adjustment is not None:
            return super().whom
        if names := [self.model.population] if self.model.population else self.model.absolute_studies:
            return f"the patients of {listed(list(map(str, names)))}"
        return f"{EVERYONE} in studies with times" if self.design.network.is_contrast.any() else EVERYONE

    @property
    def with_baseline(self) -> str:
        """`whom`, and whose baseline hazard they have if it is not their own."""
        if self.design.adjustment is not None and self.model.absolute_studies:
            return f"{self.whom}, with the baseline hazard of {listed(self.model.absolute_studies)}"
        return self.whom

    def __str__(self) -> str:
        if self.with_baseline == self.whom and len(self.studies) > 1:
            return f"{self.whom}, with each study's own baseline hazard"
        return self.with_baseline

    @cached_property
    def shares(self) -> Floats:
        """Of each of the `studies`."""
        if self.design.adjustment is not None:
            return np.array([part.weights.sum() for part in self.parts])
        network = self.design.network
        sizes = np.bincount(network.study, np.nan_to_num(network.n))[list(self.studies)]
        return np.asarray(sizes / sizes.sum())

    @cached_property
    def levels(self) -> Floats:
        """(treatment, term), to which the `slopes` add."""
        return self.design.terms.levels if self.design.adjustment else self.design.levels(self.model)

    @cached_property
    def slopes(self) -> Floats:
        if self.design.adjustment is None:
            return np.zeros((len(self.levels), 0, self.levels.shape[1]))
        return super().slopes


def _named_studies(design: Design, model: Model) -> tuple[int, ...]:
    network = design.network
    population = model.population
    with_times = np.unique(network.study[network.has_rows]).tolist()
    if population is not None and (not isinstance(population, str) or model.absolute_studies):
        raise ModelError(
            "Without a --regression or --prognostic on the patients' covariates, a population is only its baseline "
            "hazard. Name one study with --population, or several with --absolute-studies."
        )
    names = model.absolute_studies if population is None else (population,)
    named = sorted({find_population(network.studies, name) for name in names})
    if without := [network.studies[s] for s in named if s not in with_times]:
        raise ModelError(f"There is only a hazard ratio for {listed(without)}, which gives no baseline hazard.")
    return tuple(named or with_times)
