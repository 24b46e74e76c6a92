"""Whether digitised curves give back the Cox log hazard ratio: `python -m validation.reconstruction`.

Each trial's two Kaplan-Meier curves are drawn on 800 by 500 pixels and digitised with an error of half a pixel (SD) in
each direction: at both corners of each step, at the lower corners, by tracing every column of pixels, or at 40 points
along the curve. The table has 4 to 10 times. The error is the distance between the log hazard ratios of the rebuilt and
the true patients, in standard errors. Real trials come from R's survival package, if `--rscript` names its program.
"""

import argparse
import io
import json
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import polyarm as pa
from polyarm.data.kaplan_meier import KaplanMeier, kaplan_meier
from validation.coverage import markdown_head, markdown_line

RESULTS = Path(__file__).parent / "results" / "reconstruction.json"
TRIALS, REAL_REPEATS = 640, 16
MOST_ERROR, LEAST_SHARE = 0.2, 0.95
WIDTH, HEIGHT, JITTER = 800, 500, 0.5
STYLES = ("both corners", "lower corners", "traced", "40 points")
SIZES = (30, 100, 300, 1000)
REAL = {  # R's expressions for the time, the event and the arm
    "veteran": ("veteran", "time, status, trt == 2"),
    "colon": ("subset(colon, etype == 2 & rx != 'Lev')", "time, status, rx != 'Obs'"),
    "gbsg": ("gbsg", "rfstime, status, hormon == 1"),
    "pbc": ("subset(pbc, !is.na(trt))", "time, status == 2, trt == 1"),
    "myeloid": ("myeloid", "futime, death, trt == 'B'"),
    "ovarian": ("ovarian", "futime, fustat, rx == 2"),
}


def cox(patients: pd.DataFrame) -> tuple[float, float]:
    """The log hazard ratio of B against A and its standard error, with Efron's rule for ties."""
    events = patients[patients["status"] == 1]
    times, tied = np.unique(events["time"], return_counts=True)
    gone = np.concatenate([np.arange(count) / count for count in tied])
    at_risk = []
    for name in "AB":
        own = np.sort(patients.loc[patients["treatment"] == name, "time"])
        failed = np.sort(events.loc[events["treatment"] == name, "time"])
        here = np.searchsorted(failed, times, "right") - np.searchsorted(failed, times)
        at_risk.append(np.repeat(len(own) - np.searchsorted(own, times), tied) - gone * np.repeat(here, tied))
    estimate = 0.0
    for _ in range(25):
        share = at_risk[1] * np.exp(estimate) / (at_risk[0] + at_risk[1] * np.exp(estimate))
        information = (share * (1 - share)).sum()
        estimate += np.clip((len(failed) - share.sum()) / information, -1, 1)
    return float(estimate), float(information**-0.5)


def simulated(random: np.random.Generator, size: int, *, heavy: bool) -> pd.DataFrame:
    """Weibull times, with a median of 12 in A. Patients enter evenly over half of the trial, and some drop out."""
    length, dropout = (24, 30) if heavy else (60, 300)
    shape = random.uniform(0.7, 1.6)
    rates = np.repeat([1, np.exp(random.uniform(-0.7, 0.2))], size)
    event = 12 * (random.exponential(size=2 * size) / rates / np.log(2)) ** (1 / shape)
    censoring = np.minimum(random.uniform(length / 2, length, 2 * size), random.exponential(dropout, 2 * size))
    time = np.minimum(event, censoring)
    return pd.DataFrame({"treatment": np.repeat(["A", "B"], size), "time": time, "status": 1 * (event == time)})


def _points(curve: KaplanMeier, style: str, axis: float) -> tuple[Any, Any]:
    times, survival = curve.steps()
    if style == "lower corners":
        return times, survival
    if style == "both corners":
        return np.repeat(times, 2)[1:], np.repeat(survival, 2)[:-1]
    along = np.arange(0, times[-1], axis / WIDTH) if style == "traced" else np.linspace(0, times[-1], 40)[:-1]
    along = np.append(along, times[-1])
    return along, curve.survival_at(along)


def digitised(
    patients: pd.DataFrame, random: np.random.Generator, style: str, table_times: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The points and the numbers at risk."""
    axis = 1.03 * patients["time"].max()
    marks = np.arange(table_times) * axis / (table_times - random.random())
    points, tables = [], []
    for name, own in patients.groupby("treatment"):
        curve = kaplan_meier(own["time"], own["status"])
        time, survival = _points(curve, style, axis)
        time = np.round(time / axis * WIDTH + random.normal(0, JITTER, len(time))) * axis / WIDTH
        survival = np.round(survival * HEIGHT + random.normal(0, JITTER, len(time))) / HEIGHT
        labels = {"study": "S", "treatment": name}
        points.append(pd.DataFrame({**labels, "time": time, "survival": survival}))
        tables.append(pd.DataFrame({**labels, "time": marks, "at_risk": curve.at_risk(marks)}))
    return pd.concat(points), pd.concat(tables)


def errors(patients: pd.DataFrame, random: np.random.Generator, style: str) -> Iterator[dict[str, Any]]:
    """Of one figure, without the totals of events and with them."""
    points, table = digitised(patients, random, style, int(random.integers(4, 11)))
    truth, se = cox(patients)
    totals = patients.groupby("treatment")["status"].sum().to_dict()
    for events in (None, totals):
        result = pa.Reconstruction.of(points, table, events=events)
        estimate, rebuilt_se = cox(result.patients)
        yield {
            "points": style,
            "total events": "given" if events else "not given",
            "error": abs(estimate - truth) / se,
            "se_error": abs(rebuilt_se / se - 1),
            "gap": result.agreement["largest_gap"].max(),
            "matched": result.agreement["at_risk_matched"].equals(result.agreement["at_risk_times"]),
        }


def simulated_errors(trials: int) -> pd.DataFrame:
    """Every 32 trials go through each style, size and amount of censoring."""
    records = []
    for seed in range(trials):
        random = np.random.default_rng(seed)
        size = SIZES[seed // 4 % 4]
        heavy = seed // 16 % 2 == 1
        about = {"patients an arm": size, "censoring": "heavy" if heavy else "light"}
        records += [about | own for own in errors(simulated(random, size, heavy=heavy), random, STYLES[seed % 4])]
    return pd.DataFrame(records)


def real_errors(rscript: str) -> pd.DataFrame:
    records = []
    for name, (data, columns) in REAL.items():
        program = f"library(survival); write.csv(with({data}, cbind({columns})), row.names = FALSE)"
        text = subprocess.run([rscript, "-e", program], capture_output=True, text=True, check=True).stdout
        patients = pd.read_csv(io.StringIO(text), header=0, names=["time", "status", "treatment"])
        patients["treatment"] = np.where(patients["treatment"], "B", "A")
        for seed in range(REAL_REPEATS):
            own = errors(patients, np.random.default_rng(seed), STYLES[seed % 4])
            records += [{"real trial": name} | record for record in own]
    return pd.DataFrame(records)


def _summary(name: str, rows: pd.DataFrame) -> dict[str, Any]:
    return {
        "figures": name,
        "count": len(rows),
        "median": rows["error"].median(),
        "p95": rows["error"].quantile(0.95),
        "worst": rows["error"].max(),
        "within": (rows["error"] <= MOST_ERROR).mean(),
        "se_error_p95": rows["se_error"].quantile(0.95),
        "median_gap": rows["gap"].median(),
        "at_risk_matched": rows["matched"].mean(),
    }


def _summaries(name: str, rows: pd.DataFrame, *columns: str) -> list[dict[str, Any]]:
    groups = [(f"{column}: {level}", own) for column in columns for level, own in rows.groupby(column, sort=False)]
    return [_summary(*group) for group in [(name, rows), *groups]]


def table(records: Sequence[dict[str, Any]]) -> str:
    header = ("Figures", "Count", "Median", "95th percentile", "Worst", f"Within {MOST_ERROR}", "SE off by (95th)")
    lines = [markdown_head(*header, "Median gap")]
    for row in records:
        sizes = [f"{row[name]:.3f}" for name in ("median", "p95", "worst")]
        shares = [f"{row[name]:.1%}" for name in ("within", "se_error_p95")]
        lines.append(markdown_line([row["figures"], row["count"], *sizes, *shares, f"{row['median_gap']:.3f}"]))
    return "\n".join(lines)


def main(command: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=TRIALS, help="A run of fewer, or without R, is not kept.")
    parser.add_argument("--rscript", metavar="PROGRAM", help="Rscript, with the package survival.")
    arguments = parser.parse_args(command)
    factors = ("total events", "patients an arm", "censoring", "points")
    records = _summaries("all simulated", simulated_errors(arguments.trials), *factors)
    if arguments.rscript:
        records += _summaries("all real", real_errors(arguments.rscript), "real trial")
    print(table(records))
    if arguments.trials >= TRIALS and arguments.rscript:
        RESULTS.write_text(json.dumps(records, indent=1) + "\n", "utf-8")
    overall = [row for row in records if row["figures"].startswith("all")]
    return int(any(row["within"] < LEAST_SHARE or row["at_risk_matched"] < 1 for row in overall))


if __name__ == "__main__":
    raise SystemExit(main())
