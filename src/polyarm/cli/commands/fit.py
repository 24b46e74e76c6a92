"""`polyarm fit`"""

import argparse

from polyarm.cli.extras import Extras
from polyarm.cli.flags import add_flags, add_json_flag, given, show
from polyarm.cli.source import add_source, exit_status, fit_source


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)
    add_flags(parser, "further tables", Extras)
    add_source(parser)


def run(arguments: argparse.Namespace) -> int:
    extras = Extras(**given(arguments, Extras))
    fit = fit_source(arguments, extras=extras)
    from polyarm.checks.auditing import findings_without_refits
    from polyarm.results import summary
    from polyarm.results.records import plain

    findings = findings_without_refits(fit)
    show(
        arguments,
        lambda: summary.as_dict(fit, findings, league=extras.league) | plain(extras.tables(fit)),
        lambda: summary.sections(fit, findings) + extras.sections(fit),
    )
    return exit_status(fit)
