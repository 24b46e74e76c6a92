"""Seeded networks of chosen shapes. A design is a list of studies, each the list of its treatments' numbers."""

import numpy as np
import pandas as pd
from scipy.special import expit

Design = list[list[int]]

REFERENCE = "T000"


def star(studies: int, treatments: int) -> Design:
    return [[0, 1 + study % (treatments - 1)] for study in range(studies)]


def chain(studies: int, treatments: int) -> Design:
    return [[later - 1, later] for _, later in star(studies, treatments)]


def web(studies: int, treatments: int, arms: tuple[int, ...] = (2, 2, 2, 2, 3), seed: int = 0) -> Design:
    """Each study has its turn's treatment, an earlier one (so that all are connected), and others at random."""
    random, design = np.random.default_rng(seed), []
    for _, later in star(studies, treatments):
        pair = [int(later * random.random() ** 2), later]
        others = random.choice(np.delete(np.arange(treatments), pair), random.choice(arms) - 2, replace=False)
        design.append(sorted([*pair, *others.tolist()]))
    return design


def _arms(design: Design, tau: float, random: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Each arm's labels and size, and its true predictor."""
    study, treatment = np.repeat(np.arange(len(design)), list(map(len, design))), np.concatenate(design)
    baseline, effect = random.normal(-1, 0.7, len(design)), random.normal(0, 0.5, treatment.max() + 1)
    size = random.lognormal(4.8, 0.7, len(design)).astype(int) + 10
    labels = {"study": [f"S{s}" for s in study], "treatment": [f"T{t:03}" for t in treatment], "n": size[study]}
    return pd.DataFrame(labels), baseline[study] + effect[treatment] + random.normal(0, tau / np.sqrt(2), len(study))


def binary(design: Design, tau: float = 0.3, seed: int = 0) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    arms, predictor = _arms(design, tau, random)
    return arms.assign(events=random.binomial(arms["n"], expit(predictor)))


def patients(design: Design, tau: float = 0.3, seed: int = 0) -> pd.DataFrame:
    """A row for each patient, with a continuous outcome."""
    random = np.random.default_rng(seed)
    arms, predictor = _arms(design, tau, random)
    rows = arms.index.repeat(arms["n"])
    return arms.loc[rows, ["study", "treatment"]].assign(outcome=random.normal(predictor[rows], 1.5))


def combinations(studies: int, seed: int = 0) -> pd.DataFrame:
    """Placebo, four components, and six combinations of them."""
    names = ["Placebo", "A", "B", "C", "D", "A + B", "A + C", "B + C", "B + D", "C + D", "A + B + C"]
    arms = binary(web(studies, len(names), seed=seed), seed=seed)
    return arms.assign(treatment=[names[int(label[1:])] for label in arms["treatment"]])


def trial(size: int, seed: int = 0) -> pd.DataFrame:
    """One trial of three arms, with a row for each patient, a binary outcome and a covariate."""
    random, arm = np.random.default_rng(seed), np.arange(size) % 3
    age = random.normal(60, 10, size).round()
    outcome = random.binomial(1, expit(0.3 * arm + 0.03 * (age - 60) - 0.5))
    return pd.DataFrame({"arm": np.array(["Control", "Low", "High"])[arm], "age": age, "outcome": outcome})


def appraised(arms: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """With a risk of bias and a year for each study."""
    random, (study, names) = np.random.default_rng(seed), pd.factorize(arms["study"])
    ratings = random.choice(["low", "some concerns", "high"], len(names))
    return arms.assign(rob=ratings[study], year=random.integers(1995, 2025, len(names))[study])


def digitised(curves: int, size: int, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Rounded Kaplan-Meier curves of two-arm trials with `size` patients an arm, and their numbers at risk."""
    random, points, numbers = np.random.default_rng(seed), [], []
    for curve in range(curves):
        event, censoring = random.exponential(random.uniform(15, 30), size), random.uniform(12, 48, size)
        order = np.argsort(np.minimum(event, censoring))
        time, has_event = np.minimum(event, censoring)[order], (event <= censoring)[order]
        survival = np.cumprod(1 - has_event / np.arange(size, 0, -1))
        labels = {"study": f"S{curve // 2}", "treatment": f"T{curve % 2:03}"}
        points.append(pd.DataFrame({**labels, "time": time.round(2), "survival": survival.round(3)}).drop_duplicates())
        marks = np.arange(0, 43, 6)
        numbers.append(pd.DataFrame({**labels, "time": marks, "at_risk": size - np.searchsorted(time, marks)}))
    return pd.concat(points), pd.concat(numbers)
