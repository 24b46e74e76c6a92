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


def opening(findings: Sequence[Finding]) -> str:
    serious = sum(item.severity == "serious" for item in findings)
    return f"{counted(serious, 'finding is', 'findings are')} serious." if serious else "No finding is serious."


def closing(findings: Sequence[Finding]) -> list[str]:
    checks = [item.check for item in findings if item.severity == "caution"]
    return (
        [f"Read also {counted(len(checks), 'caution')} ({listed(list(dict.fromkeys(checks)), 14)})."] if checks else []
    )


def verdict(findings: Sequence[Finding], holds: Sequence[str], headlines: Sequence[str]) -> tuple[str, ...]:
    serious = [item for item in findings if item.severity == "serious"]
    sentences = [opening(findings), *map(first_sentence, serious[:_MOST_SERIOUS]), *headlines]
    if holds:
        sentences.append(f"What holds: {'; '.join(holds)}.")
    return (*sentences, *closing(findings))
