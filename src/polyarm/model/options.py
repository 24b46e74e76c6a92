"""`Model`, `Priors` and `Sampling`: everything that a user chooses about a fit."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, get_args

from polyarm.data.overrides import Override, overrides
from polyarm.data.targets import Target
from polyarm.model.priors.distributions import Prior, parse_prior
from polyarm.options import Options, assignments, names, number, one_of, option, pair, switch, text, whole

LinkName: TypeAlias = Literal["logit", "probit", "cloglog", "log", "identity"]
ArmSD: TypeAlias = Literal["estimated", "known", "shared"]
Margin: TypeAlias = Literal["normal", "gamma", "log_normal", "logit_normal", "bernoulli", "observed"]
SurvivalFamily: TypeAlias = Literal[
    "m_spline", "piecewise", "exponential", "weibull", "gompertz", "log_normal", "log_logistic", "generalised_gamma"
]
Hazards: TypeAlias = Literal["proportional", "varying", "by_arm"]
Values: TypeAlias = tuple[tuple[str, float | str], ...]

_MOST_TIMES = 20_000  # of a grid


def prior_option(description: str) -> Any:
    return option(None, parse_prior, description, metavar="PRIOR")


def _number_or_level(value: Any) -> float | str:
    return value.strip() if isinstance(value, str) else float(number()(value))


def _numbers(value: Any) -> tuple[float, ...]:
    items = names(value) if isinstance(value, str) else value if hasattr(value, "__iter__") else [value]
    return tuple(number()(item) for item in items)


def _grid(grid: str) -> list[float]:
    """FROM:TO:STEP, where the step may be a fraction such as 1/12."""
    parts = re.fullmatch(r"([^:]+):([^:]+):([^:/]+)(?:/([^:/]+))?", grid)
    if parts is None:
        raise ValueError(f"expected FROM:TO:STEP, such as 0:480:1, got {grid!r}.")
    first = number(0)(parts[1])
    last = number(first)(parts[2])
    step = number(0, ends=False)(parts[3]) / number(0, ends=False)(parts[4] or 1)
    if last - first >= _MOST_TIMES * step:
        raise ValueError(f"{grid} is more than {_MOST_TIMES:,} times.")
    return [float(f"{first + k * step:.12g}") for k in range(int((last - first) / step + 1e-9) + 1)]


def _times(value: Any) -> tuple[float, ...]:
    items = names(value) if isinstance(value, str) else value if hasattr(value, "__iter__") else [value]
    return _numbers([time for item in items for time in (_grid(item) if ":" in str(item) else [item])])


def _population(value: Any) -> str | Target:
    from polyarm.reading.targets import read_population

    return read_population(value)


@dataclass(frozen=True)
class Priors(Options):
    """Whatever is left out takes its default, which `Fit.priors()` shows."""

    effects: Prior | None = prior_option(
        'On treatment effects. Default: "normal(0, 10)", times the unit of a continuous outcome.'
    )
    baseline: Prior | None = prior_option('On the baseline of each study. Default: "normal(0, 10)", likewise.')
    tau: Prior | None = prior_option(
        'On the between-study SD; also "turner(OUTCOME, COMPARISON)", "rhodes(OUTCOME, COMPARISON, AREA)" or '
        '"lilienthal". Default: "half_normal(1)".'
    )
    correlation: Prior | None = prior_option('On the correlations of the LKJ model. Default: "lkj(1)".')
    coefficients: Prior | None = prior_option(
        "On regression slopes. Default: that of the effects, for one SD of the covariate."
    )
    class_sd: Prior | None = prior_option('On the SD of effects within a class. Default: "half_normal(1)".')
    interaction_sd: Prior | None = prior_option(
        'On the SD of exchangeable slopes. Default: "half_normal(1)" for one SD.'
    )
    baseline_sd: Prior | None = prior_option(
        'On the SD of exchangeable baselines. Default: "half_student_t(3, 2.5)" units.'
    )
    cutpoints: Prior | None = prior_option('On the gaps between ordered cut-points. Default: "half_normal(10)".')
    residual_sd: Prior | None = prior_option(
        'On the SD of patients in each study. Default: "half_student_t(3, 2.5)" units.'
    )
    spline_sd: Prior | None = prior_option(
        'On the SD of the random walk of a spline or piecewise hazard. Default: "half_normal(1)".'
    )
    shape: Prior | None = prior_option(
        'On a parametric curve\'s log shape or log sigma, Gompertz growth, or q. Default: "normal(0, 2.5)".'
    )
    effects_on: Literal["pairs", "reference"] | None = option(
        None, one_of("pairs", "reference"), "The effects prior sits on every pair (default) or against the reference."
    )
    baseline_on: Literal["pooled", "mean", "first", "reference"] | None = option(
        None,
        one_of("pooled", "mean", "first", "reference"),
        "The baseline prior sits on a study's pooled arms (default), their mean, its first arm, or the reference.",
    )
    baseline_scale: Literal["link", "natural"] = option(
        "link",
        one_of("link", "natural"),
        "The baseline prior is for the link scale (default) or the risk or rate itself.",
    )

    @classmethod
    def key(cls, name: str) -> str:
        what, _, how = name.rpartition("_")
        return f"{what}_prior_{how}" if how in ("on", "scale") else f"prior_{name}"


@dataclass(frozen=True)
class Model(Options):
    """A model for any network. A variant is a copy: `dataclasses.replace(model, effects="common")`."""

    effects: Literal["random", "common"] = option("random", one_of("random", "common"), "Default: random.")
    heterogeneity: Literal["shared", "lkj", "by_class"] = option(
        "shared",
        one_of("shared", "lkj", "by_class"),
        "One tau (default); one for each active treatment, with LKJ correlations; or one for each class of comparison.",
    )
    student_df: float | None = option(
        None, number(1, 1000), "Make the random effects Student t with these degrees of freedom.", metavar="DF"
    )
    link: LinkName | None = option(
        None, one_of("logit", "probit", "cloglog", "log", "identity"), "Default: from the columns."
    )
    zero_correction: float = option(
        0.0, number(0, 1e6), "Added to every cell of each study that has a zero cell. Default: 0.", metavar="K"
    )
    arm_sd: ArmSD = option(
        "estimated",
        one_of("estimated", "known", "shared"),
        "A continuous arm's SD is an estimate (default), is known, or is one sampled SD for its whole study.",
    )
    priors: Priors = field(default_factory=Priors)

    regression: str | None = option(
        None, text, 'Covariates that modify the effects: "~ latitude", "~ baseline_risk".', metavar="FORMULA"
    )
    interactions: Literal["common", "class", "exchangeable", "independent"] = option(
        "common",
        one_of("common", "class", "exchangeable", "independent"),
        "How the treatments' slopes against the reference are related. Default: common.",
    )
    baselines: Literal["exchangeable", "independent"] = option(
        "exchangeable",
        one_of("exchangeable", "independent"),
        "Under baseline_risk, the studies' baselines are normal about one mean (default), or independent as in TSD 3.",
    )
    centre: Values = option(
        (),
        assignments(_number_or_level),
        "Covariate values at which the effects prior sits. Default: the studies' mean, or commonest level.",
        metavar="NAME=VALUE,...",
    )
    prognostic: str | None = option(
        None, text, "With patient rows: further covariates, which predict the outcome only.", metavar="FORMULA"
    )
    margins: tuple[tuple[str, Margin], ...] = option(
        (),
        assignments(one_of(*get_args(Margin))),
        "A covariate's distribution in arms that give only its summaries: normal, gamma, log_normal, logit_normal or "
        "bernoulli. Default: observed, the shape that the patient rows have.",
        metavar="NAME=SHAPE,...",
    )
    covariate_correlation: float | None = option(
        None,
        number(-1, 1, ends=False),
        "One correlation for every pair of covariates in those arms. Default: each pair's among the patient rows.",
        metavar="R",
    )
    complete_cases: bool = option(False, switch, "Leave out the patients who lack a value of a covariate in use.")
    survival: SurvivalFamily | None = option(
        None, one_of(*get_args(SurvivalFamily)), "The family of survival curves. Default: m_spline."
    )
    hazards: Hazards = option(
        "proportional",
        one_of(*get_args(Hazards)),
        "A study's arms share the shape of their curves (default); treatments act on it too; or each arm has its own.",
    )
    effect_time: float | None = option(
        None,
        number(0, ends=False),
        "Unless hazards are proportional, effects compare cumulative hazards at this time. Default: when 90% of the "
        "events have happened.",
        metavar="TIME",
    )
    class_effects: Literal["common", "exchangeable"] | None = option(
        None, one_of("common", "exchangeable"), "Treatments of a class have one effect, or effects about its mean."
    )
    class_sd: Literal["shared", "separate"] = option(
        "shared", one_of("shared", "separate"), "One SD within all classes (default), or one for each."
    )
    combinations: Literal["additive", "separate"] = option(
        "additive", one_of("additive", "separate"), "With --components: add them up (default), or fit the full model."
    )
    component_interactions: tuple[str, ...] = option(
        (), names, "Sets of components that have a further effect together.", metavar="A+B,..."
    )
    inactive: str | None = option(
        None, text, "The component with no effect. Default: one named like placebo or control.", metavar="NAME"
    )

    consistency: Literal["assumed", "unrelated"] = option(
        "assumed", one_of("assumed", "unrelated"), "Default: assumed. Unrelated gives each comparison its own effect."
    )
    split: tuple[str, ...] = option(
        (), pair, "Separate the direct from the indirect evidence on this comparison.", metavar="TREATMENT,VERSUS"
    )
    treatment_order: tuple[str, ...] = option(
        (), names, "For the inconsistency models. Default: by number of studies, then patients.", metavar="A,B,..."
    )
    unrelated_against: Literal["order", "first"] = option(
        "order",
        one_of("order", "first"),
        "Unrelated effects are against a study's earliest treatment in that order (default), or its first row.",
    )

    at: Values = option(
        (),
        assignments(_number_or_level),
        "Covariate values to report at. Default: the centre.",
        metavar="NAME=VALUE,...",
    )
    population: str | Target | None = option(
        None,
        _population,
        "With patient rows, whom results are for: a study, or a file with one row of summaries or with patient rows. "
        "Default: all the network's patients.",
        metavar="STUDY|FILE",
    )
    times: tuple[float, ...] = option(
        (),
        _times,
        "The times at which survival curves are given, or a grid such as 0:480:1 or 0:40:1/12. Default: within "
        "follow-up.",
        metavar="TIME,...|FROM:TO:STEP",
    )
    horizon: float | None = option(
        None,
        number(0, ends=False),
        "The end of the restricted mean survival. Default: within follow-up.",
        metavar="TIME",
    )
    absolute_from: Literal["studies", "rate_mean", "link_mean", "random_mean", "random_new"] = option(
        "studies",
        one_of("studies", "rate_mean", "link_mean", "random_mean", "random_new"),
        "The baseline for absolute rates: each reference arm's own, averaged over patients (default); their mean "
        "fitted rate; the mean of their predictors; or a separate random-effects model (its mean, or a new study).",
    )
    absolute_studies: tuple[str, ...] = option((), names, "Take that baseline from these studies.", metavar="STUDY,...")
    absolute_treatment: str | None = option(
        None, text, "The treatment that the baseline describes. Default: the reference.", metavar="NAME"
    )
    absolute_baseline: Prior | None = option(
        None,
        parse_prior,
        'Or give its distribution on the link scale, "normal(-2.2, 0.55)", or that of its risk, "beta(30, 120)".',
        metavar="DISTRIBUTION",
    )
    absolute_rate: tuple[float, ...] = option(
        (), _numbers, "Or give its risk, rate or mean; for categories, the proportion in each.", metavar="VALUE"
    )
    follow_up: float | None = option(
        None, number(0, ends=False), "The time at which cloglog risks are given. Default: the mean.", metavar="TIME"
    )

    focus: str | None = option(
        None,
        text,
        "Claims are about this treatment against each other. Default: each against the reference.",
        metavar="NAME",
    )
    important: float | None = option(
        None,
        number(0, ends=False),
        "The least effect that matters, such as a ratio of 1.25. Within it, treatments are equivalent.",
        metavar="X",
    )
    risk_of_bias: str | None = option(
        None, text, "The column that rates each study as low, some concerns or high.", metavar="COLUMN"
    )
    indirectness: str | None = option(
        None, text, "The column that rates each study's indirectness in the same way.", metavar="COLUMN"
    )
    judgement: tuple[Override, ...] = option(
        (),
        overrides,
        "Your own judgement of certainty, in place of the draft's: a treatment, versus, domain, judgement, reason and "
        "optionally outcome. In an analysis file, a [[judgement]] block.",
        metavar="KEY=VALUE,...",
    )
    by: tuple[str, ...] = option(
        (), names, "Also fit the studies at each level of these columns, and test the difference.", metavar="COLUMN,..."
    )
    outcome_name: str | None = option(None, text, "What the outcome is called in the results.", metavar="TEXT")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.priors, Priors):
            raise TypeError(f"priors should be a polyarm.Priors, not {self.priors!r}.")


REPORTING_OPTIONS = frozenset(
    {"at", "absolute_from", "absolute_studies", "absolute_treatment", "absolute_baseline", "absolute_rate", "follow_up"}
    | {"population", "times", "horizon"}
    | {"focus", "important", "risk_of_bias", "indirectness", "judgement", "by", "outcome_name"}
)  # these change what is made of the draws, not the draws


@dataclass(frozen=True)
class Sampling(Options):
    draws: int | None = option(None, whole(20), "For each chain. Default: as many as --ess needs.", metavar="N")
    chains: int = option(4, whole(1, 256), "Default: 4.", metavar="N")
    seed: int = option(1, whole(0, 2**63), "Default: 1, so that a rerun repeats.", metavar="N")
    target_accept: float | None = option(
        None, number(0, 1, ends=False), "Default: 0.85, raised when the sampler has trouble.", metavar="P"
    )
    ess: int = option(1000, whole(100), "The bulk and tail effective sample size to reach. Default: 1000.", metavar="N")
    threads: int | None = option(None, whole(1, 1024), "Default: one a core. Results do not depend on it.", metavar="N")
