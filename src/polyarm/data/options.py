"""The options of `pa.read`: how a table becomes a network."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from polyarm.options import Options, assignments, names, one_of, option, text

Likelihood: TypeAlias = Literal["binomial", "poisson", "normal", "multinomial", "ordered"]
Measure: TypeAlias = Literal["or", "rr", "hr", "irr", "md", "smd", "rom"]
Better: TypeAlias = Literal["higher", "lower"]


def _column(holds: str) -> Any:
    return option(None, text, f"The column of {holds}.", metavar="COLUMN")


@dataclass(frozen=True)
class ReadOptions(Options):
    """A column option is needed only where the column has a name that polyarm does not recognise."""

    study: str | None = _column("study names")
    treatment: str | None = _column("treatment names")
    events: str | None = _column("events")
    n: str | None = _column("patients in each arm")
    exposure: str | None = _column("person-time at risk")
    time: str | None = _column("follow-up time, for the cloglog link")
    mean: str | None = _column("arm means")
    sd: str | None = _column("standard deviations")
    se: str | None = _column("standard errors")
    diff: str | None = _column("differences from the study's baseline arm")
    treatment_class: str | None = _column("treatment classes")
    categories: tuple[str, ...] = option((), names, "Columns of category counts, best response first.", metavar="A,B,C")
    likelihood: Likelihood | None = option(
        None, one_of("binomial", "poisson", "normal", "multinomial", "ordered"), "Default: from the columns."
    )
    measure: Measure | None = option(
        None,
        one_of("or", "rr", "hr", "irr", "md", "smd", "rom"),
        "Odds, risk, hazard or rate ratio; mean difference, standardised mean difference or ratio of means.",
    )
    reference: str | None = option(
        None, text, "Default: a treatment named like placebo or control, else the one in most studies.", metavar="NAME"
    )
    better: Better | None = option(None, one_of("higher", "lower"), "Which outcome is better. Ranks need it.")
    exclude: tuple[str, ...] = option((), names, "Studies to leave out.", metavar="STUDY,...")
    merge: tuple[tuple[str, str], ...] = option(
        (), assignments(text), "Treatments to rename or merge into one node.", metavar="OLD=NEW,..."
    )
    components: str | None = option(
        None,
        text,
        "The sign between the components of a combination, such as +. Fits an additive model.",
        metavar="SIGN",
    )
