"""What a check gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from polyarm.display import Section
from polyarm.findings import Finding


@dataclass(frozen=True, eq=False)
class Result:
    """`holds` are clauses for the verdict, on what was tested and stood."""

    findings: Sequence[Finding] = ()
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    sections: Sequence[Section] = ()
    holds: Sequence[str] = ()

    def __add__(self, other: "Result") -> "Result":
        return Result(
            [*self.findings, *other.findings],
            {**self.tables, **other.tables},
            [*self.sections, *other.sections],
            [*self.holds, *other.holds],
        )
