"""`TrialPlan`: how often a planned trial would meet its success rule."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd

from polyarm.arrays import Bools, Floats, Ints
from polyarm.findings import Finding, Severity, counted, listed
from polyarm.options import as_keywords
from polyarm.rendering.columns import Fixed, Label, Number, Share
from polyarm.rendering.numbers import percent
from polyarm.rendering.printing import Printable
from polyarm.rendering.records import plain
from polyarm.rendering.sections import Section, findings_section
from polyarm.results.sampled import priors_table
from polyarm.trial.description import describe_rule, trial_priors_section
from polyarm.trial.design import TrialDesign
from polyarm.trial.options import PlannedTrial, SuccessRule, TrialPriors
from polyarm.version import __version__


class Verdict(IntEnum):
    """On one arm of one simulated trial."""

    NOT_MET = 0
    MET = 1
    IMPROPER = 2  # the analysis would be refused, so this is no success
    FAILED = 3  # the job was lost or its sampling unreliable, so the trial is left out


@dataclass(frozen=True, eq=False)
class Scenario:
    truth: Floats  # each arm's risk, rate or mean
    verdicts: Ints  # (simulation, arm but the reference)

    @property
    def analysed(self) -> Ints:
        return np.asarray(self.verdicts[(self.verdicts != Verdict.FAILED).all(axis=1)])

    def share(self, name: str, *, any_arm: bool = False) -> dict[str, Any]:
        """Of trials in which each arm, or any arm, succeeds; and its standard error, which is never zero."""
        met: Bools = self.analysed == Verdict.MET
        count, trials = (met.any(axis=1) if any_arm else met).sum(axis=0), len(met)
        smoothed = (count + 0.5) / (trials + 1)
        return {name: count / trials, f"{name}_mcse": np.sqrt(smoothed * (1 - smoothed) / trials)}


@dataclass(frozen=True, eq=False, repr=False)
class TrialPlan(Printable):
    """The result of `polyarm.plan_trial`. Under the `null`, every arm but the reference is exactly at the threshold."""

    planned: PlannedTrial
    priors: TrialPriors
    rule: SuccessRule
    design: TrialDesign  # for the expected outcomes
    expected: Scenario
    null: Scenario
    lost: tuple[str, ...] = ()  # why jobs failed

    def characteristics(self) -> pd.DataFrame:
        """For each arm against the reference: `power` at its `truth`, and `type_i_error` at its `null` value."""
        data = self.design.data
        return pd.DataFrame(
            {"treatment": data.arms[1:], "versus": data.reference, "patients": data.patients[1:].astype(int)}
            | {"truth": self.expected.truth[1:], **self.expected.share("power")}
            | {"null": self.null.truth[1:], **self.null.share("type_i_error")}
        )

    def familywise(self) -> dict[str, float]:
        """The `power` and `type_i_error` for a success in any arm, each with its `_mcse`."""
        shares = self.expected.share("power", any_arm=True) | self.null.share("type_i_error", any_arm=True)
        return {name: float(share) for name, share in shares.items()}

    @property
    def findings(self) -> tuple[Finding, ...]:
        found, total = [], 2 * self.planned.simulations
        if failed := total - len(self.expected.analysed) - len(self.null.analysed):
            message = f"{failed:,} of {total:,} simulated trials could not be analysed, and are left out."
            severity: Severity = "serious" if failed > 0.01 * total else "caution"
            found.append(Finding("sampling.simulations_failed", severity, (), " ".join([message, *self.lost[:3]])))
        improper = [(part.analysed == Verdict.IMPROPER).any(axis=1).mean() for part in (self.expected, self.null)]
        if any(improper):
            message = (
                f"Under these priors the posterior is improper in {percent(improper[0], 2)} of the planned trials and "
                f"{percent(improper[1], 2)} under the null. They count as no success. The default priors avoid this."
            )
            found.append(Finding("unidentified.improper", "caution", (), message))
        return tuple(found)

    @property
    def reliable(self) -> bool:
        return all(finding.severity != "serious" for finding in self.findings)

    def sections(self) -> list[Section]:
        data, planned = self.design.data, self.planned
        more = ""
        if planned.sd:
            sds = (
                [f"{sd:g} in {arm}" for arm, sd in planned.sd] if isinstance(planned.sd, tuple) else [f"{planned.sd:g}"]
            )
            more = f" The SD is {listed(sds)}."
        if "exposure" in data.traits.options:
            more += f" Each patient's exposure is {planned.exposure or 1:g}."
        above = [
            f"Against {data.reference}, with {counted(int(data.patients[0]), 'patient')} and a true {data.natural} of "
            f"{self.expected.truth[0]:g}.{more} {planned.simulations:,} trials of each truth, seed {planned.seed}.",
            describe_rule(self.rule, data),
        ]
        table = self.characteristics()
        if len(table) > 1:
            table.loc[len(table)] = pd.Series({"treatment": "any arm", **self.familywise()})
        columns = [
            Label("treatment", "arm"),
            Fixed("patients", decimals=0),
            Number("truth", f"true {data.natural}", 4),
            Share("power", decimals=2),
            Share("power_mcse", "MCSE", 2),
            Number("null", f"null {data.natural}", 4),
            Share("type_i_error", "type I error", 2),
            Share("type_i_error_mcse", "MCSE", 2),
        ]
        below = ["Under the null every arm is exactly at the threshold. The type I error is one-sided."]
        priors = trial_priors_section(self.design)
        if data.traits.has_sd:
            priors = replace(
                priors, below=["Default priors follow each trial's data; these are for the expected ones."]
            )
        found = [findings_section(self.findings)] if self.findings else []
        return [Section("Operating characteristics", above, table, columns, below), priors, *found]

    def to_dict(self) -> dict[str, Any]:
        """What `polyarm plan --json` prints."""
        return plain(
            {
                "polyarm": __version__,
                "analysis": as_keywords(self.planned, self.priors, self.rule) | {"seed": self.planned.seed},
                "likelihood": self.design.data.likelihood,
                "reference": self.design.data.reference,
                "simulations": self.planned.simulations,
                "characteristics": self.characteristics(),
                "familywise": self.familywise(),
                "priors": priors_table(self.design),
                "findings": self.findings,
            }
        )
