"""`fit_trial` and its result."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from polyarm.api.result import Result
from polyarm.checks.check import links_of, run_checks
from polyarm.checks.trial import TRIAL_CHECKS, trial_verdict
from polyarm.errors import InputError
from polyarm.files import Origin, PathLike
from polyarm.findings import Finding, most_serious_first
from polyarm.options import keywords_of
from polyarm.saving.trials import save_trial
from polyarm.trial.fitted import FittedTrial, TrialOptions
from polyarm.trial.fitting import fit_trial_with
from polyarm.trial.leak.sweep import Leak
from polyarm.trial.options import TRIAL_GROUPS
from polyarm.views.catalogue import Catalogue
from polyarm.views.trial.catalogue import LEAK, UNASKED_LEAK
from polyarm.views.trial.document import TrialDocument


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrialFit(FittedTrial, Result):
    """The result of `polyarm.fit_trial`.

    Effects are on the link scale, `treatment` minus `versus`; `lower` and `upper` bound the central 95%. Where the
    column `bounded` is false the data do not limit that quantity, and its figures are the prior's.
    """

    @cached_property
    def findings(self) -> tuple[Finding, ...]:  # type: ignore[override]
        """Most serious first. They include the `leak` check, with its sweep where that is needed and cheap."""
        return most_serious_first(run_checks(TRIAL_CHECKS, self).findings)

    def document(self, *, leak: Leak | None = None) -> TrialDocument:  # type: ignore[override]
        """All that is told of it, and of a sweep from `leak`, for any medium."""
        return TrialDocument(
            fit=self,
            findings=self.findings,
            links=links_of(TRIAL_CHECKS),
            leak=leak,
            checks=Catalogue(leak, [LEAK] if leak else []),
        )

    def origins(self) -> list[Origin]:
        return [self.data.origin]

    def save(self, path: PathLike) -> None:
        """Write the model, draws and data as one NetCDF file, which `polyarm.load` and ArviZ open.

        It holds each distinct row of arm and covariates with its outcomes, so guard it as you do the patients' data.
        """
        save_trial(self, path)

    def report_document(self, *, leak: Leak | None = None) -> TrialDocument:
        """With a verdict, and by default the sweep of the first three arms."""
        no_leak = ""
        view = LEAK if leak else UNASKED_LEAK
        try:
            leak = leak or self.leak()
        except InputError as error:
            no_leak = f"No sweep was made. {error}"
        findings = most_serious_first([*self.findings, *([leak.finding] if leak and leak.finding else [])])
        return replace(
            self.document(leak=leak),
            checks=Catalogue(leak, [view] if leak else []),
            findings=findings,
            verdict=trial_verdict(self, findings, leak),
            no_leak=no_leak,
        )


@keywords_of(*TRIAL_GROUPS.values())
def fit_trial(formula: str, data: Any, **options: Any) -> TrialFit:
    """Analyse one trial: `fit_trial("outcome ~ arm + age", patients)`. Read `TrialFit.findings` before the estimates.

    By default each arm has a prior of its own, so no arm can move the contrast of two others through a prior.

    Parameters
    ----------
    formula
        The outcome, the column of arms, and any covariates.
    data
        A file, or a pandas or polars data frame. Rows are patients, or groups of them if `n` names their sizes.
    """
    return TrialFit.of(fit_trial_with(formula, data, TrialOptions.of(**options)))
