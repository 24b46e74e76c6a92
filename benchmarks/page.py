"""Run a benchmark, and keep what it prints as its section of `docs/results/performance.md`."""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "results" / "performance.md"
TITLES = {
    "peers": "Sampling",
    "placements": "The default prior on study baselines",
    "audits": "Audits",
    "process": "Whole processes",
    "patients": "Sampling with patient rows",
    "patients.process": "Whole processes with patient rows",
    "review": "A review",
    "trial": "Single trials",
    "scaling": "Every function and command",
    "engine_choices": "Choices in the engine",
}
_OPENING = """# Results of the benchmarks

`python -m benchmarks.page NAME` writes each section of this page. [Performance](../performance.md) has the methods.
"""


def with_section(page: str, command: list[str], printed: str) -> str:
    """`command` is a benchmark's name and then its arguments."""
    _, *parts = re.split(r"^## (.+)\n", page, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    sections[TITLES[command[0]]] = f"From `python -m benchmarks.{shlex.join(command)}`.\n\n{printed}"
    kept = [f"## {title}\n\n{sections[title].strip()}\n" for title in TITLES.values() if title in sections]
    return "\n".join([_OPENING, *kept])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=TITLES)
    parser.add_argument("words", nargs=argparse.REMAINDER, help="the benchmark's own arguments")
    arguments = parser.parse_args()
    command = [sys.executable, "-m", f"benchmarks.{arguments.name}", *arguments.words]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    print(done.stdout, end="")
    page = with_section(PAGE.read_text("utf-8"), [arguments.name, *arguments.words], done.stdout)
    PAGE.write_text(page, "utf-8")
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
