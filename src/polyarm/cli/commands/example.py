"""`polyarm example`"""

import argparse
from pathlib import Path

from polyarm.display import Section, as_text
from polyarm.examples import EXAMPLES, write_example


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", choices=list(EXAMPLES), help="Without it, list them.")


def run(arguments: argparse.Namespace) -> int:
    if arguments.name is None:
        rows = [[name, example.about] for name, example in EXAMPLES.items()]
        print(
            as_text(
                [Section("Examples", (), ["name", "about"], rows, ["Write one with: polyarm example NAME"], labels=2)]
            )
        )
        return 0
    written = write_example(arguments.name, Path())
    print(f"Wrote {', '.join(path.name for path in written)}. Next: {EXAMPLES[arguments.name].command}")
    return 0
