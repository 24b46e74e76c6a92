"""Which further columns describe studies, and so might modify their effects.

An extraction sheet also holds identifiers, notes and other outcomes. A column that was measured after randomisation,
or computed from the outcome, goes with the effect without modifying it, so screening it would raise a false alarm.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyarm.arrays import Floats
from polyarm.data.geometry import arm_pairs
from polyarm.data.network import Network
from polyarm.data.outcomes import outcome_events
from polyarm.model.control_rate import is_rounded_copy, restates_control, splits_control
from polyarm.reading.revising import named_like_control
from polyarm.reading.vocabulary import SIDES
from polyarm.results.arm_estimates import arm_estimates
from polyarm.results.fitted import Fitted

_MOST_LEVELS, _LONGEST_LEVEL = 8, 60
_CLOSE_WITHIN_STUDIES = 0.25  # of a column's variance
_TOO_STEADY_FOR_COUNTS = 0.25  # of a count's variance
_MAY_RESTATE = 0.8  # the rank correlation with the controls' outcomes from which the slow test of that is made


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_LABELS = _set(
    "id ids pmid doi nct ref refid reference citation author authors title journal url acronym note notes comment "
    "comments remarks row unnamed extractor"
)
_STATISTICS = _set("n sd sds se sem sei sete stdev var variance vi ci lci uci lower upper iqr q1 q3 pval pvalue")
_RESULTS = _set("result results conclusion significant significance favours favors direction")
_OUTCOMES = _set(
    "total event events responders response remission remitters death deaths died mortality cases dropout dropouts "
    "withdrawals withdrew discontinued ae aes sae saes adverse change te yi or rr hr lor lnor logor lnrr logrr lnhr "
    "loghr md smd diff difference estimate"
)
_NEVER_COUNTS = _set("age bmi weight height body duration year severity")
_AT_ENTRY = _NEVER_COUNTS | _set("baseline prior previous history sex male males female females men women")
_ARM_TAGS = frozenset(SIDES) | _set("e c t i arm group")

IDENTIFIER = "an identifier or a note"
OTHER_OUTCOME = "a result, a size, a spread or another outcome's data"
FROM_OUTCOME = "computed from the outcome"
OF_ARMS = "a property of arms, not of studies"


class Covariate(NamedTuple):
    """One value for each study, NaN if it is missing: a number, or a place among the `levels`."""

    name: str
    values: Floats
    levels: tuple[str, ...] = ()

    @property
    def scores(self) -> Floats:
        """(study, score): the number, or whether a study has each level. Of two levels, the second says it all."""
        if not self.levels:
            return self.values[:, None]
        places = [self.levels.index(level) for level in self.scored_levels]
        return np.where(np.isnan(self.values)[:, None], np.nan, self.values[:, None] == np.array(places))

    @property
    def scored_levels(self) -> tuple[str, ...]:
        return self.levels[1:] if len(self.levels) == 2 else self.levels


class LeftOut(NamedTuple):
    name: str
    reason: str


def _words(header: str) -> list[str]:
    """As in "meanAge", "loss.ae1" or "Events (control)". A quartile keeps its digit."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", header).casefold()
    return re.findall(r"(?<![^\W_])q[13](?!\d)|[^\W\d_]+|\d+", spaced)


def _stem(header: str, without: frozenset[str]) -> tuple[str, ...]:
    return tuple(word for word in _words(header) if word not in without and not word.isdecimal())


def _rank_correlation(x: Floats, y: Floats) -> float:
    """1 if there are too few pairs to tell."""
    pairs = pd.DataFrame({"x": x, "y": y}).dropna()
    return 1.0 if len(pairs) < 5 else float(pairs.corr("spearman").to_numpy()[0, 1])


@dataclass(frozen=True, eq=False)
class _Columns:
    fit: Fitted

    @cached_property
    def levels(self) -> Floats:
        """(arm, outcome): each arm's own result."""
        return arm_estimates(self.fit.network, self.fit.posterior).level

    def by_name(self, header: str) -> str | None:
        """Why the header alone rules a column out."""
        network, words = self.fit.network, set(_words(header))
        if words & _LABELS:
            return IDENTIFIER
        if words & _RESULTS or _words(header)[-2:] == ["p", "value"]:
            return OTHER_OUTCOME
        if self._has_one_for_each_arm(header):
            return OF_ARMS
        if network.covariates[header].dtype != float:
            return None
        if words & _STATISTICS or (not words & _AT_ENTRY and (words & _OUTCOMES or self._has_spread(header))):
            return OTHER_OUTCOME
        return None

    def _has_one_for_each_arm(self, header: str) -> bool:
        """As `remitted1` and `remitted2` have, where a row holds two arms side by side."""
        network, stem = self.fit.network, _stem(header, _ARM_TAGS)
        arms = max((len(headers.split(", ")) for headers in network.columns.values()), default=1)
        is_wide = any(", " in headers for role, headers in network.columns.items() if role != "study")
        return is_wide and sum(_stem(other, _ARM_TAGS) == stem for other in network.covariates) == arms

    def _has_spread(self, header: str) -> bool:
        """As `pain_mean` has in `pain_sd`."""
        ignored = _STATISTICS | {"mean", "median"}
        spreads = [other for other in self.fit.network.covariates if _STATISTICS.intersection(_words(other))]
        return any(_stem(other, ignored) == _stem(header, ignored) for other in spreads)

    def of_text(self, header: str) -> Covariate | LeftOut:
        """Spellings that differ only in case are one level."""
        network = self.fit.network
        cells = pd.Series(network.covariates[header], dtype=object)
        cells = cells[cells != ""]
        cells = cells.groupby(cells.str.casefold()).transform("min")
        by_study = cells.groupby(network.study[cells.index])
        if (by_study.nunique() > 1).any():
            return LeftOut(header, OF_ARMS)
        own = by_study.first()
        levels = tuple(sorted(set(own)))
        is_many = len(levels) > min(_MOST_LEVELS, max(2, len(own) // 2))
        if is_many or any(len(level) > _LONGEST_LEVEL for level in levels):
            is_number = pd.to_numeric(own, errors="coerce").notna()
            reason = "a mixture of numbers and text" if is_number.mean() > 0.5 else "text with too many values"
            return LeftOut(header, reason)
        values = np.full(len(network.studies), np.nan)
        values[own.index] = [levels.index(level) for level in own]
        return Covariate(header, values, levels)

    def of_numbers(self, header: str) -> Covariate:
        """The mean of a study's arms, weighted by their patients where those are known."""
        network, cells = self.fit.network, self.fit.network.covariates[header]
        is_sized = np.logical_and.reduceat(network.n > 0, network.first_arm)[network.study]
        weights = np.where(np.isnan(cells), 0.0, np.where(is_sized, network.n, 1.0))
        least = np.fmin.reduceat(cells, network.first_arm)  # so that arms which agree give exactly their value
        excess = np.bincount(network.study, weights * np.nan_to_num(cells - least[network.study]))
        return Covariate(header, least + excess / np.maximum(np.bincount(network.study, weights), 1e-300))

    def by_arms(self, header: str) -> str | None:
        """Randomisation keeps a study's arms close in what patients bring to it, but not in doses or outcomes."""
        network, cells = self.fit.network, self.fit.network.covariates[header]
        first, second = arm_pairs(network)
        gaps = cells[first] - cells[second]
        words = set(_words(header))
        if not np.nan_to_num(gaps).any() or words & _NEVER_COUNTS:
            return None
        within = np.nanmean(gaps**2) / 2
        known = cells[~np.isnan(cells)]
        could_count = (known == known.round()).all() and known.min() >= 0 and not (cells > network.n).any()
        count_variance = np.nanmean(cells * (1 - np.nan_to_num(cells / network.n)))
        if could_count and within > _TOO_STEADY_FOR_COUNTS * count_variance:
            return "counts of patients"
        return OF_ARMS if within > _CLOSE_WITHIN_STUDIES * known.var() and not words & _AT_ENTRY else None

    def by_values(self, covariate: Covariate) -> str | None:
        known = covariate.values[~np.isnan(covariate.values)]
        if len(np.unique(known)) < 2:
            return "the same in every study that gives it"
        if not covariate.levels and len(known) > 4 and known.min() in (0, 1) and (np.diff(np.sort(known)) == 1).all():
            return IDENTIFIER
        return FROM_OUTCOME if self._restates_control(covariate) or self._restates_effect(covariate) else None

    def _restates_control(self, covariate: Covariate) -> bool:
        network = self.fit.network
        values = covariate.values[network.study]
        is_known = ~np.isnan(values)
        if len(np.unique(values[is_known])) == 2:
            return splits_control(network.select(is_known), values[is_known])
        if covariate.levels:
            return False
        names = {network.reference, named_like_control(network.treatments) or network.reference}
        controls = [np.flatnonzero(network.treatment == network.treatments.index(name)) for name in names]
        outcomes = [*self.levels.T, *outcome_events(network).T]
        correlations = (
            _rank_correlation(values[arms], own[arms])
            for own in outcomes
            for arms in (*controls, network.first_arm)
            if np.isfinite(own[arms]).any()
        )
        is_close = any(abs(correlation) > _MAY_RESTATE for correlation in correlations)
        return is_close and restates_control(network.select(is_known), values[is_known])

    def _restates_effect(self, covariate: Covariate) -> bool:
        """Whether it is the size of each two-arm study's own effect, in either direction, or of its logarithm."""
        network = self.fit.network
        first = network.first_arm[network.arm_count == 2]
        values = covariate.values[network.study[first]]
        with np.errstate(all="ignore"):
            for effects in (self.levels[first + 1] - self.levels[first]).T:
                known = np.isfinite(effects) & np.isfinite(values)
                x, size = values[known], np.abs(effects[known])
                if covariate.levels or len(x) < 3 or np.ptp(np.abs(x)) == 0:
                    continue
                if is_rounded_copy(np.abs(x), size) or is_rounded_copy(x, np.exp(np.sign(x - 1) * size)):
                    return True
        return False

    def read(self, header: str, *, is_trusted: bool) -> Covariate | LeftOut:
        is_number = self.fit.network.covariates[header].dtype == float
        found = self.of_numbers(header) if is_number else self.of_text(header)
        if is_trusted:
            return found
        if reason := self.by_name(header):
            return LeftOut(header, reason)
        if isinstance(found, LeftOut):
            return found
        reason = (self.by_arms(header) if is_number else None) or self.by_values(found)
        return LeftOut(header, reason) if reason else found


def in_regression(fit: Fitted) -> set[str]:
    """As modifiers of the effects, which a covariate that is only prognostic is not."""
    regression = fit.design.regression
    return {regression.headers[name] for name in regression.formula.variables} if regression else set()


def _summaries(network: Network) -> set[str]:
    """Of covariates that the patients have too, and whose own columns hold every arm's mean."""
    own = network.patient_rows.covariates if network.patient_rows else {}
    return {f"{name}_{summary}" for name in own for summary in ("mean", "sd")}


def further_columns(fit: Fitted) -> Iterator[Covariate | LeftOut]:
    """Each as a covariate of the studies, or with the reason that it is none."""
    columns, network, trusted = _Columns(fit), fit.network, in_regression(fit)
    ratings = {network.covariate_header(name) for name in (fit.model.risk_of_bias, fit.model.indirectness) if name}
    for header in network.covariates:
        if header in ratings - trusted:
            yield LeftOut(header, "a rating, which is judged by itself")
        elif header not in _summaries(network):
            yield columns.read(header, is_trusted=header in trusted)
