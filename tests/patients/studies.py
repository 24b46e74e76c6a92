"""A small simulated network: two trials of patients on A, and two of aggregate arms on B."""

import numpy as np

import polyarm as pa
from validation.truths import cohorts
from validation.truths.populations import OTHERS, OWN, Truth

PLANS = [OWN._replace(size=100), OTHERS]


def tables(outcome=None, plans=PLANS):
    """The patients, then the arms."""
    truth = Truth(plans, outcome or cohorts.Binary())
    return cohorts.tables_of(truth.simulate(np.random.default_rng(1)), truth.outcome)


def model(**options):
    return pa.Model(**{"regression": cohorts.FORMULA, "effects": "common", **options})


def read(sources, **options):
    return pa.read(list(sources), **{"reference": "Placebo", **options})


def fitted(sources, draws=500, **options):
    return pa.fit(read(sources), model(**options), draws=draws, chains=2)
