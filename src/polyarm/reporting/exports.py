"""`export` and `export_draws`: every table of a fit or an audit, and joint draws for an economic model."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from polyarm.analysis import Analysis
from polyarm.arrays import Floats
from polyarm.display import harmless
from polyarm.errors import InputError
from polyarm.files import DRAWS, WORKBOOK, PathLike, check_output, expanded
from polyarm.findings import Finding
from polyarm.folders import write_folder
from polyarm.options import whole
from polyarm.reporting.origins import origins
from polyarm.reporting.spreadsheets import as_csv, write_csv, write_workbook
from polyarm.results import description, summary
from polyarm.results.fitted import Fitted
from polyarm.results.named_draws import absolute_name, named_draws
from polyarm.results.pairwise import UNBOUNDED
from polyarm.version import __version__

if TYPE_CHECKING:
    from polyarm.checks.auditing import Audit

_EFFECT_TABLES = ("relative_effects", "league", "predictions", "study_effects")
_FIT_TABLES = (
    *("about", "findings", "priors", *_EFFECT_TABLES, "category_effects", "heterogeneity", "i_squared", "coefficients"),
    *("cutpoints", "residual_sds", "node_split", "absolute", "absolute_effects", "residual_deviance", "ranks"),
    *("ranks_bounded", "league_table", "model_fit", "arms"),
)


def table_files(*, audited: bool) -> list[str]:
    """The files that a folder of tables may get, for a check before there is a fit."""
    if not audited:
        return [f"{name}.csv" for name in _FIT_TABLES]
    from polyarm.checks.auditing import TABLES

    return [f"{name}.csv" for name in (*_FIT_TABLES, *TABLES)]


def is_workbook(path: PathLike) -> bool:
    """Whether tables go to a workbook, or else to a folder."""
    target = expanded(path)
    if target.suffix.lower() in WORKBOOK.endings:
        return True
    if target.suffix and not target.is_dir():
        raise InputError(
            f"Cannot export to {target}. Name a workbook (.xlsx) or a folder, which gets a CSV file for each table."
        )
    return False


def _fit_of(result: "Fitted | Audit") -> Fitted:
    fit = getattr(result, "fit", result)
    if not isinstance(fit, Fitted):
        raise TypeError(f"Only a Fit or an Audit can be exported, not a {type(result).__name__}.")
    return fit


def _about(result: "Fitted | Audit") -> pd.DataFrame:
    fit = _fit_of(result)
    population = fit.posterior.population if fit.is_consistent else None
    lines = [
        ("verdict", "" if isinstance(result, Fitted) else result.verdict),
        *(("serious", finding.message) for finding in result.findings if finding.severity == "serious"),
        ("source", harmless(fit.network.source)),
        ("data", description.describe_data(fit)),
        ("model", description.describe_model(fit)),
        ("sampling", description.describe_run(fit)),
        (
            "effects",
            f"The {fit.design.scale.link_label} against the comparator.{description.describe_at(fit)}",
        ),
        ("absolute", f"The {absolute_name(fit)}. Baseline: {population}." if population else ""),
        ("intervals", "lower and upper bound the central 95%."),
        ("bounded", "Where false, the data do not limit the quantity and its figures are the prior's."),
        ("polyarm", __version__),
        ("analysis", Analysis.of(fit.network, fit.model, fit.sampling).to_toml().strip()),
    ]
    return pd.DataFrame([line for line in lines if line[1]], columns=["item", "text"])


def _findings(findings: Iterable[Finding]) -> pd.DataFrame:
    rows = [(item.severity, item.check, item.subjects, item.message) for item in findings]
    return pd.DataFrame(rows, columns=["severity", "check", "subjects", "message"])


def _with_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """As people read them, and blank where the data do not bound the effect."""
    logs = table[["median", "lower", "upper"]].where(table["bounded"], axis=0).clip(upper=700)
    return table.join(logs.transform(np.exp).add_prefix("ratio_"))


def all_tables(result: "Fitted | Audit", *, league: bool = False) -> dict[str, pd.DataFrame]:
    """Those that are not empty, under the names of their JSON keys, after `about` and `findings`."""
    fit = _fit_of(result)
    found = summary.tables(fit, league=league)
    for name in _EFFECT_TABLES if fit.design.scale.is_ratio else ():
        found[name] = found[name] if found[name].empty else _with_ratios(found[name])
    ranks = {name: found.pop(name) for name in ("ranks_bounded", "ranks")}  # the first of them leads
    found |= ranks if fit.is_consistent and fit.unbounded else {"ranks": ranks["ranks"]}
    if fit.is_consistent:
        found["league_table"] = fit.league().reset_index(allow_duplicates=True)
    found |= {"model_fit": pd.DataFrame([fit.dic()]), "arms": fit.network.to_frame()}
    found |= {} if isinstance(result, Fitted) else result.tables
    tables = {"findings": _findings(result.findings)} | {name: table for name, table in found.items() if len(table)}
    about = _about(result)
    about.loc[len(about)] = ["tables", ", ".join(tables)]
    return {"about": about} | tables


def export(result: "Fitted | Audit", path: PathLike, *, league: bool = False, inputs: Sequence[PathLike] = ()) -> None:
    """Write every table to one workbook, if `path` ends in .xlsx, or as CSV files to the folder `path`.

    Above 20 treatments the table of every pair, with its diagnostics, needs `league`. The analysis's own data and the
    files in `inputs` are never replaced; nor, in a folder, is any file but those that polyarm wrote there.
    """
    workbook, tables = is_workbook(path), all_tables(result, league=league)
    if workbook:
        write_workbook(check_output(path, *inputs, *origins(result), kind=WORKBOOK), tables)
    else:
        write_folder(path, {f"{name}.csv": as_csv(table) for name, table in tables.items()}, *inputs, *origins(result))


def _columns(fit: Fitted) -> Iterator[tuple[str, Floats]]:
    """An effect's name gives its scale; the spreads and coefficients have the names of their tables' rows."""
    prefixes = {"effect": fit.design.scale.link_label.replace(" ", "_"), "absolute": absolute_name(fit)}
    for name, quantity in named_draws(fit).items():
        for labels, draws, bounded in quantity.columns():
            inside = ", ".join(labels)
            header = inside if name == "spread" else prefixes.get(name, name) + (f"[{inside}]" if labels else "")
            yield header if bounded else f"{header} ({UNBOUNDED})", draws


def joint_draws(result: "Fitted | Audit", count: int | None = None) -> pd.DataFrame:
    """One row for each draw, or for `count` evenly spaced ones, so that a row keeps the effects' correlations.

    The columns are named like `log_odds_ratio[B vs A]`, `risk[B]` and `tau`. The name of one that the data do not
    bound ends in "(not bounded)": its draws are the prior's.
    """
    fit = _fit_of(result)
    chains, length = fit.values.shape[:2]
    try:
        count = chains * length if count is None else whole(1, chains * length)(count)
    except ValueError as error:
        raise InputError(f"--count: {error} For more, fit with more --draws.") from None
    chain, draw = np.divmod(np.arange(count) * chains * length // count, length)
    names, columns = zip(*((name, draws[chain, draw]) for name, draws in _columns(fit)), strict=True)
    return pd.DataFrame({"chain": chain, "draw": draw}).join(
        pd.DataFrame(np.column_stack(columns), columns=list(names))
    )


def export_draws(
    result: "Fitted | Audit", path: PathLike, *, count: int | None = None, inputs: Sequence[PathLike] = ()
) -> None:
    """Write `joint_draws` as a .csv file, or as a workbook (.xlsx) that also says what was fitted and found."""
    draws = joint_draws(result, count)
    target = check_output(path, *inputs, *origins(result), kind=DRAWS)
    if target.suffix.lower() in WORKBOOK.endings:
        write_workbook(target, {"draws": draws, "about": _about(result), "findings": _findings(result.findings)})
    else:
        write_csv(target, draws)
