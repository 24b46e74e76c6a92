"""The contents of a single trial's report."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from polyarm.display import Section
from polyarm.errors import InputError
from polyarm.files import PathLike
from polyarm.findings import Finding, counted, listed, most_serious_first
from polyarm.plots.selecting import records
from polyarm.reporting import drawings
from polyarm.reporting.blocks import Block, Contents, Part, findings_blocks, illustrated
from polyarm.reporting.methods import trial_methods
from polyarm.reporting.provenance import data_part, methods_part, repeat_part
from polyarm.results.pairwise import UNBOUNDED
from polyarm.results.wording import effect
from polyarm.trial.data import TrialData
from polyarm.trial.fitted import FittedTrial
from polyarm.trial.leak.sweep import Leak
from polyarm.trial.summary import describe_spread

_TASKS = (
    ("Design and conduct", "Eligibility, randomisation, concealment and blinding, and the risk of bias from each."),
    ("Outcome and missing data", "The outcome's definition, who is in the analysis, and why any outcome is missing."),
    ("Prespecification", "Whether the model, priors and success rule were fixed before the data were seen."),
    ("Multiplicity", "No interval here allows for the number of arms, outcomes or looks at the data."),
)
_TOLD_ELSEWHERE = ("Analysis of", "Priors", "Read this first", "Findings", "Other findings")
_MOST_IN_VERDICT = 4


def _swept(trial: FittedTrial) -> tuple[Leak | None, str]:
    """The sweep of the first three arms, or why there is none."""
    try:
        return trial.leak(), ""
    except InputError as error:
        return None, f"No sweep was made. {error}"


def _verdict(trial: FittedTrial, findings: Sequence[Finding], leak: Leak | None) -> str:
    data, serious = trial.data, sum(item.severity == "serious" for item in findings)
    said = [f"{counted(serious, 'finding is', 'findings are')} serious." if serious else "No finding is serious."]
    if not trial.reliable:
        return f"{said[0]} Sampling was not reliable, so no estimate below should be used."
    effects = [f"{effect(row, data.scale)} for {row.treatment}" for row in records(trial.relative_effects())]
    said.append(
        f"Against {data.reference}, the {data.scale.label} (95% interval) is {listed(effects, _MOST_IN_VERDICT)}."
    )
    if trial.options.rule.better:
        rows = records(trial.success())
        met = [row.treatment + f" ({UNBOUNDED})" * (not row.bounded) for row in rows if row.success]
        said.append(f"The success rule is met by {listed(met) or 'no arm'}.")
        if close := [row.treatment for row in rows if not row.settled]:
            said.append(f"For {listed(close)} that is within Monte Carlo error.")
    if leak:
        pair = f"{leak.treatment} against {leak.versus}"
        said.append(
            f"{leak.other} leaks into {pair} through a prior."
            if leak.leaks
            else f"{leak.other} does not leak into {pair} through a prior."
        )
    if cautions := sum(item.severity == "caution" for item in findings):
        said.append(f"Read also {counted(cautions, 'caution')}.")
    return " ".join(said)


def _table(data: TrialData) -> pd.DataFrame:
    columns = {"arm": np.array(data.arms, object)[data.arm], "patients": data.patients}
    if data.likelihood == "normal":
        columns |= {"mean": data.outcome, "sum of squares": data.squares}
    else:
        columns |= {"events": data.outcome} | ({"exposure": data.size} if data.likelihood == "poisson" else {})
    centred = {
        f"{name} (centred)": values for name, values in zip(data.covariate_names, data.covariates.T, strict=True)
    }
    return pd.DataFrame(columns | centred)


def _data(trial: FittedTrial) -> Part:
    """By arm, since a row of covariates can identify a patient, and a report is made to be passed on."""
    data, arms = trial.data, trial.absolute()
    names = {
        "treatment": "arm",
        "patients": "patients",
        "observed": "mean" if data.likelihood == "normal" else "events",
        "exposure": "exposure",
    }
    above = ["Each arm's totals. No patient's own data are in this report."]
    above += [f"The covariates are {listed(data.covariate_names, 30)}."] if data.covariate_names else []
    return data_part(arms.filter(list(names)).rename(columns=names), 1, [" ".join(above)], data.notes)


def _methods(trial: FittedTrial, leak: Leak | None) -> list[str]:
    model, *others = trial_methods(trial, leak)
    return [" ".join([model, *describe_spread(trial.data)]), *others]


def _recipe(trial: FittedTrial) -> Block:
    data = trial.data
    arguments = [repr(data.formula), repr(data.source) if data.source else "data"]
    arguments += [f"{name}={value!r}" for name, value in trial.options.to_dict().items()]
    call = "".join(f"    {argument},\n" for argument in arguments)
    code = f'import polyarm as pa\n\ntrial = pa.fit_trial(\n{call})\npa.report(trial, "report.html")\n'
    return Block(Section("Analysis", ["In Python. Each keyword is also a flag of `polyarm report`."]), code=code)


def trial_contents(trial: FittedTrial, leak: Leak | None, inputs: Sequence[PathLike]) -> Contents:
    leak, why_not = (leak, "") if leak else _swept(trial)
    data, table, lines = trial.data, _table(trial.data), trial.description()
    findings = most_serious_first([*trial.findings, *([leak.finding] if leak and leak.finding else [])])
    results = [section for section in trial.sections() if not section.title.startswith(_TOLD_ELSEWHERE)]
    checks = [*(leak.sections() if leak else [Section("Leak", [why_not])]), Section("Convergence", lines[2:])]
    others = [item for item in findings if item.severity != "note" or item not in data.notes]
    parts = [
        Part("results", "Results", illustrated(results, drawings.trial_drawings(trial))),
        Part(
            "audit",
            "Audit",
            [*findings_blocks(others), *illustrated(checks, [drawings.leak_drawing(leak)] if leak else [])],
        ),
        methods_part(trial, _methods(trial, leak), _TASKS),
        _data(trial),
        repeat_part(_recipe(trial), table, trial.sampling.seed, inputs),
    ]
    kind = f"Analysis of the trial in {data.source}" if data.source else "Analysis of a trial"
    return Contents(kind, " ".join(lines[:2]), _verdict(trial, findings, leak), findings, parts, trial.reliable)
