"""Bundled examples. `SOURCES.md` in this folder credits their data."""

from dataclasses import dataclass
from pathlib import Path

from polyarm.errors import InputError
from polyarm.files import write_bytes

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Example:
    about: str
    files: tuple[str, ...]
    command: str
    folder: Path = FOLDER


EXAMPLES = {
    "myeloma": Example(
        "16 treatments for relapsed myeloma; three response categories, as published",
        ("myeloma.csv", "myeloma.toml", "myeloma_published.csv"),
        "polyarm report myeloma.toml -o myeloma.html",
    ),
    "smoking": Example(
        "4 ways to stop smoking; a binary outcome with random effects",
        ("smoking.csv", "smoking.toml"),
        "polyarm audit smoking.toml",
    ),
    "review": Example(
        "a simulated review of 4 treatments: three outcomes, two scenarios, subgroups and risk of bias",
        ("review.csv", "review.toml"),
        "polyarm report review.toml -o review.html",
    ),
    "patients": Example(
        "simulated patient rows and aggregate arms, adjusted to a target population",
        ("patients.toml", "patients.csv", "patients_arms.csv", "patients_target.csv"),
        "polyarm audit patients.toml",
        FOLDER / "patients",
    ),
    "multiarm": Example(
        "24 simulated multi-arm trials, for the LKJ model",
        ("multiarm_binary.csv", "multiarm.toml"),
        "polyarm fit multiarm.toml",
    ),
    "survival": Example(
        "4 simulated trials of survival: patient rows, digitised curves, and hazards that cross",
        ("survival_patients.csv", "survival_curves.csv", "survival_at_risk.csv", "survival.toml"),
        "polyarm reconstruct survival_curves.csv --at-risk survival_at_risk.csv -o survival_rebuilt.csv && "
        "polyarm report survival.toml -o survival.html",
        FOLDER / "survival",
    ),
    "three_arm": Example(
        "one trial with three arms of ten patients",
        ("three_arm.csv",),
        'polyarm trial three_arm.csv --formula "events ~ arm" --n n',
    ),
}


def write_example(name: str, folder: Path) -> list[Path]:
    """Copy an example's files into a folder, unless that would replace a file with other content."""
    example = EXAMPLES[name]
    contents = {folder / file: (example.folder / file).read_bytes() for file in example.files}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} is already here and differs from the example's. Move it, or use another folder.")
    for path, content in contents.items():
        if not path.exists():
            write_bytes(path, content)
    return list(contents)
