"""Write `docs/validation.md`, with polyarm's figure beside each published one: `python -m validation.page`.

The sections on coverage, the baseline prior, averaging, calibration and awkward networks come from the results that
their own commands keep.
"""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from validation import (
    awkward,
    calibration,
    conditional,
    coverage,
    integration,
    published,
    reconstruction,
    survival_page,
)
from validation.agreement import DRAWS, PATIENT_DRAWS, SPLIT_DRAWS, Figure, check_case
from validation.cases import UNSUPPORTED, load_cases

PAGE = Path(__file__).resolve().parents[1] / "docs" / "validation.md"
SHORTFALLS = """These quantities fail, so the command's exit status is 1.

- **A population's risk from five unlike trials.** A bootstrap cannot reach beyond the baselines that were seen. A t
  interval over the trials misses 93% too, by less. The output says that with so few studies the interval is for a mix
  of their own patients, whose risk it does cover.
- **The posterior mean of the smaller LKJ tau.** Its posterior is skewed. The median, which polyarm prints, passes.
- **An adjusted effect from crude odds ratios.** A study of contrasts is taken as conditional, and a crude odds ratio is
  marginal, so its effect is understated. A finding says so; give such a study's arms.

Most of what passes only within error comes from rare events under random effects, where the conditional likelihood is
as biased, or from small arms of a very skewed outcome."""


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return "\n".join([coverage.markdown_head(*header), *map(coverage.markdown_line, rows)])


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
    return f"""## Myeloma

Complete response, in percent, beside Figure 2 of van Beurden-Tan, Sonneveld and Uyl-de Groot (BMC Cancer 2022;22:591),
from the bundled analysis file with 4 × 25,000 draws. The mean absolute error is
{rates.mean():.2f} points on the rates and {bounds.mean():.2f} on their bounds, and the
largest on SUCRA is {(table["sucra"] - table["sucra_percent"]).abs().max():.2f}. P(best) is
{table["p_best"]["PomBorDex"]:.1f}% for PomBorDex and {table["p_best"]["CarLenDex"]:.1f}% for CarLenDex.

{_table(["Treatment", "Published rate", "polyarm", "Published SUCRA", "polyarm"], rows)}

The largest difference, in points, from refits by PyMC and nutpie, over 16 treatments and both outcomes:

{_table(["Prior SD", "Correction", "Rate", "P(best)", "SUCRA"], refits)}"""


def _multiarm() -> str:
    rows = []
    for data, eta in (("multiarm_binary", 1), ("multiarm_binary", 4), ("multiarm_continuous", 1)):
        table = published.multiarm_beside_refit(data, eta)
        ratios = f"{table['sd_ratio'].min():.3f} to {table['sd_ratio'].max():.3f}"
        rows.append([data, eta, len(table), f"{table['z'].abs().max():.1f}", ratios])
    header = ["Data", "eta", "Quantities", "Largest difference of means, in MCSEs", "Ratio of SDs"]
    about = "Effects, taus and correlations beside refits by PyMC and nutpie."
    return f"## The LKJ model\n\n{about}\n\n{_table(header, rows)}"


def _side_by_side(figures: list[Figure]) -> str:
    order = ["mean", "sd", "lower", "median", "upper", "residual_deviance", "pd", "dic", "value"]
    figures = sorted(figures, key=lambda item: (item.quantity, item.label, order.index(item.statistic)))
    rows = []
    for (quantity, label), group in groupby(figures, lambda item: (item.quantity, item.label)):
        own = list(group)
        cells = zip(*((item.statistic, f"{item.expected:g}", f"{item.found:.3f}") for item in own), strict=True)
        rows.append([f"{quantity} {label}".replace("_", " ").strip(), *(", ".join(cell) for cell in cells)])
    return _table(["Quantity", "Statistics", "Published", "polyarm"], rows)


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

Figures from publications, as transcribed in multinma's tests, and from the output of multinma 0.8.0 and gemtc 0.8-4,
beside 4 × {DRAWS:,} draws ({SPLIT_DRAWS:,} for a node split, {PATIENT_DRAWS:,} with patient rows)
under the same priors, with arms' SDs
known and baselines independent, as in those programs.
Where a source has a tolerance, a table agrees if each difference is
under it or the mean difference is under that share of the mean size. Otherwise each figure must agree within its
rounding plus four combined Monte Carlo errors. Rows that the cases mark as doubtful are skipped.

Two figures of `atrial_fibrillation_class_interactions` lie at the edge of their rule, so a run can fall on either side.
The published upper bound of the anti-platelet slope is 0.93, with a tolerance of 0.05; 400,000 draws give 0.876, a
miss, and multinma gives 0.87. multinma's mean tau is 0.16; 200,000 draws give 0.181, and JAGS gives 0.180.

The psoriasis cases depart from multinma in two ways. The two-parameter binomial counts an arm's rarer outcome, and the
baseline prior sits at the reference arm's mean covariates. The `ndmm` cases' misses are explained
[above](#survival-curves).

Not fitted: {left_out}.

{_table(["Case", "Sources", "Figures", "Agree"], rows)}

### Each published figure

""" + "\n\n".join(details)


def _coverage() -> str:
    verdicts = Counter(
        judgement["verdict"]
        for record in json.loads(coverage.RESULTS.read_text("utf-8"))
        if not record["options"]
        for judgement in record["judgements"]
    )
    method = " ".join(str(coverage.__doc__).split("\n\n")[1].split())
    return f"""## Bias and coverage

`python -m validation.coverage` tries the default analysis against fixed truths. {method}

{_table(["Verdict", "Quantities"], verdicts.most_common())}

{SHORTFALLS}

A row that names an option is not the default, and is there to show what the default mends.

{coverage.table()}"""


def _conditional() -> str:
    return f"""## The baseline prior

`python -m validation.conditional` sets the posterior mean of a common log odds ratio beside that under the exact
conditional likelihood, which has no baselines, in {coverage.SIMULATIONS} simulated meta-analyses a setting.
Figures are in posterior SDs, and the target for the mean distance is {conditional.MOST_DISTANCE}.

{conditional.table(json.loads(conditional.RESULTS.read_text("utf-8")))}"""


def _reconstruction() -> str:
    method = " ".join(str(reconstruction.__doc__).split("\n\n")[1].split())
    return f"""## Reconstructed patients

`python -m validation.reconstruction` digitises the curves of known patients and rebuilds them. {method}

{reconstruction.table(json.loads(reconstruction.RESULTS.read_text("utf-8")))}"""


def _integration() -> str:
    method = " ".join(str(integration.__doc__).split("\n\n")[1].split())
    return f"""## Averaging over aggregate arms

`python -m validation.integration` checks the error of averaging over covariates. {method} The limit is
{integration.MOST_MOVE}.

{integration.table(json.loads(integration.RESULTS.read_text("utf-8")))}"""


def _calibration() -> str:
    results = json.loads(calibration.RESULTS.read_text("utf-8"))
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

`python -m validation.calibration` draws parameters from the prior and data from them, with a simulator that shares no
code with the models, and ranks each true value among 99 thinned posterior draws. The ranks of two effects, an arm's
predictor, tau and any special parameter are tested for their mean, their spread and uniformity. The p-value is the
scenario's smallest, times its number of tests; one below {calibration.LEVEL / len(results):.1g} fails. The last row
must fail. Fits are short (2 × 750 draws), and those that called themselves unreliable are counted in. Survival
scenarios hold their knots and reference times fixed, since a prior that depends on the data cannot be drawn from.
One leaves them to polyarm, and judges the effects and tau.

{_table(["Scenario", "Simulations", "90% intervals that cover", "p", "Unreliable fits"], rows)}"""


def _awkward() -> str:
    result = json.loads(awkward.RESULTS.read_text("utf-8"))
    outcomes = {
        "converged": "met ESS 1,000 and R-hat 1.01",
        "flagged": "fell short, and said so",
        "unreliable": "said not to use the results",
        "fault": "crashed, gave NaN or fell short silently",
    }
    return f"""## Awkward networks

`python -m validation.awkward` fits {result["networks"]:,} random networks under the defaults, over all the likelihoods
for arms. Their shapes: {", ".join(awkward.SHAPES)}. Their data: {", ".join(awkward.DATA)}. Of these fits,
{result["with_unbounded_effects"]} had an unbounded effect and {result["with_divergences"]} reported divergences.

{_table(["The fit", "Networks"], [[words, result.get(status, 0)] for status, words in outcomes.items()])}"""


def main() -> None:
    head = (
        "# Validation\n\n`python -m validation.page` writes this page. The tests repeat its comparisons, and check "
        "small models against quadrature and closed forms.\n`python -m validation.independent` sets the extensions "
        "beside PyMC, and [the page on claims](claims.md#how-far-to-trust-it) has the audit's error rates, as do "
        "those on auditing [an adjustment](adjustment_audit.md) and [survival](survival_audit.md). "
        "[Contributing](../CONTRIBUTING.md) lists the checks of installing, of old versions and of calling from R."
    )
    kept = [_coverage(), _conditional(), _integration()]
    of_curves = [survival_page.section(), _reconstruction()]
    sections = [*kept, _myeloma(), _multiarm(), *of_curves, _calibration(), _awkward(), _cases()]
    PAGE.write_text("\n\n".join([head, *sections]) + "\n", "utf-8")


if __name__ == "__main__":
    main()
