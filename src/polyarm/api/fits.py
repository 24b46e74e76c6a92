import warnings
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from polyarm.data.network import Network
from polyarm.display import Printable
from polyarm.findings import most_serious_first
from polyarm.model.options import Model, Sampling
from polyarm.results import summary
from polyarm.results.concerns import concerns
from polyarm.results.fitted import Fitted
from polyarm.results.fitting import fit_with
from polyarm.saving.networks import load_fitted, save
from polyarm.trial import summary as trial_summary
from polyarm.trial.concerns import trial_concerns
from polyarm.trial.fitted import FittedTrial, TrialOptions
from polyarm.trial.fitting import fit_trial_with


class _Of(Printable):
    @classmethod
    def of(cls, fitted):
        return cls(**{item.name: getattr(fitted, item.name) for item in fields(fitted)})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(_Of, Fitted):
    @cached_property
    def findings(self):
        return most_serious_first(
            [*self.sampling_findings, *self.outdated, *concerns(self.network, self.estimates), *self.network.notes]
        )

    def save(self, path):
        save(self, path)

    def to_dict(self):
        return summary.as_dict(self)

    def sections(self):
        return summary.sections(self, self.findings)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrialFit(_Of, FittedTrial):
    @cached_property
    def findings(self):
        return most_serious_first([*self.sampling_findings, *trial_concerns(self), *self.data.notes])

    def description(self):
        return trial_summary.describe_trial(self)

    def tables(self):
        return trial_summary.trial_tables(self)

    def sections(self):
        return trial_summary.trial_sections(self)

    def to_dict(self):
        return trial_summary.trial_record(self)


def load(path):
    return Fit.of(load_fitted(path))


def fit_trial(formula, data, **options):
    return TrialFit.of(fit_trial_with(formula, data, TrialOptions.of(**options)))


def fit(network: Network, model: Model | None = None, **sampling: Any) -> Fit:
    """Draw from the posterior until the draws are adequate, and warn if they cannot be made so.

    The keywords are those of `Sampling`: `draws` (for each chain), `chains`, `seed`, `target_accept`, `ess` and
    `threads`. The default seed is fixed, so a rerun repeats. Read `Fit.findings` before the estimates.
    """
    if not isinstance(network, Network):
        raise TypeError(f"fit takes a Network from polyarm.read, not a {type(network).__name__}.")
    result = Fit.of(fit_with(network, model or Model(), Sampling(**sampling)))
    if not result.reliable:
        warnings.warn(result.findings[0].message, RuntimeWarning, stacklevel=2)
    return result
