"""A finding: one plain statement about what an analysis does or does not support."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

Severity: TypeAlias = Literal["serious", "caution", "note"]


@dataclass(frozen=True)
class Finding:
    """`subjects` are the studies or treatments that it is about.

    `code`, such as "fit.poor_point", stays the same when the wording changes. It begins with its `check`.
    """

    code: str
    check: str = field(init=False)
    severity: Severity
    subjects: tuple[str, ...]
    message: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "check", self.code.partition(".")[0])

    def __str__(self) -> str:
        return f"{self.severity} ({self.check}): {self.message}"


def most_serious_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Sort by severity, keep the order within each, and drop repeats."""
    return tuple(sorted(dict.fromkeys(findings), key=lambda finding: get_args(Severity).index(finding.severity)))


def listed(names: Sequence[str], most: int = 8) -> str:
    """Names for a sentence: "A, B and C", or the first `most` "and 12 more"."""
    shown = [*names[:most], f"{len(names) - most} more"] if len(names) > most + 1 else list(names)
    return f"{', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else "".join(shown)


def counted(number: int, singular: str, plural: str = "") -> str:
    """A count with its noun: "1 study", "3 studies"."""
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"
