"""How far averaging over aggregate arms moves the results: `python -m validation.integration [NAME ...]`.

A default fit's draws are reweighted to a likelihood that sums over every one of tens of thousands of other made-up
patients an arm, with no quadrature. The move is the largest, in posterior SDs, of the mean or the SD of any effect,
slope, tau, absolute rate or marginal effect.
"""

import argparse
import json
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import polyarm as pa
from polyarm.arrays import Floats
from polyarm.results.posterior import Posterior
from validation import cases
from validation.coverage import markdown_head, markdown_line

RESULTS = Path(__file__).parent / "results" / "integration.json"
MOST_MOVE = 0.05
_DRAWS = 500
_OTHER_PATIENTS = 9  # a refinement that no fit reaches, and so another seed


class Hard(NamedTuple):
    """One trial of patients, and `studies` of two aggregate arms. Half the covariates are skewed, and half binary."""

    covariates: int = 4
    spread: float = 1.0  # the SD of the predictor among an arm's patients
    studies: int = 3
    size: int = 300


HARD = {
    "strong prognostic slopes": Hard(spread=3.0),
    "8 covariates": Hard(covariates=8, spread=1.5),
    "aggregate arms of 100,000": Hard(size=100_000),
    "60 aggregate arms": Hard(studies=30),
}
PUBLISHED = ("plaque_psoriasis_binary_common", "plaque_psoriasis_ordered_random")


def _covariates(random: np.random.Generator, count: int, size: int, shift: float) -> pd.DataFrame:
    latent = 0.8 * random.standard_normal((count, size)) + 0.6 * random.standard_normal(size) + shift
    return pd.DataFrame({f"x{k}": 1.0 * (own > 0.3) if k % 2 else np.exp(0.6 * own) for k, own in enumerate(latent)})


def _simulated(hard: Hard, random: np.random.Generator) -> tuple[pa.Network, pa.Model]:
    typical = _covariates(random, hard.covariates, 10_000, 0.0)
    slopes = random.normal(size=hard.covariates) / typical.std()
    slopes *= hard.spread / (typical @ slopes).std()
    interactions = 0.3 * slopes * random.normal(size=hard.covariates)
    patients, arms = [], []
    for study in range(1 + hard.studies):
        shift = random.normal(0, 0.4)
        for treatment in ("Placebo", "B" if study else "A"):
            own = _covariates(random, hard.covariates, hard.size if study else 250, shift)
            is_active = treatment != "Placebo"
            predictors = (own - typical.mean()) @ (slopes + is_active * interactions) + is_active - 1
            events = 1 * (random.random(len(own)) < special.expit(predictors))
            labels = {"study": f"S{study}", "treatment": treatment}
            if study:
                summaries = (
                    own.mean().add_suffix("_mean").to_dict() | own.iloc[:, ::2].std().add_suffix("_sd").to_dict()
                )
                arms.append(labels | {"events": events.sum(), "n": len(own)} | summaries)
            else:
                patients.append(own.assign(**labels, events=events))
    network = pa.read([pd.concat(patients), pd.DataFrame(arms)], reference="Placebo")
    return network, pa.Model(regression="~ " + " + ".join(typical.columns), effects="common")


def _log_weights(posterior: Posterior) -> Floats:
    design, rows = posterior.design, posterior.design.rows
    arms = np.flatnonzero(rows.is_averaged)
    made_up = design.adjustment.made_up_covariates(_OTHER_PATIENTS)
    points = [np.column_stack([np.full(len(made_up[arm]), 1 / len(made_up[arm])), made_up[arm]]) for arm in arms]
    whole = design.likelihood.row_kernel(replace(rows.data, arms=arms, points=points))
    used, better = (
        own.evaluate(rows.places[arms], posterior.predictors[:, :, arms])[0] for own in (rows.averaged, whole)
    )
    return (better - used).sum(axis=2).ravel()


def measure(name: str) -> dict[str, Any]:
    if name in HARD:
        network, model = _simulated(HARD[name], np.random.default_rng(zlib.crc32(name.encode())))
    else:
        case = cases.load_cases()[name]
        network, model = cases.network_of(case), cases.model_of(case)
    fit = pa.fit(network, model)
    posterior = fit.posterior.thinned(_DRAWS)
    marginal = posterior.marginal_scores - posterior.marginal_scores[:, :, [network.reference_index]]
    figures = np.hstack([own.reshape(posterior.count, -1) for own in (posterior.watched(), posterior.rates, marginal)])
    figures = figures[:, np.ptp(figures, axis=0) > 0]
    scores, weights = (figures - figures.mean(axis=0)) / figures.std(axis=0), special.softmax(_log_weights(posterior))
    means = weights @ scores
    move = max(np.abs(means).max(), np.abs(np.sqrt(weights @ (scores - means) ** 2) - 1).max())
    return {"case": name, "refinement": fit.design.refinement, "bound": fit.integration_error, "move": float(move)}


def table(results: list[dict[str, Any]]) -> str:
    lines = [[item["case"], item["refinement"], f"{item['bound']:.3f}", f"{item['move']:.3f}"] for item in results]
    return "\n".join(
        [markdown_head("Case", "Refinements", "The fit's own bound", "Largest move"), *map(markdown_line, lines)]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="Cases; by default all, and the results are kept.")
    names = parser.parse_args().names
    results = [measure(name) for name in names or [*PUBLISHED, *HARD]]
    print(table(results))
    if not names:
        RESULTS.write_text(json.dumps(results, indent=1) + "\n", "utf-8")
    return int(any(item["move"] > MOST_MOVE for item in results))


if __name__ == "__main__":
    raise SystemExit(main())
