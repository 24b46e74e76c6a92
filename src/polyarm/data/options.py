"""The options of `pa.read`: how a table becomes a network."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from polyarm.options import (
    Options,
    assignments,
    columns,
    conditions,
    declared_options,
    names,
    number,
    one_of,
    option,
    switch,
    text,
    whole,
)

# The registry of likelihoods. Each is the `LIKELIHOOD` of the file with its name in `likelihoods/`.
LIKELIHOODS = (
    "binomial",
    "poisson",
    "normal",
    "multinomial",
    "ordered",
    "survival",
)

Measure: TypeAlias = Literal["or", "rr", "hr", "irr", "md", "smd", "rom"]
Better: TypeAlias = Literal["higher", "lower"]


def _column(holds: str) -> Any:
    return option(None, columns, f"The column of {holds}.", metavar="COLUMN")


def _column_or_icc(value: Any) -> str | float:
    try:
        float(value)
    except (TypeError, ValueError):
        return columns(value)
    return float(number(0, 1)(value))


@dataclass(frozen=True)
class TableOptions(Options):
    """How a source becomes a table, whatever its columns mean."""

    where: tuple[str, ...] = option(
        (),
        conditions,
        "Read only the rows that meet conditions such as year>=2010, rob!=high or rob=low|some.",
        metavar="CONDITION,...",
    )
    sheet: str | None = option(
        None, text, "The sheet of a workbook, or the table of a web page, by name or number.", metavar="NAME"
    )
    header_row: int | None = option(
        None, whole(1), "The row of the file that names the columns. Default: from the names.", metavar="ROW"
    )
    encoding: str | None = option(
        None, text, "A text file's encoding, if not UTF-8, UTF-16 or Windows-1252, such as cp1251.", metavar="NAME"
    )
    decimal: Literal["point", "comma"] | None = option(
        None, one_of("point", "comma"), "The decimal mark, where a number such as 1,234 leaves it open."
    )
    spaced_thousands: bool = option(False, switch, "Read 12 345 as one number.")


@dataclass(frozen=True)
class ReadOptions(TableOptions):
    """A column option is needed only where the column has a name that polyarm does not recognise.

    Where a row holds several arms, it takes a column for each arm, or the stem that their names share.
    """

    study: str | None = _column("study names, or several that together name a study")
    treatment: str | None = _column("treatment names")
    events: str | None = _column("events")
    n: str | None = _column("patients in each arm")
    exposure: str | None = _column("person-time at risk")
    time: str | None = _column("follow-up time, for the cloglog link, or of each patient's survival time")
    status: str | None = _column("each patient's survival status: 1 for an event, 0 if censored")
    censored: str | None = _column("the reverse of a status: 1 if censored, 0 for an event")
    event_value: str | None = option(
        None, text, "The status that marks an event, such as 2. Any other is censored.", metavar="VALUE"
    )
    entry: str | None = _column("times of delayed entry, from which survival was observed")
    mean: str | None = _column("arm means")
    sd: str | None = _column("standard deviations")
    se: str | None = _column("standard errors")
    median: str | None = _column("arm medians, for the arms that have no mean")
    q1: str | None = _column("first quartiles")
    q3: str | None = _column("third quartiles")
    iqr: str | None = _column("interquartile ranges, each a width or both quartiles")
    min: str | None = _column("the least value in each arm")
    max: str | None = _column("the greatest value in each arm")
    diff: str | None = _column("differences from the study's baseline arm")
    variance: str | None = _column("variances of the differences, in place of standard errors")
    lower: str | None = _column("lower confidence limits of the differences or means")
    upper: str | None = _column("upper confidence limits of the differences or means")
    versus: str | None = _column("comparators, where each row gives `treatment` minus `versus`")
    arm: str | None = _column("arm labels, which tell apart a study's arms on one treatment")
    outcome: str | None = _column("each patient's outcome")
    treatment_class: str | None = _column("treatment classes")
    cluster_size: str | None = _column("mean cluster sizes, in cluster-randomised trials")
    clusters: str | None = _column("numbers of clusters, in place of their sizes")
    icc: str | float | None = option(
        None,
        _column_or_icc,
        "The column of intracluster correlations, or one value for every cluster trial that has none.",
        metavar="COLUMN|VALUE",
    )
    reverse: tuple[str, ...] = option((), names, "Studies whose scale runs the other way.", metavar="STUDY,...")
    reverse_column: str | None = option(
        None, text, "The column that marks with yes the studies whose scale runs the other way.", metavar="NAME"
    )
    impute_sd: bool = option(
        False, switch, "Pool a missing SD from the study's other arms, or else from other studies."
    )
    impute_within: str | None = option(
        None, text, "The column of each study's scale. --impute-sd borrows only within a scale.", metavar="NAME"
    )
    categories: tuple[str, ...] = option((), names, "Columns of category counts, best response first.", metavar="A,B,C")
    first_category: Literal["best", "worst"] | None = option(
        None, one_of("best", "worst"), "Which response r[,arm,1] counts, in WinBUGS data with --categories."
    )
    likelihood: str | None = option(None, one_of(*LIKELIHOODS), "Default: from the columns.")
    measure: Measure | None = option(
        None,
        one_of(*get_args(Measure)),
        "Odds, risk, hazard or rate ratio; mean difference, standardised mean difference or ratio of means.",
    )
    reference: str | None = option(
        None,
        text,
        "Default: the control, by its name or its columns; else treatment 1 or the one in most studies.",
        metavar="NAME",
    )
    better: Better | None = option(None, one_of("higher", "lower"), "Which outcome is better. Ranks need it.")
    exclude: tuple[str, ...] = option((), names, "Studies to leave out.", metavar="STUDY,...")
    exclude_treatments: tuple[str, ...] = option(
        (), names, "Treatments whose arms are left out.", metavar="TREATMENT,..."
    )
    merge: tuple[tuple[str, str], ...] = option(
        (), assignments(text), "Treatments to rename or merge into one node.", metavar="OLD=NEW,..."
    )
    components: str | None = option(
        None,
        text,
        "The sign between the components of a combination, such as +. Fits an additive model.",
        metavar="SIGN",
    )
    reference_part: bool = option(False, switch, "If the network is disconnected, analyse the reference's part.")
    ignore: tuple[str, ...] = option(
        (), names, "Columns to keep as covariates, whatever their names suggest.", metavar="COLUMN,..."
    )
    patient_rows: bool = option(False, switch, "Each row is a patient. Default: from the columns.")
    repeated_arms: bool = option(False, switch, "Rows that look like a study entered twice hold other patients.")
    shared_control: Literal["repeated", "divided"] | None = option(
        None,
        one_of("repeated", "divided"),
        "Whether an arm with the same numbers in several of a study's comparisons is the whole arm each time, or an "
        "equal part of it.",
    )
    blank_unreported: bool = option(
        False, switch, "A study whose counts are all blank did not report them. It is the default for an [[outcome]]."
    )
    keep_sums: bool = option(False, switch, "A row that is the sum of others is so by chance, and is not a total.")
    confidence: float = option(
        0.95, number(0.5, 1, ends=False), "The level of the confidence intervals in the data.", metavar="LEVEL"
    )
    diff_scale: Literal["ratio", "link", "md"] | None = option(
        None,
        one_of("ratio", "link", "md"),
        "Whether contrasts are ratios, to be logged; on the link scale already; or mean differences in the outcome's "
        "units, which --measure smd standardises.",
    )
    assume_equal_arms: bool = option(
        False, switch, "Give a multi-arm contrast study arms of equal size, where nothing else fixes its covariance."
    )
    contrast_tolerance: float = option(
        0.01,
        number(0, 1),
        "How far a multi-arm study's contrasts may disagree beyond rounding, in standard errors.",
        metavar="SES",
    )


COLUMN_OPTIONS = tuple(field.name for field in declared_options(ReadOptions) if field.metadata["metavar"] == "COLUMN")
