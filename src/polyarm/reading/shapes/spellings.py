"""One name in two spellings."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from polyarm.findings import listed
from polyarm.reading.cells import clean
from polyarm.reading.problems import Log, as_argument, lines_listed
from polyarm.reading.shapes.rows import Rows

_SIGNIFICANT = re.compile(r"\d+(?:[.,]\d+)*|^-|-$|[^\s_.,'’`\u0300-\u036f-]")


def spellings(names: Sequence[str]) -> list[list[str]]:
    """Sets of names that differ only in case, accents, spaces, punctuation, or the order of the parts of A + B."""
    alike = defaultdict(list)
    for name in names:
        plain = re.sub("[\u2010-\u2015−]", "-", unicodedata.normalize("NFKD", name.casefold()))
        alike[tuple(sorted(" ".join(_SIGNIFICANT.findall(part)) for part in plain.split("+")))].append(name)
    return [found for found in alike.values() if len(found) > 1]


def check_treatment_spellings(names: Sequence[str], merge: Sequence[tuple[str, str]], log: Log) -> None:
    renamed = {clean(old): clean(new) for old, new in merge}
    treatments = dict.fromkeys(renamed.get(name, name) for name in names)
    for first, *others in spellings(list(treatments)):
        option = as_argument(f"{other}={first}" for other in others)
        log.fault(
            0,
            f"Treatments {listed([repr(name) for name in (first, *others)])} differ only in spelling. If they are one, "
            f"give --merge {option}; if not, rename one with that option.",
        )


def check_spellings(rows: Rows, merge: Sequence[tuple[str, str]], log: Log) -> None:
    check_treatment_spellings(rows.labels["treatment"].labels[1], merge, log)
    for names in spellings(rows.labels["study"].labels[1]):
        marked = rows.labels["study"].marks(names.__contains__)
        lines = lines_listed(rows.line[marked])
        message = f"Studies {listed([repr(name) for name in names])} (rows {lines}) differ only in spelling."
        log.fault(int(rows.line[marked][0]), f"{message} Spell one study one way, and give two studies distinct names.")
