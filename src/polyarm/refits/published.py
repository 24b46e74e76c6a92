"""A published table of results: reading it, and finding the same figures in a fit."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyarm import thresholds
from polyarm.arrays import Floats
from polyarm.data.network import Network
from polyarm.data.outcomes import outcome_names
from polyarm.errors import DataError
from polyarm.findings import listed
from polyarm.likelihoods.measures import Scale
from polyarm.likelihoods.registry import likelihood_of
from polyarm.reading.cells import clean
from polyarm.reading.numbers import rounding
from polyarm.reading.sources import read_table
from polyarm.refits.answers import rank_shares, summaries
from polyarm.refits.weighing import Equally
from polyarm.results.fitted import Fitted
from polyarm.results.wording import frame, rows_of

_LABELS = {
    "treatment": "treatment|trt|intervention|regimen|drug|name",
    "versus": "versus|vs|comparator|reference|control",
    "outcome": "outcome|endpoint",
}
_RATIO = "or|rr|hr|irr|rom|((odds|risk|hazard|rate) )?ratio( of means)?|relative risk"
_QUANTITIES = {
    "sucra": "sucra",
    "p_best": "(p|pr|prob|probability)( of being)? ?best",
    "mean_rank": "rank",
    "rate": "(absolute |response |event )?(rate|risk|probability|proportion)|absolute",
    "ratio": _RATIO,
    "effect": f"(log|ln|l) ?({_RATIO})|s?md|d|(standardi[sz]ed )?diff(erence)?",
    "either": "(relative )?effect|estimate|",  # a ratio or its logarithm
}
_ENDS = {"lower": r"lower|low|lo|lcl|lci|ll|q?2 5", "upper": r"upper|high|hi|ucl|uci|ul|q?97 5"}
_FILLER = r"\b(percent|pct|95|ci|cri|credible|interval|limit|bound|posterior|mean|median)\b"
_NUMBER = r"(-?\d*\.?\d+)\s*%?"
_CELL = re.compile(rf"{_NUMBER}(?:\s*[(\[]\s*{_NUMBER}\s*(?:to|[,;–-])\s*{_NUMBER}\s*[)\]])?")
SHARES = ("sucra", "p_best")
RANKS = (*SHARES, "mean_rank")
_MEASURES = {"or": "or|odds ratio", "rr": "rr|risk ratio|relative risk", "hr": "hr|hazard ratio"}


def figures_of(quantity: str) -> tuple[str, ...]:
    """The names in `Published.errors` of a quantity and of the ends of its interval."""
    return (quantity, *(f"{quantity}_{end}" for end in _ENDS))


class Reading(NamedTuple):
    """One way to take what a table leaves unsaid."""

    outcome: int
    centre: str  # mean or median
    as_ratio: bool  # for a column headed "estimate"


@dataclass(frozen=True, eq=False)
class Published:
    """`table` has a row for each figure: `treatment versus outcome quantity part value rounding`."""

    table: pd.DataFrame
    readings: tuple[Reading, ...]
    outcomes: tuple[str, ...]
    scale: Scale
    unused: tuple[str, ...]  # the columns that hold nothing known

    def figures(self, fit: Fitted) -> Floats:
        """(reading, figure): this fit's value of each; NaN where it has none."""
        names, found = fit.network.treatments, np.full((len(self.readings), len(self.table)), np.nan)
        if not fit.is_consistent:
            return found
        ranks: dict[str, Floats] = {}
        if fit.network.better and self.table["quantity"].isin(RANKS).any():
            (p_best,), (sucra,), _ = rank_shares(fit, np.arange(len(names)), Equally())
            ranks = {"p_best": p_best, "sucra": sucra, "mean_rank": len(names) - sucra * (len(names) - 1)}
        seen: dict[tuple[Any, ...], dict[str, Floats]] = {}
        for k, row in enumerate(rows_of(self.table)):
            if row.treatment not in names or row.versus not in names:
                continue
            treatment, key = names.index(row.treatment), (row.quantity, row.treatment, row.versus)
            if row.quantity in ranks:
                seen[key] = dict.fromkeys(("mean", "median"), ranks[row.quantity][:, treatment])
            elif key not in seen and row.quantity == "rate" and fit.posterior.population:
                seen[key] = summaries(fit.posterior.rates[:, :, treatment])
            elif key not in seen and row.quantity in ("ratio", "effect", "either"):
                scores = fit.posterior.scores
                seen[key] = summaries(scores[:, :, treatment] - scores[:, :, names.index(row.versus)])
            for r, reading in enumerate(self.readings if key in seen else ()):
                values = seen[key][row.part or reading.centre]
                outcome = self.outcomes.index(row.outcome) if row.outcome else reading.outcome
                found[r, k] = values[min(outcome, len(values) - 1)]  # ordered outcomes share one effect
        return found

    def errors(self, figures: Floats, reading: int) -> pd.DataFrame:
        """For each figure: `published`, `found` and `error`, with ratios as logarithms, and the error `allowed`."""
        table, (outcome, _, as_ratio) = self.table, self.readings[reading]
        logged = (table["quantity"] == "ratio") | ((table["quantity"] == "either") & as_ratio)
        value = table["value"].mask(logged, np.log(table["value"].where(logged, 1.0)))
        quantity = table["quantity"].replace({"ratio": "effect", "either": "effect"})
        is_end = table["part"].isin(_ENDS)
        figure = quantity.mask(is_end, quantity + "_" + table["part"].fillna(""))
        allowed = np.select(
            [quantity == "effect", quantity == "rate", quantity == "mean_rank"],
            [
                thresholds.AGREES_EFFECTS * self.scale.unit,
                thresholds.AGREES_RATES * value.abs().groupby(figure).transform("mean"),
                thresholds.AGREES_RANKS * table["treatment"].nunique(),
            ],
            thresholds.AGREES_RANKS,
        )
        return table[["treatment", "versus"]].assign(
            outcome=pd.Series([name or self.outcomes[outcome] or None for name in table["outcome"]], dtype=object),
            figure=figure,
            published=value,
            found=figures[reading],
            error=figures[reading] - value,
            allowed=allowed * (1 + is_end) + table["rounding"] / table["value"].where(logged, 1.0) / 2,
        )

    def mismatch(self, figures: Floats, reading: int) -> float:
        """The worst column's mean absolute error, in multiples of what is allowed. Up to 1 counts as agreement."""
        errors = self.errors(figures, reading)
        means = (
            errors.assign(error=errors["error"].abs())
            .dropna(subset="error")
            .groupby("figure")[["error", "allowed"]]
            .mean()
        )
        return float((means["error"] / means["allowed"]).max()) if len(means) else math.inf

    def best_reading(self, candidates: Sequence[Floats]) -> int:
        """That under which some candidate comes closest."""
        closest = [min(self.mismatch(figures, k) for figures in candidates) for k in range(len(self.readings))]
        return int(np.argmin(closest))

    def describe(self, reading: int) -> str:
        outcome, centre, as_ratio = self.readings[reading]
        said = [f"posterior {centre}s"] * (len({item.centre for item in self.readings}) > 1)
        said += [f"the outcome {self.outcomes[outcome]}"] * any(item.outcome for item in self.readings)
        said += ["ratios" if as_ratio else "logarithms"] * any(item.as_ratio for item in self.readings)
        read = f"The table is read as giving {listed(said)}, which suits it best." * bool(said)
        return (read + f" Columns not used: {listed(self.unused)}." * bool(self.unused)).strip()


def _words(header: str) -> str:
    return re.sub(r"[^a-z0-9]+", " ", header.casefold()).strip()


def _columns(headers: Sequence[str]) -> Iterator[tuple[str, str, str | None]]:
    """Each column of figures, with its quantity and its part. A bare `lower` goes with the estimate before it."""
    last = None
    for header in headers:
        words = _words(header)
        part = next((end for end, pattern in _ENDS.items() if re.search(rf"\b({pattern})\b", words)), None)
        rest = " ".join(re.sub(rf"\b({'|'.join(_ENDS.values())})\b|{_FILLER}", " ", words).split())
        centre = next((name for name in ("mean", "median") if name in words.split()), None)
        quantity = next((name for name, pattern in _QUANTITIES.items() if re.fullmatch(pattern, rest)), None)
        if part and not rest:
            quantity = last
        elif not (rest or centre) or (quantity == "mean_rank" and centre != "mean"):
            quantity = None
        if quantity in RANKS and not part:
            yield header, quantity, None
        elif quantity and quantity not in RANKS:
            yield header, quantity, part or (None if rest.startswith(("diff", "standard")) else centre)
        last = last if rest in ("se", "sd") else quantity


def _numbers(cell: Any, header: str) -> list[float]:
    """An estimate, then the ends of its interval if the cell has one, as in "1.6 (0.8 to 3.4)"."""
    if not isinstance(cell, str):
        return [] if math.isnan(cell) else [float(cell)]
    if match := _CELL.fullmatch(cell.replace("−", "-").strip()):
        return [float(text) for text in match.groups() if text]
    if re.search(r"\d", cell) and not cell.startswith(("<", ">")):
        raise DataError(
            f"--published: cannot read '{cell}' in the column '{header}' as a number or as 1.6 (0.8 to 3.4)."
        )
    return []


def _matched(cells: "pd.Series[Any]", known: Sequence[str], what: str, blank: str | None) -> list[str | None]:
    folded = {name.casefold(): name for name in known} | {name: name for name in known}
    given = ["" if pd.isna(cell) else clean(cell) for cell in cells]
    if unknown := [
        name for name in dict.fromkeys(given) if name and name not in folded and name.casefold() not in folded
    ]:
        raise DataError(f"--published: the data have no {what} {listed(unknown)}. They have {listed(known, 30)}.")
    return [folded.get(name) or folded.get(name.casefold(), blank) for name in given]


def _labels(table: pd.DataFrame, network: Network) -> list[dict[str, str | None]]:
    header = {role: next((h for h in table if re.fullmatch(p, _words(str(h)))), None) for role, p in _LABELS.items()}
    if header["treatment"] is None:
        raise DataError(
            f"--published: no column is named treatment. The columns are {listed(list(map(str, table)), 20)}."
        )
    found = {"treatment": _matched(table[header["treatment"]], network.treatments, "treatment", None)}
    found["versus"], found["outcome"] = [network.reference] * len(table), [None] * len(table)
    if header["versus"]:
        found["versus"] = _matched(table[header["versus"]], network.treatments, "treatment", network.reference)
    if header["outcome"] and network.categories:
        found["outcome"] = _matched(table[header["outcome"]], outcome_names(network), "outcome", None)
    elif header["outcome"] and table[header["outcome"]].nunique() > 1:
        raise DataError(
            "--published: the table has several outcomes, and the data have one. Keep the rows of that one."
        )
    return [dict(zip(found, cells, strict=True)) for cells in zip(*found.values(), strict=True)]


def _check_measure(header: str, quantity: str, network: Network, scale: Scale) -> None:
    named = [name for name, words in _MEASURES.items() if re.search(rf"\b({words})\b", _words(header))]
    other = likelihood_of(network).gives_risks and named and scale.measure not in named
    if (quantity == "ratio" and not scale.is_ratio) or (quantity in ("ratio", "effect") and other):
        raise DataError(
            f"--published: the column '{header}' does not hold this model's measure, the {scale.label}. "
            "Fit the same one with --measure."
        )


def _figures(table: pd.DataFrame, network: Network, scale: Scale) -> pd.DataFrame:
    labels, records = _labels(table, network), list[dict[str, Any]]()
    for header, quantity, part in _columns(list(map(str, table))):
        _check_measure(header, quantity, network, scale)
        marked = bool(re.search(r"percent|pct|(?<!\d)%", header.casefold())) or "%" in "".join(map(str, table[header]))
        for label, cell in zip(labels, table[header], strict=True):
            numbers = _numbers(cell, header)[: 1 if quantity in RANKS else 3]
            is_effect = quantity in ("ratio", "effect", "either")
            if label["treatment"] and not (is_effect and label["treatment"] == label["versus"]):
                parts = zip((part, *_ENDS), numbers, strict=False)
                records += [label | {"quantity": quantity, "part": p, "value": v, "percent": marked} for p, v in parts]
    if not records:
        raise DataError(
            "--published: no column holds figures that polyarm knows: rate, a ratio such as or, effect, lower, upper, "
            f"sucra, p_best or mean_rank. The columns are {listed(list(map(str, table)), 20)}."
        )
    found = frame(records)
    by_quantity = found.groupby("quantity")
    is_risk = (found["quantity"] == "rate") & scale.gives_risks
    is_share = found["quantity"].isin(SHARES) | is_risk
    divisor = np.where(
        is_share & (by_quantity["percent"].transform("any") | (by_quantity["value"].transform("max") > 1)), 100, 1
    )
    found["rounding"] = (
        found.assign(half=rounding(found["value"].to_numpy())).groupby("quantity")["half"].transform("min") / divisor
    )
    found["value"] /= divisor
    ratios = found["quantity"] == "ratio"
    return found[~ratios | (found["value"] > 0)].drop(columns="percent").reset_index(drop=True)  # 0.00 has no logarithm


def read_published(source: Any, network: Network, scale: Scale) -> Published:
    """From a file or data frame with a row for each treatment. `docs/audit.md` lists the columns."""
    raw, outcomes = read_table(source), outcome_names(network)
    table, headers = _figures(raw, network, scale), list(map(str, raw))
    used = {header for header, _, _ in _columns(headers)}
    unused = tuple(h for h in headers if h not in used and not re.fullmatch("|".join(_LABELS.values()), _words(h)))
    if not network.better and table["quantity"].isin(RANKS).any():
        raise DataError("--published: the table has ranks, which need --better higher or --better lower.")
    either = table["value"][table["quantity"] == "either"]
    estimates = table["part"].isna() & ~table["quantity"].isin(RANKS)
    choices = product(
        range(len(outcomes) if table["outcome"].isna().any() else 1),
        ("mean", "median")[: 1 + estimates.any()],
        (False, True)[: 1 + bool(scale.is_ratio and len(either) and (either > 0).all())],
    )
    return Published(table, tuple(Reading(*choice) for choice in choices), outcomes, scale, unused)


def mean_errors(errors: pd.DataFrame) -> dict[str, float]:
    """For each column of the published table."""
    means = errors["error"].abs().groupby(errors["figure"], sort=False).mean()
    return {str(name): float(value) for name, value in means.dropna().items()}
