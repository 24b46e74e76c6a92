"""A study's contrasts as arms: a difference from the baseline arm, and a share of the variance, for each."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.limits import check_limit
from polyarm.data.options import ReadOptions
from polyarm.findings import Severity, listed
from polyarm.likelihoods.measures import MEASURES
from polyarm.reading.cells import first_rows, group, is_first
from polyarm.reading.problems import Log, lines_listed
from polyarm.reading.shapes.covariance import Contrasts, may_be_log_ratios, shared_variance
from polyarm.reading.shapes.estimates import on_link_scale, standard_errors
from polyarm.reading.shapes.rows import Rows
from polyarm.reading.shapes.scales import standardised
from polyarm.reading.vocabulary import RATIOS, key


class _Unusable(Exception):
    """A study's contrasts do not fix its covariance, or contradict one another."""


class _Origin(NamedTuple):
    """How a covariance was found that the data do not state. `how` ends the sentence of its note."""

    code: str
    severity: Severity
    how: str


@dataclass(frozen=True)
class _Study:
    """Contrast `k` is arm `treated[k]` minus arm `versus[k]`."""

    names: list[str]
    n: Floats
    baseline_se: float
    treated: Ints
    versus: Ints
    diff: Floats
    se: Floats
    slack: Floats
    se_slack: Floats

    def design(self, sign: int) -> Floats:
        arms = np.eye(len(self.names))
        return np.asarray(arms[self.treated] + sign * arms[self.versus])

    def pair(self, k: int) -> str:
        return f"{self.names[self.treated[k]]} against {self.names[self.versus[k]]}"


def blank_baselines(rows: Rows) -> Rows:
    """A baseline may be typed as no difference (0, or a ratio of 1) with no uncertainty."""
    se, diff = standard_errors(rows), rows["diff"]
    null = (diff == 1) if key(rows.headers.get("diff", "")) in RATIOS else (diff == 0) | (diff == 1)
    typed = null & ~(se > 0) & ~(rows["upper"] > rows["lower"])
    typed &= (rows.in_study(np.isnan(diff)) == 0) & (rows.in_study(typed) == 1)
    if key(rows.headers.get("diff", "")) not in RATIOS and "lower" not in rows.values:
        typed &= diff == 0
    roles = [role for role in ("diff", "se", "variance", "lower", "upper") if role in rows.values]
    return rows.with_values(**{role: np.where(typed, np.nan, rows[role]) for role in roles})


def to_contrast_arms(rows: Rows, in_pairs: bool, measure: str | None, options: ReadOptions, log: Log) -> Rows:
    """Rows of contrast studies, as one row an arm with `diff` and `variance`. Each study's baseline comes first."""
    given, rows = rows, on_link_scale(rows, measure, options, log)
    stated = ~np.isnan(given["diff"])
    unknown = np.isnan(rows["se"]) & ~(given["lower"] <= given["upper"])
    rows.refuse(stated & unknown, log, "a contrast needs its se, or both confidence limits.")
    versus = _partners(rows, stated, log) if in_pairs else _baselines(rows, stated, log)
    log.stop_on_faults()
    arm = rows.treatment_in_study if in_pairs else np.arange(len(rows))
    first = first_rows(arm)
    contrast = np.flatnonzero(stated)
    diff, variance = np.zeros(len(first)), np.zeros(len(first))
    baseline = np.zeros(len(first), dtype=bool)
    simple = (rows.in_study(stated)[contrast] == 1) & ~(rows["se"][versus[contrast]] >= rows["se"][contrast])
    one, other = contrast[simple], versus[contrast[simple]]
    own = np.where(np.isnan(rows["se"][other]), rows["se"][one] ** 2 / 2, rows["se"][other] ** 2)
    diff[arm[one]], variance[arm[one]], variance[arm[other]] = rows["diff"][one], rows["se"][one] ** 2 - own, own
    baseline[arm[other]] = True
    origins: dict[_Origin, list[str]] = {}
    rest = contrast[~simple][np.argsort(rows.study[contrast[~simple]], kind="stable")]
    for own_rows in np.split(rest, np.flatnonzero(np.diff(rows.study[rest])) + 1) if len(rest) else ():
        arms, study = _study(rows, own_rows, versus[own_rows], arm, first)
        name = rows.labels["study"].at(own_rows[0])
        try:
            diff[arms], variance[arms], origin = _solve(study, measure, options)
        except _Unusable as why:
            lines = lines_listed(rows.line[np.r_[own_rows, versus[own_rows]]])
            log.fault(int(rows.line[own_rows[0]]), f"Study '{name}' (rows {lines}): {why}")
        else:
            baseline[arms[0]] = True
            if origin:
                origins.setdefault(origin, []).append(name)
    for origin, studies in origins.items():
        log.note(origin.code, f"The covariance in {listed(studies)} {origin.how}.", studies, origin.severity)
    arms_only = replace(rows.take(first), values={"diff": diff, "variance": variance, "n": rows["n"][first]})
    arms_only = arms_only.take(np.lexsort((~baseline, arms_only.study)))
    if options.diff_scale == "md" and measure and MEASURES[measure].is_standardised:
        return standardised(arms_only, log)
    return arms_only


def _partners(rows: Rows, stated: Bools, log: Log) -> Ints:
    """For each row, the other row of its line."""
    line = group(rows.line)
    index = np.arange(len(rows))
    partner = np.bincount(line, index).astype(np.intp)[line] - index
    alone = np.bincount(line)[line] != 2
    rows.refuse(alone, log, "a comparison needs two treatments.")
    partner[alone] = index[alone]
    rows.refuse(~alone & ~stated & ~stated[partner] & (index < partner), log, "the contrast is missing.")
    mine, theirs = rows.treatment, rows.treatment[partner]
    rows.refuse(stated & ~alone & (mine == theirs), log, "a treatment is compared with itself.")
    return partner


def _baselines(rows: Rows, stated: Bools, log: Log) -> Ints:
    """For each row, its study's row with no contrast."""
    blanks = rows.in_study(~stated)
    header = rows.headers["diff"]
    advice = (
        f"the study has no baseline arm. Add a row for it with '{header}' blank, or name each row's comparator with "
        "--versus COLUMN. If the values describe single arms, name their column with --mean."
    )
    rows.refuse(is_first(rows.study) & (blanks == 0), log, advice)
    several = f"'{header}' is blank in several rows of the study. Only the baseline arm has none; is it entered twice?"
    rows.refuse(~stated & (blanks > 1), log, several)
    baseline = np.zeros(len(rows), dtype=np.intp)
    baseline[rows.study[~stated]] = np.flatnonzero(~stated)
    return baseline[rows.study]


def _study(rows: Rows, treated: Ints, versus: Ints, arm: Ints, first: Ints) -> tuple[Ints, _Study]:
    """A study's arms, led by the one in most contrasts, and its contrasts among them."""
    ends = np.r_[arm[versus], arm[treated]].tolist()
    check_limit("arms in one study", len(set(ends)))
    arms = sorted(dict.fromkeys(ends), key=lambda end: -ends.count(end))
    place = np.array([arms.index(end) for end in ends])
    own_se = rows["se"][versus[0]] if (place[: len(versus)] == 0).all() else np.nan
    return np.array(arms), _Study(
        [rows.labels["treatment"].at(row) for row in first[arms]],
        rows["n"][first[arms]],
        float(own_se),
        place[len(versus) :],
        place[: len(versus)],
        *(rows[role][treated] for role in ("diff", "se", "slack", "se_slack")),
    )


def _solve(study: _Study, measure: str | None, options: ReadOptions) -> tuple[Floats, Floats, _Origin | None]:
    """Each arm's difference from the first, its variance, and how that was found."""
    contrasts, arms = len(study.diff), len(study.names)
    if contrasts == arms - 1 and ((study.treated == 0) | (study.versus == 0)).all():
        other = study.treated + study.versus
        diff = np.zeros(arms)
        diff[other] = np.where(study.versus == 0, study.diff, -study.diff)
        origin: _Origin | None
        if np.isnan(study.baseline_se):
            shared, origin = _variance_from_sizes(study, other, diff[other], measure, options)
        else:
            shared, origin = _stated_variance(study)
        variance = np.full(arms, shared)
        variance[other] = study.se**2 - shared
        return diff, variance, origin
    if np.linalg.matrix_rank(study.design(1)) < arms or np.linalg.matrix_rank(study.design(-1)) < arms - 1:
        raise _Unusable(f"its contrasts do not fix their covariance. Add {_missing_pairs(study)}.")
    tolerance = options.contrast_tolerance * study.se
    diff = _reconciled(study, study.design(-1), study.diff, study.slack + tolerance, "contrasts")
    variance = _reconciled(
        study, study.design(1), study.se**2, 2 * study.se * (study.se_slack + tolerance), "variances"
    )
    origin = _Origin("data.covariance_from_pairs", "note", "is derived from the contrasts of its pairs")
    return diff - diff[0], _valid_variances(study, variance), origin


def _valid_variances(study: _Study, variance: Floats) -> Floats:
    """Adjusted estimates can imply a variance below 0 for one arm. The contrasts' covariance may still be valid."""
    covariance = variance[0] + np.diag(variance[1:])
    least = study.se.min() ** 2 / 1000
    if np.linalg.eigvalsh(covariance).min() > least:
        return variance
    reach = np.abs(np.linalg.pinv(study.design(1))) @ (2 * study.se * study.se_slack)
    if (impossible := variance + reach <= 0).any():
        name = study.names[int(impossible.argmax())]
        raise _Unusable(
            f"its standard errors would give the arm {name} a negative variance, and the contrasts a correlation "
            "beyond 1. Check them."
        )
    return np.asarray(np.maximum(variance, least))


def _reconciled(study: _Study, design: Floats, given: Floats, slack: Floats, what: str) -> Floats:
    """Least squares values for the arms, if errors no larger than `slack` can explain the misfit."""
    inverse = np.linalg.pinv(design)
    misfit = np.eye(len(given)) - design @ inverse
    excess = np.abs(misfit @ given) - np.abs(misfit) @ slack
    if excess.max() > 1e-9 * np.abs(given).max():
        k = int(excess.argmax())
        implied = given[k] - (misfit @ given)[k] / misfit[k, k]
        raise _Unusable(
            f"its {what} contradict one another by more than rounding: {study.pair(k)} is {given[k]:.4g}, but the "
            f"others imply {implied:.4g}. Check the signs and values. If they come from separate analyses, raise "
            "--contrast-tolerance."
        )
    return np.asarray(inverse @ given)


def _stated_variance(study: _Study) -> tuple[float, _Origin | None]:
    """The variance that contrasts against one arm share, from that arm's own standard error."""
    least = int(study.se.argmin())
    if study.baseline_se < study.se[least]:
        return study.baseline_se**2, None
    if study.baseline_se <= study.se[least] + 2 * study.se_slack[least]:
        how = "assumes that only rounding makes the baseline arm's se reach a contrast's"
        return 0.99 * study.se[least] ** 2, _Origin("data.covariance_from_rounding", "caution", how)
    raise _Unusable(
        f"the baseline arm's se ({study.baseline_se:.4g}) exceeds that of {study.pair(least)} "
        f"({study.se[least]:.4g}), which includes it. The baseline row takes the arm's own se, and the others "
        "the se of their difference from it."
    )


def _variance_from_sizes(
    study: _Study, other: Ints, diff: Floats, measure: str | None, options: ReadOptions
) -> tuple[float, _Origin]:
    """The variance that contrasts against one arm share, where nothing states it."""
    sized = not np.isnan(study.n).any()
    if not (sized or options.assume_equal_arms):
        raise _Unusable(
            f"its contrasts share the arm {study.names[0]}, whose variance is unknown. Give one of:"
            f"\n  the se of {study.names[0]} alone, on its own row (with one arm a row)"
            f"\n  {_missing_pairs(study)} (with one comparison a row)"
            "\n  n for every arm (n1 and n2, with one comparison a row)\n  --assume-equal-arms"
        )
    # Without sizes, those at which a standardised mean difference has these standard errors.
    n = study.n[np.r_[0, other]] if sized else np.full(len(study.names), np.mean(2 / study.se**2))
    rounding = 2 * study.se_slack / study.se
    contrasts = Contrasts(diff, study.se, rounding, n, sized)
    if measure is None and may_be_log_ratios(contrasts):
        raise _Unusable(
            "the covariance of its contrasts depends on what they are. Give --measure or|rr|hr|irr|rom for log "
            "ratios, or --measure md|smd for differences."
        )
    shared = shared_variance(contrasts, MEASURES[measure or "md"])
    how = "is estimated from the contrasts and " + ("the arms' sizes" if sized else "an assumption of equal arms")
    if shared.doubtful:
        how += ". They leave it open, so the wider intervals are assumed; the baseline arm's own se would settle it"
        return shared.variance, _Origin("data.covariance_open", "caution", how)
    if sized:
        return shared.variance, _Origin("data.covariance_from_sizes", "note", how)
    return shared.variance, _Origin("data.covariance_from_equal_arms", "caution", how)


def _missing_pairs(study: _Study) -> str:
    given = {frozenset(pair) for pair in zip(study.treated.tolist(), study.versus.tolist(), strict=True)}
    absent = [(a, b) for a, b in combinations(range(len(study.names)), 2) if frozenset((a, b)) not in given]
    return f"a row for {listed([f'{study.names[b]} against {study.names[a]}' for a, b in absent])}"
