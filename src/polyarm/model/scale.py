"""Choose the scale on which a model's effects live: its link, its measure, and the unit that default priors are in."""

from dataclasses import replace

import numpy as np

from polyarm.data.network import Network
from polyarm.errors import ModelError
from polyarm.likelihoods.measures import MEASURES, Scale
from polyarm.likelihoods.registry import likelihood_of
from polyarm.model.options import Model
from polyarm.model.survival.families import family_of


def outcome_unit(network: Network) -> float:
    """From SDs, else from se sqrt(n), else the root mean square of every pair's difference and standard error."""
    variance = np.where(network.is_contrast, network.variance, network.se**2)
    study = network.study
    implied = (np.bincount(study, variance) / np.bincount(study, 1 / network.n))[study]
    for squares in (network.sd**2, implied):
        known = np.isfinite(squares * network.n)
        if squares[known].sum() > 0:
            return float(np.sqrt(np.average(squares[known], weights=np.maximum(network.n[known] - 1, 0.5))))
    estimate = np.where(network.is_contrast, network.diff, network.mean)
    centred = estimate - (np.bincount(study, estimate) / network.arm_count)[study]
    arms = network.arm_count[study]
    return float(np.sqrt((arms * centred**2 + (arms - 1) * variance).sum() / (arms - 1).sum()))


def unit_is_from_estimates(network: Network) -> bool:
    return not np.isfinite(network.n).any()


def has_curves(network: Network) -> bool:
    """Whether any study has survival times."""
    return likelihood_of(network).has_event_times and not network.is_contrast.all()


def choose_scale(network: Network, model: Model) -> Scale:
    if has_curves(network) and family_of(model).is_accelerated:
        return Scale.of("tr")
    if network.is_contrast.all():
        kind = "contrast"
        scale = replace(Scale.of("md"), label="difference")  # of nothing that the data name
        scales = {measure: Scale.of(measure) for measure in MEASURES}
    else:
        kind = network.likelihood
        scale = likelihood_of(network).usual_scale(timed=network.is_timed)
        scales = {own.measure: own for own in likelihood_of(network).scales}
    if network.measure:
        if network.measure not in scales:
            raise ModelError(
                f"--measure {network.measure} does not suit {kind} data, which give {' or '.join(scales)}."
            )
        scale = scales[network.measure]
        if model.link not in (None, scale.link):
            raise ModelError(f"--measure {scale.measure} needs the {scale.link} link, not --link {model.link}.")
    elif model.link:
        linked = [own for own in (scale, *scales.values()) if own.link == model.link]
        if not linked:
            links = " or ".join(dict.fromkeys(own.link for own in scales.values()))
            raise ModelError(f"--link {model.link} does not suit {kind} data, which take {links}.")
        scale = linked[0]
    if has_curves(network) and model.hazards != "proportional":
        return replace(scale, label="cumulative hazard ratio")
    return replace(scale, unit=outcome_unit(network)) if scale.in_outcome_units else scale
