"""The studies that --exclude and --reverse name, among those of every file."""

from collections.abc import Sequence

from polyarm.data.options import ReadOptions
from polyarm.reading.cells import clean
from polyarm.reading.parts import Part
from polyarm.reading.problems import unknown_names


def studies_of(parts: Sequence[Part]) -> list[str]:
    return list(dict.fromkeys(study for part in parts for study in part.studies))


def as_in_the_data(names: Sequence[str], studies: Sequence[str]) -> tuple[str, ...]:
    """Study 3 may have been saved as 3.0."""
    spelled = {name.removesuffix(".0"): name for name in studies if name.removesuffix(".0").isdecimal()}
    known = set(studies)
    return tuple(name if name in known else spelled.get(name.removesuffix(".0"), name) for name in map(clean, names))


def to_reverse(parts: Sequence[Part], options: ReadOptions) -> tuple[str, ...]:
    """The studies that --reverse names. One whose rows are not read, as under --where, is passed over."""
    if not options.reverse:
        return ()
    studies = studies_of(parts)
    names = as_in_the_data(options.reverse, studies)
    gone = {name for part in parts for name in part.unread_studies()} - set(studies)
    # A study's name may be its cell with a year or another column added.
    others = [name for name in names if not any(f"{name} ".startswith(f"{cell} ") for cell in gone)]
    unknown_names("--reverse", "study", others, studies)
    return names
