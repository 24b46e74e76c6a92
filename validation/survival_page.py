"""The validation page's section on survival curves."""

from collections import Counter

from validation import survival_peers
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


def section() -> str:
    method = " ".join(str(survival_peers.__doc__).split("\n\n")[2].split())
    return f"""## Survival curves

The figures of the four `ndmm` cases do not come from quite the model that they state. multinma 0.8.0 numbers the
baseline hazards with the studies sorted, but lists their random walks' means and step weights in the order of the
data. So Attal and McCarthy have each other's priors, as do Jackson and Morgan. Its adjusted fits also average over only
64 Sobol points, and over 32 in half of the chains. polyarm fits the stated model, as do the Stan and PyMC programs in
`benchmarks/patients`. For this table and the tests alone, it is also fitted with multinma's priors and points. Each fit
has 4 × {SURVIVAL_DRAWS:,} draws.

{_reference_cases()}

`python -m validation.survival_peers` sets each family beside R's flexsurv and survival. {method}

{survival_peers.summary_table()}

The target is {survival_peers.MOST_DISTANCE}. The other medians are of baselines and shapes. That of a time-ratio
family's sigma lies above its most likely value, as a residual SD's does. An M-spline is not Cox's model, and differs
from it most in `veteran`, whose curves cross."""
