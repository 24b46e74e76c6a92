"""A case as the peers' arrays, made from its table alone.

    delta = X beta + class_sd W within + the random effects        one entry for each contrast within a study
    eta = baseline[study] + Z delta                                one entry for each arm

A study's contrasts are orthogonal and its baseline is the mean of its arms. That makes the random effects of a
multi-arm study independent, and leaves far less posterior correlation than contrasts with the first arm do.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import block_diag, helmert
from scipy.special import logit, ndtri

from benchmarks.peers.cases import Case

Arrays = dict[str, np.ndarray]

_CAUTIOUS = 0.95, 0.99  # target acceptances
_MOST_CORRELATED = 200  # effects, beyond which a warm-up is too short to learn their correlations


@dataclass(frozen=True)
class Sampled:
    """A peer's run. Each parameter's draws are (chain, draw, entry)."""

    draws: Arrays
    seconds: float
    divergences: int = 0


@dataclass(frozen=True, eq=False)
class Formulation:
    """Integer arrays in `data` are indices from zero. The first `paired` coefficients have the prior on pairs."""

    case: Case
    X: sparse.csr_array
    Z: sparse.csr_array
    data: Arrays
    crude: np.ndarray  # for each baseline, a value at which to start
    paired: int
    reported: dict[str, np.ndarray]  # each effect and slope, as a combination of beta and then class_sd * within
    taus: list[str]
    W: sparse.csr_array | None = None
    shares: sparse.csr_array | None = None  # (contrast, tau), for heterogeneity by class

    @property
    def gaps(self) -> int:
        return len(self.case.categories) - 2 if self.case.likelihood == "ordered" else 0

    @property
    def monitored(self) -> list[str]:
        classes = ["within", "class_sd"] * self.case.classes
        return ["beta", *["tau"] * bool(self.taus), *classes, *["slope"] * self.case.baseline_risk]

    def starts(self, seed: int) -> Arrays:
        random = np.random.default_rng(seed)
        contrasts, coefficients = self.X.shape
        return {
            "baseline": self.crude,
            "beta": random.normal(0, 0.1, coefficients),
            "u": random.normal(0, 0.3, contrasts),
            "tau": np.full(len(self.taus), 0.3).squeeze(),
            "gap": np.full(self.gaps, 0.5),
        }

    def quantities(self, draws: Arrays) -> Arrays:
        """The effects, slopes and SDs by polyarm's names, each (chain, draw)."""
        parts = [draws["beta"], *([draws["class_sd"] * draws["within"]] if self.case.classes else [])]
        coefficients = np.dstack(parts)
        found = {name: coefficients @ row for name, row in self.reported.items()}
        found |= {name: draws["tau"][:, :, k] for k, name in enumerate(self.taus)}
        others = {"class_sd": "class_sd", "slope": "baseline_risk"}
        return found | {label: draws[name][:, :, 0] for name, label in others.items() if name in draws}


def parameterisations(case: Case) -> list[str]:
    """Of the random effects. Those of contrast data can be integrated out."""
    if case.spread == "common":
        return ["common"]
    return ["centred", "noncentred", *["marginal"] * (case.likelihood == "contrast")]


def nuts_forms(problem: Formulation, correlated: str) -> list[str]:
    """Each parameterisation with a diagonal metric and, if small, a `correlated` one; and a cure for divergences."""
    metrics = ["", f" {correlated}"] if sum(problem.X.shape) < _MOST_CORRELATED else [""]
    cautious = [f"noncentred {target}" for target in _CAUTIOUS if problem.taus]
    return [form + metric for form in parameterisations(problem.case) for metric in metrics] + cautious


def target_accept(form: str) -> float:
    return next((target for target in _CAUTIOUS if str(target) in form), 0.8)


def _sparse(matrix: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array(np.where(np.abs(matrix) > 1e-12, matrix, 0.0))


def _arms(case: Case) -> pd.DataFrame:
    """A row for each arm, study by study."""
    table = case.table()
    if case.likelihood == "patients":
        outcomes = table.groupby(["study", "treatment"], sort=False)["outcome"]
        table = outcomes.agg(mean="mean", n="size", variance="var").reset_index()
    if case.correction:
        cells = list(case.categories)
        corrected = (table[cells] == 0).any(axis=1).groupby(table["study"]).transform("any")
        table[cells] = table[cells].add(case.correction * corrected, axis=0)
    return table.assign(study=pd.factorize(table["study"])[0]).sort_values("study", kind="stable", ignore_index=True)


def _levels(case: Case, arms: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """(treatment, coefficient) and (treatment, member of a class of several), both zero for the reference."""
    treatments = arms.drop_duplicates("treatment").set_index("treatment", drop=False)
    own = pd.get_dummies(treatments["treatment"], dtype=float)
    if case.components:
        return treatments["treatment"].str.replace(" + ", "|").str.get_dummies().drop(columns=case.reference).astype(
            float
        ), own[[]]
    if not case.classes:
        return own.drop(columns=case.reference), own[[]]
    members = own[treatments.index[treatments["class"].duplicated(keep=False)]]
    classes = pd.get_dummies(treatments["class"], dtype=float).drop(columns=treatments["class"][case.reference])
    return classes, members - members.loc[case.reference]


def _arm_variances(study: pd.DataFrame) -> np.ndarray:
    """From contrasts. The first row has the baseline arm's standard error, which a two-arm study does not need."""
    squares = np.nan_to_num(study["se"].to_numpy()) ** 2
    return np.r_[squares[0], squares[1:] - squares[0]]


def _study_contrasts(case: Case, study: pd.DataFrame, active: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """The matrix from a study's arms to its contrasts, and the one back. Each contrast has the variance tau^2."""
    count = len(study)
    if case.spread == "lkj":  # a deviation for every active treatment, whether or not the study has it
        holds = (study["treatment"].to_numpy()[:, None] == active.to_numpy()).astype(float)
        return holds.T, holds - holds.mean(axis=0)
    if case.baseline_on != "mean":
        return np.eye(count)[1:] - np.eye(1, count), np.eye(count)[:, 1:]
    rows = -np.sqrt(2) * helmert(count)
    if case.likelihood == "contrast":  # rotated, so that their sampling errors are independent too
        rows = np.linalg.eigh(rows * _arm_variances(study) @ rows.T)[1].T @ rows
    return rows, rows.T / 2


def _ordered_cells(counts: np.ndarray) -> Arrays:
    """Counts come best first, and NaN is merged with the next worse category. Cut-points count from the loosest.

    A cell's probability is the difference of two entries of [0, 1, each arm's chance of passing each of its cuts].
    """
    arm, category = np.nonzero(np.isfinite(counts))
    worst, best = category == counts.shape[1] - 1, np.r_[True, arm[1:] != arm[:-1]]
    looser = np.where(worst, 1, np.cumsum(~worst) + 1)
    cells = {"counts": counts[arm, category], "looser": looser, "stricter": np.where(best, 0, np.roll(looser, 1))}
    return cells | {"arm": arm[~worst], "cut": counts.shape[1] - 2 - category[~worst]}


def _observations(case: Case, arms: pd.DataFrame, contrasts: sparse.csr_array) -> tuple[Arrays, np.ndarray]:
    """The likelihood's data, and each arm's crude predictor."""
    column = {name: values.to_numpy(float) for name, values in arms.select_dtypes("number").items()}
    counts, none = arms[list(case.categories)].to_numpy(float), np.zeros(len(arms))
    match case.likelihood:
        case "contrast":
            variance = contrasts**2 @ np.concatenate([_arm_variances(study) for _, study in arms.groupby("study")])
            return {"y": contrasts @ np.nan_to_num(column["diff"]), "variance": variance, "se": variance**0.5}, none
        case "ordered":
            return _ordered_cells(counts), none
        case "multinomial":
            return {"counts": counts[:, 1:].T.ravel(), "n": counts.sum(axis=1)}, none
        case "normal":
            return {"y": column["mean"], "se": column["se"]}, column["mean"]
        case "patients":
            sums = {"squares": column["variance"] * (column["n"] - 1), "patients": np.bincount(arms.study, arms.n)}
            return {"y": column["mean"], "n": column["n"], **sums}, column["mean"]
        case "poisson":
            crude = np.log((column["events"] + 0.5) / column["exposure"])
            return {"events": column["events"], "exposure": column["exposure"]}, crude
    link = {"logit": logit, "probit": ndtri}.get(case.likelihood, np.log)
    crude = link((column["events"] + 0.5) / (column["n"] + 1) / column.get("time", 1))
    return {name: column[name] for name in ("events", "n", "time") if name in column}, crude


def _by_class(case: Case, arms: pd.DataFrame) -> pd.DataFrame:
    """(study, tau): the share of a study's pairs of arms that are of each class of comparison."""
    classes = arms["treatment"].where(arms["treatment"] == case.reference, "other").groupby(arms["study"])
    pairs = [
        (study, f"tau[{first} vs {second}]") for study, own in classes for first, second in combinations(sorted(own), 2)
    ]
    return pd.crosstab(*map(np.array, zip(*pairs, strict=True)), normalize="index")


def _each_category(single: Formulation) -> Formulation:
    """A copy of every baseline and effect for each category after the first."""
    copies, studies = np.eye(len(single.case.categories) - 1), len(single.crude)
    study = np.concatenate([single.data["study"] + k * studies for k in range(len(copies))])
    return replace(
        single,
        X=_sparse(np.kron(copies, single.X.toarray())),
        Z=_sparse(np.kron(copies, single.Z.toarray())),
        data=single.data | {"study": study},
        crude=np.tile(single.crude, len(copies)),
        reported={
            f"{name}[{k}]": np.kron(unit, row) for name, row in single.reported.items() for k, unit in enumerate(copies)
        },
    )


def formulate(case: Case) -> Formulation:
    arms = _arms(case)
    levels, members = _levels(case, arms)
    study, treated = arms["study"].to_numpy(), (arms["treatment"] != case.reference).to_numpy(float)
    there, back = zip(*(_study_contrasts(case, own, levels.columns) for _, own in arms.groupby("study")), strict=True)
    contrasts, owner = _sparse(block_diag(*there)), np.repeat(np.arange(len(there)), list(map(len, there)))
    data, crude = _observations(case, arms, contrasts)

    design, effects = levels.loc[arms["treatment"]].to_numpy(), levels.join(members.add_suffix(" within"))
    if case.covariate and not case.baseline_risk:
        design = np.column_stack([design, treated * (arms[case.covariate] - case.centre)])
        effects = effects.reindex(index=[*effects.index, case.covariate], columns=[*effects, "slope"], fill_value=0.0)
        effects.loc[case.covariate, "slope"] = 1.0
    if case.baseline_risk:
        data |= {"treated": treated, "centre": np.full(len(arms), case.centre)}
    taus, shares = [] if case.spread == "common" else ["tau"], None
    if case.spread == "lkj":
        taus = [f"tau[{name}]" for name in levels]
    if case.spread == "by_class":
        by_class = _by_class(case, arms)
        taus, shares = list(by_class), _sparse(by_class.to_numpy()[owner])
    formulation = Formulation(
        case,
        X=_sparse(contrasts @ design),
        Z=_sparse(block_diag(*back)),
        data=data | {"study": study, "owner": owner},
        crude=np.bincount(study, crude) / np.bincount(study),
        paired=levels.shape[1] if case.effects_on == "pairs" and not case.components else 0,
        reported={name: row.to_numpy() for name, row in effects.drop(index=case.reference).iterrows()},
        taus=taus,
        W=_sparse(contrasts @ members.loc[arms["treatment"]].to_numpy()) if case.classes else None,
        shares=shares,
    )
    return _each_category(formulation) if case.likelihood == "multinomial" else formulation
