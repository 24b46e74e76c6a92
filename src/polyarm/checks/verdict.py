"""The few sentences that open an audit: what does not hold, what does, and what to read next."""

import re
from collections.abc import Sequence

from polyarm.findings import Finding, counted, listed

_MOST_SERIOUS = 4


def first_sentence(finding: Finding) -> str:
    """Each message opens with its claim. A full stop within a name does not end it."""
    masked = finding.message
    for name in finding.subjects:
        masked = masked.replace(name, name.replace(".", "_"))
    end = re.search(r"\.( (?=[A-Z])|$)", masked)
    return finding.message[: end.start() + 1] if end else finding.message


def verdict(findings: Sequence[Finding], holds: Sequence[str], headlines: Sequence[str]) -> str:
    serious = [item for item in findings if item.severity == "serious"]
    cautions = [item for item in findings if item.severity == "caution"]
    opening = f"{counted(len(serious), 'finding is', 'findings are')} serious." if serious else "No finding is serious."
    sentences = [opening, *map(first_sentence, serious[:_MOST_SERIOUS]), *headlines]
    if holds:
        sentences.append(f"What holds: {'; '.join(holds)}.")
    if cautions:
        checks = listed(list(dict.fromkeys(item.check for item in cautions)), 14)
        sentences.append(f"Read also {counted(len(cautions), 'caution')} ({checks}).")
    return " ".join(sentences)
