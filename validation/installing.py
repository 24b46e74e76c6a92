"""Install polyarm from a built wheel and from its git repository, and run the examples away from the checkout.

`python -m validation.installing [wheel] [git]` needs uv and git. The wheel is built from the source distribution of the
files as they are, and git gives the last commit. Each install compiles the sampler.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from polyarm.examples import EXAMPLES
from validation.environments import ROOT, install

_SCRIPTS = [[f"polyarm example {name}", *example.command.split(" && ")] for name, example in EXAMPLES.items()]
_SCRIPTS.append(
    [
        "polyarm example three_arm",
        'polyarm report three_arm.csv --formula "events ~ arm" --n n -o trial.docx --save trial.nc',
        "polyarm export trial.nc --tables trial.xlsx",
    ]
)


def _wheel(scratch: Path) -> str:
    subprocess.run(["uv", "build", "-q", "--out-dir", scratch / "built", ROOT], check=True)
    return str(next(scratch.glob("built/*.whl")))


def _repository(scratch: Path) -> str:
    return f"git+{ROOT.as_uri()}"


SOURCES = {"wheel": _wheel, "git": _repository}


def _missing_files(environment: Path) -> list[str]:
    package = next(environment.glob("**/site-packages/polyarm"))
    listed = subprocess.run(["git", "ls-files"], cwd=ROOT / "src" / "polyarm", capture_output=True, check=True)
    return [f"{name} is not installed" for name in listed.stdout.decode().splitlines() if not (package / name).exists()]


def _failed_commands(programs: Path, script: list[str]) -> list[str]:
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as folder:
        for command in script:
            program, *arguments = shlex.split(command)
            ended = subprocess.run([programs / program, *arguments], cwd=folder, env=variables, capture_output=True)
            print(f"status {ended.returncode}: {command}", flush=True)
            if ended.returncode:
                return [f"{command}: {ended.stderr.decode(errors='replace')}"]
    return []


def faults_of(source: str) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        programs = install(scratch / "environment", sys.executable, SOURCES[source](scratch))
        faults = _missing_files(scratch / "environment")
        for script in _SCRIPTS:
            faults += _failed_commands(programs, script)
        return faults


def main() -> int:
    status = 0
    for source in sys.argv[1:] or SOURCES:
        faults = faults_of(source)
        print(f"{source}: {len(faults)} faults", *faults, sep="\n", flush=True)
        if faults:
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
