"""`polyarm report`"""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from polyarm.analysis import OPTIONS, analysis_at
from polyarm.cli.commands.audit import add_audit_flags, audit_source
from polyarm.cli.flags import add_flags, add_json_flag, exit_status, given, show
from polyarm.cli.outputs import Output
from polyarm.cli.source import add_source, source_files
from polyarm.cli.trials import add_trial_flags, fit_trial_source, is_of_trial
from polyarm.errors import InputError
from polyarm.files import REPORT, PathLike, check_ending, check_not_input, each_path, expanded
from polyarm.folders import write_folder
from polyarm.options import declared_options
from polyarm.rendering.characters import harmless
from polyarm.rendering.sections import Section
from polyarm.views.further import FurtherTables

if TYPE_CHECKING:
    from polyarm.views.document import Told

_EXTRAS = {option.name for option in declared_options(FurtherTables)} - {"league"}  # a report always has that
_OF_NETWORK = {*OPTIONS, *_EXTRAS, "published", "node_split", "skip", "time_limit", "log_likelihood"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="The report, as .html or .docx. Default: SOURCE's name with .html, here."
    )
    parser.add_argument("--title", metavar="TEXT", help="The report's heading.")
    parser.add_argument("--figures", metavar="FOLDER", help="Also write each figure as a file of its own.")
    parser.add_argument("--figure-format", choices=("svg", "pdf", "png"), help="Of those files. Default: svg.")
    add_json_flag(parser)
    add_audit_flags(parser)
    add_flags(parser, "further tables", FurtherTables, skip={"league"})
    add_source(parser)
    add_trial_flags(parser, _OF_NETWORK)


def _default_output(source: PathLike, inputs: Sequence[Path]) -> str:
    """As polyarm chooses this name, it replaces only a report of its own."""
    from polyarm.rendering.html.page import is_unedited_report

    path = Path(f"{Path(source).stem}.html")
    check_not_input(path, inputs)
    if path.is_file() and not is_unedited_report(path):
        raise InputError(
            f"{path} would be overwritten, and is not a report as polyarm wrote it. Name the report with -o."
        )
    return str(path)


def _analyse(arguments: argparse.Namespace, *, trial: bool) -> "Told":
    check_ending(expanded(arguments.output), REPORT)
    outputs = [Output(arguments.output, REPORT)]
    if arguments.figures:
        from polyarm.api.exports import figure_files

        count = len(analysis_at(arguments.source).outcomes)
        outputs.append(
            Output(arguments.figures, names=figure_files(arguments.figure_format, trial=trial, outcomes=count))
        )
    if not trial:
        return audit_source(arguments, outputs).document(**given(arguments, FurtherTables))
    fit, leak = fit_trial_source(arguments, outputs)
    return fit.report_document(leak=leak)


def run(arguments: argparse.Namespace) -> int:
    trial = is_of_trial(arguments, _OF_NETWORK)
    if arguments.figure_format and not arguments.figures:
        raise InputError("--figure-format needs --figures.")
    inputs = source_files(arguments)
    arguments.output = arguments.output or _default_output(each_path(arguments.source)[0], inputs)
    arguments.figure_format = arguments.figure_format or "svg"
    with warnings.catch_warnings(record=True) as caught:
        document = _analyse(arguments, trial=trial)
        page = document.page(arguments.title, inputs)
        from polyarm.api.exports import write_report

        write_report(page, arguments.output, inputs)
        written = [expanded(arguments.output)]
        if arguments.figures:
            written += write_folder(arguments.figures, page.figure_files(arguments.figure_format), *inputs)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"polyarm: {harmless(message)}", file=sys.stderr)
    figures = f", and {len(written) - 1} figures in {arguments.figures}" if arguments.figures else ""
    show(
        arguments,
        lambda: document.record() | {"written": list(map(str, written))},
        lambda: [Section("Verdict", [" ".join(document.verdict), f"Wrote {written[0]}{figures}."])],
    )
    return exit_status(document)
