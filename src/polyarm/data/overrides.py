"""An author's own judgements of certainty, which override the drafted ones."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from polyarm.options import assignments, text

# CINeMA's domains, by their keys and in a reader's words.
DOMAINS = {
    "within_study_bias": "risk of bias",
    "reporting_bias": "reporting bias",
    "indirectness": "indirectness",
    "imprecision": "imprecision",
    "heterogeneity": "heterogeneity",
    "incoherence": "incoherence",
}
OVERALL = "overall"
CONCERNS = ("no concerns", "some concerns", "major concerns")  # each at the number of levels that it costs
CERTAINTIES = ("high", "moderate", "low", "very low")

_OTHER_NAMES = {"risk of bias": "within study bias", "publication bias": "reporting bias", "certainty": OVERALL}
_NEEDED = ("treatment", "versus", "domain", "judgement", "reason")


@dataclass(frozen=True)
class Override:
    """Without an `outcome` it is for every outcome."""

    treatment: str
    versus: str
    domain: str
    judgement: str
    reason: str
    outcome: str | None = None

    def __str__(self) -> str:
        return f"the judgement of {self.treatment} against {self.versus} ({self.domain})"


def _words(value: str) -> str:
    return re.sub(r"[-_\s]+", " ", value.casefold())


def _override(block: Any) -> Override:
    if isinstance(block, Override):
        return block
    if not isinstance(block, Mapping | str):
        raise ValueError(f"expected a [[judgement]] block, got {block!r}.")
    given = {key: value for key, value in assignments(text)(block) if value}
    keys = f"Each has {', '.join(_NEEDED)}, and may have outcome."
    if unknown := sorted(given.keys() - {*_NEEDED, "outcome"}):
        raise ValueError(f"a judgement has no {unknown[0]!r}. {keys}")
    if lacking := [key for key in _NEEDED if key not in given]:
        raise ValueError(f"a judgement lacks its {' and '.join(lacking)}. {keys}")
    words = _words(given["domain"])
    domain = _OTHER_NAMES.get(words, words).replace(" ", "_")
    if domain not in (*DOMAINS, OVERALL):
        raise ValueError(f"there is no domain {given['domain']!r}. They are {', '.join(DOMAINS)} and {OVERALL}.")
    allowed = CERTAINTIES if domain == OVERALL else CONCERNS
    if _words(given["judgement"]) not in allowed:
        raise ValueError(f"{domain} is {' or '.join(map(repr, allowed))}, not {given['judgement']!r}.")
    return Override(**given | {"domain": domain, "judgement": _words(given["judgement"])})


def overrides(value: Any) -> tuple[Override, ...]:
    """One or several, each a mapping or a text such as `treatment=A,versus=B,...`."""
    found = tuple(map(_override, [value] if isinstance(value, Mapping | str | Override) else value))
    keys = [(frozenset((item.treatment, item.versus)), item.domain, item.outcome) for item in found]
    for place, item in enumerate(found):
        if keys[place] in keys[:place]:
            raise ValueError(f"{item} is given twice.")
    return found
