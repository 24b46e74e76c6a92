"""The sections of `docs/results/` on survival curves."""

import json
from collections import Counter

from validation import survival_audit, survival_peers
from validation.agreement import SURVIVAL_DRAWS, Figure, check_case
from validation.cases import load_cases
from validation.coverage import markdown_head, markdown_line
from validation.survival_cases import as_its_source, has_curves


def _misses(figures: list[Figure]) -> str:
    counts = Counter(figure.quantity for figure in figures if not figure.agrees)
    return ", ".join(f"{count} of `{quantity}`" for quantity, count in counts.items()) or "none"


def _reference_cases() -> str:
    counts = [markdown_head("Case", "Figures", "Misses, as stated", "Misses, as multinma fits it")]
    sds = [markdown_head("Mean `spline_sd` in `ndmm_unadjusted`", "multinma", "As stated", "As multinma fits it")]
    for name, case in load_cases().items():
        if not has_curves(case):
            continue
        stated = check_case(case)
        with as_its_source(case):
            imitated = check_case(case)
        counts.append(markdown_line([name, len(stated), _misses(stated), _misses(imitated)]))
        for own, other in zip(stated, imitated, strict=True):
            if (name, own.quantity, own.statistic) == ("ndmm_unadjusted", "spline_sd", "mean"):
                sds.append(markdown_line([own.label, *(f"{sd:.2f}" for sd in (own.expected, own.found, other.found))]))
    return "\n".join([*counts, "", *sds])


def beside_multinma() -> str:
    return f"""## Survival curves beside multinma

Each fit has 4 × {SURVIVAL_DRAWS:,} draws.

{_reference_cases()}"""


def beside_r() -> str:
    return f"""## Survival curves beside R

From `python -m validation.survival_peers`. Figures are the largest distances from R's estimates, in its standard
errors, and the target is {survival_peers.MOST_DISTANCE}. The other medians are those of study baselines and shapes.

{survival_peers.summary_table()}"""


def error_rates() -> str:
    return f"""## The survival audit's error rates

From `python -m validation.survival_audit`. The three columns after the count are networks with a finding on `hazards`.
B is the treatment whose curve crosses. Claims are counted in the refitted networks, and judged against that threat.

{survival_audit.table(json.loads(survival_audit.RESULTS.read_text("utf-8")))}"""
