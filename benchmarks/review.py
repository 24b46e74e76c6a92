"""Time a whole review: five outcomes by four scenarios on 60 studies, audited and reported, through the command line.

python -m benchmarks.review
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.measuring import duration, print_header, print_machine, print_row, verdict

TARGET_SECONDS = 30
ANALYSIS = """
data = "review.csv"
reference = "Placebo"
risk_of_bias = "rob"

[[outcome]]
name = "Response"
events = "responders"
better = "higher"
important = 1.25

[[outcome]]
name = "Remission"
events = "remitters"
better = "higher"
important = 1.25

[[outcome]]
name = "Symptom score"
mean = "score"
sd = "score_sd"
better = "lower"
important = 2

[[outcome]]
name = "Stopped for side effects"
events = "stopped"
better = "lower"
important = 1.25

[[outcome]]
name = "Nausea"
events = "nausea"
better = "lower"
important = 1.25

[[scenario]]
name = "Since 2010"
where = "year >= 2010"

[[scenario]]
name = "Not at high risk of bias"
where = "rob != high"

[[scenario]]
name = "Common effects"
effects = "common"

[[scenario]]
name = "Narrower prior on tau"
prior_tau = "half_normal(0.5)"
"""


def extraction_sheet(studies: int, drugs: int, seed: int) -> pd.DataFrame:
    """A row an arm. A drug's benefit and its harm are unrelated, and some studies do not report an outcome."""
    random = np.random.default_rng(seed)
    names = ["Placebo", *(f"Drug {letter}" for letter in "ABCDEFGHIJKL"[:drugs])]
    benefit, harm = np.r_[0, np.linspace(0.8, 0.1, drugs)], np.r_[0, random.uniform(0, 1, drugs)]
    chances = np.r_[drugs, np.ones(drugs)] / (2 * drugs)
    tables = []
    for study in range(studies):
        arms = np.sort(random.choice(len(names), 2 + (random.random() < 0.2), replace=False, p=chances))
        n = random.lognormal(4.7, 0.5) * random.uniform(0.95, 1.05, len(arms)) // 1 + 20
        good, bad = (effect[arms] + random.normal(0, 0.1, len(arms)) for effect in (benefit, harm))
        sd, level = random.uniform(7, 9), random.normal(0, 0.3)
        results = {
            "responders": random.binomial(n.astype(int), expit(level - 0.6 + good)),
            "remitters": random.binomial(n.astype(int), expit(level - 1.4 + good)),
            "score": random.normal(16 - 3 * level - 4.4 * good, sd / np.sqrt(n)).round(1),
            "score_sd": (sd * np.sqrt(random.chisquare(n - 1) / (n - 1))).round(1),
            "stopped": random.binomial(n.astype(int), expit(random.normal(-2.9, 0.3) + bad)),
            "nausea": random.binomial(n.astype(int), expit(random.normal(-2.2, 0.3) + bad)),
        }
        for columns in (["remitters"], ["score", "score_sd"], ["stopped"], ["nausea"]):
            if random.random() < 0.15:
                results |= dict.fromkeys(columns, np.nan)
        about = {
            "study": f"Trial {study + 1:02d}",
            "year": random.integers(1998, 2025),
            "setting": random.choice(["community", "hospital"]),
            "mean_age": round(random.normal(46, 6), 1),
            "rob": random.choice(["low", "some concerns", "high"], p=[0.45, 0.35, 0.2]),
        }
        tables.append(pd.DataFrame(about | {"treatment": [names[t] for t in arms], "n": n} | results))
    return pd.concat(tables, ignore_index=True)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        extraction_sheet(60, 7, seed=1).to_csv(Path(folder) / "review.csv", index=False, float_format="%g")
        (Path(folder) / "review.toml").write_text(ANALYSIS, "utf-8")
        seconds = {}
        print_machine()
        print_header("Five outcomes by four scenarios, with 60 studies", "Command", "Elapsed", "Target")
        for command in ("fit", "audit", "report"):
            started = time.perf_counter()
            call = [sys.executable, "-m", "polyarm", command, "review.toml"]
            subprocess.run(call, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            seconds[command] = time.perf_counter() - started
            target = verdict(f"under {TARGET_SECONDS} s", seconds[command] < TARGET_SECONDS)
            print_row(f"`polyarm {command}`", duration(seconds[command]), target if command == "report" else "")
    return int(seconds["report"] > TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
