"""Everything that a user chooses about a single trial. Nothing here imports a heavy library."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from polyarm.data.options import TableOptions
from polyarm.errors import InputError
from polyarm.model.options import Sampling, prior_option
from polyarm.model.priors.distributions import Prior
from polyarm.options import Converter, Options, assignments, number, one_of, option, text, whole

TrialLikelihood: TypeAlias = Literal["binomial", "poisson", "normal"]
ResidualSd: TypeAlias = Literal["by_arm", "shared"]
_LIKELIHOODS = one_of("binomial", "poisson", "normal")


def _residual_sd_option() -> Any:
    description = "A continuous outcome has an SD for each arm (default), or one for all."
    return option("by_arm", one_of("by_arm", "shared"), description)


def _reference_option() -> Any:
    return option(None, text, "Default: an arm named like placebo or control, else the first by name.", metavar="ARM")


def _placement(value: Any) -> str:
    return one_of("arms", "intercept", "centred")(str(value).replace("centered", "centred"))


@dataclass(frozen=True)
class TrialReading(TableOptions):
    """How a table becomes a trial."""

    treatment: str | None = option(
        None, text, "The column of arms. Default: one named like arm, else the formula's first term.", metavar="COLUMN"
    )
    n: str | None = option(None, text, "The column of patients, where each row is a group of them.", metavar="COLUMN")
    sd: str | None = option(None, text, "The column of SDs, where the outcome is a group's mean.", metavar="COLUMN")
    exposure: str | None = option(None, text, "The column of time at risk, for counts.", metavar="COLUMN")
    likelihood: TrialLikelihood | None = option(None, _LIKELIHOODS, "Default: from the outcome, if it leaves no doubt.")
    residual_sd: ResidualSd = _residual_sd_option()
    dispersion: Literal["by_arm", "none"] = option(
        "by_arm",
        one_of("by_arm", "none"),
        "Allow for counts that vary more than Poisson counts, in each arm where they do (default), or do not.",
    )
    repeated_patients: Literal["combine", "separate"] | None = option(
        None,
        one_of("combine", "separate"),
        "Rows with the same patient ID become their mean or total count, or are different patients. Default: stop.",
    )
    event: str | None = option(None, text, "Which of an outcome's two values is the event.", metavar="LABEL")
    reference: str | None = _reference_option()


@dataclass(frozen=True)
class TrialPriors(Options):
    """Whatever is left out takes its default, which `TrialFit.priors()` shows."""

    on: Literal["arms", "intercept", "centred"] = option(
        "arms",
        _placement,
        "Priors sit on each arm (default); on the reference arm and the effects; or on the mean of the arms and the "
        "effects, as in brms and Bambi.",
        metavar="arms|intercept|centred",
    )
    intercept: Prior | None = prior_option(
        'On each arm, the reference arm or the mean of the arms. Default for log odds: "student_t(3, 0, 2.5)".'
    )
    effects: Prior | None = prior_option("On each arm minus the reference, under intercept or centred. Default: flat.")
    coefficients: Prior | None = prior_option(
        'On slopes, for one unit of a covariate. Default: "student_t(3, 0, 2.5)" for one SD under arms, else flat.'
    )
    residual_sd: Prior | None = prior_option('On each SD of patients. Default: "half_student_t(3, 2.5)" observed SDs.')

    @classmethod
    def key(cls, name: str) -> str:
        return f"prior_{name}"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.on == "arms" and self.effects is not None:
            raise InputError(
                "--prior-effects needs --prior-on intercept or centred. By default each arm has a prior of its own, "
                "which --prior-intercept sets, and the effects have none."
            )


@dataclass(frozen=True)
class SuccessRule(Options):
    """An arm succeeds if the whole central interval of its effect lies on the `better` side of the `threshold`."""

    better: Literal["higher", "lower"] | None = option(
        None, one_of("higher", "lower"), "Which outcome is better. The success rule needs it."
    )
    threshold: float | None = option(
        None, number(), "What an effect must pass, on the scale of --threshold-on. Default: no effect.", metavar="X"
    )
    threshold_on: Literal["link", "difference", "ratio"] = option(
        "link",
        one_of("link", "difference", "ratio"),
        "The log odds ratio, log rate ratio or mean difference (default); or a difference or ratio of risks or rates.",
    )
    level: float = option(
        0.95, number(0, 1, ends=False), "Of the central interval that must pass. Default: 0.95.", metavar="LEVEL"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold_on == "ratio" and self.limit <= 0:
            raise InputError(f"--threshold: a ratio is above 0, and {self.limit:g} is not.")

    @property
    def limit(self) -> float:
        """The threshold, with its default filled in."""
        return float(self.threshold_on == "ratio") if self.threshold is None else self.threshold

    @property
    def tail(self) -> float:
        """The probability beyond each end of the interval."""
        return (1 - self.level) / 2

    @property
    def quantile(self) -> float:
        """The level of the bound that must pass."""
        return 1 - self.tail if self.better == "lower" else self.tail

    def require_better(self) -> None:
        if self.better is None:
            raise InputError("The success rule needs to know which outcome is better: give --better higher or lower.")

    def passes(self, effect: Any) -> Any:
        """Whether a number, or each of an array, is on the better side; without `better`, above."""
        return effect < self.limit if self.better == "lower" else effect > self.limit


@dataclass(frozen=True)
class TrialMethod(Options):
    method: Literal["bayes", "ml"] = option(
        "bayes", one_of("bayes", "ml"), "With ml, the maximum-likelihood fit is shown beside the Bayesian one."
    )


def _one_or_by_arm(convert: Converter) -> Converter:
    def converted(value: Any) -> Any:
        by_arm = isinstance(value, Mapping | tuple | list) or "=" in str(value)
        return assignments(convert)(value) if by_arm else convert(value)

    return converted


@dataclass(frozen=True)
class PlannedTrial(Options):
    """A design, and the truth under which it is simulated."""

    arms: tuple[tuple[str, float], ...] = option(
        (), assignments(number()), "The true risk, rate or mean of each arm.", metavar="ARM=VALUE,..."
    )
    n: int | tuple[tuple[str, int], ...] | None = option(
        None, _one_or_by_arm(whole(1, 10**9)), "Patients in every arm, or ARM=N,... for each.", metavar="N"
    )
    likelihood: TrialLikelihood | None = option(
        None, _LIKELIHOODS, "Default: normal with --sd, poisson with --exposure, else binomial."
    )
    sd: float | tuple[tuple[str, float], ...] | None = option(
        None,
        _one_or_by_arm(number(0, ends=False)),
        "The true SD of a continuous outcome, or ARM=SD,... for each.",
        metavar="SD",
    )
    residual_sd: ResidualSd = _residual_sd_option()
    exposure: float | None = option(
        None, number(0, ends=False), "Each patient's time at risk, for counts. Default: 1.", metavar="TIME"
    )
    reference: str | None = _reference_option()
    simulations: int = option(2000, whole(10, 10**6), "Trials to simulate for each truth. Default: 2000.", metavar="N")
    seed: int = option(1, whole(0, 2**63), "Default: 1, so that a rerun repeats.", metavar="N")


# Under their headings in --help.
TRIAL_GROUPS: dict[str, type[Options]] = {
    "data": TrialReading,
    "priors": TrialPriors,
    "success rule": SuccessRule,
    "method": TrialMethod,
    "sampling": Sampling,
}
PLAN_GROUPS: dict[str, type[Options]] = {"design": PlannedTrial, "success rule": SuccessRule, "priors": TrialPriors}
