"""A claim is what a reader would take away. Against each threat it holds, is open, or fails."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import ndtri

from polyarm import thresholds
from polyarm.arrays import Bools, Floats, Ints
from polyarm.checks.evidence.normal import Intervals
from polyarm.data.targets import Target
from polyarm.refits.answers import Answer, Effect
from polyarm.refits.claiming import Kind, claim_of, contrast_rows, margin_of, relation_of
from polyarm.rendering.columns import UNBOUNDED
from polyarm.rendering.numbers import interval, percent
from polyarm.results.fitted import Fitted
from polyarm.results.wording import effect_form, on
from polyarm.thresholds import Z_95

Status: TypeAlias = Literal["holds", "open", "fails"]

# Each threat by the name of its check, and in a reader's words.
THREATS = {
    "prior": "the choice of priors",
    "correction": "the zero correction",
    "influence": "single studies",
    "heterogeneity": "differences between studies",
    "inconsistency": "conflict in the network",
    "small_study": "publication bias",
    "risk_of_bias": "the studies' risk of bias",
    "assumed_values": "the assumed values",
    "adjustment": "the adjustment",
    "overlap": "extrapolation to other patients",
    "interactions": "the source of the interactions",
    "margins": "the covariates' distributions",
    "hazards": "effects that change with time",
    "extrapolation": "extrapolation in time",
}


def modifiers(fit: Fitted) -> Ints:
    """The columns of a regression that differ between the patients of an arm, and modify the effects."""
    adjustment = fit.design.adjustment
    return adjustment.varying[adjustment.varying < len(adjustment.columns)] if adjustment else np.zeros(0, np.intp)


def has_summaries(fit: Fitted) -> bool:
    """Whether an adjustment knows the covariates of a study, or of its population, only by their summaries."""
    adjustment, population = fit.design.adjustment, fit.model.population
    is_summarised = isinstance(population, Target) and len(population) == 1
    return adjustment is not None and (is_summarised or not adjustment.is_own.all())


def threats_to(fit: Fitted) -> dict[str, str]:
    """Those that the data and the model can meet."""
    made = fit.network.conversions
    applies = {
        "risk_of_bias": bool(fit.model.risk_of_bias),
        "assumed_values": made is not None and made.assumes,
        "adjustment": fit.design.adjustment is not None,
        "overlap": len(modifiers(fit)) > 0,
        "interactions": len(modifiers(fit)) > 0,
        "margins": has_summaries(fit),
        "hazards": fit.design.shapes is not None,
        "extrapolation": fit.design.shapes is not None,
    }
    return {check: words for check, words in THREATS.items() if applies.get(check, True)}


@dataclass(frozen=True, eq=False)
class Claim:
    """`treatment` against each of its `rivals`: one, or for `best` all the others.

    `rows` are those contrasts as combinations of the model's terms, and `fitted` their estimates. `sign` is the side
    of zero that is claimed, or 0. `margin` is the least important difference on the link scale, or 0.
    """

    fit: Fitted
    kind: Kind
    treatment: str
    rivals: tuple[str, ...]
    outcome: str | None
    rows: Floats
    fitted: Intervals
    sign: int
    margin: float
    is_bounded: bool
    is_alone: bool = False  # from a fit of its outcome by itself

    @property
    def versus(self) -> str | None:
        return None if self.kind == "best" else self.rivals[0]

    @property
    def is_decided(self) -> bool:
        return self.kind != "undecided"

    @property
    def outcome_index(self) -> int:
        outcomes = self.fit.posterior.effect_outcomes
        return outcomes.index(self.outcome) if self.outcome in outcomes else 0

    @property
    def sd(self) -> Floats:
        return (self.fitted.upper - self.fitted.lower) / (2 * Z_95)

    @property
    def shown(self) -> str:
        """Its first contrast, as a median and interval."""
        return interval(
            self.fitted.median[0], self.fitted.lower[0], self.fitted.upper[0], effect_form(self.fit.design.scale)
        )

    def __str__(self) -> str:
        if self.kind == "best":
            return f"{self.treatment} is the best{on(self.outcome)}"
        if self.kind == "undecided":
            return f"the data do not decide between {self.treatment} and {self.versus}{on(self.outcome)}"
        return f"{self.treatment} is {relation_of(self.kind)} {self.versus}{on(self.outcome)}"

    def slack(self, other: Intervals) -> Floats:
        """How far other estimates of its contrasts, on the last axis, are from losing it. Below 0 if they do."""
        if self.kind == "equivalent":
            return np.asarray((self.margin - np.maximum(other.upper, -other.lower)) / self.sd)
        if self.kind == "undecided":
            return np.asarray(np.minimum(other.upper, -other.lower) / self.sd)
        if self.kind == "best":
            sds = (other.upper - other.lower) / (2 * Z_95)
            return np.asarray((self.sign * other.median - thresholds.STILL_AHEAD * sds) / self.sd)
        return np.asarray((other.lower if self.sign > 0 else -other.upper) / self.sd)

    def survives(self, other: Intervals) -> Bools:
        return np.asarray((self.slack(other) >= 0).all(axis=-1))

    def shift(self, other: Intervals) -> float:
        """Of the contrast that comes off worst, in its posterior SDs."""
        return float((np.abs(other.median - self.fitted.median) / self.sd)[self.slack(other).argmin()])

    def told(self, other: Intervals) -> str:
        """Such as "it is 2.22 (0.95 to 5.01)"."""
        k, scale = int(self.slack(other).argmin()), self.fit.design.scale
        shown = interval(other.median[k], other.lower[k], other.upper[k], effect_form(scale))
        if self.kind == "best":
            return f"its {scale.label} against {self.rivals[k]} is {shown}"
        if self.sign and other.lower[k] <= 0 <= other.upper[k]:
            return f"it is {shown}, which includes {1 if scale.is_ratio else 0}"
        return f"it is {shown}"

    def _lead_under_each(self, answers: Sequence[Answer]) -> tuple[Floats, Bools]:
        shares = np.array([answer.p_best(self.treatment, self.outcome) for answer in answers])
        leads = [answer.leads.get(self.outcome) for answer in answers]
        is_behind = np.array([lead is not None and lead.leader != self.treatment for lead in leads], bool)
        return ndtri(np.clip(shares, 1e-6, 1 - 1e-6)), is_behind & (shares < thresholds.OVERTAKEN)

    def _row(self, answer: Answer) -> Effect | None:
        return answer.claimed.get((self.outcome, self.treatment, self.versus))

    def under_each(self, answers: Sequence[Answer]) -> tuple[Floats, Bools]:
        """The `slack` and `is_material` of `under`, for many refits. The slack is NaN where one says nothing of it."""
        if self.kind == "best":
            return self._lead_under_each(answers)
        rows = list(map(self._row, answers))
        limits = np.array([(row.median, row.lower, row.upper) if row else (math.nan,) * 3 for row in rows])
        others = Intervals(*limits.reshape(-1, 3).T)
        is_unbounded = np.array([row is not None and not row.bounded for row in rows], bool)
        slack = np.where(is_unbounded, -math.inf if self.is_decided else math.inf, self.slack(others))
        has_moved = np.abs(others.median - self.fitted.median) / self.sd >= thresholds.SHIFT_SERIOUS
        return slack, is_unbounded | has_moved

    def _told_under(self, answer: Answer) -> str:
        if self.kind == "best":
            return f"its probability of being best is {percent(answer.p_best(self.treatment, self.outcome), 0)}"
        row = self._row(answer)
        if row is None or not row.bounded:
            return f"it is {UNBOUNDED} by the data"
        return self.told(Intervals(*np.array([[row.median], [row.lower], [row.upper]])))

    def under(self, answer: Answer) -> "Refitted | None":
        """None if a refit says nothing of it."""
        (slack,), (is_material,) = self.under_each([answer])
        if math.isnan(slack):
            return None
        return Refitted(float(slack), bool(is_material), self._told_under(answer))


@dataclass(frozen=True)
class Refitted:
    """A claim under a refit. It is lost if `slack`, in SDs, is below 0, and `is_material` if the estimate moved far."""

    slack: float
    is_material: bool
    told: str


@dataclass(frozen=True, eq=False)
class Judgement:
    """`evidence` is a clause, to follow "but" or to stand as a sentence. `studies` are those that it names."""

    claim: Claim
    check: str
    status: Status
    evidence: str
    is_material: bool = False
    studies: tuple[str, ...] = ()


def worst_refit(claim: Claim, answers: Mapping[str, Answer]) -> tuple[str, Refitted] | None:
    """The label of the refit under which a claim comes off worst: a material loss before any other."""
    slack, is_material = claim.under_each(list(answers.values()))
    if np.isnan(slack).all():
        return None
    label = list(answers)[np.lexsort((slack, ~((slack < 0) & is_material)))[0]]
    worst = claim.under(answers[label])
    assert worst is not None
    return label, worst


def spans(claims: Sequence[Claim]) -> list[slice]:
    """Where each claim's contrasts are, when the rows of all are stacked."""
    ends = np.cumsum([len(claim.rivals) for claim in claims]).tolist()
    return [slice(start, end) for start, end in pairwise([0, *ends])]


def _leaders(fit: Fitted, answer: Answer) -> Iterator[Claim]:
    names = fit.network.treatments
    for k, (outcome, lead) in enumerate(answer.leads.items()):
        rivals = tuple(name for name in names if name != lead.leader and not math.isnan(answer.p_best(name, outcome)))
        if len(rivals) > 1 and lead.p_best >= thresholds.CLEAR_LEAD:
            scores = fit.posterior.scores[:, :, :, k]
            gaps = scores[:, :, [names.index(lead.leader)]] - scores[:, :, list(map(names.index, rivals))]
            fitted = Intervals(*np.quantile(gaps, [0.5, 0.025, 0.975], axis=(0, 1)))
            rows, sign = contrast_rows(fit, lead.leader, rivals), 1 if fit.design.better == "higher" else -1
            yield Claim(fit, "best", lead.leader, rivals, outcome, rows, fitted, sign, 0.0, True)


def claims_of(fit: Fitted, answer: Answer) -> list[Claim]:
    """None after failed sampling. Treatments that the model gives one effect are not set against each other."""
    if not fit.reliable:
        return []
    found, margin = [], margin_of(fit)
    for (outcome, treatment, versus), row in answer.claimed.items():
        if row.sd > 0:
            kind, sign = claim_of(fit, row)
            fitted = Intervals(*np.array([[row.median], [row.lower], [row.upper]]))
            rows = contrast_rows(fit, treatment, [versus])
            found.append(Claim(fit, kind, treatment, (versus,), outcome, rows, fitted, sign, margin, bool(row.bounded)))
    return [*found, *_leaders(fit, answer)]
