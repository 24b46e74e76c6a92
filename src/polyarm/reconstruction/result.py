"""`Reconstruction`: the rebuilt patients, and how well they agree with the figure."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from polyarm.arrays import Floats
from polyarm.data.kaplan_meier import KaplanMeier, kaplan_meier
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError
from polyarm.findings import Finding, most_serious_first
from polyarm.options import share_out
from polyarm.reading.problems import Log
from polyarm.reconstruction.arms import Arm
from polyarm.reconstruction.matching import read_arms
from polyarm.reconstruction.options import READING, ReconstructOptions
from polyarm.reconstruction.patients import rebuild
from polyarm.reconstruction.tidying import tidied
from polyarm.rendering.columns import Datum, Fixed, Number, labels
from polyarm.rendering.printing import Printable
from polyarm.rendering.records import plain
from polyarm.rendering.sections import Section, findings_section

_LARGE = 0.05  # a gap or a fall, in survival
_FEW = 10  # patients at risk, below which one of them makes a large gap
_COLUMNS = (
    *labels("study", "treatment"),
    Datum("patients"),
    Datum("events"),
    Number("median"),
    Fixed("largest_gap", "largest gap", decimals=3),
    Datum("at_risk_matched", "at risk matched"),
    Datum("at_risk_times", "of"),
)
_FOOTNOTE = (
    "The gap is in survival, between a given point and the rebuilt curve within 1% of the time axis. "
    "A blank median is not reached. Compare the events and medians with the publication's."
)


def _gaps(given: Arm, curve: KaplanMeier) -> Floats:
    above = given.survival - curve.survival_at(given.time - given.time_slack)
    below = curve.survival_at(given.time + given.time_slack) - given.survival
    return np.asarray(np.maximum(above, below).clip(0))


def _agreement(given: Arm, curve: KaplanMeier) -> dict[str, Any]:
    return {
        "study": given.study,
        "treatment": given.treatment,
        "patients": len(curve.exits),
        "events": int(curve.events.sum()),
        "median": curve.median,
        "largest_gap": float(_gaps(given, curve).max()),
        "at_risk_matched": int((curve.at_risk(given.table_time) == given.at_risk).sum()),
        "at_risk_times": len(given.table_time),
    }


def _note_doubts(given: Arm, tidy: Arm, curve: KaplanMeier, log: Log) -> None:
    def caution(code: str, message: str) -> None:
        log.note(f"reconstruction.{code}", f"{given.name}: {message}", given.subjects, "caution")

    last = given.table_time[given.at_risk > 0][-1]
    beyond = curve.events[curve.times >= last].sum()
    if last == 0 and given.events is None:
        caution(
            "no_numbers_at_risk",
            "with no later numbers at risk and no total of events, censoring is assumed to come only at the end, "
            "unless the heights of the steps show it. If it came earlier, the rows overstate the events "
            "and the precision. Give the total with --events.",
        )
    elif last == 0:
        caution("no_numbers_at_risk", "with no later numbers at risk, censoring is assumed to follow a smooth course.")
    elif given.events is None and beyond > max(curve.events.sum() / 4, _FEW):
        caution(
            "short_table",
            f"{beyond} events come after the last number at risk, at time {last:g}, where censoring is assumed to go "
            "on as before. Give later numbers, or the total with --events.",
        )

    gaps = _gaps(given, curve)
    gaps[(curve.at_risk(given.time) < _FEW) & (gaps < 4 * _LARGE)] = 0
    if gaps.max() > _LARGE:
        where = f"{gaps.max():.2f} from the point at time {given.time[gaps.argmax()]:g}"
        caution("poor_agreement", f"the rebuilt curve is {where}. Check the points, numbers at risk and events.")

    falls = -np.diff(tidy.survival)
    steps_between = np.diff(np.searchsorted(curve.times, tidy.time, "right"))
    falls[(steps_between < 3) | (np.diff(tidy.time) < 2 * tidy.time_slack)] = 0
    if falls.max() > _LARGE:
        k = falls.argmax()
        caution(
            "sparse_points",
            f"the curve falls by {falls[k]:.2f} between the points at times {tidy.time[k]:g} and {tidy.time[k + 1]:g}, "
            "and its events are spread evenly between them. If the figure has one step there, give both its corners.",
        )


@dataclass(frozen=True, eq=False, repr=False)
class Reconstruction(Printable):
    """`patients` are the rows that `pa.reconstruct` gives, and `agreement` has a row for each arm.

    `arms` and `curves` hold what was given and what was rebuilt, which `pa.plots.reconstruction` draws.
    """

    patients: pd.DataFrame
    agreement: pd.DataFrame
    findings: tuple[Finding, ...]
    arms: tuple[Arm, ...]
    curves: tuple[KaplanMeier, ...]

    @classmethod
    def of(cls, curve: Any, at_risk: Any, **options: Any) -> Self:
        """From the arguments of `pa.reconstruct`."""
        options = {name: value for name, value in options.items() if value is not None}
        reading = ReadOptions(**{name: options.pop(name) for name in READING if name in options})
        (chosen,) = share_out(options, ReconstructOptions)
        log = Log()
        rows, arms, curves = [], [], []
        for place, arm in enumerate(read_arms(curve, at_risk, chosen, reading, log)):
            try:
                given, tidy = tidied(arm, log)
                time, status = rebuild(tidy)
            except DataError as error:
                log.fault(place, str(error))
                continue
            rows.append(pd.DataFrame({"study": arm.study, "treatment": arm.treatment, "time": time, "status": status}))
            arms.append(given)
            curves.append(kaplan_meier(time, status))
            _note_doubts(given, tidy, curves[-1], log)
        log.stop_on_faults()
        agreement = pd.DataFrame(map(_agreement, arms, curves))
        patients = pd.concat(rows, ignore_index=True)
        return cls(patients, agreement, most_serious_first(log.notes), tuple(arms), tuple(curves))

    def sections(self) -> list[Section]:
        return [Section("Agreement", (), self.agreement, _COLUMNS, [_FOOTNOTE]), findings_section(self.findings)]

    def to_dict(self) -> dict[str, Any]:
        return plain({"agreement": self.agreement, "findings": self.findings})
