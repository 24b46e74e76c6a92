"""A finding: one plain statement about what an analysis does or does not support."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, TypeAlias, get_args

Severity: TypeAlias = Literal["serious", "caution", "note"]

_FOR_THE_ANALYST = re.compile(r"(?<![\w-])--[a-z]|\bpolyarm (?:export|sweep|trial)\b")


@dataclass(frozen=True)
class Finding:
    """`subjects` are the studies or treatments that it is about.

    `code`, such as "fit.poor_point", stays the same when the wording changes. It begins with its `check`.
    `message` is the `statement` for any reader together with the `advice` on which options to use.
    """

    code: str
    check: str = field(init=False)
    severity: Severity
    subjects: tuple[str, ...]
    message: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "check", self.code.partition(".")[0])

    @property
    def named(self) -> list[str]:
        """The subjects that its message spells out."""
        return [name for name in self.subjects if name in self.message]

    @property
    def statement(self) -> str:
        return split_advice(self.message, self.subjects)[0]

    @property
    def advice(self) -> str:
        return split_advice(self.message, self.subjects)[1]

    def __str__(self) -> str:
        return f"{self.severity} ({self.check}): {self.message}"


def _masked(text: str, names: Iterable[str]) -> str:
    """Of the same length, without the full stops and dashes that belong to names."""
    for name in sorted(names, key=len, reverse=True):
        text = text.replace(name, name.replace(".", "_").replace("-", "_").replace("polyarm ", "polyarm_"))
    return text


def sentences(text: str, names: Iterable[str] = ()) -> list[str]:
    """A full stop within one of the `names` ends none."""
    ends = [found.end() for found in re.finditer(r"\. (?=[A-Z]|--)", _masked(text, names))]
    return [text[start:end].strip() for start, end in pairwise([0, *ends, len(text)])]


def split_advice(text: str, names: Sequence[str] = ()) -> tuple[str, str]:
    """The sentences for any reader, and those that name a flag or a command, which only an analyst can act on."""
    statement, advice = [], []
    for sentence in sentences(text, names):
        if _FOR_THE_ANALYST.search(_masked(sentence, names)):
            advice.append(sentence)
        else:
            statement.append(sentence)
    return " ".join(statement), " ".join(advice)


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
