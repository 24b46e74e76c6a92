"""The population that a design's absolute figures are for."""

from polyarm.errors import ModelError
from polyarm.model.design import Design
from polyarm.model.options import Model
from polyarm.results.absolute.adjusted import AdjustedPopulation
from polyarm.results.absolute.baseline import Population
from polyarm.results.absolute.survival import SurvivalPopulation


def population_of(design: Design, model: Model) -> Population | None:
    """None where there are no absolute rates, as of survival curves."""
    if design.terms.comparisons or design.shapes:
        return None
    return AdjustedPopulation.of(design, model) if design.adjustment else Population.of(design, model)


def check_reporting(design: Design, model: Model) -> None:
    """Refuse covariate values, a population or a baseline that cannot be reported at. It needs no draws."""
    if model.population is not None and design.rows is None:
        raise ModelError(
            "--population needs patient rows, and a --regression or --prognostic on their own covariates. For a "
            "study's baseline use --absolute-studies, and for other values of a study's covariates --at."
        )
    if any(time < 0 for time in model.times):
        raise ModelError("--times cannot be negative.")
    if not design.terms.comparisons:
        design.levels(model)
        population_of(design, model)
        if design.shapes:
            SurvivalPopulation.of(design, model)
    elif model.at or model.population is not None:
        raise ModelError(
            "Unrelated mean effects are given at the covariates' centre. Use --centre in place of --at or --population."
        )
