"""Whether the audit's shortcuts change a claim: `python -m validation.shortcuts [--networks N]`.

Each network is audited twice: as usual, and with a refit for every prior, left-out study and node split. A third are
sound, a third have an outlying study, and a third an inconsistent comparison. The two audits may differ by Monte Carlo
error alone where a refit leaves a claim within three such errors of its limit, which is counted as a tie.
"""

import argparse
import json
import math
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import polyarm as pa
from polyarm import thresholds
from polyarm.checks import claims
from polyarm.checks.threats import refits
from polyarm.refits.answers import Answer
from validation.coverage import markdown_table
from validation.false_alarms import Simulation, each_seed

RESULTS = Path(__file__).parent / "results" / "shortcuts.json"
NETWORKS = 200
TIE = 0.13  # posterior SDs: three errors of a 95% limit from 4,000 independent draws
_NO_SHORTCUTS = {"PARETO_K": -math.inf, "PRIOR_PARETO_K": -math.inf, "ALL_SPLITS": math.inf}
_KEYS = ["treatment", "versus", "claim", "check"]


def _fit(seed: int) -> pa.Fit:
    simulation = Simulation.of(seed)
    arms = simulation.arms
    study, treatment, _ = arms.iloc[np.random.default_rng([seed, 3]).integers(len(arms))]
    if seed % 3 == 1:
        return simulation.shifted([study], treatment, 1.0).fit()
    if seed % 3 == 2:
        design = set(arms["treatment"][arms["study"] == study])
        alike = [str(name) for name, own in arms.groupby("study") if design <= set(own["treatment"])]
        return simulation.shifted(alike, treatment, 0.75).fit()
    return simulation.fit()


def _in_full(fit: pa.Fit) -> tuple[pa.Audit, set[tuple[Any, ...]]]:
    """With the cells of its claims that are ties."""
    ties = set()

    def watched(claim: claims.Claim, answers: Mapping[str, Answer]) -> Any:
        worst = claims.worst_refit(claim, answers)
        if worst and abs(worst[1].slack) < TIE:
            if worst[0] in fit.network.studies:
                ties.add((claim.treatment, claim.versus, claim.kind, "influence"))
            elif worst[0].startswith("with other priors"):
                ties.add((claim.treatment, claim.versus, claim.kind, "prior"))
        return worst

    with mock.patch.multiple(thresholds, **_NO_SHORTCUTS), mock.patch.object(refits, "worst_refit", watched):
        return pa.audit(fit), ties


def _statuses(audit: pa.Audit) -> dict[tuple[Any, ...], str]:
    return {tuple(row[:-1]): row[-1] for row in audit.tables["claims"][[*_KEYS, "status"]].to_numpy(object)}


def _serious(audit: pa.Audit) -> set[str]:
    return {item.code for item in audit.findings if item.severity == "serious"}


def compared(seed: int) -> Counter[str]:
    fit = _fit(seed)
    usual, (full, ties) = pa.audit(fit), _in_full(fit)
    quick, exact = _statuses(usual), _statuses(full)
    differing = {cell for cell in quick.keys() | exact.keys() if quick.get(cell) != exact.get(cell)}
    for cell in differing - ties:
        print(f"Network {seed}, {cell}: {quick.get(cell)}, but {exact.get(cell)} by refits", file=sys.stderr)
    splits = usual.tables["node_splits"]
    return Counter(
        networks=1,
        reweighted=int((usual.tables["influence"]["method"] == "reweighted").sum()),
        approximated=0 if splits.empty else int((splits["draws"] == 0).sum()),
        answers=len(exact),
        ties=len(ties),
        differing_ties=len(differing & ties),
        differing=len(differing - ties),
        other_serious=int(_serious(usual) != _serious(full)),
    )


def table(result: Mapping[str, int]) -> str:
    rows = {
        "networks": "Networks",
        "reweighted": "Studies left out by weights",
        "approximated": "Splits shown from the approximation",
        "answers": "Answers, each of one claim against one threat",
        "ties": "Of those, ties",
        "differing_ties": "Ties that differ",
        "differing": "Other answers that differ",
        "other_serious": "Networks whose serious findings differ",
    }
    return markdown_table(["What", "Count"], [[words, f"{result.get(name, 0):,}"] for name, words in rows.items()])


def main(command: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", type=int, default=NETWORKS)
    count = parser.parse_args(command).networks
    result = sum(each_seed(compared, count), Counter[str]())
    if count == NETWORKS:
        RESULTS.write_text(json.dumps(result, indent=1) + "\n", "utf-8")
    print(table(result))
    return int(result["differing"] > 0)


if __name__ == "__main__":
    sys.exit(main())
