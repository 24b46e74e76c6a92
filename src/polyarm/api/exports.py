"""`report`, `export` and `export_draws`: a result as a page, as spreadsheets, and as draws for an economic model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyarm.api.audits import Audit, audit
from polyarm.api.fits import Fit
from polyarm.api.result import Result
from polyarm.api.trials import TrialFit
from polyarm.arrays import Floats
from polyarm.checks.auditing import check_views
from polyarm.errors import InputError
from polyarm.files import DRAWS, REPORT, WORKBOOK, PathLike, check_output, expanded, write_bytes
from polyarm.folders import write_folder
from polyarm.options import whole
from polyarm.rendering.columns import UNBOUNDED
from polyarm.rendering.spreadsheets import as_csv, write_csv, write_workbook
from polyarm.results.named_draws import named_draws
from polyarm.trial.named_draws import trial_draws
from polyarm.views.catalogue import View
from polyarm.views.further import FurtherTables
from polyarm.views.network.catalogue import DIAGNOSTICS, EVIDENCE, LEAGUE, network_views
from polyarm.views.trial.catalogue import LEAK, TRIAL_VIEWS


def _check_is_result(result: Any, action: str) -> None:
    if not isinstance(result, Result):
        raise TypeError(f"{action} takes the result of fit, audit or fit_trial, not a {type(result).__name__}.")


def _views(*, trial: bool, audited: bool) -> list[View[Any]]:
    if trial:
        return [*TRIAL_VIEWS, LEAK]
    return [*network_views(FurtherTables()), EVIDENCE, LEAGUE, *DIAGNOSTICS, *(check_views() if audited else ())]


def table_files(*, trial: bool = False, audited: bool = False) -> list[str]:
    """The files that a folder of tables may get, for a check before there is a fit."""
    keys = [view.key for view in _views(trial=trial, audited=audited) if view.frame or view.sheet]
    return [f"{key}.csv" for key in ("about", "findings", *keys)]


def figure_files(ending: str, *, trial: bool) -> list[str]:
    """Likewise for a folder of figures."""
    names = [name for view in _views(trial=trial, audited=True) for name in view.figure_names]
    return [f"{name}.{ending}" for name in ("priors", *names)]


def report(
    result: Result, path: PathLike, *, title: str | None = None, inputs: Sequence[PathLike] = (), **further: Any
) -> Path:
    """Write the verdict, results, audit, methods and data as one offline HTML file. A `Fit` is audited first.

    A figure that cannot be drawn gives a warning, and is reported in the page.

    Parameters
    ----------
    title
        The page's heading.
    inputs
        Files whose hashes the report gives. It replaces neither them nor the analysis's own data.
    **further
        Further tables, as for `Result.document`. A trial's `leak` replaces the sweep of its first three arms.
    """
    _check_is_result(result, "report")
    target = check_output(path, *inputs, *result.origins(), kind=REPORT)
    if isinstance(result, Fit):
        result = audit(result)
    document = result.report_document(**further) if isinstance(result, TrialFit) else result.document(**further)
    write_bytes(target, document.page(title, inputs).as_html(), *inputs)
    return target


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


def export(result: Result, path: PathLike, *, inputs: Sequence[PathLike] = (), **further: Any) -> None:
    """Write every table to one workbook, if `path` ends in .xlsx, or as CSV files to the folder `path`.

    Parameters
    ----------
    inputs
        Files that are never replaced. Nor are the analysis's own data, or any file in the folder but polyarm's.
    **further
        Further tables, as for `Result.document`. Above 20 treatments, every pair with its diagnostics needs `league`.
    """
    _check_is_result(result, "export")
    workbook = is_workbook(path)
    tables = result.document(**further).sheets()
    if workbook:
        write_workbook(check_output(path, *inputs, *result.origins(), kind=WORKBOOK), tables)
    else:
        files = {f"{name}.csv": as_csv(table) for name, table in tables.items()}
        write_folder(path, files, *inputs, *result.origins())


def _columns(fit: Fit | TrialFit) -> Iterator[tuple[str, Floats]]:
    """An effect's name gives its scale; the spreads and coefficients have the names of their tables' rows."""
    prefixes = {"effect": fit.design.scale.link_label.replace(" ", "_"), "absolute": fit.design.scale.natural}
    quantities = trial_draws(fit) if isinstance(fit, TrialFit) else named_draws(fit)
    for name, quantity in quantities.items():
        for labels, draws, bounded in quantity.columns():
            inside = ", ".join(labels)
            header = inside if name == "spread" else prefixes.get(name, name) + (f"[{inside}]" if labels else "")
            yield header if bounded else f"{header} ({UNBOUNDED})", draws


def joint_draws(result: Result, count: int | None = None) -> pd.DataFrame:
    """One row for each draw, or for `count` evenly spaced ones, so that a row keeps the effects' correlations.

    The columns are named like `log_odds_ratio[B vs A]`, `risk[B]` and `tau`. The name of one that the data do not
    bound ends in "(not bounded)": its draws are the prior's.
    """
    _check_is_result(result, "joint_draws")
    fit = result.fit if isinstance(result, Audit) else result
    assert isinstance(fit, Fit | TrialFit)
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


def export_draws(result: Result, path: PathLike, *, count: int | None = None, inputs: Sequence[PathLike] = ()) -> None:
    """Write `joint_draws` as a .csv file, or as a workbook (.xlsx) that also says what was fitted and found."""
    draws = joint_draws(result, count)
    target = check_output(path, *inputs, *result.origins(), kind=DRAWS)
    if target.suffix.lower() in WORKBOOK.endings:
        write_workbook(target, {"draws": draws, **result.document().cover_sheets()})
    else:
        write_csv(target, draws)
