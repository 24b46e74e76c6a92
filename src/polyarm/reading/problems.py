"""What reading has to tell the user: faults, gathered into one error, and notes."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from polyarm.arrays import Floats
from polyarm.errors import DataError, UnknownNamesError
from polyarm.findings import Finding, Severity, counted, listed
from polyarm.options import conditions, joined

MOST_LISTED = 500


def note(code: str, message: str, subjects: Iterable[str] = (), severity: Severity = "note") -> Finding:
    return Finding(code, severity, tuple(dict.fromkeys(subjects)), message)


def shown(value: float) -> str:
    return "blank" if value != value else f"{value:.10g}"


def quoted(argument: str) -> str:
    """An option's value as it would be typed in a shell."""
    if re.fullmatch(r"[\w.,=+/-]+", argument):
        return argument
    return shlex.quote(argument) if re.search(r'["$`\\]|!(?!=)', argument) else f'"{argument}"'


def as_argument(items: Iterable[str]) -> str:
    """A list flag's value as it would be typed in a shell."""
    return quoted(joined(items))


def where_flag(*wanted: str) -> str:
    """The flag that asks for these conditions."""
    plain = ",".join(wanted)
    return f"--where {quoted(plain) if conditions(plain) == wanted else as_argument(wanted)}"


def columns_argument(*headers: str) -> str:
    """The value that names these columns in a flag. Stacked columns share one header, with commas in it."""
    return quoted(",".join(headers).replace(", ", ","))


def lines_listed(lines: Iterable[int]) -> str:
    return listed([str(line) for line in sorted(set(lines))])


def rows_listed(lines: Iterable[int]) -> str:
    return f"row {lines_listed(lines)}"


def with_patients(n: Floats) -> str:
    """How many patients some arms have, for a message that they are left out. Nothing if that is unknown."""
    total = np.nansum(n)
    return f" ({counted(round(total), 'patient')})" if 0 < total < np.inf else ""


def unknown_names(flag: str, kind: str, given: Sequence[str], known: Sequence[str]) -> None:
    """Refuse names that the data do not hold, and offer the nearest."""
    present = set(known)
    if absent := [name for name in given if name not in present]:
        from difflib import get_close_matches

        folded = {name.casefold(): name for name in known}
        near = [folded[match] for name in absent for match in get_close_matches(name.casefold(), folded, 2)]
        offer = f"Did you mean {' or '.join(map(repr, near))}?" if near else f"The data have {_some(known)}."
        error = UnknownNamesError(f"{flag}: there is no {kind} {', '.join(map(repr, absent))}. {offer}")
        error.flag, error.names = flag, tuple(absent)
        raise error


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:30])) + (f" and {len(names) - 30} more" if len(names) > 30 else "")


@dataclass
class Log:
    """Collects every fault, so that one run shows them all, and the notes for the network."""

    notes: list[Finding] = field(default_factory=list)
    faults: list[tuple[int, str]] = field(default_factory=list)
    unlisted: int = 0

    def note(self, code: str, message: str, subjects: Iterable[str] = (), severity: Severity = "note") -> None:
        self.notes.append(note(code, message, subjects, severity))

    def fault(self, line: int, message: str) -> None:
        self.faults.append((line, message))

    def stop_on_faults(self) -> None:
        messages = list(dict.fromkeys(message for _, message in sorted(self.faults, key=lambda fault: fault[0])))
        total = len(messages) + self.unlisted
        if total == 1:
            raise DataError(messages[0])
        if total:
            more = [f"... and {total - MOST_LISTED:,} more."] if total > MOST_LISTED else []
            lines = "".join("\n  " + message.replace("\n", "\n  ") for message in messages[:MOST_LISTED] + more)
            raise DataError(f"The data have {counted(total, 'problem')}:{lines}")
