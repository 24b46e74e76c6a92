"""`polyarm report`"""

import argparse
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polyarm.analysis import OPTIONS
from polyarm.cli import trial
from polyarm.cli.audit import add_audit_flags, audit_source
from polyarm.cli.extras import Extras
from polyarm.cli.flags import add_flags, add_json_flag, given, show
from polyarm.cli.source import add_source, check_outputs, source_files
from polyarm.display import Section, harmless
from polyarm.errors import InputError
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
    """Refuse before the fit whatever can be."""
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
    if Path(arguments.output).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page, so its name ends in .html, and {arguments.output} does not.")
    folder = Path(arguments.figures or ".").expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--figures takes a folder, and {folder} is a file.")
    check_outputs(arguments, arguments.output, *[folder] * (not folder.exists()))


def _analyse(arguments: argparse.Namespace, inputs: Sequence[Path]) -> tuple["Contents", Callable[[], dict[str, Any]]]:
    """The report's contents, and what `--json` prints of the results."""
    if arguments.formula is not None:
        fit, leak = trial.analyse(arguments, arguments.source, arguments.scheduler)
        from polyarm.reporting.trial_page import trial_contents

        return trial_contents(fit, leak, inputs), fit.to_dict
    extras = Extras(**given(arguments, Extras))
    audit, further = audit_source(arguments, extras)
    from polyarm.reporting.network_page import network_contents

    return network_contents(audit, inputs, extras.sections(audit.fit)), lambda: audit.to_dict() | further


def run(arguments: argparse.Namespace) -> int:
    arguments.output = arguments.output or f"{Path(arguments.source).stem}.html"
    _check(arguments)
    inputs = source_files(arguments)
    with warnings.catch_warnings(record=True) as caught:
        contents, record = _analyse(arguments, inputs)
        from polyarm.reporting import page

        written = [page.write_page(contents, arguments.output, arguments.title, inputs)]
        if arguments.figures:
            written += page.write_figures(contents, arguments.figures, arguments.figure_format or "svg", inputs)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"polyarm: {harmless(message)}", file=sys.stderr)
    figures = f", and {len(written) - 1} figures in {arguments.figures}" if arguments.figures else ""
    show(
        arguments,
        lambda: record() | {"verdict": contents.verdict, "written": list(map(str, written))},
        lambda: [Section("Verdict", [contents.verdict, f"Wrote {written[0]}{figures}."])],
    )
    return 0 if contents.reliable else 3
