"""The document of a single trial's fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polyarm.findings import Finding, counted, listed
from polyarm.rendering.characters import harmless
from polyarm.rendering.sections import Section
from polyarm.trial.description import describe_rule, describe_spread, trial_priors_section
from polyarm.trial.fitted import FittedTrial
from polyarm.trial.leak.sweep import Leak
from polyarm.views.catalogue import Catalogue, View
from polyarm.views.document import Document, data_section
from polyarm.views.methods import SUMMARY, priors_sentence, sampling_sentences
from polyarm.views.trial.catalogue import CONVERGENCE, TRIAL_VIEWS, arm_totals

_TASKS = {
    "Design and conduct": "Eligibility, randomisation, concealment and blinding, and the risk of bias from each.",
    "Outcome and missing data": "The outcome's definition, who is in the analysis, and why any outcome is missing.",
    "Prespecification": "Whether the model, priors and success rule were fixed before the data were seen.",
    "Multiplicity": "No interval here allows for the number of arms, outcomes or looks at the data.",
}
_PLACEMENTS = {
    "arms": "Each arm has a prior of its own.",
    "intercept": "The priors sit on the reference arm and on the differences from it.",
    "centred": "The priors sit on the mean of the arms and on the differences from the reference.",
}


@dataclass(frozen=True, kw_only=True)
class TrialDocument(Document):
    fit: FittedTrial
    leak: Leak | None = None
    no_leak: str = ""  # why a report has no sweep

    @property
    def results(self) -> Catalogue:
        return Catalogue(self.fit, TRIAL_VIEWS)

    @property
    def source(self) -> str:
        return harmless(self.fit.data.source)

    @property
    def notes(self) -> tuple[Finding, ...]:
        return self.fit.data.notes

    @property
    def treatments(self) -> tuple[str, ...]:
        return self.fit.data.arms

    def facts(self) -> dict[str, Any]:
        data, options = self.fit.data, self.fit.options
        return {
            "analysis": {"data": data.source, "formula": data.formula, **options.to_dict()},
            "likelihood": data.likelihood,
            "link": data.scale.link,
            "measure": data.scale.link_label,
            "reference": data.reference,
            "better": options.rule.better,
            "treatments": data.arms,
            "distinct_rows": len(data.arm),
            **({"leak": self.leak.to_dict()} if self.leak else {}),
        }

    def description(self) -> dict[str, str]:
        data = self.fit.data
        reading = self.fit.options.reading
        better = self.fit.options.rule.better
        who = "row" if data.traits.likelihood.patient_rows_add_up and reading.n is None else "patient"
        told = f"{counted(round(data.patients.sum()), who)} in {counted(len(data.arms), 'arm')}: {listed(data.arms)}. "
        told += f"The reference is {data.reference}{f'; {better} is better' if better else ''}."
        if reading.event:
            told += f" An event is '{reading.event}'."
        model = f"{data.formula}, with {data.traits.likelihood.with_link(data.scale)}."
        return {
            "data": told,
            "model": " ".join([model, *describe_spread(data), _PLACEMENTS[self.fit.design.placement]]),
        }

    def key_to_tables(self) -> dict[str, str]:
        data = self.fit.data
        return {"effects": f"The {data.scale.link_label} against the comparator.", "absolute": f"The {data.natural}."}

    def priors(self) -> Section:
        return trial_priors_section(self.fit.design)

    def recipe(self) -> Section:
        data = self.fit.data
        arguments = [repr(data.formula), repr(data.source) if data.source else "data"]
        arguments += [f"{name}={value!r}" for name, value in self.fit.options.to_dict().items()]
        call = "".join(f"    {argument},\n" for argument in arguments)
        code = f'import polyarm as pa\n\ntrial = pa.fit_trial(\n{call})\npa.report(trial, "report.html")\n'
        return Section("Analysis", ["In Python. Each keyword is also a flag of `polyarm report`."], code=code)

    def hashed_data(self) -> pd.DataFrame:
        data = self.fit.data
        columns = {"arm": np.array(data.arms, object)[data.arm], "patients": data.patients}
        columns |= {header: getattr(data, name) for name, header in data.traits.headers.items()}
        centred = [f"{name} (centred)" for name in data.covariate_names]
        return pd.DataFrame(columns | dict(zip(centred, data.covariates.T, strict=True)))

    def data(self) -> Section:
        """By arm, since a row of covariates can identify a patient, and a report is made to be passed on."""
        above = "Each arm's totals. No patient's own data are in this report."
        if names := self.fit.data.covariate_names:
            above += f" The covariates are {listed(names, 30)}."
        return data_section(arm_totals(self.fit), 1, above)

    def methods(self) -> list[str]:
        fit = self.fit
        data = self.fit.data
        rule = self.fit.options.rule
        model = [
            f"We fitted a Bayesian regression to one trial of {len(data.arms)} arms, with {data.reference} as the "
            f"reference: {self.description()['model']}",
            priors_sentence(fit.design.priors),
        ]
        results = [sampling_sentences(fit), f"Effects are {data.scale.label}s, {SUMMARY}."]
        if data.slopes:
            results.append(f"Each arm's {data.natural} was standardised to the covariates of all the patients.")
        if fit.options.method.method == "ml":
            results.append("The maximum-likelihood fit is given beside them.")
        if rule.better:
            results.append(describe_rule(rule, data))
        if leak := self.leak:
            results.append(
                f"To see whether a third arm moves a contrast, we varied the {leak.swept} and recomputed "
                f"{leak.treatment} against {leak.versus} by numerical integration."
            )
        return [" ".join(model), " ".join(results)]

    def tasks(self) -> dict[str, str]:
        return _TASKS

    def report_title(self) -> str:
        return f"Analysis of the trial in {self.source}" if self.source else "Analysis of a trial"

    def report_results(self) -> Catalogue:
        return self.results

    def diagnostics(self) -> Catalogue:
        unswept = View[FittedTrial]("leak", show=lambda _: [Section("Leak", [self.no_leak])], place="appendix")
        return Catalogue(self.fit, [unswept, CONVERGENCE] if self.no_leak else [CONVERGENCE])
