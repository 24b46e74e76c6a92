"""`polyarm export`"""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from polyarm.analysis import OPTIONS
from polyarm.cli.flags import exit_status
from polyarm.cli.outputs import Output
from polyarm.cli.source import add_source, fit_review, fit_source, has_outcomes, source_files
from polyarm.cli.trials import add_trial_flags, fit_trial_source, is_of_trial
from polyarm.errors import InputError
from polyarm.files import DRAWS, WORKBOOK
from polyarm.rendering.characters import harmless
from polyarm.rendering.sections import findings_section
from polyarm.rendering.text import as_text

if TYPE_CHECKING:
    from polyarm.api.result import Result

_OF_NETWORK = {*OPTIONS, "audit", "league", "jags", "log_likelihood"}


def configure(parser: argparse.ArgumentParser) -> None:
    flags = parser.add_argument_group("what to write")
    flags.add_argument("--tables", metavar="PATH", help="Every table: in a workbook (.xlsx), or as CSV in a folder.")
    flags.add_argument("--audit", action="store_true", help="Run the audit, and add its verdict, findings and tables.")
    flags.add_argument("--league", action="store_true", help="Include every pair's diagnostics above 20 treatments.")
    flags.add_argument("--joint-draws", metavar="FILE", help="Effects, rates or survival at --times, as .csv or .xlsx.")
    flags.add_argument("--count", metavar="N", type=int, help="How many of those draws. Default: all.")
    flags.add_argument("--jags", metavar="FOLDER", help="A binomial or multinomial model as a JAGS program.")
    add_source(parser)
    add_trial_flags(parser, _OF_NETWORK)


def _check(arguments: argparse.Namespace) -> None:
    if not (arguments.tables or arguments.joint_draws or arguments.jags or arguments.save):
        raise InputError("Say what to write, with --tables, --joint-draws, --jags or --save.")
    if arguments.count is not None and not arguments.joint_draws:
        raise InputError("--count needs --joint-draws.")
    if (arguments.audit or arguments.league) and not (arguments.tables or arguments.joint_draws):
        raise InputError("--audit and --league need --tables.")
    if arguments.leak is not None and not arguments.tables:
        raise InputError("--leak needs --tables.")


def _outputs(arguments: argparse.Namespace, *, trial: bool) -> list[Output]:
    from polyarm.api import exports
    from polyarm.jags import program as jags

    outputs = []
    if arguments.tables and exports.is_workbook(arguments.tables):
        outputs.append(Output(arguments.tables, WORKBOOK))
    elif arguments.tables:
        outputs.append(Output(arguments.tables, names=exports.table_files(trial=trial, audited=arguments.audit)))
    if arguments.joint_draws:
        outputs.append(Output(arguments.joint_draws, DRAWS))
    if arguments.jags:
        outputs.append(Output(arguments.jags, names=jags.FILES))
    return outputs


def _network_result(arguments: argparse.Namespace, outputs: Sequence[Output]) -> "Result":
    """After its JAGS program, if one is asked for."""
    if has_outcomes(arguments):
        review = fit_review(arguments, outputs)
        return review.audited() if arguments.audit else review
    fit = fit_source(arguments, outputs)
    from polyarm.api.audits import audit
    from polyarm.jags.program import export_jags

    if arguments.jags:
        export_jags(fit, arguments.jags, inputs=source_files(arguments))
    return audit(fit) if arguments.audit else fit


def run(arguments: argparse.Namespace) -> int:
    trial = is_of_trial(arguments, _OF_NETWORK)
    _check(arguments)
    from polyarm.api.draws import export_draws
    from polyarm.api.exports import export

    outputs = _outputs(arguments, trial=trial)
    result: Result
    if trial:
        result, leak = fit_trial_source(arguments, outputs)
        further: dict[str, Any] = {"leak": leak}
    else:
        result = _network_result(arguments, outputs)
        further = {"league": arguments.league}
    inputs = source_files(arguments)
    if arguments.joint_draws:
        export_draws(result, arguments.joint_draws, count=arguments.count, inputs=inputs)
    if arguments.tables:
        export(result, arguments.tables, inputs=inputs, **further)
    if serious := [finding for finding in result.findings if finding.severity == "serious"]:
        print(as_text([findings_section(serious, "Read this first")]), end="\n\n")
    written = (arguments.save, arguments.jags, arguments.joint_draws, arguments.tables)
    print(harmless(f"Wrote {', '.join(filter(None, written))}."))
    return exit_status(result.document())
