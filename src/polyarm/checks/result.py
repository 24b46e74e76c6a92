"""What a check gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from polyarm.display import Section
from polyarm.findings import Finding


@dataclass(frozen=True, eq=False)
class Result:
    """For the verdict, `holds` are clauses on what was tested and stood, and `headlines` are whole sentences."""

    findings: Sequence[Finding] = ()
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    sections: Sequence[Section] = ()
    holds: Sequence[str] = ()
    headlines: Sequence[str] = ()

    def __add__(self, other: "Result") -> "Result":
        """Two tables of one name are joined."""
        tables = {**self.tables, **other.tables}
        for name in self.tables.keys() & other.tables.keys():
            tables[name] = pd.concat([self.tables[name], other.tables[name]], ignore_index=True)
        return Result(
            [*self.findings, *other.findings],
            tables,
            [*self.sections, *other.sections],
            [*self.holds, *other.holds],
            [*self.headlines, *other.headlines],
        )
