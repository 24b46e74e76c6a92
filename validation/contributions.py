"""Contributions beside netmeta's `netcontrib(method = "randomwalk")`: `python -m validation.contributions`.

It needs R with netmeta, as from `micromamba create -n r -c conda-forge r-netmeta`. netmeta reads the arms' counts or
means itself. Two things are matched. It is given polyarm's posterior median of tau as `tau.preset`, in place of its
moment estimate. And it adds 0.5 to every arm of a study with a zero cell, and keeps every pair of such a study, as
polyarm's weights do. The last column shows what is left of the agreement with netmeta's own tau.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

import polyarm as pa
from polyarm.checks.auditee import Auditee
from polyarm.checks.certainty import contributions
from polyarm.checks.check import run_checks
from validation.cases import REFERENCE
from validation.coverage import markdown_head, markdown_line

TOLERANCE = 0.01
NETWORKS = ("smoking", "thrombolytics", "diabetes", "parkinsons_arm")
_SCRIPT = """
suppressMessages(library(netmeta))
arguments <- commandArgs(TRUE)
arms <- read.csv(arguments[1])
if ("events" %in% names(arms)) {
  added <- 0.5 * ave(arms$events == 0 | arms$events == arms$n, arms$study, FUN = any)
  arms <- transform(arms, events = events + added, n = n + 2 * added)
  pairs <- pairwise(treatment, event = events, n = n, studlab = study, data = arms, sm = "OR")
} else {
  pairs <- pairwise(treatment, mean = mean, sd = se * sqrt(n), n = n, studlab = study, data = arms, sm = "MD")
}
shares <- function(kind, ...) {
  found <- netcontrib(netmeta(pairs, ...), method = "randomwalk")
  as.data.frame(as.table(found[[kind]]), responseName = "share")
}
write.csv(rbind(
  cbind(weights = "common", shares("common", random = FALSE)),
  cbind(weights = "random", shares("random", common = FALSE, tau.preset = as.numeric(arguments[2]))),
  cbind(weights = "own tau", shares("random", common = FALSE))
), arguments[3], row.names = FALSE)
"""


def _name(*treatments: str) -> str:
    return ":".join(sorted(treatments))


def ours(fit: pa.Fit) -> pd.Series:
    table = run_checks([contributions.CHECK], Auditee(fit)).tables["contributions"]
    keys = [
        (_name(row.treatment, row.versus), _name(row.from_treatment, row.from_versus)) for row in table.itertuples()
    ]
    return table["share"].set_axis(pd.MultiIndex.from_tuples(keys))


def theirs(arms: pd.DataFrame, tau: float, rscript: str) -> dict[str, pd.Series]:
    with tempfile.TemporaryDirectory() as name:
        script, source, target = (Path(name) / file for file in ("walk.R", "arms.csv", "shares.csv"))
        script.write_text(_SCRIPT, "utf-8")
        arms.to_csv(source, index=False)
        subprocess.run([rscript, script, source, str(tau), target], check=True)
        table = pd.read_csv(target)
    keys = [(_name(*row.Var1.split(":")), _name(*row.Var2.split(":"))) for row in table.itertuples()]
    table.index = pd.MultiIndex.from_tuples(keys)
    return {str(weights): own["share"] for weights, own in table.groupby("weights")}


def main(command: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript", help="The program that runs R scripts.")
    rscript = parser.parse_args(command).rscript
    print(markdown_head("Network", "Studies", "Multi-arm", "Shares", "Common", "Random", "With netmeta's tau"))
    worst = 0.0
    for name in NETWORKS:
        arms = pd.read_csv(REFERENCE / "data" / f"{name}.csv").drop(columns="time", errors="ignore")
        network = pa.read(arms)
        common, random = (pa.fit(network, pa.Model(effects=effects)) for effects in ("common", "random"))
        expected = theirs(arms, random.heterogeneity()["median"].iloc[0], rscript)
        gaps = [
            ours(fit).sub(expected[weights], fill_value=0).abs().max()
            for fit, weights in ((common, "common"), (random, "random"), (random, "own tau"))
        ]
        sizes = [len(network.studies), (network.arm_count > 2).sum(), len(expected["common"])]
        print(markdown_line([name, *sizes, *(f"{gap:.2g}" for gap in gaps)]), flush=True)
        worst = max(worst, *gaps[:2])
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    raise SystemExit(main())
