"""The options of a reconstruction."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from polyarm.options import Options, assignments, option, text, whole

READING = ("encoding", "decimal", "spaced_thousands")  # the options of `pa.read` that apply to both tables


def _totals(value: Any) -> tuple[tuple[str, int], ...]:
    """A bare number has no name."""
    if (isinstance(value, str) and "=" not in value) or not isinstance(value, Iterable):
        return (("", whole(0)(value)),)
    pairs = dict(value.items()) if hasattr(value, "items") else value
    if isinstance(pairs, dict):
        pairs = {"/".join(map(text, key)) if isinstance(key, tuple) else key: total for key, total in pairs.items()}
    return tuple(assignments(whole(0))(pairs))


@dataclass(frozen=True)
class ReconstructOptions(Options):
    events: tuple[tuple[str, int], ...] = option(
        (),
        _totals,
        "The published total of events: N for one curve, or else TREATMENT=N,... or STUDY/TREATMENT=N,...",
        metavar="N",
    )
    study: str | None = option(None, text, "The study's name, for a curve with no such column.", metavar="NAME")
    treatment: str | None = option(None, text, "The treatment's name, for a curve with no such column.", metavar="NAME")
