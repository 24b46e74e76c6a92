"""`polyarm report`"""

import argparse
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from polyarm.analysis import OPTIONS
from polyarm.cli import trial
from polyarm.cli.flags import add_flags, add_json_flag, add_published_flag, add_scheduler_flag, show
from polyarm.cli.source import add_source, check_outputs, fit_source, source_files
from polyarm.display import Section, harmless
from polyarm.errors import InputError
from polyarm.findings import listed
from polyarm.options import declared_options
from polyarm.parallel import scheduler_executor

if TYPE_CHECKING:
    from polyarm.checks.auditing import Audit

_OF_TRIAL = {group.key(option.name) for group in trial.GROUPS.values() for option in declared_options(group)} | {"leak"}
_OF_NETWORK = {*OPTIONS, "published", "scheduler", "save"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help="The report. Default: SOURCE's name with .html, here.")
    parser.add_argument("--title", metavar="TEXT", help="The report's heading.")
    parser.add_argument("--figures", metavar="FOLDER", help="Also write each figure as a file of its own.")
    parser.add_argument("--figure-format", choices=("svg", "pdf", "png"), help="Of those files. Default: svg.")
    parser.add_argument("--formula", help='Report a single trial, as polyarm trial fits it: "outcome ~ arm".')
    trial.add_leak_flag(parser)
    add_json_flag(parser)
    add_published_flag(parser)
    add_scheduler_flag(parser)
    add_source(parser)
    for title, group in trial.GROUPS.items():
        add_flags(parser, f"a single trial's {title}", group, skip=OPTIONS)


def _check(arguments: argparse.Namespace) -> None:
    """Refuse before the fit whatever can be."""
    single = arguments.formula is not None
    foreign = _OF_NETWORK - _OF_TRIAL if single else _OF_TRIAL - _OF_NETWORK
    flags = [f"--{key.replace('_', '-')}" for key in sorted(foreign) if getattr(arguments, key, None) is not None]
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


def _audit(arguments: argparse.Namespace) -> "Audit":
    with scheduler_executor(arguments.scheduler) as executor:
        fit = fit_source(arguments)
        from polyarm.checks.auditing import audit

        return audit(fit, published=arguments.published, executor=executor)


def run(arguments: argparse.Namespace) -> int:
    arguments.output = arguments.output or f"{Path(arguments.source).stem}.html"
    _check(arguments)
    single = arguments.formula is not None
    result, leak = trial.analyse(arguments, arguments.source) if single else (_audit(arguments), None)
    from polyarm.reporting import page

    inputs = source_files(arguments)
    with warnings.catch_warnings(record=True) as caught:
        contents = page.contents_of(result, leak, inputs)
        written = [page.write_page(contents, arguments.output, arguments.title, inputs)]
        if arguments.figures:
            written += page.write_figures(contents, arguments.figures, arguments.figure_format or "svg", inputs)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"polyarm: {harmless(message)}", file=sys.stderr)
    figures = f", and {len(written) - 1} figures in {arguments.figures}" if arguments.figures else ""
    show(
        arguments,
        lambda: result.to_dict() | {"verdict": contents.verdict, "written": list(map(str, written))},
        lambda: [Section("Verdict", [contents.verdict, f"Wrote {written[0]}{figures}."])],
    )
    return 0 if contents.reliable else 3
