"""The `polyarm` command, timed as a whole process."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple


class Finished(NamedTuple):
    """Linux starts a child's peak memory at its parent's, so `peak_bytes` means something only while that is small."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int
    compiled: bool


def run_polyarm(words: str, folder: Path, environment: Mapping[str, str] | None = None) -> Finished:
    command, start = [sys.executable, "-m", "polyarm", *shlex.split(words)], time.perf_counter()
    with TemporaryFile("w+") as errors:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        errors.seek(0)
        said = errors.read()
    if process.returncode:
        raise RuntimeError(f"polyarm {words} ended with status {process.returncode}: {said[-500:]}")
    return Finished(seconds, usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss, "compiling" in said)
