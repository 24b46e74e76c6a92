"""A trial's joint draws under the names that its tables use, for saved files and exports."""

import numpy as np

from polyarm.results.named_draws import Quantity
from polyarm.trial.fitted import FittedTrial


def trial_draws(fit: FittedTrial) -> dict[str, Quantity]:
    """`effect` and `absolute`, and those that the model has of `coefficient` and `spread`."""
    data, design, posterior = fit.data, fit.design, fit.posterior
    arms = len(data.arms)
    comparisons = {"comparison": tuple(f"{arm} vs {data.reference}" for arm in data.arms[1:])}
    bounded = design.bounds(design.contrasts(np.arange(1, arms), np.zeros(arms - 1, np.intp)))
    absolute = f"{data.natural}, standardised to all the trial's patients"
    found = {
        "effect": Quantity(posterior.against_reference(), comparisons, data.scale.link_label, bounded),
        "absolute": Quantity(posterior.rates, {"treatment": data.arms}, absolute, np.ones(arms, bool)),
    }
    if data.slopes:
        bounded = design.bounds(np.eye(len(design.priors))[arms : arms + len(data.slopes)])
        meaning = f"change in the {data.scale.predictor} for one unit"
        found["coefficient"] = Quantity(posterior.slopes, {"term": tuple(data.slope_names)}, meaning, bounded)
    if names := tuple(data.sd_names):
        bounded = np.ones(len(names), bool)
        found["spread"] = Quantity(posterior.residual_sds, {"parameter": names}, "SD of the patients", bounded)
    return found
