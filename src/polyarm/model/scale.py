"""The scale on which a model's effects live: its link, its measure, and the unit that default priors are in."""

from dataclasses import dataclass

import numpy as np

from polyarm.data.network import Network
from polyarm.errors import ModelError
from polyarm.likelihoods import crude
from polyarm.model.options import Model

# For each likelihood, the measures that it can give and their links; the first is the default.
_LINKS = {
    "binomial": {"or": "logit", "rr": "log", "hr": "cloglog", "probit": "probit"},
    "poisson": {"irr": "log", "hr": "log"},
    "normal": {"md": "identity", "smd": "identity", "rom": "log"},
    "multinomial": {"or": "logit"},
    "ordered": {"or": "logit", "probit": "probit"},
    "contrast": {"md": "identity", "smd": "identity", "or": "logit", "rr": "log", "hr": "cloglog"}
    | {"irr": "log", "rom": "log", "probit": "probit"},
}
_NAMES = {
    "or": "odds ratio",
    "rr": "risk ratio",
    "hr": "hazard ratio",
    "irr": "rate ratio",
    "rom": "ratio of means",
    "md": "mean difference",
    "smd": "standardised mean difference",
    "probit": "probit difference",
}


@dataclass(frozen=True)
class Scale:
    """`measure` is one of the `--measure` choices, or "probit". Default priors are multiples of `unit`."""

    measure: str
    link: str
    unit: float = 1.0
    label: str = ""  # the measure in words, as people see it

    @property
    def is_ratio(self) -> bool:
        """Whether people see exp(effect)."""
        return self.link not in ("identity", "probit")

    @property
    def link_label(self) -> str:
        """The measure in words, as tables hold it."""
        return f"log {self.label}" if self.is_ratio else self.label

    def crude(self, network: Network) -> crude.Scale:
        """The same scale, as crude estimates name it."""
        name = (
            "log_rate"
            if network.likelihood == "poisson"
            else self.measure
            if network.likelihood == "normal"
            else self.link
        )
        return next((scale for scale in crude.scales(network) if scale == name), "md")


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


def choose_scale(network: Network, model: Model) -> Scale:
    kind = "contrast" if network.is_contrast.all() else network.likelihood
    measures = _LINKS[kind]
    if network.measure and network.measure not in measures:
        raise ModelError(f"--measure {network.measure} does not suit {kind} data, which give {' or '.join(measures)}.")
    wanted = model.link or ("cloglog" if kind == "binomial" and np.isfinite(network.time).any() else None)
    usual = next((name for name, link in measures.items() if wanted in (None, link)), None)
    measure = network.measure or usual
    if measure is None:
        links = " or ".join(dict.fromkeys(measures.values()))
        raise ModelError(f"--link {model.link} does not suit {kind} data, which take {links}.")
    if model.link not in (None, measures[measure]):
        raise ModelError(f"--measure {measure} needs the {measures[measure]} link, not --link {model.link}.")
    label = "difference" if kind == "contrast" and measure == "md" and not network.measure else _NAMES[measure]
    return Scale(measure, measures[measure], outcome_unit(network) if measure == "md" else 1.0, label)
