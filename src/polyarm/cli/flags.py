"""Flags made from the declared options, and the output that commands share."""

import argparse
import json
from collections.abc import Callable, Container, Iterable
from typing import TYPE_CHECKING, Any

from polyarm.options import Options, Repeated, declared_options, homes_of, switch
from polyarm.rendering.sections import Section
from polyarm.rendering.text import as_text

if TYPE_CHECKING:
    from polyarm.views.document import Told


class _AddUp(argparse.Action):
    """A flag that takes a list, and may be given more than once."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        earlier = getattr(namespace, self.dest, None)
        if isinstance(earlier, Repeated):
            values = Repeated([*earlier, values])
        elif earlier is not None:
            values = Repeated([earlier, values])
        setattr(namespace, self.dest, values)


class OneOrSeveral(argparse.Action):
    """One file as its name, and several as a tuple."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, tuple(values) if values[1:] else values[0])


def add_flags(parser: argparse.ArgumentParser, title: str, group: type[Options], skip: Container[str] = ()) -> None:
    """A flag that is not given leaves no attribute, so that it does not override an analysis file."""
    flags = parser.add_argument_group(title)
    for option in declared_options(group):
        if group.key(option.name) in skip:
            continue
        how: dict[str, Any] = {"metavar": option.metadata["metavar"]}
        if option.metadata["convert"] is switch:
            how = {"action": argparse.BooleanOptionalAction}
        elif option.default == ():
            how["action"] = _AddUp
        text = option.metadata["help"].replace("%", "%%")
        flags.add_argument(
            group.flag(option.name), dest=group.key(option.name), default=argparse.SUPPRESS, help=text, **how
        )


def given(arguments: argparse.Namespace, group: type[Options]) -> dict[str, Any]:
    """The flags of one group that were given, by their names in that group."""
    names = (option.name for option in declared_options(group))
    return {name: getattr(arguments, group.key(name)) for name in names if group.key(name) in arguments}


def keywords(arguments: argparse.Namespace, groups: Iterable[type[Options]]) -> dict[str, Any]:
    """The flags of these groups that were given, by their keys."""
    return {key: getattr(arguments, key) for key in homes_of(*groups) if key in arguments}


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print one JSON object and nothing else.")


def add_verbose_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--verbose", action="store_true", help="Also print checks that held, and every diagnostic.")


def add_save_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--save", metavar="FILE", help="Save the fit (.nc), to be the SOURCE of later commands.")


def add_published_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--published", metavar="FILE", help="A table of published results to reproduce.")


def add_scheduler_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="Run the refits on this Dask cluster, not on threads.")


def show(arguments: argparse.Namespace, record: Callable[[], Any], sections: Callable[[], Iterable[Section]]) -> None:
    print(json.dumps(record(), allow_nan=False) if arguments.json else as_text(sections()))


def show_document(arguments: argparse.Namespace, document: "Told") -> int:
    """And give the exit status."""
    show(arguments, document.record, lambda: document.sections(verbose=arguments.verbose))
    return exit_status(document)


def exit_status(document: "Told") -> int:
    return 0 if document.is_reliable else 3
