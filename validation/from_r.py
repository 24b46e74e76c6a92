"""Run the R code of docs/r.md, check what that page promises, and compare its estimates with Python's.

`python -m validation.from_r [--rscript PROGRAM]` needs R with reticulate, and polyarm in a virtual environment.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import polyarm as pa
from polyarm.examples import EXAMPLES, write_example
from validation.environments import ROOT


def _script() -> str:
    blocks = re.findall(r"^```r\n(.*?)^```", (ROOT / "docs" / "r.md").read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return "\n".join([*blocks, Path(__file__).with_suffix(".R").read_text("utf-8")])


def _agrees_with_python(folder: Path) -> bool:
    network = pa.read(folder / "smoking.csv", reference="No intervention", better="higher")
    own = pa.fit(network, pa.Model(priors=pa.Priors(tau="half_normal(0.5)")), draws=1000).relative_effects()
    from_r = pd.read_csv(folder / "effects.csv").set_index("treatment")
    return bool(np.allclose(from_r.loc[own["treatment"], "mean"], own["mean"], rtol=1e-9))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for example in EXAMPLES:
            write_example(example, folder)
        (folder / ".venv").symlink_to(sys.prefix, target_is_directory=True)
        (folder / "page.R").write_text(_script(), "utf-8")
        if subprocess.run([arguments.rscript, "page.R"], cwd=folder).returncode:
            return 1
        agrees = _agrees_with_python(folder)
    print(f"the estimates are Python's: {'ok' if agrees else 'FAILED'}")
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
