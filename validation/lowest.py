"""Run the tests on the oldest supported Python, with the lowest version of each dependency that pyproject.toml admits.

`python -m validation.lowest [PYTEST ARGUMENTS]` needs uv. Without arguments it runs the whole suite.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from validation.environments import PROJECT, PYTHONS, ROOT, install, resolve


def lowest_versions() -> list[str]:
    """Of what users install. The tools that test it stay at their latest."""
    resolved = resolve("--extra", "dask", "--python-version", PYTHONS[0], "--resolution", "lowest-direct")
    if resolved.returncode:
        sys.exit(resolved.stderr)
    declared = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["dask"]]
    names = {re.split(r"[\[<>=]", requirement)[0] for requirement in declared}
    return [line for line in resolved.stdout.splitlines() if line.partition("==")[0] in names]


def main() -> int:
    versions = lowest_versions()
    print(f"Python {PYTHONS[0]} with {', '.join(versions)}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        programs = install(Path(scratch, "environment"), PYTHONS[0], "-e", f"{ROOT}[test]", *versions)
        # Kernels that another Numba compiled would otherwise replace those in the checkout.
        variables = {"NUMBA_CACHE_DIR": str(Path(scratch, "kernels")), **os.environ}
        return subprocess.run([programs / "pytest", *sys.argv[1:]], cwd=ROOT, env=variables).returncode


if __name__ == "__main__":
    sys.exit(main())
