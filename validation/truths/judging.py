"""A row of the coverage table: its simulations, their bias and coverage, and the verdict on them."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import stats

import polyarm as pa

LEAST_COVERAGE = 0.93
MOST_BIAS = 0.25  # in posterior SDs
CONFIDENCE = 0.95  # of the interval for simulation error

PASSES = "passes"
WITHIN_ERROR = "passes within error"
AS_COMPARATOR = "no worse than the comparator"
FAILS = "fails"

Options: TypeAlias = Mapping[str, object]  # polyarm's, by their keys in an analysis file


class Estimate(NamedTuple):
    """A true value, and the posterior mean, SD and 95% interval that aim at it."""

    truth: float
    mean: float
    sd: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Simulation:
    """polyarm's `estimates` by quantity, and the comparator's of some of them; or why polyarm refused the data."""

    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    compared: Mapping[str, Estimate] = field(default_factory=dict)
    reliable: bool = True
    refusal: str = ""


@dataclass(frozen=True)
class Row:
    """`simulate` makes one set of data and analyses it, with any further options. `comparator` names a method.

    One that `is_foil` is known to be wrong for these data, so its misses excuse none of polyarm's.
    """

    name: str
    simulate: Callable[[np.random.Generator, Options], Simulation]
    comparator: str = ""
    is_foil: bool = False

    @classmethod
    def of_one_effect(cls, name: str, estimate: Callable[[np.random.Generator], Sequence[float]]) -> "Row":
        """From a function that gives the fields of an `Estimate`. Such a row takes no further options."""

        def simulate(random: np.random.Generator, options: Options) -> Simulation:
            if options:
                raise pa.InputError("This row takes no further options.")
            return Simulation({"effect": Estimate(*estimate(random))})

        return cls(name, simulate)

    def run(self, numbers: Iterable[int], options: Options) -> list[Simulation]:
        """Each simulation's seed is the row's name and its own number."""
        simulations = []
        for number in numbers:
            random = np.random.default_rng([zlib.crc32(self.name.encode()), number])
            try:
                simulations.append(self.simulate(random, options))
            except pa.InputError as error:
                simulations.append(Simulation(refusal=str(error)))
        return simulations


@dataclass(frozen=True)
class Performance:
    """`bias` is the mean error over the mean posterior `sd`. The last two figures allow for simulation error."""

    sd: float
    bias: float
    coverage: float
    least_bias: float  # in size
    most_coverage: float

    @classmethod
    def of(cls, estimates: Sequence[Estimate], simulations: int) -> "Performance":
        """A simulation that gave no estimate counts as an interval that missed."""
        truth, mean, sd, lower, upper = np.array(estimates).T
        errors = mean - truth
        bias = errors.mean() / sd.mean()
        bias_se = np.std(errors - bias * sd) / sd.mean() / np.sqrt(len(errors))  # of a ratio, by the delta method
        covered = int(((lower <= truth) & (truth <= upper)).sum())
        return cls(
            sd=float(sd.mean()),
            bias=float(bias),
            coverage=covered / simulations,
            least_bias=float(abs(bias) - stats.norm.ppf((1 + CONFIDENCE) / 2) * bias_se),
            most_coverage=float(stats.binomtest(covered, simulations).proportion_ci(CONFIDENCE).high),
        )


def verdict(own: Performance, comparator: Performance | None) -> str:
    """Where the comparator itself misses a limit, its figure takes the place of that limit."""
    if own.coverage >= LEAST_COVERAGE and abs(own.bias) < MOST_BIAS:
        return PASSES
    if own.most_coverage >= LEAST_COVERAGE and own.least_bias < MOST_BIAS:
        return WITHIN_ERROR
    if comparator is None:
        return FAILS
    covers = own.most_coverage >= min(LEAST_COVERAGE, comparator.coverage)
    centred = own.least_bias < max(MOST_BIAS, abs(comparator.bias))
    return AS_COMPARATOR if covers and centred else FAILS


@dataclass(frozen=True)
class Judgement:
    quantity: str
    own: Performance
    comparator: Performance | None
    verdict: str


@dataclass(frozen=True)
class Result:
    """`refusal` is the first of the refusals. Unreliable fits are judged with the rest."""

    row: str
    options: dict[str, object]
    comparator: str
    simulations: int
    unreliable: int
    refused: int
    refusal: str
    judgements: list[Judgement]

    @property
    def fails(self) -> bool:
        return not self.judgements or any(judgement.verdict == FAILS for judgement in self.judgements)


def _judge_quantity(row: Row, quantity: str, fitted: Sequence[Simulation], simulations: int) -> Judgement:
    own = Performance.of([simulation.estimates[quantity] for simulation in fitted], simulations)
    comparator = None
    if quantity in fitted[0].compared:
        comparator = Performance.of([simulation.compared[quantity] for simulation in fitted], len(fitted))
    return Judgement(quantity, own, comparator, verdict(own, None if row.is_foil else comparator))


def judge(row: Row, options: Options, simulations: Sequence[Simulation]) -> Result:
    fitted = [simulation for simulation in simulations if not simulation.refusal]
    refusals = [simulation.refusal for simulation in simulations if simulation.refusal]
    quantities = fitted[0].estimates if fitted else ()
    return Result(
        row=row.name,
        options=dict(options),
        comparator=row.comparator,
        simulations=len(simulations),
        unreliable=sum(not simulation.reliable for simulation in fitted),
        refused=len(refusals),
        refusal=refusals[0] if refusals else "",
        judgements=[_judge_quantity(row, quantity, fitted, len(simulations)) for quantity in quantities],
    )
