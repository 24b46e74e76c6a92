"""The checkout's declared requirements, and fresh environments for them, made by uv."""

import os
import re
import subprocess
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
PYTHONS = re.findall(r"Python :: (3\.\d+)", " ".join(PROJECT["classifiers"]))  # oldest first


def resolve(*options: str) -> subprocess.CompletedProcess[str]:
    """Its output is a version of each requirement that has a wheel, one a line."""
    command = ["uv", "pip", "compile", "pyproject.toml", "--only-binary", ":all:", "--no-header", "--no-annotate", "-q"]
    return subprocess.run([*command, *options], cwd=ROOT, capture_output=True, text=True)


def install(folder: Path, python: str, *requirements: str | Path) -> Path:
    """Make an environment in `folder`, and give the folder of its programs."""
    subprocess.run(["uv", "venv", "-q", "--python", python, folder], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "--python", folder, *requirements], check=True)
    return folder / ("Scripts" if os.name == "nt" else "bin")
