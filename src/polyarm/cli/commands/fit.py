"""`polyarm fit`"""

import argparse

from polyarm.cli.flags import add_flags, add_json_flag, add_verbose_flag, given, show_document
from polyarm.cli.source import add_source, fit_source
from polyarm.views.further import FurtherTables


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)
    add_verbose_flag(parser)
    add_flags(parser, "further tables", FurtherTables)
    add_source(parser)


def run(arguments: argparse.Namespace) -> int:
    return show_document(arguments, fit_source(arguments).document(**given(arguments, FurtherTables)))
