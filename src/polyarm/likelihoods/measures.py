"""The measures of effect, the links, and `Scale`: one of each, on which a model's effects live."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.links import LINKS, Link

Natural: TypeAlias = Literal["risk", "rate", "mean", "time"]
# From each arm's effect: candidates for one patient's variance as (candidate, arm), and the log prior of each.
PatientVariances: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]

_LOG_ODDS = np.linspace(-12, 8, 2001)
_LOG_PRIOR = -(((_LOG_ODDS + 1) / 2.5) ** 2) / 2


def _of_odds(effect: Floats) -> tuple[Floats, Floats]:
    return 2 + 2 * np.cosh(_LOG_ODDS[:, None] + effect), _LOG_PRIOR


def _of_risks(effect: Floats) -> tuple[Floats, Floats]:
    odds = np.exp(_LOG_ODDS)[:, None]
    highest_risk = odds / (1 + odds)  # so that no arm's passes 1
    return 1 / (highest_risk * np.exp(effect - effect.max())) - 1, _LOG_PRIOR


def _of_hazards(effect: Floats) -> tuple[Floats, Floats]:
    """One over the events."""
    return -1 / np.expm1(-np.log1p(np.exp(_LOG_ODDS)[:, None]) * np.exp(effect)), _LOG_PRIOR


def _of_rates(effect: Floats) -> tuple[Floats, Floats]:
    """Poisson, with none to much overdispersion."""
    overdispersion = np.r_[0, np.geomspace(0.02, 20, 50)]
    prior = np.r_[0.8, np.full(50, 0.2 / 50)]
    return np.exp(-effect) + overdispersion[:, None], np.log(prior)


def _of_log_means(effect: Floats) -> tuple[Floats, Floats]:
    """From one coefficient of variation in every arm to one SD."""
    power = np.linspace(0, 2, 41)
    prior = np.r_[0.4, np.full(39, 0.2 / 39), 0.4]
    return np.exp(-power[:, None] * effect), np.log(prior)


def _equal(effect: Floats) -> tuple[Floats, Floats]:
    return np.ones((1, len(effect))), np.zeros(1)


@dataclass(frozen=True)
class Measure:
    """A way to compare two arms. `link` is the one that it has unless a likelihood says otherwise."""

    label: str
    link: str
    natural: Natural  # what it compares
    patient_variances: PatientVariances  # up to a factor, unless `from_risks`
    from_risks: bool = False  # a contrast's variance follows from the arms' risks and sizes
    from_own_sds: bool = False  # a contrast's variance rests on each arm's estimated SD
    in_outcome_units: bool = False
    is_standardised: bool = False  # by each study's SD, so that the arms' means give no baseline

    @property
    def is_ratio(self) -> bool:
        return _LINK_WORDS[self.link].gives_ratios


MEASURES = {
    "md": Measure("mean difference", "identity", "mean", _equal, in_outcome_units=True),
    "smd": Measure("standardised mean difference", "identity", "mean", _equal, is_standardised=True),
    "or": Measure("odds ratio", "logit", "risk", _of_odds, from_risks=True),
    "rr": Measure("risk ratio", "log", "risk", _of_risks, from_risks=True),
    "hr": Measure("hazard ratio", "cloglog", "rate", _of_hazards, from_risks=True),
    "tr": Measure("time ratio", "log", "time", _equal),
    "irr": Measure("rate ratio", "log", "rate", _of_rates),
    "rom": Measure("ratio of means", "log", "mean", _of_log_means, from_own_sds=True),
    "probit": Measure("probit difference", "probit", "risk", _equal),
}


@dataclass(frozen=True)
class _LinkWords:
    phrase: str
    predictor: str  # what a linear predictor is, with {} for the natural quantity
    gives_ratios: bool
    is_of_risks: bool = False
    is_timed: bool = False


_LINK_WORDS = {
    "identity": _LinkWords("an identity", "{}", gives_ratios=False),
    "log": _LinkWords("a log", "log {}", gives_ratios=True),
    "logit": _LinkWords("a logit", "log odds", gives_ratios=True, is_of_risks=True),
    "probit": _LinkWords("a probit", "probit", gives_ratios=False, is_of_risks=True),
    "cloglog": _LinkWords("a complementary log-log", "log hazard", gives_ratios=True, is_of_risks=True, is_timed=True),
}


@dataclass(frozen=True)
class Scale:
    """`measure` and `link` are names, for saving and printing. Default priors are multiples of `unit`."""

    measure: str
    link: str
    unit: float = 1.0
    label: str = ""  # the measure in words, as people see it

    @classmethod
    def of(cls, measure: str, link: str | None = None) -> Self:
        declared = MEASURES[measure]
        return cls(measure, link or declared.link, label=declared.label)

    @property
    def function(self) -> Link:
        """The link itself, and its inverse."""
        return LINKS[self.link]

    @property
    def is_ratio(self) -> bool:
        """Whether people see exp(effect)."""
        return _LINK_WORDS[self.link].gives_ratios

    @property
    def natural(self) -> Natural:
        """What a treatment's absolute figure is."""
        return "risk" if _LINK_WORDS[self.link].is_of_risks else MEASURES[self.measure].natural

    @property
    def gives_risks(self) -> bool:
        return self.natural == "risk"

    @property
    def can_pass_one(self) -> bool:
        """Whether absolute figures are risks that the link does not keep below 1."""
        return self.gives_risks and not _LINK_WORDS[self.link].is_of_risks

    @property
    def is_positive(self) -> bool:
        """Whether absolute figures are above 0, and so have ratios."""
        return self.function.lowest >= 0

    @property
    def is_timed(self) -> bool:
        """Whether risks depend on the follow-up time."""
        return _LINK_WORDS[self.link].is_timed

    @property
    def in_outcome_units(self) -> bool:
        return MEASURES[self.measure].in_outcome_units

    @property
    def is_standardised(self) -> bool:
        return MEASURES[self.measure].is_standardised

    @property
    def is_of_times(self) -> bool:
        """Whether a higher effect means later events, and so fewer."""
        return self.natural == "time"

    @property
    def link_label(self) -> str:
        """The measure in words, as tables hold it."""
        return f"log {self.label}" if self.is_ratio else self.label

    @property
    def link_phrase(self) -> str:
        """Such as "a logit link"."""
        return f"{_LINK_WORDS[self.link].phrase} link"

    @property
    def predictor(self) -> str:
        """What an arm's linear predictor is, such as "log odds"."""
        return _LINK_WORDS[self.link].predictor.format(self.natural)
