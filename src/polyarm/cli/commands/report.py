"""`polyarm report`"""

import argparse
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polyarm.analysis import OPTIONS
from polyarm.cli.commands import trial
from polyarm.cli.commands.audit import add_audit_flags, audit_source
from polyarm.cli.extras import Extras
from polyarm.cli.flags import add_flags, add_json_flag, given, show
from polyarm.cli.outputs import Output, check_outputs
from polyarm.cli.source import add_source, source_files
from polyarm.display import Section, harmless
from polyarm.errors import InputError
from polyarm.files import REPORT, check_ending, check_not_input, expanded
from polyarm.findings import listed
from polyarm.options import declared_options

if TYPE_CHECKING:
    from polyarm.reporting.blocks import Contents

_OF_TRIAL = {group.key(option.name) for group in trial.GROUPS.values() for option in declared_options(group)} | {"leak"}
_EXTRAS = {option.name for option in declared_options(Extras)} - {"league"}  # a report always has that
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
    add_flags(parser, "further tables", Extras, skip={"league"})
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
    from polyarm.reporting.page import is_unedited_report

    path = Path(f"{Path(source).stem}.html")
    check_not_input(path, inputs)
    if path.is_file() and not is_unedited_report(path):
        raise InputError(
            f"{path} would be overwritten, and is not a report as polyarm wrote it. Name the report with -o."
        )
    return str(path)


def _outputs(arguments: argparse.Namespace) -> list[Output]:
    from polyarm.reporting.drawings import figure_files

    check_ending(expanded(arguments.output), REPORT)
    outputs = [Output(arguments.output, REPORT)]
    if arguments.figures:
        names = figure_files(arguments.figure_format, trial=arguments.formula is not None)
        outputs.append(Output(arguments.figures, names=names))
    return outputs


def _analyse(arguments: argparse.Namespace, inputs: Sequence[Path]) -> tuple["Contents", Callable[[], dict[str, Any]]]:
    """The report's contents, and what `--json` prints of the results."""
    outputs = _outputs(arguments)
    if arguments.formula is not None:
        check_outputs(outputs, inputs)
        fit, leak = trial.analyse(arguments, arguments.source, arguments.scheduler)
        from polyarm.reporting.trial_page import trial_contents

        return trial_contents(fit, leak, inputs), fit.to_dict
    extras = Extras(**given(arguments, Extras))
    audit, further = audit_source(arguments, extras, outputs)
    from polyarm.reporting.network_page import network_contents

    return network_contents(audit, inputs, extras.sections(audit.fit)), lambda: audit.to_dict() | further


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    inputs = source_files(arguments)
    arguments.output = arguments.output or _default_output(arguments.source, inputs)
    arguments.figure_format = arguments.figure_format or "svg"
    with warnings.catch_warnings(record=True) as caught:
        contents, record = _analyse(arguments, inputs)
        from polyarm.reporting import page

        written = [page.write_page(contents, arguments.output, arguments.title, inputs)]
        if arguments.figures:
            written += page.write_figures(contents, arguments.figures, arguments.figure_format, inputs)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"polyarm: {harmless(message)}", file=sys.stderr)
    figures = f", and {len(written) - 1} figures in {arguments.figures}" if arguments.figures else ""
    show(
        arguments,
        lambda: record() | {"verdict": contents.verdict, "written": list(map(str, written))},
        lambda: [Section("Verdict", [contents.verdict, f"Wrote {written[0]}{figures}."])],
    )
    return 0 if contents.reliable else 3
