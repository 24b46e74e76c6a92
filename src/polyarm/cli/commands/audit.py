"""`polyarm audit`"""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

from polyarm.cli.flags import (
    add_flags,
    add_json_flag,
    add_published_flag,
    add_scheduler_flag,
    add_verbose_flag,
    given,
    show_document,
)
from polyarm.cli.outputs import Output
from polyarm.cli.source import add_source, fit_review, fit_source, has_outcomes
from polyarm.errors import InputError
from polyarm.jobs.parallel import scheduler_executor
from polyarm.options import pair
from polyarm.thresholds import AUDIT_SECONDS
from polyarm.views.further import FurtherTables

if TYPE_CHECKING:
    from polyarm.api.audits import Audit
    from polyarm.api.reviews import Review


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
    parser.add_argument(
        "--time-limit",
        type=float,
        metavar="SECONDS",
        help=f"Stop the refits after so long, and leave open the claims that needed them. Default: {AUDIT_SECONDS:g}.",
    )
    add_scheduler_flag(parser)


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)
    add_verbose_flag(parser)
    add_audit_flags(parser)
    add_flags(parser, "further tables", FurtherTables)
    add_source(parser)


def audit_source(arguments: argparse.Namespace, outputs: Sequence[Output] = ()) -> "Audit | Review":
    try:
        splits = [pair(text) for text in arguments.node_split]
    except ValueError as error:
        raise InputError(f"--node-split: {error}") from None
    limit = AUDIT_SECONDS if arguments.time_limit is None else arguments.time_limit
    with scheduler_executor(arguments.scheduler) as executor:
        if has_outcomes(arguments):
            return fit_review(arguments, outputs).audited(executor=executor, skip=arguments.skip, time_limit=limit)
        fit = fit_source(arguments, outputs)
        from polyarm.api.audits import audit

        return audit(
            fit, published=arguments.published, executor=executor, splits=splits, skip=arguments.skip, time_limit=limit
        )


def run(arguments: argparse.Namespace) -> int:
    return show_document(arguments, audit_source(arguments).document(**given(arguments, FurtherTables)))
