"""`polyarm fit`"""

import argparse

from polyarm.cli.flags import add_flags, add_json_flag, add_verbose_flag, given, show_document
from polyarm.cli.source import add_source, fit_review, fit_source, has_outcomes
from polyarm.views.further import FurtherTables


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)
    add_verbose_flag(parser)
    add_flags(parser, "further tables", FurtherTables)
    add_source(parser)


def run(arguments: argparse.Namespace) -> int:
    result = fit_review(arguments) if has_outcomes(arguments) else fit_source(arguments)
    return show_document(arguments, result.document(**given(arguments, FurtherTables)))
