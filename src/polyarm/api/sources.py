"""From a data file, an analysis file or a saved fit, with options that override it, to a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from polyarm.analysis import GROUPS, Analysis, analysis_at
from polyarm.api.fits import Fit
from polyarm.api.trials import TrialFit
from polyarm.data.network import Network
from polyarm.data.options import ReadOptions
from polyarm.errors import InputError
from polyarm.files import PathLike, expanded
from polyarm.findings import listed
from polyarm.model.design import build_design
from polyarm.model.options import REPORTING_OPTIONS
from polyarm.options import declared_options, homes_of, keywords_of
from polyarm.reading.networks import read_with
from polyarm.reading.revising import revise
from polyarm.results.fitting import fit_with
from polyarm.saving.container import holds_trial, is_container
from polyarm.saving.networks import load_fitted
from polyarm.saving.trials import load_trial
from polyarm.trial.fitted import TrialOptions
from polyarm.trial.options import TRIAL_GROUPS, SuccessRule, TrialMethod
from polyarm.trial.posterior import check_rule
from polyarm.trial.reading.formula import TrialFormula

# These need no second reading of the data.
_REVISIONS = ("reference", "better", "exclude", "exclude_treatments", "merge", "components")


def load(path: PathLike) -> Fit | TrialFit:
    """The network's or trial's fit that `save` wrote, with the same tables and findings. Nothing in it is run as code.

    A file that is truncated, changed, foreign or of a later format raises `DataError`.
    """
    if holds_trial(expanded(path)):
        return TrialFit.of(load_trial(path))
    return Fit.of(load_fitted(path))


def is_saved(source: PathLike) -> bool:
    path = expanded(source)
    return path.suffix.lower() == ".nc" or is_container(path)


def saved_trial(source: PathLike, formula: str | None, options: Mapping[str, Any]) -> TrialFit:
    """With another success rule or method, if the options ask for one. Any other must repeat what was saved."""
    saved = load(source)
    if not isinstance(saved, TrialFit):
        raise InputError(f"{source} is a saved network, not a single trial. Use polyarm fit, and no --formula.")
    asked = TrialOptions.of(**saved.options.to_dict() | dict(options))
    before, after = saved.options.to_dict(), asked.to_dict()
    fixed = [
        group.flag(name)
        for key, (group, name) in homes_of(*TRIAL_GROUPS.values()).items()
        if group not in (SuccessRule, TrialMethod) and before.get(key) != after.get(key)
    ]
    if formula is not None and TrialFormula.parse(formula).text != saved.data.formula:
        fixed.insert(0, "--formula")
    if fixed:
        raise InputError(
            f"{listed(fixed)} would change the posterior or its sampling, and a saved trial is not refitted. Start "
            f"from the original data{f', {saved.data.source}' if saved.data.source else ''}."
        )
    check_rule(asked.rule, saved.data.scale)
    return replace(saved, options=asked)


def _revised(saved: Fit, flags: Mapping[str, Any]) -> tuple[Network, Analysis]:
    """Exclusions and merges add to those that the saved network has had."""
    model = saved.reported(**{key: flags[key] for key in flags.keys() & REPORTING_OPTIONS}).model
    made, analysis = saved.network.options, Analysis.of(saved.network, model, saved.sampling).with_options(flags)
    asked = {option.name: getattr(analysis.read, option.name) for option in declared_options(ReadOptions)}
    changes = {name: value for name, value in asked.items() if value != getattr(made, name)}
    if fixed := [ReadOptions.flag(name) for name in changes if name not in _REVISIONS]:
        raise InputError(
            f"{listed(fixed)} would change how the data are read, and a saved fit holds them as they were read. "
            f"Start from the original file{f', {saved.network.source}' if saved.network.source else ''}."
        )
    options = replace(made, components=changes.pop("components", made.components))
    network = revise(replace(saved.network, options=options), **changes)
    return network, replace(analysis, read=network.options)


@dataclass(frozen=True)
class Source:
    """The data and the options of an analysis, and the `saved` fit if they came from one."""

    network: Network
    analysis: Analysis
    saved: Fit | None = None

    @classmethod
    def open(cls, source: PathLike, options: Mapping[str, Any]) -> "Source":
        if is_saved(source):
            saved = load(source)
            if isinstance(saved, TrialFit):
                raise InputError(f"{source} is a saved trial, not a network. Use polyarm trial, report or export.")
            return cls(*_revised(saved, options), saved)
        analysis = analysis_at(source).with_options(options)
        return cls(read_with(analysis.data, analysis.read), analysis)

    @property
    def keeps_draws(self) -> bool:
        """Whether there are saved draws, and no option changes them."""
        saved, analysis = self.saved, self.analysis
        if saved is None:
            return False
        reporting = {name: getattr(analysis.model, name) for name in REPORTING_OPTIONS}
        return (
            replace(saved.model, **reporting) == analysis.model
            and replace(saved.sampling, threads=analysis.sampling.threads) == analysis.sampling
            and replace(saved.network, better=self.network.better) == self.network
        )

    def fit(self) -> Fit:
        network, model, sampling = self.network, self.analysis.model, self.analysis.sampling
        if self.saved and self.keeps_draws:
            return replace(
                self.saved, network=network, model=model, sampling=sampling, design=build_design(network, model)
            )
        return Fit.of(fit_with(network, model, sampling))


@keywords_of(*GROUPS)
def analyse(source: PathLike, **options: Any) -> Fit:
    """What `polyarm fit SOURCE` does: `analyse("smoking.toml", effects="common")`. Check `Fit.reliable`.

    Parameters
    ----------
    source
        A data file, an analysis file (.toml) or a saved fit (.nc), whose draws are kept unless an option changes them.
    """
    return Source.open(source, options).fit()
