"""The search for the least bias in one arm that changes each claim (Phillippo et al. 2018, JRSS A 181:843-67)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from polyarm import thresholds
from polyarm.arrays import Floats, Ints
from polyarm.checks.certainty.biased_posterior import Candidates, Change, candidates
from polyarm.checks.claims import Claim, spans
from polyarm.checks.evidence.normal import NEGLIGIBLE, Arms
from polyarm.refits.claiming import kind_of

_QUANTILES = {"median": 0.5, "lower": 0.025, "upper": 0.975}
_GROWTH = 1.4  # from one size of bias to the next
_SHORTLIST = 8  # of the arms of studies of one size, for each way and size of bias
_TIE = 1e-3
_QUANTILE_ERROR = 2.67  # of a 2.5% quantile, in normal scores, times the root of the effective draws


class Edge(NamedTuple):
    """The `end` of a claim's contrast with its rival, passing `level`: upwards if `direction` is 1."""

    end: str
    level: float
    direction: int


class Way(NamedTuple):
    """A claim changes, to what it `becomes`, once both `edges` are passed. They are the same if one is enough."""

    claim: Claim
    rival: int
    becomes: str
    edges: tuple[Edge, Edge]


class Threshold(NamedTuple):
    """`bias` is added to the estimate of the network's arm `row`. The arm allows one of size `reach` at most.

    `slope` is how far the claim's edge moves there, in normal scores, for a unit of its size.
    """

    way: Way
    row: int
    bias: float
    reach: float
    slope: float

    @property
    def mcse(self) -> float:
        return _QUANTILE_ERROR / float(np.sqrt(self.way.claim.fit.run.ess)) / self.slope


def ways_of(claim: Claim) -> Iterator[Way]:
    def single(becomes: str, edge: Edge, rival: int = 0) -> Way:
        return Way(claim, rival, becomes, (edge, edge))

    margin, better = claim.margin, claim.fit.design.better
    if claim.kind == "best":
        for rival in range(len(claim.rivals)):
            yield single("overtaken", Edge("median", 0.0, -claim.sign), rival)
        return
    if claim.kind == "equivalent":
        yield single("not equivalent", Edge("lower", -margin, -1))
        yield single("not equivalent", Edge("upper", margin, 1))
        return
    if claim.sign:
        yield single("undecided", Edge("lower" if claim.sign > 0 else "upper", 0.0, -claim.sign))
    else:
        yield single(kind_of(1.0, 1.0, 0.0, better)[0], Edge("lower", 0.0, 1))
        yield single(kind_of(-1.0, -1.0, 0.0, better)[0], Edge("upper", 0.0, -1))
    if margin:
        yield Way(claim, 0, "equivalent", (Edge("lower", -margin, 1), Edge("upper", margin, -1)))


@dataclass(frozen=True, eq=False)
class _Edges:
    """As arrays (way, edge). Each `level` is moved by as much as the approximation misses the fit's own interval."""

    contrast: Ints
    level: Floats
    direction: Floats
    z: Floats  # of the end's quantile

    @classmethod
    def of(cls, claims: Sequence[Claim], ways: Sequence[Way], group: Candidates) -> "_Edges":
        starts = {claim: span.start for claim, span in zip(claims, spans(claims), strict=True)}
        approximate, records = group.mixture.intervals(), []
        for way in ways:
            contrast = starts[way.claim] + way.rival
            for end, level, direction in way.edges:
                error = getattr(approximate, end)[contrast] - getattr(way.claim.fitted, end)[way.rival]
                records.append((contrast, level + error, direction, ndtri(_QUANTILES[end])))
        contrasts, levels, directions, z = np.array(records).T.reshape(4, len(ways), 2)
        return cls(contrasts.astype(np.intp), levels, directions, z)

    def shortlist(self, group: Candidates, change: Change, ways: Ints) -> Ints:
        """(place, way): the candidates that come nearest to passing."""
        means, sds = (part[:, self.contrast[ways]] for part in group.roughly(change))
        passed = (self.direction[ways] * ((means - self.level[ways]) / sds + self.z[ways])).min(axis=2)
        return np.argsort(-passed, axis=0)[:_SHORTLIST]

    def passed(self, group: Candidates, change: Change, candidate: Ints, way: Ints) -> Floats:
        """How far each candidate takes its way past both edges, in normal scores. Below 0 if it falls short."""
        side = np.where(self.z[way] > 0, -1.0, 1.0)
        tails = group.tails(change, candidate[:, None], self.contrast[way], self.level[way], side)
        scores = side * ndtri(np.clip(tails, 1e-300, 1 - 1e-16))
        return np.asarray((self.direction[way] * (self.z[way] - scores)).min(axis=1))


def largest_bias(arms: Arms) -> float:
    """That is searched."""
    return thresholds.LARGEST_BIAS * arms.usual_sd / thresholds.USUAL_SD


def _sizes(arms: Arms) -> Floats:
    """From about the standard error of the most precise study."""
    largest = largest_bias(arms)
    least = float(np.clip(np.sqrt(np.bincount(arms.study, arms.variance).min()), largest / 1e3, largest / 30))
    return np.geomspace(least, largest, 1 + int(np.ceil(np.log(largest / least) / np.log(_GROWTH))))


def _rank(found: Threshold) -> float:
    """Means and contrasts of two arms tie, and then the bias is told of the claim's treatment."""
    claim = found.way.claim
    name = claim.fit.network.treatments[claim.fit.network.treatment[found.row]]
    preference = {claim.fit.network.reference: 2, claim.rivals[found.way.rival]: 2, claim.treatment: 0}.get(name, 1)
    return abs(found.bias) * (1 + _TIE * preference)


def least_biases(claims: Sequence[Claim], arms: Arms) -> dict[Claim, Threshold]:
    """For those of the claims, all on one fit and outcome, that some bias changes."""
    groups = candidates(claims[0].fit, arms, np.vstack([claim.rows for claim in claims]), largest_bias(arms))
    ways = [way for claim in claims for way in ways_of(claim)]
    edges = _Edges.of(claims, ways, groups[0])
    previous = [group.change(0.0) for group in groups]
    least: dict[Claim, Threshold] = {}
    for size in _sizes(arms):
        sought = np.flatnonzero([way.claim not in least for way in ways])
        if not len(sought):
            break
        found: list[Threshold] = []
        changes = [group.change(size) for group in groups]
        for group, before, after in zip(groups, previous, changes, strict=True):
            shortlist = edges.shortlist(group, after, sought)
            candidate, way = shortlist.ravel(), np.tile(sought, len(shortlist))
            beyond = edges.passed(group, after, candidate, way)
            passes = (beyond > 0) & (after.bias[candidate] > 0)
            candidate, way, beyond = candidate[passes], way[passes], beyond[passes]
            short = np.maximum(-edges.passed(group, before, candidate, way), 0.0)
            low, high = before.bias[candidate], after.bias[candidate]
            biases = group.sign[candidate] * (low + (high - low) * short / (short + beyond))
            slopes = (short + beyond) / np.maximum(high - low, NEGLIGIBLE)
            numbers = (group.row[candidate], biases, group.reach[candidate], slopes)
            found += map(Threshold, [ways[k] for k in way], *(part.tolist() for part in numbers))
        for threshold in sorted(found, key=_rank):
            least.setdefault(threshold.way.claim, threshold)
        previous = changes
    return least
