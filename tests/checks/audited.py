"""Networks and look-ups that the audit's tests share."""

from functools import cache

import numpy as np
import pandas as pd
from helpers import found as found
from scipy.special import expit

import polyarm as pa
from polyarm.checks.check import run_checks
from polyarm.examples import FOLDER

PUBLISHED = FOLDER / "myeloma_published.csv"


@cache
def example(name, **options):
    return pa.analyse(FOLDER / f"{name}.toml", **options)


@cache
def example_audit(name):
    return pa.audit(example(name))


def binary(*studies, **options):
    """Each study is text such as "A 5/10, B 8/10"."""
    arms = [(f"S{k}", *arm.replace("/", " ").split()) for k, text in enumerate(studies, 1) for arm in text.split(",")]
    return pa.read(pd.DataFrame(arms, columns=["study", "treatment", "events", "n"]), **{"better": "higher", **options})


def arms(designs, seed=0, tau=0.2):
    """Binary arms with each one's true predictor, for designs such as "P A". Each treatment adds 0.3 to the last."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        [(k, name) for k, text in enumerate(designs) for name in text.split()], columns=["k", "treatment"]
    )
    true = random.normal(-1, 0.4, len(designs))[table["k"]] + 0.3 * pd.factorize(table["treatment"])[0]
    true += random.normal(0, tau / np.sqrt(2), len(table))
    n = random.integers(80, 300, len(table))
    events = random.binomial(n, expit(true))
    return table.assign(study="S" + table["k"].astype(str), n=n, events=events, true=true).drop(columns="k")


def only(findings, name, severity=None):
    (item,) = found(findings, name, severity)
    return item


def outcome(check, auditee):
    result = run_checks([check], auditee)
    assert not found(result.findings, "sampling.check_failed")
    return result
