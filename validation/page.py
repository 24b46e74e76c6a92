"""Write the tables of `docs/results/`, which `docs/validation.md` explains: `python -m validation.page [PAGE ...]`.

The page `kept` shows the results that other commands keep in `validation/results/`, and fits nothing. The page `cases`
refits the published analyses and the reference cases, which takes minutes. The default is both.
"""

import argparse
import json
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from validation import (
    awkward,
    calibration,
    conditional,
    coverage,
    false_alarms,
    integration,
    published,
    reconstruction,
    shortcuts,
    survival_page,
)
from validation.agreement import DRAWS, PATIENT_DRAWS, SPLIT_DRAWS, Figure, check_case
from validation.cases import UNSUPPORTED, load_cases
from validation.coverage import markdown_table

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "results"


def _kept(path: Path) -> Any:
    return json.loads(path.read_text("utf-8"))


def _myeloma() -> str:
    table = published.myeloma_beside_paper(published.fit_myeloma())
    rows = [
        [
            name,
            f"{row.rate_percent:.0f} ({row.lower_percent:.0f} to {row.upper_percent:.0f})",
            f"{row['mean']:.1f} ({row.lower:.1f} to {row.upper:.1f})",
            f"{row.sucra_percent:.0f}",
            f"{row.sucra:.1f}",
        ]
        for name, row in table.iterrows()
    ]
    rates = (table["mean"] - table["rate_percent"]).abs()
    bounds = np.abs(table[["lower", "upper"]].to_numpy() - table[["lower_percent", "upper_percent"]].to_numpy())
    refits = []
    for (prior_sd, correction), refit in published.myeloma_refits().items():
        ours = published.rates_and_ranks(published.fit_myeloma(prior_sd, correction)).loc[refit.index]
        pairs = (("mean", "rate"), ("p_best", "p_best"), ("sucra", "sucra"))
        refits.append([prior_sd, correction, *(f"{100 * (ours[a] - refit[b]).abs().max():.2f}" for a, b in pairs)])
    errors = {
        "Mean absolute error of the rates": rates.mean(),
        "Mean absolute error of their bounds": bounds.mean(),
        "Largest error of SUCRA": (table["sucra"] - table["sucra_percent"]).abs().max(),
        "P(best) of PomBorDex": table["p_best"]["PomBorDex"],
        "P(best) of CarLenDex": table["p_best"]["CarLenDex"],
    }
    return f"""## Myeloma

Complete response and SUCRA beside the paper's, in percent, from 4 × 25,000 draws.

{markdown_table(["Treatment", "Published rate", "polyarm", "Published SUCRA", "polyarm"], rows)}

{markdown_table(["Summary", "Percentage points"], [[name, f"{value:.2f}"] for name, value in errors.items()])}

The largest difference from refits by PyMC and nutpie, in percentage points, over 16 treatments and both outcomes.

{markdown_table(["Prior SD", "Correction", "Rate", "P(best)", "SUCRA"], refits)}"""


def _multiarm() -> str:
    rows = []
    for data, eta in (("multiarm_binary", 1), ("multiarm_binary", 4), ("multiarm_continuous", 1)):
        table = published.multiarm_beside_refit(data, eta)
        ratios = f"{table['sd_ratio'].min():.3f} to {table['sd_ratio'].max():.3f}"
        rows.append([data, eta, len(table), f"{table['z'].abs().max():.1f}", ratios])
    header = ["Data", "eta", "Quantities", "Largest difference of means, in MCSEs", "Ratio of SDs"]
    about = "Effects, taus and correlations beside refits by PyMC and nutpie."
    return f"## The LKJ model\n\n{about}\n\n{markdown_table(header, rows)}"


def _side_by_side(figures: list[Figure]) -> str:
    order = ["mean", "sd", "lower", "median", "upper", "residual_deviance", "pd", "dic", "value"]
    figures = sorted(figures, key=lambda item: (item.quantity, item.label, order.index(item.statistic)))
    rows = []
    for (quantity, label), group in groupby(figures, lambda item: (item.quantity, item.label)):
        own = list(group)
        cells = zip(*((item.statistic, f"{item.expected:g}", f"{item.found:.3f}") for item in own), strict=True)
        rows.append([f"{quantity} {label}".replace("_", " ").strip(), *(", ".join(cell) for cell in cells)])
    return markdown_table(["Quantity", "Statistics", "Published", "polyarm"], rows)


def _cases() -> str:
    rows, details = [], []
    for name, case in load_cases().items():
        figures = check_case(case)
        origins = ", ".join(sorted({item.origin for item in figures}))
        rows.append([name, origins, len(figures), sum(item.agrees for item in figures)])
        if printed := [item for item in figures if item.origin == "publication"]:
            sources = {
                source["source"].split(";")[0] for source in case["expected"] if source["origin"] == "publication"
            }
            summary = f"<details><summary>{name}: {'; '.join(sorted(sources))}</summary>"
            details.append(f"{summary}\n\n{_side_by_side(printed)}\n\n</details>")
    left_out = "; ".join(f"`{name}` ({reason})" for name, reason in UNSUPPORTED.items())
    return f"""## Reference cases

Each fit has 4 chains of {DRAWS:,} draws, or {SPLIT_DRAWS:,} for a node split and {PATIENT_DRAWS:,} with patient rows.
Not fitted: {left_out}.

{markdown_table(["Case", "Sources", "Figures", "Agree"], rows)}

### Each published figure

""" + "\n\n".join(details)


def _coverage() -> str:
    verdicts = Counter(
        judgement["verdict"]
        for record in _kept(coverage.RESULTS)
        if not record["options"]
        for judgement in record["judgements"]
    )
    return f"""## Bias and coverage

From `python -m validation.coverage`. The verdicts on the default analysis:

{markdown_table(["Verdict", "Quantities"], verdicts.most_common())}

Every quantity. A row that names an option is not the default, and shows what the default mends.

{coverage.table()}"""


def _conditional() -> str:
    return f"""## The prior on study baselines

From `python -m validation.conditional`, with {coverage.SIMULATIONS} meta-analyses a setting. Figures are in posterior
SDs, and the target for the mean distance is {conditional.MOST_DISTANCE}.

{conditional.table(_kept(conditional.RESULTS))}"""


def _reconstruction() -> str:
    return f"""## Reconstructed patients

From `python -m validation.reconstruction`. Errors of the log hazard ratio are in standard errors.

{reconstruction.table(_kept(reconstruction.RESULTS))}"""


def _integration() -> str:
    return f"""## Averaging over aggregate arms

From `python -m validation.integration`. Figures are in posterior SDs, and the limit is {integration.MOST_MOVE}.

{integration.table(_kept(integration.RESULTS))}"""


def _error_rates() -> str:
    heading = "## The audit's error rates"
    if not false_alarms.RESULTS.exists():
        return f"{heading}\n\nNo full run of `python -m validation.false_alarms` is kept."
    tables = false_alarms.tables(_kept(false_alarms.RESULTS))
    return f"{heading}\n\nFrom `python -m validation.false_alarms`.\n\n{tables}"


def _shortcuts() -> str:
    table = shortcuts.table(_kept(shortcuts.RESULTS))
    return f"## The audit's shortcuts\n\nFrom `python -m validation.shortcuts`.\n\n{table}"


def _calibration() -> str:
    results = _kept(calibration.RESULTS)
    rows = [
        [
            item["scenario"],
            f"{item['simulations']:,}",
            f"{item['coverage']:.1%}",
            f"{item['p_value']:.2g}",
            item["unreliable"],
        ]
        for item in results
    ]
    return f"""## Calibration

From `python -m validation.calibration`. A p below {calibration.LEVEL / len(results):.1g} fails. The last row is a
control, which must fail.

{markdown_table(["Scenario", "Simulations", "90% intervals that cover", "p", "Unreliable fits"], rows)}"""


def _awkward() -> str:
    result = _kept(awkward.RESULTS)
    outcomes = {
        "converged": "met ESS 1,000 and R-hat 1.01",
        "flagged": "fell short, and said so",
        "unreliable": "said not to use the results",
        "fault": "crashed, gave NaN or fell short silently",
    }
    rows = [
        ["all", result["networks"]],
        *([words, result.get(status, 0)] for status, words in outcomes.items()),
        ["had an unbounded effect", result["with_unbounded_effects"]],
        ["reported divergences", result["with_divergences"]],
    ]
    return f"""## Awkward networks

From `python -m validation.awkward`. Shapes: {", ".join(awkward.SHAPES)}. Data: {", ".join(awkward.DATA)}.

{markdown_table(["Fits", "Networks"], rows)}"""


def _page(name: str, title: str, sections: Sequence[str]) -> str:
    about = f"`python -m validation.page {name}` writes this page. [Validation](../validation.md) explains the tables."
    return "\n\n".join([f"# {title}", about, *sections]) + "\n"


def kept_page() -> str:
    of_models = [_coverage(), _conditional(), _integration(), _calibration(), _awkward()]
    of_curves = [survival_page.beside_r(), _reconstruction()]
    of_audits = [_error_rates(), _shortcuts(), survival_page.error_rates()]
    return _page("kept", "Results of the simulations and checks", [*of_models, *of_curves, *of_audits])


def cases_page() -> str:
    sections = [_myeloma(), _multiarm(), survival_page.beside_multinma(), _cases()]
    return _page("cases", "Results beside published analyses", sections)


PAGES = {"kept": (FOLDER / "validation.md", kept_page), "cases": (FOLDER / "validation_cases.md", cases_page)}


def main(command: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", metavar="PAGE", help=f"Of {', '.join(PAGES)}.")
    names = parser.parse_args(command).pages or list(PAGES)
    if unknown := [name for name in names if name not in PAGES]:
        parser.error(f"There is no page {unknown[0]!r}. The pages are {', '.join(PAGES)}.")
    for name in names:
        path, page = PAGES[name]
        path.write_text(page(), "utf-8")


if __name__ == "__main__":
    main()
