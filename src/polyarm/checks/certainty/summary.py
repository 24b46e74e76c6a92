"""The figures of a summary of findings, and how it and the judgements behind it are shown."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from polyarm.checks.certainty.domains import RULES
from polyarm.checks.claims import Claim
from polyarm.data.overrides import DOMAINS
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import Column, Estimate, Label, Prose, labels
from polyarm.rendering.sections import Section
from polyarm.results.description import STAR_NOTE, describe_at, describe_baseline
from polyarm.results.fitted import Fitted
from polyarm.results.wording import MOST_ROWS, Row, capitalised, effect_form, pair, rows_of

DRAFT = "DRAFT"
NOT_JUDGED = "not judged"
_ENDS = ("median", "lower", "upper")
_PARTS = ("comparator", "absolute", "difference")
ABSOLUTE_COLUMNS = ("baseline", "per", *(f"{part}_{end}" for part in _PARTS for end in _ENDS))
_DRAFTED = f"{DRAFT}: made by rule from the numbers, for the author to check and complete."


def _figures(parts: Sequence[Row], per: int) -> dict[str, float]:
    named = zip(_PARTS, parts, strict=True)
    return {f"{part}_{end}": per * getattr(row, end) for part, row in named for end in _ENDS}


def absolute_figures(fit: Fitted, claims: Sequence[Claim]) -> dict[Claim, dict[str | None, dict[str, Any]]]:
    """For each of a fit's claims and each outcome that it covers, which for ordered data is every cut-off.

    They are left out where the data do not bound them, or where a risk could pass 1.
    """
    if not fit.posterior.population:
        return {}
    index, scale = fit.network.treatments.index, fit.design.scale
    first, second = np.array([(index(claim.treatment), index(claim.rivals[0])) for claim in claims]).T
    contrasts = fit.estimates.rate_contrasts(first, second).query("measure == 'difference'")
    differences = {(row.treatment, row.versus, row.outcome): row for row in rows_of(contrasts)}
    rates = {(row.treatment, row.outcome): row for row in rows_of(fit.absolute())}
    stated = {"baseline": describe_baseline(fit), "per": 1000 if scale.gives_risks else 1}
    found: dict[Claim, dict[str | None, dict[str, Any]]] = {claim: {} for claim in claims}
    for claim in claims:
        for outcome in [claim.outcome] if fit.design.likelihood.effect_per_category else fit.posterior.rate_outcomes:
            difference = differences[claim.treatment, claim.versus, outcome]
            parts = [rates[claim.versus, outcome], rates[claim.treatment, outcome], difference]
            is_possible = not (scale.gives_risks and max(parts[0].upper, parts[1].upper) > 1)
            own = _figures(parts, 1000 if scale.gives_risks else 1) if difference.bounded and is_possible else {}
            found[claim][outcome or claim.outcome] = stated | own
    return found


def _absolute_columns(fit: Fitted, table: pd.DataFrame) -> list[Column]:
    if table["difference_median"].isna().all():
        return []
    scale = fit.design.scale
    titles = dict(zip(_PARTS, ("with comparator", "with treatment", "difference"), strict=True))
    if not scale.gives_risks:
        return [Estimate(f"{part}_", title, starred="corrected") for part, title in titles.items()]
    rarest = table[["comparator_median", "absolute_median"]].min().min()
    decimals = min(max(1 - math.floor(math.log10(max(rarest, 1e-9))), 0), 3)
    return [
        Estimate(f"{part}_", f"{title}, per 1,000", starred="corrected", decimals=decimals)
        for part, title in titles.items()
    ]


def _evidence(row: Row) -> str:
    if not row.studies:
        return "none"
    return f"{row.studies}" if math.isnan(row.patients) else f"{row.studies} ({row.patients:,.0f})"


def _certainty(row: Row) -> str:
    if row.certainty is None:
        return "not rated"
    return f"{row.certainty} (author's)" if row.by == "author" else str(row.certainty)


def show_summary(audit: Audited) -> Iterator[Section]:
    fit, table, scale = audit.fit, audit.tables["summary_of_findings"], audit.fit.design.scale
    rows = rows_of(table)
    table = table.assign(evidence=list(map(_evidence, rows)), certainty=list(map(_certainty, rows)))
    columns = [*labels("outcome", "treatment", "versus"), Label("evidence", "direct studies (patients)")]
    columns += [Estimate(header=scale.label, form=effect_form(scale), starred="corrected")]
    columns += [*_absolute_columns(fit, table), Label("certainty")]
    above = [_DRAFTED, f"The least {scale.label} that matters is taken as {fit.model.important:g}.{describe_at(fit)}"]
    below = list(table["baseline"].dropna().unique()) or [fit.posterior.no_baseline]
    if table["baseline"].notna().any():
        if not scale.gives_risks:
            below[0] = f"The absolute figures are {scale.natural}s. {below[0]}"
        if table["difference_median"].isna().any():
            below.append("An absolute figure is left out where the data set no limit to it, or a risk could pass 100%.")
    if table["corrected"].any():
        below.append(STAR_NOTE)
    below.append(
        "Certainty is high, moderate, low or very low. It starts high, as for randomised trials, and falls one level "
        'for each domain with some concerns and two for major ones. "At most" means that a domain is still to be '
        "judged."
    )
    yield Section(f"Summary of findings ({DRAFT})", above, table, columns, below, most=MOST_ROWS)
    if fit.design.gap_count:  # the cut-offs share one effect
        rows = rows_of(table.assign(outcome=None))
    reasons = table.assign(comparison=list(map(pair, rows))).drop_duplicates("comparison")
    columns = [*labels("comparison", "certainty"), Prose("reason", "why")]
    yield Section(f"Reasons for each certainty ({DRAFT})", (), reasons, columns, most=MOST_ROWS)


def show_certainty(audit: Audited) -> Iterator[Section]:
    table = audit.tables["certainty"]
    marks = np.where(table["by"] == "author", " (author's)", "")
    table = table.assign(domain=table["domain"].map(DOMAINS), judgement=table["judgement"] + marks)
    table = table.assign(comparison=list(map(pair, rows_of(table))))
    columns = [*labels("comparison", "domain", "judgement"), Prose("reason")]
    above = [f"{_DRAFTED} The domains are those of CINeMA (Nikolakopoulou et al. 2020)."]
    rules = [f"{capitalised(DOMAINS[domain])}: {rule}" for domain, rule in RULES.items()]
    yield Section(f"Certainty by domain ({DRAFT})", above, table, columns, rules, most=len(DOMAINS) * MOST_ROWS)
