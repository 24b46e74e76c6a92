"""`load`: a saved network or trial as the fit that it was."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from polyarm.api.fits import Fit
from polyarm.api.trials import TrialFit
from polyarm.errors import InputError
from polyarm.files import PathLike, expanded
from polyarm.findings import listed
from polyarm.options import homes_of
from polyarm.saving.container import holds_trial
from polyarm.saving.networks import load_fitted
from polyarm.saving.trials import load_trial
from polyarm.trial.fitted import TrialOptions
from polyarm.trial.options import TRIAL_GROUPS, SuccessRule, TrialMethod
from polyarm.trial.posterior import check_rule
from polyarm.trial.reading.formula import TrialFormula


def load(path: PathLike) -> Fit | TrialFit:
    """The network's or trial's fit that `save` wrote, with the same tables and findings. Nothing in it is run as code.

    A file that is truncated, changed, foreign or of a later format raises `DataError`.
    """
    if holds_trial(expanded(path)):
        return TrialFit.of(load_trial(path))
    return Fit.of(load_fitted(path))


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
