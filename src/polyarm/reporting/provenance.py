"""The parts that every report shares: priors, data, what is left to the author, and what a rerun needs."""

import hashlib
import platform
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import pandas as pd

from polyarm.display import Section
from polyarm.files import PathLike, expanded, file_hash
from polyarm.findings import Finding
from polyarm.reporting.blocks import Block, Part, illustrated
from polyarm.reporting.drawings import prior_drawing
from polyarm.results.fitted import Fitted
from polyarm.trial.fitted import FittedTrial
from polyarm.version import __version__

_LIBRARIES = ("numpy", "scipy", "numba", "pandas", "matplotlib")
_MOST_DATA_ROWS, _MOST_DATA_COLUMNS = 1200, 12


def methods_part(fit: Fitted | FittedTrial, paragraphs: Sequence[str], tasks: Sequence[tuple[str, str]]) -> Part:
    rows = [
        [use.name.replace("_", " "), use.prior.text(), use.sits_on, "default" if use.default else "the analyst"]
        for use in fit.design.priors
    ]
    priors = Section("Priors", (), ["parameter", "prior", "sits on", "chosen by"], rows, labels=4)
    above = ["No program can judge these from the numbers, and nothing in this report vouches for them."]
    blocks = [
        Block(Section("Statistical analysis", paragraphs)),
        *illustrated([priors], [prior_drawing(fit)]),
        Block(Section("For the author to complete", above), tasks=tasks),
    ]
    return Part("methods", "Methods", blocks)


def _cell(value: Any) -> str:
    return "" if pd.isna(value) else f"{value:.10g}" if isinstance(value, float) else str(value)


def data_part(table: pd.DataFrame, labels: int, above: Sequence[str], notes: Sequence[Finding]) -> Part:
    shown = table.iloc[:_MOST_DATA_ROWS, :_MOST_DATA_COLUMNS]
    below = [
        f"Only the first {seen:,} of {held:,} {what} are shown; the hash below covers them all."
        for seen, held, what in zip(shown.shape, table.shape, ("rows", "columns"), strict=True)
        if seen < held
    ]
    rows = [[_cell(value) for value in row] for row in shown.itertuples(index=False)]
    none = ["Nothing was left out, merged or derived in reading the data."] * (not notes)
    blocks = [
        Block(Section("Exclusions and changes", none), findings=notes),
        Block(Section("The data as analysed", above, list(shown.columns), rows, below, labels), verbatim=True),
    ]
    return Part("data", "Data and exclusions", blocks)


def data_hash(table: pd.DataFrame) -> str:
    """Twelve digits, so that the last bit of a derived standard error does not change it."""
    return hashlib.sha256(table.to_csv(index=False, lineterminator="\n", float_format="%.12g").encode()).hexdigest()


def repeat_part(recipe: Block, table: pd.DataFrame, seed: int, inputs: Sequence[PathLike]) -> Part:
    files = [path for path in dict.fromkeys(map(expanded, inputs)) if path.is_file()]
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    rows = [
        ["Seed", str(seed)],
        ["SHA-256 of the data as analysed", data_hash(table)],
        *([f"SHA-256 of {path.name}", file_hash(path)] for path in files),
        ["Software for this report", f"polyarm {__version__}, Python {platform.python_version()}, {libraries}"],
        ["Platform", f"{platform.system()} {platform.machine()}"],
    ]
    below = ["With other versions or hardware the results agree to within their Monte Carlo error (MCSE)."]
    record = Section("Seed, hashes and versions", (), ["item", "value"], rows, below, labels=2)
    return Part("repeat", "To repeat this analysis", [recipe, Block(record)])
