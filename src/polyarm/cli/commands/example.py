"""`polyarm example`"""

import argparse
from pathlib import Path

from polyarm.examples import EXAMPLES, write_example
from polyarm.rendering.sections import Section
from polyarm.rendering.text import as_text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", choices=list(EXAMPLES), help="Without it, list them.")


def run(arguments: argparse.Namespace) -> int:
    if arguments.name is None:
        lines = [f"{name}: {example.about}" for name, example in EXAMPLES.items()]
        print(as_text([Section("Examples", [*lines, "Write one with: polyarm example NAME"])]))
        return 0
    written = write_example(arguments.name, Path())
    print(f"Wrote {', '.join(path.name for path in written)}. Next: {EXAMPLES[arguments.name].command}")
    return 0
