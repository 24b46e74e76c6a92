"""What figures call studies, outcomes and parameters."""

import re
from collections import Counter

from polyarm.data.network import Network
from polyarm.results.fitted import Fitted

_ID = re.compile(r"(?:[^\W\d]{1,2}|study|trial|ref|nct|pmid)?[\s#._-]*\d+", re.IGNORECASE)
_PARAMETERS = {
    "tau": "Between-study SD",
    "correlation": "Correlation",
    "class_sd": "Within-class SD",
    "interaction_sd": "SD of slopes",
    "baseline_sd": "SD of baselines",
    "residual_sd": "SD of patients",
    "class": "Class",
    "prognostic": "Prognostic slope",
    "component": "Component",
}


def _of_each_study(network: Network, *headers: str) -> list[str]:
    """A covariate as text, from each study's first arm that has it."""
    found = [""] * len(network.studies)
    for header, values in network.covariates.items():
        if re.sub(r"[\W_]", "", header.casefold()) in headers:
            for study, value in zip(network.study.tolist(), values.tolist(), strict=True):
                text = value if isinstance(value, str) else f"{value:g}".replace("nan", "")
                found[study] = found[study] or text
    return found


def study_labels(network: Network) -> dict[str, str]:
    """Author and year in place of a name that is only an ID. The ID stays where those do not tell the study apart."""
    authors = _of_each_study(network, "author", "authors", "firstauthor")
    years = _of_each_study(network, "year", "publicationyear")
    labels = {name: name for name in network.studies}
    for name, author, year in zip(network.studies, authors, years, strict=True):
        if _ID.fullmatch(name) and author:
            labels[name] = author if year in author else f"{author} {year}"
        elif _ID.fullmatch(name) and year not in name:
            labels[name] = f"{name} ({year})"
    uses = Counter(labels.values())
    return {name: f"{label} ({name})" if uses[label] > 1 and label != name else label for name, label in labels.items()}


def outcome_label(fit: Fitted, outcome: str | None = None) -> str:
    """The user's name for what was measured, and which of several categories; either may be missing."""
    name = fit.model.outcome_name or ""
    return f"{name} ({outcome})" if name and outcome else name or outcome or ""


def parameter_label(name: str) -> str:
    """Of a spread or a prior, such as `tau[A]`; or of a class, component or slope."""
    kind, bracket, which = name.partition("[")
    words = _PARAMETERS.get(kind, f"Slope on {kind}")
    return f"{words}: {which[:-1]}" if bracket else f"{words} (tau)" if kind == "tau" else words


def prior_label(name: str) -> str:
    return parameter_label(name) if name in _PARAMETERS else name.replace("_", " ").capitalize()


def refit_label(variant: str) -> str:
    """An audit's refit starts with the name of the prior that it changes."""
    first, space, rest = variant.partition(" ")
    return _PARAMETERS[first] + space + rest if first.endswith("_sd") and first in _PARAMETERS else variant
