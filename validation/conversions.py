"""Conversions of reported numbers beside those of the R package meta: `python -m validation.conversions`.

It needs R with meta, as from `micromamba create -p R -c conda-forge r-meta`; then give `--rscript R/bin/Rscript`.
Seeded sheets are read by polyarm and by meta, and the largest relative difference of each number is printed. meta's
divisors for an SD have three decimals, so an SD may differ by 0.05%, and all else by rounding alone. meta has no design
effect, so R applies the Cochrane Handbook's before `metabin` and `metacont`.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

import polyarm as pa
from polyarm.data.network import Network

SIZES = (*range(2, 211), 300, 500, 1000, 5000, 20000)
TABLES = 0.0005 / 0.99 * 1.01  # half the last place of the smallest divisor
ROUNDING = 1e-9
_KINDS = {
    "quartiles": ["median", "q1", "q3"],
    "range": ["median", "min", "max"],
    "five numbers": ["median", "q1", "q3", "min", "max"],
}
_R = """
suppressMessages(library(meta))
settings.meta(method.tau = "DL", method.tau.ci = "")
keep <- function(name, ...) write.csv(data.frame(...), paste0(name, ".out"), row.names = FALSE)
for (name in c("quartiles", "range", "five numbers")) {
  d <- read.csv(paste0(name, ".csv"))
  m <- do.call(metamean, c(as.list(d[-(1:2)]), method.mean = "Luo", method.sd = "Wan"))
  keep(name, mean = m$mean, sd = m$sd)
}
d <- read.csv("interval.csv")
keep("interval", se = metagen(TE = d$mean, lower = d$lower, upper = d$upper, df = d$n - 1)$seTE)
d <- read.csv("clusters.csv")
e <- d[d$treatment == "Drug", ]
k <- d[d$treatment == "Placebo", ]
effect <- 1 + ((e$n + k$n) / (e$clusters + k$clusters) - 1) * e$icc
b <- suppressWarnings(metabin(e$events / effect, e$n / effect, k$events / effect, k$n / effect, sm = "OR"))
m <- metacont(e$n / effect, e$mean, e$sd, k$n / effect, k$mean, k$sd)
keep("clusters", log_or = b$TE, log_or_se = b$seTE, md_se = m$seTE)
"""


def sheets() -> dict[str, pd.DataFrame]:
    random = np.random.default_rng(1)
    n = np.repeat(SIZES, 2)
    arms = pd.DataFrame(
        {"study": [f"Size {size}" for size in n], "treatment": ["Placebo", "Drug"] * len(SIZES), "n": n}
    )
    samples = [random.normal(50, 10, size) for size in n]
    five = pd.DataFrame([np.quantile(sample, [0, 0.25, 0.5, 0.75, 1]) for sample in samples])
    five.columns = pd.Index(["min", "q1", "median", "q3", "max"])
    found = {name: arms.join(five[columns]) for name, columns in _KINDS.items()}
    mean, half = random.normal(50, 3, len(n)), random.uniform(1, 5, len(n))
    found["interval"] = arms.assign(mean=mean, lower=mean - half, upper=mean + half)
    found["clusters"] = arms.assign(
        events=random.binomial(n, 0.4),
        mean=mean,
        sd=random.uniform(8, 12, len(n)),
        clusters=random.integers(2, 20, len(n)),
        icc=np.repeat(random.uniform(0, 0.2, len(SIZES)), 2),
    )[n >= 40]
    return found


def _contrast_se(variance: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(variance.reshape(-1, 2).sum(axis=1)))


def ours(name: str, sheet: pd.DataFrame) -> dict[str, np.ndarray]:
    def read(likelihood: str) -> Network:
        return pa.read(sheet, likelihood=likelihood, keep_sums=True)

    means = read("normal")
    if name == "interval":
        return {"se": means.se}
    if name in _KINDS:
        return {"mean": means.mean, "sd": means.sd}
    counts = read("binomial")
    rest = counts.n - counts.events
    return {
        "log_or": np.diff(np.log(counts.events / rest).reshape(-1, 2))[:, 0],
        "log_or_se": _contrast_se(1 / counts.events + 1 / rest),
        "md_se": _contrast_se(means.se**2),
    }


def differences(rscript: str) -> Iterator[tuple[str, str, int, float]]:
    """For each sheet and number: how many there are, and the largest relative difference."""
    given = sheets()
    with tempfile.TemporaryDirectory() as folder:
        for name, sheet in given.items():
            sheet.to_csv(Path(folder, f"{name}.csv"), index=False)
        subprocess.run([rscript, "-"], input=_R, text=True, cwd=folder, check=True)
        for name, sheet in given.items():
            theirs = pd.read_csv(Path(folder, f"{name}.out"))
            for number, values in ours(name, sheet).items():
                expected = theirs[number].to_numpy()
                yield name, number, len(values), float((np.abs(values - expected) / np.abs(expected).clip(0.001)).max())


def rscript_path(name: str) -> str:
    """One that holds in any folder."""
    return str(Path(name).resolve()) if "/" in name else name


def main(command: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript", type=rscript_path)
    failed = False
    for name, number, count, difference in differences(parser.parse_args(command).rscript):
        agrees = difference <= (TABLES if number == "sd" else ROUNDING)
        failed |= not agrees
        print(f"{name:13} {number:10} {count:4} values  {difference:.1e}  {'agrees' if agrees else 'DIFFERS'}")
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
