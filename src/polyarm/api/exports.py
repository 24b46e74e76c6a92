"""`report` and `export`: a result as a page, and as spreadsheets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from polyarm.api.audits import audit
from polyarm.api.fits import Fit
from polyarm.api.result import Result, check_is_result
from polyarm.api.reviews import Review
from polyarm.api.trials import TrialFit
from polyarm.checks.auditing import check_views
from polyarm.errors import InputError
from polyarm.files import REPORT, WORD, WORKBOOK, PathLike, Paths, check_output, each_path, expanded, write_bytes
from polyarm.folders import write_folder
from polyarm.jobs.progress import progress_bar
from polyarm.rendering.html.page import as_html
from polyarm.rendering.pages import Page
from polyarm.rendering.spreadsheets import as_csv, write_workbook
from polyarm.views.catalogue import View
from polyarm.views.further import FurtherTables
from polyarm.views.network.catalogue import DIAGNOSTICS, EVIDENCE, LEAGUE, network_views
from polyarm.views.network.variations import VARIATION_VIEWS
from polyarm.views.review.catalogue import REVIEW_VIEWS
from polyarm.views.review.chapters import chapter_prefix
from polyarm.views.trial.catalogue import LEAK, TRIAL_VIEWS


def _views(*, trial: bool, audited: bool) -> list[View[Any]]:
    if trial:
        return [*TRIAL_VIEWS, LEAK]
    return [
        *network_views(FurtherTables()),
        *VARIATION_VIEWS,
        *REVIEW_VIEWS,
        EVIDENCE,
        LEAGUE,
        *DIAGNOSTICS,
        *(check_views() if audited else ()),
    ]


def table_files(*, trial: bool = False, audited: bool = False) -> list[str]:
    """The files that a folder of tables may get, for a check before there is a fit."""
    keys = [view.key for view in _views(trial=trial, audited=audited) if view.frame or view.sheet]
    return [f"{key}.csv" for key in ("about", "findings", *keys)]


def figure_files(ending: str, *, trial: bool, outcomes: int = 0) -> list[str]:
    """Likewise for a folder of figures. A review has them for each of its `outcomes`."""
    names = [name for view in _views(trial=trial, audited=True) for name in view.figure_names]
    prefixes = [f"{chapter_prefix(k)}-" for k in range(outcomes)] or [""]
    return [f"{prefix}{name}.{ending}" for prefix in prefixes for name in ("priors", *names)]


def write_report(page: Page, path: PathLike, inputs: Sequence[PathLike]) -> None:
    """As a Word document if its name says so, and otherwise as HTML."""
    with progress_bar("Figures") as progress:
        if expanded(path).suffix.lower() == WORD:
            from polyarm.rendering.word.document import as_word

            write_bytes(path, as_word(page, progress), *inputs)
        else:
            write_bytes(path, as_html(page, progress), *inputs)


def report(result: Result, path: PathLike, *, title: str | None = None, inputs: Paths = (), **further: Any) -> Path:
    """Write the verdict, results, audit, methods and data as one offline file. A `Fit` is audited first.

    A figure that cannot be drawn gives a warning, and is reported in the page.

    Parameters
    ----------
    path
        Its ending chooses HTML (.html) or Word (.docx).
    title
        The page's heading.
    inputs
        Files whose hashes the report gives. It replaces neither them nor the analysis's own data.
    **further
        Further tables, as for `Result.document`. A trial's `leak` replaces the sweep of its first three arms.
    """
    check_is_result(result, "report")
    inputs = each_path(inputs)
    target = check_output(path, *inputs, *result.origins(), kind=REPORT)
    if isinstance(result, Fit):
        result = audit(result)
    elif isinstance(result, Review):
        result = result.audited()
    document = result.report_document(**further) if isinstance(result, TrialFit) else result.document(**further)
    write_report(document.page(title, inputs), target, inputs)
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


def export(result: Result, path: PathLike, *, inputs: Paths = (), **further: Any) -> None:
    """Write every table to one workbook, if `path` ends in .xlsx, or as CSV files to the folder `path`.

    Parameters
    ----------
    inputs
        Files that are never replaced. Nor are the analysis's own data, or any file in the folder but polyarm's.
    **further
        Further tables, as for `Result.document`. Above 20 treatments, every pair with its diagnostics needs `league`.
    """
    check_is_result(result, "export")
    workbook = is_workbook(path)
    tables = result.document(**further).sheets()
    if workbook:
        write_workbook(check_output(path, *each_path(inputs), *result.origins(), kind=WORKBOOK), tables)
    else:
        files = {f"{name}.csv": as_csv(table) for name, table in tables.items()}
        write_folder(path, files, *each_path(inputs), *result.origins())
