"""`Result`: what a fit, a single trial's fit and an audit have in common."""

from abc import abstractmethod
from dataclasses import fields
from typing import Any, Self

from polyarm.files import Origin
from polyarm.findings import Finding
from polyarm.rendering.printing import Printable
from polyarm.rendering.sections import Section
from polyarm.views.document import Told


class Result(Printable):
    """It prints itself, and `polyarm.report` and `polyarm.export` take it. `findings` are most serious first."""

    findings: tuple[Finding, ...]

    @classmethod
    def of(cls, tables: Any) -> Self:
        """With the same fields as the value that holds its `tables`."""
        return cls(**{declared.name: getattr(tables, declared.name) for declared in fields(tables)})

    @abstractmethod
    def document(self, **further: Any) -> Told:
        """All that is told of it, for any medium.

        For a network the keywords ask for further tables, as the flags of `polyarm fit` do: `league`, `contrast`,
        `threshold`, `rank_among`, `absolute_effects`, `study_effects` and `loo`. A single trial takes a `leak`.
        """

    @abstractmethod
    def origins(self) -> list[Origin]:
        """The files behind it, which none of its outputs may replace."""

    def sections(self, *, verbose: bool = False, **further: Any) -> list[Section]:
        """What it prints; with `verbose`, also checks that held and diagnostics. Other keywords are `document`'s."""
        return self.document(**further).sections(verbose=verbose)

    def to_dict(self, **further: Any) -> dict[str, Any]:
        """What the command prints with `--json`. The keywords are those of `document`."""
        return self.document(**further).record()


def check_is_result(result: Any, action: str) -> None:
    if not isinstance(result, Result):
        raise TypeError(f"{action} takes the result of fit, audit, review or fit_trial, not a {type(result).__name__}.")
