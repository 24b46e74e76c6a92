"""`polyarm audit`"""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from polyarm.cli.extras import Extras
from polyarm.cli.flags import add_flags, add_json_flag, add_published_flag, add_scheduler_flag, given, show
from polyarm.cli.outputs import Output
from polyarm.cli.source import add_source, exit_status, fit_source
from polyarm.errors import InputError
from polyarm.jobs.parallel import scheduler_executor
from polyarm.options import pair

if TYPE_CHECKING:
    from polyarm.checks.auditing import Audit


def add_audit_flags(parser: argparse.ArgumentParser) -> None:
    add_published_flag(parser)
    parser.add_argument(
        "--node-split",
        action="append",
        default=[],
        metavar="TREATMENT,VERSUS",
        help="The direction of a node split, if not that of --treatment-order. May be repeated.",
    )
    parser.add_argument("--skip", default="", metavar="CHECK,...", help="Leave out the refits of these checks.")
    add_scheduler_flag(parser)


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)
    add_audit_flags(parser)
    add_flags(parser, "further tables", Extras)
    add_source(parser)


def audit_source(
    arguments: argparse.Namespace, extras: Extras, outputs: Sequence[Output] = ()
) -> tuple["Audit", dict[str, Any]]:
    """With the further tables, as JSON holds them."""
    try:
        splits = [pair(text) for text in arguments.node_split]
    except ValueError as error:
        raise InputError(f"--node-split: {error}") from None
    with scheduler_executor(arguments.scheduler) as executor:
        fit = fit_source(arguments, outputs, extras)
        from polyarm.checks.auditing import audit
        from polyarm.results.records import plain

        result = audit(fit, published=arguments.published, executor=executor, splits=splits, skip=arguments.skip)
    return result, plain(extras.tables(fit))


def run(arguments: argparse.Namespace) -> int:
    extras = Extras(**given(arguments, Extras))
    result, further = audit_source(arguments, extras)
    show(
        arguments,
        lambda: result.to_dict(league=extras.league) | further,
        lambda: result.sections() + extras.sections(result.fit),
    )
    return exit_status(result.fit)
