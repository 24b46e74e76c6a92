"""`polyarm trial`"""

import argparse

from polyarm.cli.flags import add_json_flag, add_save_flag, add_scheduler_flag, add_verbose_flag, show_document
from polyarm.cli.outputs import Output
from polyarm.cli.trials import add_trial_flags, fit_trial_source
from polyarm.files import FIGURE


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = '%(prog)s DATA --formula "outcome ~ arm" [options]'
    about = "A table with a row for each patient, or for each group with --n; or a saved trial (.nc)."
    parser.add_argument("source", metavar="DATA", help=about)
    add_trial_flags(parser)
    parser.add_argument("--leak-figure", metavar="FILE", help="Draw that sweep in an .svg, .pdf or .png file.")
    add_save_flag(parser)
    add_scheduler_flag(parser)
    add_json_flag(parser)
    add_verbose_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    outputs = []
    if arguments.leak_figure is not None:
        outputs.append(Output(arguments.leak_figure, FIGURE))
        arguments.leak = arguments.leak or ""
    fit, leak = fit_trial_source(arguments, outputs)
    if leak and arguments.leak_figure:
        from polyarm import plots

        plots.leak(leak).savefig(arguments.leak_figure)
    return show_document(arguments, fit.document(leak=leak))
