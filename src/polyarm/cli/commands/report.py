"""`polyarm report`"""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from polyarm.analysis import OPTIONS
from polyarm.cli.commands import trial
from polyarm.cli.commands.audit import add_audit_flags, audit_source
from polyarm.cli.flags import add_flags, add_json_flag, exit_status, given, show
from polyarm.cli.outputs import Output, check_outputs
from polyarm.cli.source import add_source, source_files
from polyarm.errors import InputError
from polyarm.files import REPORT, check_ending, check_not_input, expanded, write_bytes
from polyarm.findings import listed
from polyarm.folders import write_folder
from polyarm.options import declared_options
from polyarm.rendering.characters import harmless
from polyarm.rendering.sections import Section
from polyarm.views.further import FurtherTables

if TYPE_CHECKING:
    from polyarm.views.document import Document

_OF_TRIAL = {group.key(option.name) for group in trial.GROUPS.values() for option in declared_options(group)} | {"leak"}
_EXTRAS = {option.name for option in declared_options(FurtherTables)} - {"league"}  # a report always has that
_OF_NETWORK = {*OPTIONS, *_EXTRAS, "published", "node_split", "skip", "save"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help="The report. Default: SOURCE's name with .html, here.")
    parser.add_argument("--title", metavar="TEXT", help="The report's heading.")
    parser.add_argument("--figures", metavar="FOLDER", help="Also write each figure as a file of its own.")
    parser.add_argument("--figure-format", choices=("svg", "pdf", "png"), help="Of those files. Default: svg.")
    parser.add_argument("--formula", help='Report a single trial, as polyarm trial fits it: "outcome ~ arm".')
    trial.add_leak_flag(parser)
    add_json_flag(parser)
    add_audit_flags(parser)
    add_flags(parser, "further tables", FurtherTables, skip={"league"})
    add_source(parser)
    for title, group in trial.GROUPS.items():
        add_flags(parser, f"a single trial's {title}", group, skip=_OF_NETWORK)


def _check(arguments: argparse.Namespace) -> None:
    single = arguments.formula is not None
    foreign = _OF_NETWORK - _OF_TRIAL if single else _OF_TRIAL - _OF_NETWORK
    flags = [
        f"--{key.replace('_', '-')}"
        for key in sorted(foreign)
        if getattr(arguments, key, None) or (key == "leak" and arguments.leak == "")
    ]
    if flags and single:
        raise InputError(f"A single trial, which --formula asks for, has no use for {listed(flags)}.")
    if flags:
        raise InputError(f"Only a single trial takes {listed(flags)}. Give its --formula.")
    if arguments.figure_format and not arguments.figures:
        raise InputError("--figure-format needs --figures.")


def _default_output(source: str, inputs: Sequence[Path]) -> str:
    """As polyarm chooses this name, it replaces only a report of its own."""
    from polyarm.rendering.html.page import is_unedited_report

    path = Path(f"{Path(source).stem}.html")
    check_not_input(path, inputs)
    if path.is_file() and not is_unedited_report(path):
        raise InputError(
            f"{path} would be overwritten, and is not a report as polyarm wrote it. Name the report with -o."
        )
    return str(path)


def _outputs(arguments: argparse.Namespace) -> list[Output]:
    from polyarm.api.exports import figure_files

    check_ending(expanded(arguments.output), REPORT)
    outputs = [Output(arguments.output, REPORT)]
    if arguments.figures:
        names = figure_files(arguments.figure_format, trial=arguments.formula is not None)
        outputs.append(Output(arguments.figures, names=names))
    return outputs


def _analyse(arguments: argparse.Namespace, inputs: Sequence[Path]) -> "Document":
    outputs = _outputs(arguments)
    if arguments.formula is None:
        return audit_source(arguments, outputs).document(**given(arguments, FurtherTables))
    check_outputs(outputs, inputs)
    fit, leak = trial.analyse(arguments, arguments.source, arguments.scheduler)
    return fit.report_document(leak=leak)


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    inputs = source_files(arguments)
    arguments.output = arguments.output or _default_output(arguments.source, inputs)
    arguments.figure_format = arguments.figure_format or "svg"
    with warnings.catch_warnings(record=True) as caught:
        document = _analyse(arguments, inputs)
        page = document.page(arguments.title, inputs)
        write_bytes(arguments.output, page.as_html(), *inputs)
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
    return exit_status(document.fit)
