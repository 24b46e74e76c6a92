"""The `leak` check: how a contrast of two arms moves with the outcome of a third."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from polyarm.arrays import Floats
from polyarm.errors import InputError, ModelError
from polyarm.findings import Finding, Severity, listed
from polyarm.jobs.parallel import Failure, run_jobs
from polyarm.model.priors.distributions import Flat
from polyarm.rendering.columns import Datum, Estimate, Fixed, Label, Number
from polyarm.rendering.printing import Printable
from polyarm.rendering.records import plain
from polyarm.rendering.sections import Section
from polyarm.results.wording import prior_words
from polyarm.trial.data import TrialData
from polyarm.trial.design import Link, TrialDesign, build_trial_design
from polyarm.trial.leak.prediction import Prediction, predict_contrast
from polyarm.trial.leak.quadrature import Integral, integrate_contrast
from polyarm.trial.maximum import likelihood_table
from polyarm.trial.options import SuccessRule, TrialPriors

SUMMARIES = ("mean", "sd", "lower", "upper")
MOST_ROWS = 20_000
_POINTS = ((10, 1024), (100, 512), (1000, 256), (MOST_ROWS, 32))  # by rows; more make the posterior nearer to normal
_MOST_GIVEN = 1000
_NOTICEABLE = 0.01  # of the posterior SD
_RECORDED = ("treatment", "versus", "other", "measure", "link", "leaks", "flips", "bounded", "error", "verdict")
_RULE_BOUND = len(SUMMARIES)  # its place in an `Integral`


@dataclass(frozen=True, eq=False)
class _Point:
    integral: Integral | None  # None where the posterior is improper
    prediction: Prediction
    likelihood: dict[str, float]


def _analyse(data: TrialData, priors: TrialPriors, rule: SuccessRule, pair: tuple[int, int]) -> _Point:
    design = build_trial_design(data, priors)
    row = likelihood_table(design, *np.array(pair)[:, None]).iloc[0]
    likelihood = {f"ml_{name}": float(row[name]) for name in ("estimate", "lower", "upper")}
    rows, levels = len(design.observations.x), np.array([0.025, 0.975, rule.quantile])
    points = next(count for most, count in _POINTS if rows <= most)
    integral = None if design.impropriety else integrate_contrast(design, *pair, levels, points)
    return _Point(integral, predict_contrast(design, *pair), likelihood)


def _checked_values(data: TrialData, other: int, values: Sequence[float]) -> Floats:
    given = np.array(list(values[: _MOST_GIVEN + 1]), dtype=float)
    least, most = data.outcome_range(other)
    possible = np.isfinite(given) & (given >= least) & (given <= most)
    if not possible.all() or len(given) > _MOST_GIVEN:
        raise InputError(f"A sweep takes up to {_MOST_GIVEN:,} outcomes that {data.arms[other]} could have had.")
    return given


def _row(point: _Point | Failure, observed: _Point, rule: SuccessRule) -> dict[str, Any]:
    if isinstance(point, Failure):
        return {"improper": False, "success": None, "failure": point.message}
    assert observed.integral is not None  # an improper posterior is never fitted
    integral = point.integral or Integral(*(np.nan * part for part in vars(observed.integral).values()))
    change = integral - observed.integral
    judged = point.integral is not None and rule.better is not None and rule.threshold_on == "link"
    return {
        **dict(zip(SUMMARIES, integral.values, strict=False)),
        **{f"{name}_error": error for name, error in zip(SUMMARIES, integral.errors, strict=False)},
        "change": change.values[0],
        "change_error": change.errors[0],
        "predicted_change": point.prediction.mean - observed.prediction.mean,
        **point.likelihood,
        "improper": point.integral is None,
        "success": bool(rule.passes(integral.values[_RULE_BOUND])) if judged else None,
        "failure": "",
    }


@dataclass(frozen=True, eq=False, repr=False)
class Leak(Printable):
    """`treatment` minus `versus`, on the link scale, for each outcome that `other` might have had.

    `table` has a row for each, in rising order, and these columns:

    - `value`: the other arm's events, or its mean; `observed`: true in the one row that has the real value
    - `mean`, `sd`, `lower`, `upper`: of the posterior, with its central 95% interval; NaN where it is improper
    - `mean_error`, `sd_error`, `lower_error`, `upper_error`: their errors of integration, as standard errors
    - `change`, `change_error`: the mean minus that in the observed row
    - `predicted_change`: the same, predicted without refitting; NaN where an arm has no events, or only events
    - `ml_estimate`, `ml_lower`, `ml_upper`: maximum likelihood, with its 95% profile interval
    - `improper`: whether the posterior is; `success`: whether the rule is met, missing if it cannot be judged
    - `failure`: empty, or why the row's job was lost and its figures are NaN
    """

    design: TrialDesign
    rule: SuccessRule
    treatment: str
    versus: str
    other: str
    table: pd.DataFrame
    prediction: Prediction  # at the observed data

    @property
    def measure(self) -> str:
        """What the contrast is, such as "log odds ratio"."""
        return self.design.data.scale.link_label

    @property
    def swept(self) -> str:
        """What `value` is, such as "events in C"."""
        return f"{self.design.data.traits.headers['outcome']} in {self.other}"

    @property
    def link(self) -> Link:
        """What ties the other arm to the pair: a prior, which is a leak; only a shared SD or slope; or nothing."""
        return self.design.link(*map(self.design.data.index, reversed(self._arms)))

    @property
    def _arms(self) -> tuple[str, str, str]:
        return self.treatment, self.versus, self.other

    @property
    def bounded(self) -> bool:
        """Whether the observed data bound the contrast."""
        pair = np.array([[self.design.data.index(arm)] for arm in self._arms[:2]])
        return bool(self.design.bounds(self.design.contrasts(*pair))[0])

    @property
    def error(self) -> float:
        """The largest error of integration in the table."""
        return float(self.table[[f"{name}_error" for name in SUMMARIES]].max().max())

    @cached_property
    def movement(self) -> float:
        """The largest range, over the sweep, of the mean, the SD or a bound."""
        return float((self.table[list(SUMMARIES)].max() - self.table[list(SUMMARIES)].min()).max())

    @property
    def leaks(self) -> bool:
        return self.link == "prior"

    @property
    def flips(self) -> bool | None:
        """Whether the success rule is met for some of the outcomes and not others; None if it cannot be judged."""
        verdicts = self.table["success"].nunique()
        return verdicts > 1 if verdicts else None

    @property
    def _decimals(self) -> int:
        """To about a thousandth of the posterior SD."""
        return min(max(3 - math.floor(math.log10(3 * self.table["sd"].min())), 0), 12)

    def _number(self, value: float) -> str:
        return "" if math.isnan(value) else f"{value:z.{self._decimals}f}"

    def _range(self, name: str) -> str:
        return f"{self._number(self.table[name].min())} and {self._number(self.table[name].max())}"

    @property
    def cause(self) -> str:
        design, pair = self.design, f"{self.treatment} against {self.versus}"
        shared = f"The arms share {listed(design.shared)}, which links them by design and is no fault"
        if self.link == "none":
            return f"No leak: {self.other} cannot move {pair}, as no prior or parameter ties it to them."
        if self.link == "design":
            return f"No prior leaks from {self.other} into {pair}. {shared}."
        through = "the prior on the mean of the arms" if design.placement == "centred" else "the priors on the effects"
        if design.placement == "centred" and design.priors[1].prior.name != "flat":
            through = "the priors on the mean of the arms and on the effects"
        also = f" {shared}; maximum likelihood shows that part." if design.shared else ""
        return f"{self.other} leaks into {pair} through {through}.{also}"

    def _extent(self) -> str:
        values = self.table["value"]
        span = f"With the {self.swept} anywhere from {values.min():.6g} to {values.max():.6g}"
        if self.movement <= 4 * self.error + 1e-6 * self.table["sd"].min():
            return f"{span}, the {self.measure} moves by no more than the error of integration, {self.error:.1g}."
        lines = self.table[["ml_estimate", "ml_lower", "ml_upper"]]
        moved = (lines.max() - lines.min()).max() > 1e-4 * self.table["sd"].min()
        return (
            f"{span}, the mean {self.measure} lies between {self._range('mean')}, its lower bound between "
            f"{self._range('lower')} and its upper bound between {self._range('upper')} (error at most "
            f"{self.error:.1g}). Maximum likelihood "
            + (f"lies between {self._range('ml_estimate')}." if moved else "does not move.")
        )

    def _values(self, chosen: "pd.Series[Any]") -> str:
        return listed([f"{value:.6g}" for value in self.table["value"][chosen.fillna(False).astype(bool)]])

    def _consequences(self) -> list[str]:
        table, said = self.table, []
        if self.flips:
            met = table["success"][table["observed"]].item()
            said.append(
                f"The success rule flips: by integration it is {'met' if met else 'not met'} as observed, but would "
                f"{'not be' if met else 'be'} at {self._values(table['success'] != met)}."
            )
        elif self.flips is not None:
            said.append("The success rule does not flip.")
        if table["improper"].any():
            said.append(f"The posterior would be improper at {self._values(table['improper'])}.")
        if lost := list(table["failure"][table["failure"] != ""]):
            said.append(f"The sweep failed at {self._values(table['failure'] != '')} ({lost[0]}).")
        if not self.bounded:
            said.append("The data do not bound this contrast, so these figures are the prior's.")
        return said

    @property
    def verdict(self) -> str:
        """The cause, the size, and whether the success rule flips, in sentences."""
        way_out = ["--prior-on arms removes the leak."] if self.leaks else []
        return " ".join([self.cause, self._extent(), *self._consequences(), *way_out])

    @property
    def finding(self) -> Finding | None:
        """None where nothing ties the arms together."""
        if not self.leaks:
            return None if self.link == "none" else Finding("leak.by_design", "note", self._arms, self.verdict)
        severity: Severity = "caution" if self.movement > _NOTICEABLE * self.table["sd"].min() else "note"
        return Finding("leak.through_prior", "serious" if self.flips else severity, self._arms, self.verdict)

    @property
    def matters(self) -> bool:
        return self.finding is not None and self.finding.severity != "note"

    def explanation(self) -> pd.DataFrame:
        """For each prior, at the observed data: its `shift` of the mean, as a `covariance` times a `slope`."""
        covariances, slopes = self.prediction.covariances, self.prediction.slopes
        uses = self.design.priors[: len(slopes)]
        named = {"sits_on": [use.sits_on for use in uses], "prior": [use.prior.text() for use in uses]}
        return pd.DataFrame({**named, "covariance": covariances, "slope": slopes, "shift": covariances * slopes})

    def _sweep_section(self) -> Section:
        table = self.table.rename(columns={"ml_estimate": "ml_median"})
        table["note"] = np.select(
            [table["observed"], table["improper"], table["failure"] != ""], ["observed", "improper", "failed"], ""
        )
        columns = [
            Datum("value", self.swept),
            Label("note", ""),
            *(Fixed(name, "SD" if name == "sd" else name, self._decimals) for name in SUMMARIES),
            Fixed("change", "change", self._decimals, signed=True),
            Fixed("predicted_change", "predicted", self._decimals, signed=True),
            Estimate("ml_", "maximum likelihood"),
        ]
        below = [f"As {self.measure}s, with 95% intervals. The change in the mean is from the observed row."]
        if self.flips is None:
            below.append("To see whether the success rule flips, give --better, and any --threshold on the link scale.")
        else:
            columns.append(Datum("success"))
        title = f"Leak from {self.other} into {self.treatment} against {self.versus}"
        return Section(title, [self.verdict], table, columns, below)

    def sections(self) -> list[Section]:
        if not (self.leaks and math.isfinite(self.prediction.mean)):
            return [self._sweep_section()]
        above = (
            f"Under flat priors the mean would be {self._number(self.prediction.flat)}. Each prior shifts it by "
            "about the contrast's covariance with the quantity that it sits on, times the log prior's slope there."
        )
        columns = [Label("sits_on", "sits on"), Label("prior"), Number("covariance"), Number("slope")]
        columns.append(Fixed("shift", "shift", self._decimals, signed=True))
        table = self.explanation()
        table["prior"] = [prior_words(use.prior) for use in self.design.priors[: len(table)]]
        return [self._sweep_section(), Section("Why", [above], table[table["prior"] != Flat().text()], columns)]

    def to_dict(self) -> dict[str, Any]:
        """What `polyarm trial --leak --json` prints under `leak`."""
        found = {name: getattr(self, name) for name in _RECORDED}
        return plain(found | {"table": self.table, "explanation": self.explanation()})


def sweep_leak(
    design: TrialDesign,
    priors: TrialPriors,
    rule: SuccessRule,
    arms: tuple[int, int, int],
    values: Sequence[float] | None = None,
    executor: Executor | None = None,
) -> Leak:
    """`arms` are the treatment, what it is compared with, and the arm whose outcome is swept."""
    data, (treatment, versus, other) = design.data, arms
    if len(design.observations.x) > MOST_ROWS:
        raise ModelError(
            f"The leak sweep takes up to {MOST_ROWS:,} distinct rows, and there are {len(design.observations.x):,}. "
            "Round the covariates, or leave some out."
        )
    if values is None:
        chosen = data.traits.swept(data.observed, data.total(data.size), data.unit, other)
    else:
        chosen = _checked_values(data, other, values)
    chosen = np.union1d(chosen, data.observed[other])
    jobs = [partial(_analyse, data.with_outcome(other, value), priors, rule, (treatment, versus)) for value in chosen]
    points = run_jobs(jobs, executor, "Sweeping")
    place = int(np.searchsorted(chosen, data.observed[other]))
    observed = points[place]
    if isinstance(observed, Failure):  # every change is measured from this point
        observed = points[place] = jobs[place]()
    rows = [
        {"value": value, "observed": point is observed, **_row(point, observed, rule)}
        for value, point in zip(chosen, points, strict=True)
    ]
    table = pd.DataFrame(rows, columns=list(rows[place])).astype({"success": "boolean"})
    return Leak(design, rule, data.arms[treatment], data.arms[versus], data.arms[other], table, observed.prediction)
