"""A fit's standard results: as sections for people, and as one dictionary for programs."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from polyarm.analysis import Analysis
from polyarm.display import Section, figure, findings_section, interval, percent
from polyarm.findings import Finding, listed
from polyarm.results import description
from polyarm.results.named_draws import absolute_name
from polyarm.results.pairwise import UNBOUNDED, has_i_squared
from polyarm.results.posterior import UNRELATED
from polyarm.results.ranking import HOW_TO_RANK
from polyarm.results.records import plain
from polyarm.version import __version__

if TYPE_CHECKING:
    from polyarm.results.fitted import Fitted

Row: TypeAlias = Any  # a row of `DataFrame.itertuples`

_LEAGUE_TREATMENTS = 20  # beyond this the dictionary holds every pair only on request
_FEW_BASELINES = 10
_ESTIMATE = "median (95% interval)"
_FROM_PRIOR = f"{UNBOUNDED}: the data do not limit it on one side or both, so any figure would be the prior's."


def _diagnostics(row: Row, as_percent: bool) -> list[str]:
    contraction = "" if pd.isna(getattr(row, "contraction", None)) else f"{row.contraction:z.2f}"
    error = f"{figure(100 * row.mcse, 2)}%" if as_percent else figure(row.mcse, 2)
    return [error, f"{min(row.ess_bulk, row.ess_tail):.0f}", f"{row.rhat:.3f}", contraction]


def _shown(row: Row, ratio: bool = False) -> str:
    return interval(row.median, row.lower, row.upper, ratio=ratio)


def shown_risk(row: Row) -> str:
    decimals = 1 if abs(row.median) >= 0.01 else 3
    return f"{percent(row.median, decimals)} ({percent(row.lower, decimals)} to {percent(row.upper, decimals)})"


def estimate_section(
    title: str, above: Sequence[str], table: pd.DataFrame, names: Sequence[str], show: Callable[[Row], str] = _shown
) -> Section:
    """One line for each row of a table of estimates, which never shows an unbounded one as a number."""
    names = [name for name in names if name in table and table[name].notna().any()]
    rows = [
        [str(getattr(row, name)) for name in names]
        + (
            [show(row), *_diagnostics(row, show is shown_risk)]
            if getattr(row, "bounded", True)
            else [UNBOUNDED, "", "", "", ""]
        )
        for row in table.itertuples()
    ]
    below = [_FROM_PRIOR] if "bounded" in table and not table["bounded"].all() else []
    return Section(title, above, [*names, _ESTIMATE, "MCSE", "ESS", "R-hat", "contraction"], rows, below, len(names))


def effects_section(fit: "Fitted", title: str, table: pd.DataFrame, names: Sequence[str]) -> Section:
    scale = fit.design.scale
    above = f"{scale.label.capitalize()} of each treatment against its comparator." + description.describe_at(fit)
    above += f" MCSE is that of the mean {scale.link_label}." * scale.is_ratio
    if fit.network.likelihood == "multinomial" and fit.is_consistent:
        above += f" Each is for a cumulative outcome, at this baseline: {description.describe_effect_baseline(fit)}."
    return estimate_section(title, [above], table, names, lambda row: _shown(row, scale.is_ratio))


def rank_section(title: str, table: pd.DataFrame, above: Sequence[str] = ()) -> Section:
    if table.empty:
        return Section(title, ["None: a ranking needs two treatments, in a model that assumes consistency."])
    named = table["outcome"].notna().any()
    rows = [
        [*[str(row.outcome)] * int(named), f"{row.treatment}{'' if row.bounded else f' ({UNBOUNDED})'}"]
        + [percent(share) for share in (row.p_best, row.p_best_mcse, row.sucra)]
        + [f"{row.mean_rank:.1f}"]
        for row in list[Row](table.itertuples())
    ]
    header = [*["outcome"] * int(named), "treatment", "P(best)", "MCSE", "SUCRA", "mean rank"]
    return Section(title, above, header, rows, labels=1 + int(named))


def _rank_sections(fit: "Fitted") -> list[Section]:
    if not fit.network.better:
        return [Section("Ranks", [HOW_TO_RANK])]
    if not fit.unbounded:
        return [rank_section("Ranks", fit.ranks())]
    bounded = fit.ranks(bounded=True)
    if bounded.empty:
        return [Section("Ranks", ["None: the data do not bound the contrasts that a ranking would rest on."])]
    return [
        rank_section("Ranks of the treatments that the data bound", bounded, [f"Without {listed(fit.unbounded)}."]),
        rank_section("Ranks of all treatments", fit.ranks(), ["These depend on the prior; use the table above."]),
    ]


def shows_risks(fit: "Fitted") -> bool:
    return fit.design.scale.measure in ("or", "rr", "probit") or fit.design.scale.link == "cloglog"


def _spread_of_baselines(fit: "Fitted", table: pd.DataFrame) -> list[str]:
    """How far the studies' baselines differ, and how much of that the intervals can carry."""
    population = fit.posterior.population
    if population is None or not population.is_averaged or not population.bounded:
        return []
    count = len(set(fit.network.study[population.arms]))
    if count == 1:
        return ["The figures are for that study's patients. Another population needs its own --absolute-rate."]
    show = percent if shows_risks(fit) else figure
    ranges = [
        f"{show(row.lowest_study)} to {show(row.highest_study)}" + (f" on {row.outcome}" if row.outcome else "")
        for row in list[Row](table[table["treatment"] == population.name].itertuples())
    ]
    spread = f"Over these studies {population.name} ranges from {listed(ranges)}."
    if count < _FEW_BASELINES:
        return [f"{spread} With so few, the intervals are for a mix of their patients; others may lie outside."]
    return [f"{spread} The intervals are for the average, and allow for that spread."]


def absolute_section(fit: "Fitted") -> Section:
    title = f"Absolute {absolute_name(fit)}s"
    if fit.posterior.no_baseline:
        return Section(title, [fit.posterior.no_baseline])
    table = _by_outcome(fit.absolute())
    above = [description.describe_baseline(fit), *_spread_of_baselines(fit, table)]
    return estimate_section(title, above, table, ["outcome", "treatment"], shown_risk if shows_risks(fit) else _shown)


def absolute_effects_section(fit: "Fitted") -> Section:
    def show(row: Row) -> str:
        if row.measure != "nnt":
            return shown_risk(row) if row.measure == "difference" and shows_risks(fit) else _shown(row)
        through = " to ∞ to " if row.lower * row.upper < 0 else " to "
        return f"{figure(row.median)} ({figure(row.lower)}{through}{figure(row.upper)})"

    if fit.posterior.no_baseline:
        return Section("Absolute effects", [fit.posterior.no_baseline])
    table = _by_outcome(fit.absolute_effects())
    names = [name for name in ("outcome", "treatment", "versus", "measure") if table[name].notna().any()]
    rows = [
        [*(str(getattr(row, name)) for name in names), show(row) if row.bounded else UNBOUNDED]
        for row in table.itertuples()
    ]
    below = ["nnt: patients to treat for one more event, or if negative for one fewer."] * (
        "nnt" in set(table["measure"])
    )
    return Section(
        "Absolute effects", [description.describe_baseline(fit)], [*names, _ESTIMATE], rows, below, len(names)
    )


def league_sections(fit: "Fitted") -> list[Section]:
    if not fit.is_consistent:
        return [Section("League table", [UNRELATED])]
    found = []
    for outcome in fit.posterior.effect_outcomes:
        table = fit.league(outcome)
        rows = [[str(name), *cells] for name, cells in zip(table.index, table.to_numpy().tolist(), strict=True)]
        above = [f"{str(table.index.name).capitalize()}, as {_ESTIMATE}.{description.describe_at(fit)}"]
        found.append(Section("League table" + (f": {outcome}" if outcome else ""), above, ["", *table.columns], rows))
    return found


def _by_outcome(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("outcome", kind="stable", key=lambda outcomes: outcomes.fillna("").str.len())


def model_sections(fit: "Fitted") -> list[Section]:
    columns = [fit.network.describe_columns()] if fit.network.columns else []
    lines = [description.describe_data(fit), *columns, description.describe_model(fit), description.describe_run(fit)]
    priors = [
        [use.name, use.prior.text(), use.sits_on, "default" if use.default else "set by you"]
        for use in fit.design.priors
    ]
    title = f"Analysis of {fit.network.source}" if fit.network.source else "Analysis"
    return [Section(title, lines), Section("Priors", (), ["of", "prior", "sits on", ""], priors, labels=4)]


def result_sections(fit: "Fitted") -> list[Section]:
    names, design = ["outcome", "treatment", "versus", "category"], fit.design
    found = [effects_section(fit, "Relative effects", _by_outcome(fit.relative_effects()), names)]
    if fit.model.split:
        split = fit.node_split()
        tails = listed([f"{p:.3f}" for p in split["p_value"][: design.effect_width]])
        found.append(effects_section(fit, f"Direct and indirect evidence (p = {tails})", split, ["part", *names]))
    if design.problem.hyperpriors:
        table = pd.concat([fit.heterogeneity(), *([fit.i_squared()] if has_i_squared(fit.estimates) else [])])
        found.append(
            estimate_section("Heterogeneity", [f"SDs are of the {design.scale.link_label}."], table, ["parameter"])
        )
    if design.problem.taus and fit.is_consistent:
        found.append(effects_section(fit, "The effect in a new study", _by_outcome(fit.predictions()), names))
    if set(design.terms.reported) - {"difference"}:
        above = [f"As {design.scale.link_label}s; a slope is for one unit of its covariate."]
        found.append(estimate_section("Coefficients", above, fit.coefficients(), ["parameter", "category"]))
    if design.gap_count:
        found.append(estimate_section("Cut-points", ["Above the loosest outcome's."], fit.cutpoints(), ["outcome"]))
    if fit.is_consistent:
        found += [absolute_section(fit)] if fit.posterior.nearest_population else []
        found += _rank_sections(fit)
    totals = fit.dic()
    sentence = "Residual deviance {residual_deviance:.1f} on {data_points} data points; pD {pd:.1f}; DIC {dic:.1f}."
    return [*found, Section("Model fit", [sentence.format(**totals)])]


def sections(fit: "Fitted", findings: Iterable[Finding]) -> list[Section]:
    """Serious findings come before the numbers that they are about."""
    serious, others = (
        [item for item in findings if (item.severity == "serious") == wanted] for wanted in (True, False)
    )
    first = [findings_section(serious, "Read this first")] if serious else []
    return [
        *model_sections(fit),
        *first,
        *result_sections(fit),
        findings_section(others, "Other findings" if serious else "Findings"),
    ]


def tables(fit: "Fitted", *, league: bool = False) -> dict[str, pd.DataFrame]:
    """Every standard table by its name; empty where the model has no such thing."""
    ranked = fit.is_consistent and bool(fit.network.better)
    based = fit.posterior.population is not None
    wanted: dict[str, tuple[Any, Callable[[], pd.DataFrame]]] = {
        "priors": (True, fit.priors),
        "relative_effects": (True, fit.relative_effects),
        "category_effects": (True, fit.category_effects),
        "league": (league or len(fit.network.treatments) <= _LEAGUE_TREATMENTS, fit.contrasts),
        "heterogeneity": (True, fit.heterogeneity),
        "i_squared": (True, fit.i_squared),
        "predictions": (True, fit.predictions),
        "coefficients": (True, fit.coefficients),
        "cutpoints": (fit.design.gap_count, fit.cutpoints),
        "residual_sds": (True, fit.residual_sds),
        "node_split": (True, fit.node_split),
        "study_effects": (len(fit.network.treatments) == 2, fit.study_effects),
        "absolute": (based, fit.absolute),
        "absolute_effects": (based, fit.absolute_effects),
        "ranks": (ranked, fit.ranks),
        "residual_deviance": (True, fit.residual_deviance),
    }
    found = {name: make() if applies else pd.DataFrame() for name, (applies, make) in wanted.items()}
    return found | {"ranks_bounded": fit.ranks(bounded=True) if ranked and fit.unbounded else found["ranks"]}


def as_dict(fit: "Fitted", findings: Iterable[Finding] | None = None, *, league: bool = False) -> dict[str, Any]:
    network, scale, regression = fit.network, fit.design.scale, fit.design.regression
    population = fit.posterior.population
    unranked = [] if network.better else [Finding("ranking", "note", (), HOW_TO_RANK)]
    head = {
        "polyarm": __version__,
        "analysis": Analysis.of(network, fit.model, fit.sampling).to_dict(),
        "likelihood": network.likelihood,
        "link": scale.link,
        "measure": scale.link_label,
        "reference": network.reference,
        "better": network.better,
        "studies": network.studies,
        "treatments": network.treatments,
        "columns": network.columns,
        "centre": regression.centre if regression else None,
        "at": regression.settle(dict(fit.model.at)) if regression else None,
        "absolute_baseline": str(population) if population else None,
        "sampling": fit.run,
        "model_fit": fit.dic(),
    }
    found = [*(fit.findings if findings is None else findings), *unranked]
    result: dict[str, Any] = plain({**head, **tables(fit, league=league), "findings": found})
    return result
