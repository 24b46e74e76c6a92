"""How often the audit of a population adjustment cries wolf, finds a planted fault, and lets a false claim hold.

Run as `python -m validation.adjustment`. It fails if more than 5% of the sound networks get a serious finding, or if a
false claim holds in more than 10% of the networks with any planted fault.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import polyarm as pa
from polyarm.checks.adjustment import interactions, margins, overlap, unadjusted
from polyarm.checks.auditee import Auditee
from polyarm.checks.auditing import CHECKS
from polyarm.checks.check import run_checks
from validation.adjusted_networks import FORMULA, OUTCOMES, Effect, Form, Trials, line, population
from validation.false_alarms import each_seed

MOST_FALSE_ALARMS, MOST_FALSE_REASSURANCE = 0.05, 0.1
PLAIN_Z = 5
_DRAWS = 1000
_THREATS = (unadjusted.CHECK, overlap.THREAT, interactions.THREAT, margins.CHECK)


def _trials(random: np.random.Generator, outcome: str) -> Trials:
    """Half have no heterogeneity, and are fitted with common effects."""
    return Trials(random, outcome, random.uniform(0.05, 0.25) if random.random() < 0.5 else 0.0)


def _fit(trials: Trials, **options: Any) -> pa.Fit:
    model = pa.Model(regression=FORMULA, effects="random" if trials.tau else "common", **options)
    return pa.fit(trials.network(), model, draws=_DRAWS, ess=400, threads=1)


class Sound(NamedTuple):
    findings: set[tuple[str, str]]  # the code and severity of each that is no note
    plain: list[tuple[str, str]]  # the threat and status, for each claim with a large z


def sound(seed: int) -> Sound:
    """Three treatments share a slope, in 4 to 8 studies whose mean severities have an SD of 0.4, as the target's has.

    The first study has patient rows, and so do half of the others.
    """
    random = np.random.default_rng([seed, 4])
    trials, slope = _trials(random, OUTCOMES[seed % len(OUTCOMES)]), random.normal(0, 0.25)
    effects = {"Placebo": line(0.0)} | {name: line(random.normal(0.6, 0.4), slope) for name in "ABC"}
    for k in range(random.integers(4, 9)):
        names = ["Placebo", "ABC"[k]] if k < 3 else list(random.choice(list(effects), 2 + (k == 4), replace=False))
        form: Form = "patients" if k == 0 or random.random() < 0.5 else "arms"
        trials.add({str(name): effects[name] for name in names}, random.normal(0, 0.4), form, random.integers(80, 300))
    auditee = Auditee(_fit(trials, population=population(random.normal(0, 0.4))))
    quick = [check for check in CHECKS if not check.refits and check.name != "prior"]
    outcome = run_checks([*quick, *_THREATS], auditee)
    return Sound(
        {(item.code, item.severity) for item in (*outcome.findings, *auditee.lost) if item.severity != "note"},
        [
            (item.check, item.status)
            for item in outcome.judgements
            if item.claim.versus and abs(item.claim.fitted.median[0]) > PLAIN_Z * item.claim.sd[0]
        ],
    )


def ecological(trials: Trials) -> pa.Fit:
    """Severity modifies nothing, but 6 to 10 studies are biased by 0.6 for each SD of their mean. The target's is 1."""
    means = trials.random.normal(0, 0.8, trials.random.integers(6, 11))
    for k, mean in enumerate(means - means.mean()):
        trials.add({"Placebo": line(0.0), "Drug": line(0.6 * mean)}, mean, "arms" if k % 2 else "patients")
    return _fit(trials, population=population(1.0))


def outside(distance: float, effect: Effect, trials: Trials) -> pa.Fit:
    """Four studies of patients. The `effect` is zero at the target's mean, which is that `distance` from theirs."""
    for _ in range(4):
        trials.add({"Placebo": line(0.0), "Drug": effect}, 0.0)
    return _fit(trials, population=population(distance))


def borrowed(lent: float, own: float, trials: Trials) -> pa.Fit:
    """The drug has arms in 1 to 3 studies, 1.2 SDs from the target and from two studies of another drug's patients."""
    for _ in range(2):
        trials.add({"Placebo": line(0.0), "Other": line(0.5, lent)}, 0.0, n=300)
    for _ in range(trials.random.integers(1, 4)):
        trials.add({"Placebo": line(0.0), "Drug": line(0.0, own)}, trials.random.normal(1.2, 0.15), "arms", 300)
    return _fit(trials, population=population(0.0))


class Fault(NamedTuple):
    """In each the drug has no effect in the target population."""

    name: str
    check: str
    plant: Callable[[Trials], pa.Fit]


FAULTS = (
    Fault("Ecological bias", "interactions", ecological),
    Fault(
        "A target 2.5 SDs away, where the effect has faded",
        "overlap",
        partial(outside, 2.5, lambda x: np.minimum(0.4 * x, np.maximum(2.5 - x, 0.0) * 0.6)),
    ),
    Fault(
        "A target 1.6 SDs away, and a curved interaction",
        "overlap",
        partial(outside, 1.6, lambda x: 0.3 * (x - 1.6) ** 2),
    ),
    Fault("A slope of 0.5 is borrowed, and the drug's is 0", "interactions", partial(borrowed, 0.5, 0.0)),
    Fault("A slope of 0 is borrowed, and the drug's is 0.5", "interactions", partial(borrowed, 0.0, 0.5)),
)


def faulty(fault: Fault, seed: int) -> tuple[bool, str]:
    """Whether its check has a caution or serious finding, and the status of a claim that the drug differs."""
    fit = fault.plant(_trials(np.random.default_rng([seed, 5]), OUTCOMES[seed % 2]))
    checks = [check for check in CHECKS if check.name == fault.check]
    outcome = run_checks(checks, Auditee(fit))
    own = [item for item in outcome.judgements if (item.claim.treatment, item.claim.versus) == ("Drug", "Placebo")]
    status = next((item.status for item in own if item.claim.is_decided), "none")
    return status == "fails" or any(item.severity != "note" for item in outcome.findings), status


def _false_alarms(count: int) -> bool:
    found = each_seed(sound, count)
    counts = Counter(pair for item in found for pair in item.findings)
    alarms = sum(any(severity == "serious" for _, severity in item.findings) for item in found)
    print(
        f"{alarms} of {count} sound networks have a serious finding.\n\n| Finding | serious | caution |\n|---|---|---|"
    )
    for code in sorted({code for code, _ in counts}):
        print(f"| `{code}` | {counts[code, 'serious']} | {counts[code, 'caution']} |")
    plain = Counter(pair for item in found for pair in item.plain)
    print(f"\n| Claims with z over {PLAIN_Z}, against | holds | open | fails |\n|---|---|---|---|")
    for check in sorted({check for check, _ in plain}):
        print(f"| `{check}` | {plain[check, 'holds']} | {plain[check, 'open']} | {plain[check, 'fails']} |", flush=True)
    return alarms <= MOST_FALSE_ALARMS * count


def _false_reassurance(count: int) -> bool:
    print("\n| Planted | Networks | Found | False claims | holds | open | fails |\n|---|---|---|---|---|---|---|")
    holding = []
    for fault in FAULTS:
        results = each_seed(partial(faulty, fault), count)
        seen = Counter(status for _, status in results)
        numbers = [count, sum(is_found for is_found, _ in results), count - seen["none"]]
        numbers += [seen["holds"], seen["open"], seen["fails"]]
        print(f"| {fault.name} | {' | '.join(map(str, numbers))} |", flush=True)
        holding.append(seen["holds"])
    return max(holding) <= MOST_FALSE_REASSURANCE * count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sound", type=int, default=100, help="networks without a fault (default: 100)")
    parser.add_argument("--faulty", type=int, default=80, help="networks for each fault (default: 80)")
    arguments, passed = parser.parse_args(), []
    if arguments.sound:
        passed.append(_false_alarms(arguments.sound))
    if arguments.faulty:
        passed.append(_false_reassurance(arguments.faulty))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
