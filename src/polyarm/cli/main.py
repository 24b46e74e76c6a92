"""The `polyarm` command. Exit status: 0 with results, 2 for bad input, 3 when sampling could not be made reliable."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from polyarm.cli.streams import complain, discard, prepare_streams
from polyarm.errors import InputError
from polyarm.version import __version__

_NEW_OBJECTS = 100_000  # between two searches for garbage

# Each command is the module of its name, with `configure(parser)` and `run(arguments)`. Only the one used is imported.
COMMANDS = {
    "fit": "estimates, ranks, and every finding that needs no refit",
    "audit": "the same, with the checks that refit",
    "report": "the audit as one HTML or Word file",
    "sweep": "one refit for each combination of the option values given",
    "trial": "analyse a single trial",
    "plan": "power and type I error of a planned trial, by simulation",
    "export": "write a fit's tables, draws or JAGS program, or save it",
    "check": "validate and describe a data file, or compare two",
    "reconstruct": "patient rows from a digitised Kaplan-Meier curve and its numbers at risk",
    "example": "list the bundled examples, or write one's data and analysis file here",
}


def build_parser(command: str | None) -> argparse.ArgumentParser:
    about = "Bayesian analysis of multi-arm trials, pairwise meta-analyses and treatment networks."
    parser = argparse.ArgumentParser(prog="polyarm", description=about, epilog="See polyarm COMMAND --help.")
    parser.add_argument("--version", action="version", version=f"polyarm {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        own = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
        )
        if name == command:
            module = import_module(f"polyarm.cli.commands.{name}")
            module.configure(own)
            own.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    prepare_streams()
    arguments = build_parser(words[0]).parse_args(words)
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        discard(sys.stdout)
        return 141
    except InputError as error:
        complain(str(error))
        return 2
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}." if error.filename else error.strerror or str(error))
        return 2
    except KeyboardInterrupt:
        complain("interrupted.")
        return 130
    return status


def as_process() -> int:
    """`main`, with the settings that suit a process of its own.

    Python would spend a fifth of a short command in searching the libraries for garbage, as they load and as it exits.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before NumPy loads and starts threads: see `jobs/blas.py`
    gc.set_threshold(_NEW_OBJECTS)
    status = main()
    gc.freeze()
    return status
