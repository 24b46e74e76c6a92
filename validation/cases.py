"""The reference cases in `../shared/reference/cases`, as polyarm networks and models."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

import polyarm as pa

Case: TypeAlias = Mapping[str, Any]

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"
UNSUPPORTED = {
    "smoking_ume_uncorrelated": "independent deviations within a study, which multinma does not fit either",
}
_INTERACTIONS = {"one per class": "class", "one per treatment": "independent"}


def load_cases() -> dict[str, Case]:
    files = sorted((REFERENCE / "cases").glob("*.toml"))
    cases = (case for path in files for case in tomllib.loads(path.read_text("utf-8"))["case"])
    return {case["name"]: case for case in cases if not case["name"].startswith(tuple(UNSUPPORTED))}


def has_patients(case: Case) -> bool:
    return not isinstance(case["data"], str)


def _table(case: Case, file: str) -> pd.DataFrame:
    table = pd.read_csv(REFERENCE / "data" / file, dtype={"study": str})
    if "studies" in case:
        table = table[table["study"].isin(case["studies"])]
    if "divide_time_by" in case and "time" in table:
        table = table.assign(time=table["time"] / case["divide_time_by"])
    elif "offset" not in case:
        table = table.drop(columns="time", errors="ignore")
    if case.get("standard_error") == "sd / sqrt(n)":
        table = table.drop(columns="se")
    return table


def network_of(case: Case) -> pa.Network:
    data = [_table(case, file) for file in case["data"].values()] if has_patients(case) else _table(case, case["data"])
    options = {"reference": case["reference"], "better": case["better"], "exclude": case.get("exclude_studies", ())}
    if "categories" in case:
        return pa.read(data, categories=case["categories"][::-1], likelihood="ordered", **options)
    return pa.read(data, likelihood=case["likelihood"].removesuffix("_m_spline"), **options)


def _priors(case: Case) -> pa.Priors:
    given = case["priors"]
    tau = given.get("tau")
    if "tau_squared" in given:
        tau = pa.LogNormal(*(float(number) / 2 for number in re.findall(r"-?[\d.]+", given["tau_squared"])))
    natural = given.get("baseline_probability") or given.get("baseline_rate")
    return pa.Priors(
        effects=given.get("class_mean", given["effect"]),
        baseline=natural or given.get("baseline"),
        tau=tau,
        coefficients=given.get("coefficient"),
        class_sd="truncated_" + given["class_sd"].removesuffix(" truncated at 0") if "class_sd" in given else None,
        spline_sd=given.get("spline_sd"),
        cutpoints=pa.Flat() if "cutpoints" in given else None,
        effects_on="reference",
        baseline_on="reference" if case.get("baseline_arm") == "reference" else "first",
        baseline_scale="natural" if natural else "link",
    )


def term_of(case: Case, covariate: str) -> str:
    divisor = case["regression"].get("divide_by", {}).get(covariate)
    return f"I({covariate} / {divisor})" if divisor else covariate


def centre_of(case: Case) -> dict[str, float | str]:
    """In the units of the data, and with the names of any levels."""
    regression = case["regression"]
    levels = {code: level for level, code in regression.get("coding", {}).items()}
    divisors = regression.get("divide_by", {})
    return {name: levels.get(value, value * divisors.get(name, 1)) for name, value in regression["centre"].items()}


def model_of(case: Case) -> pa.Model:
    """A node-split case gets its consistency model; each split is a copy of that."""
    link = case["link"] if case["likelihood"] != "normal" else None
    model = pa.Model(effects=case["effects"], link=link, priors=_priors(case), arm_sd="known", baselines="independent")
    if case["consistency"] == "unrelated_mean_effects":
        against = "order" if "treatment_order" in case else "first"
        order = case.get("treatment_order", ())
        model = replace(model, consistency="unrelated", treatment_order=order, unrelated_against=against)
    if classes := case.get("class_effects"):
        # Each class that the case groups with another, or leaves out, has one treatment, so its SD has no bearing.
        model = replace(model, class_effects=classes["type"], class_sd="separate")
    if regression := case.get("regression"):
        model = replace(
            model,
            regression="~ " + " + ".join(term_of(case, name) for name in regression["covariates"]),
            interactions=_INTERACTIONS.get(regression["interactions"], "common"),
            centre=centre_of(case),
        )
    if hazard := case.get("baseline_hazard"):
        hazards = "by_arm" if "treatment" in hazard["stratified_by"] else "proportional"
        model = replace(model, survival="m_spline", hazards=hazards)
    if integration := case.get("integration"):
        model = replace(model, margins=integration["margins"], complete_cases="missing" in case)
    if prediction := case.get("prediction"):
        model = replace(
            model,
            absolute_baseline=prediction["baseline"],
            absolute_treatment=prediction["baseline_treatment"],
            follow_up=prediction.get("time"),
        )
    return model


def reporting_of(case: Case, row: Mapping[str, Any]) -> dict[str, Any]:
    """The options of `Fit.reported` under which a row of expected values holds."""
    if "at" in row:
        return {"at": row["at"]}
    if "population" not in row:
        return {"at": centre_of(case)} if "integration" in case and case["consistency"] == "consistency" else {}
    given = case.get("populations", {}).get(row["population"])
    if given is None:
        return {"population": row["population"]}
    return {
        "population": {name: value for name, value in given.items() if not name.startswith("baseline")},
        "absolute_baseline": given.get("baseline"),
        "absolute_treatment": given.get("baseline_treatment"),
    }


def outcome_of(case: Case, cut_off: str) -> int:
    """The cases list cut-offs from the loosest, and polyarm from the strictest."""
    return int(np.flatnonzero(np.array(case["cut_offs"][::-1]) == cut_off)[0])
