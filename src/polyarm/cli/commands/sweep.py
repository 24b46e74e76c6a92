"""`polyarm sweep`"""

import argparse

from polyarm.analysis import option_key
from polyarm.cli.flags import add_json_flag, add_published_flag, add_scheduler_flag, show
from polyarm.cli.source import add_source, open_source
from polyarm.errors import InputError
from polyarm.jobs.parallel import Failure, scheduler_executor
from polyarm.options import split_outside_parentheses


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--vary",
        action="append",
        required=True,
        metavar="OPTION=A,B,C",
        help='An option and its values; "default" is one. Repeat it for a grid. Double-quote a value that has commas.',
    )
    add_json_flag(parser)
    add_published_flag(parser)
    add_scheduler_flag(parser)
    add_source(parser, save=False)


def _axes(texts: list[str]) -> dict[str, list[str]]:
    axes: dict[str, list[str]] = {}
    for text in texts:
        name, equals, values = text.partition("=")
        if not equals:
            raise InputError(f"--vary takes OPTION=A,B,C, such as zero_correction=0,0.5,1; got {text!r}.")
        axes.setdefault(option_key(name), []).extend(split_outside_parentheses(values))
    return axes


def run(arguments: argparse.Namespace) -> int:
    axes = _axes(arguments.vary)
    source = open_source(arguments)
    from polyarm.refits.sweeping import sweep

    with scheduler_executor(arguments.scheduler) as executor:
        result = sweep(
            source.network,
            axes,
            model=source.analysis.model,
            sampling=source.analysis.sampling,
            published=arguments.published,
            executor=executor,
        )
    failures = [cell for cell in result.results if isinstance(cell, Failure)]
    if sum(cell.refused for cell in failures) == len(result.results):
        raise InputError(f"Every cell was refused. The first: {failures[0].message}")
    show(arguments, result.to_dict, result.sections)
    return 0 if all(cell.refused for cell in failures) else 3
