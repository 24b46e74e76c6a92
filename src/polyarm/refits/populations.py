"""A fit of other studies must report for the same patients as the fit that it is set beside."""

from dataclasses import replace

from polyarm.data.network import Network
from polyarm.model.options import Model
from polyarm.model.patients.adjustment import Adjustment, patient_variables
from polyarm.model.patients.cases import has_own_covariates
from polyarm.model.scale import choose_scale

NO_PATIENTS = "None of its studies has the patient rows that the adjustment needs."


def _variables(whole: Network, model: Model) -> dict[str, str]:
    return patient_variables(whole, model) if whole.patient_rows else {}


def loses_patients(whole: Network, part: Network, model: Model) -> bool:
    """Whether the model adjusts for patients' own covariates in the `whole`, and the part has none."""
    headers = list(_variables(whole, model).values())
    if not headers:
        return False
    kept = [header for header in headers if part.patient_rows and header in part.patient_rows.covariates]
    return not (kept and has_own_covariates(part, kept).any())


def in_population_of(whole: Network, model: Model) -> Model:
    """The model for a part of a network, with the population that it has in the `whole`."""
    variables = _variables(whole, model)
    if not variables or model.consistency == "unrelated":
        return model
    adjustment = Adjustment(whole, model, variables, is_linear=choose_scale(whole, model).in_outcome_units)
    return replace(model, population=adjustment.pinned(model))
