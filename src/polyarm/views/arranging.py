"""What goes in the main part and what in the appendix, and which section each finding links to."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from polyarm.findings import Finding
from polyarm.rendering.sections import Drawing, Place, Section

# From a finding's code, or else from its check or a threat, to the keys of the views that show it. A finding with no
# keys tells a reader nothing.
Links: TypeAlias = Mapping[str, Sequence[str]]

OTHER_ANSWERS = "other_answers"  # stands for every threat, in the evidence that gives no concern
_WITH_EVERY_NAME = ("relative_effects", "arms")


@dataclass(frozen=True)
class Arrangement:
    """Each section has an anchor, and is in the place "first", "main" or "appendix"; an "aside" is to be left out."""

    sections: list[Section]
    targets: dict[Finding, Section]
    threats: dict[str, list[Section]]


def evidence_key(threat: str) -> str:
    return f"evidence_{threat}"


def tells_nothing(finding: Finding, links: Links) -> bool:
    return finding.code in links and not links[finding.code]


def is_failed_claim(finding: Finding) -> bool:
    return finding.code.endswith(".claim_fails")


def _keys(finding: Finding, links: Links) -> Sequence[str]:
    return links.get(finding.code, links.get(finding.check, ()))


def _answered(sections: Sequence[Section]) -> list[str]:
    """The threats that have a row among the other answers."""
    tables = [item.frame for item in sections if item.threat == OTHER_ANSWERS and item.frame is not None]
    return [check for table in tables for check in table["check"].unique()]


def _target(finding: Finding, links: Links, sections: Sequence[Section], treatments: Collection[str]) -> Section | None:
    """The first section that shows the treatments that it names, or if it names none, its studies."""
    evidence = evidence_key(finding.check)
    keys = [evidence] if is_failed_claim(finding) else [*_keys(finding, links), evidence]
    if finding.check in _answered(sections):
        keys.append(evidence_key(OTHER_ANSWERS))
    keys += _WITH_EVERY_NAME
    candidates = [section for key in keys for section in sections if section.key == key]
    wanted = [name for name in finding.named if name in treatments] or finding.named
    return next((section for section in candidates if section.names(wanted)), next(iter(candidates), None))


def _figures(section: Section, subjects: Sequence[str], *, is_grave: bool) -> Iterator[Drawing]:
    for drawing in section.figures:
        if drawing.shown == "always" or (drawing.shown == "on concern" and is_grave):
            among = [name for name in subjects if name in drawing.among]
            yield replace(drawing, draw=partial(drawing.draw, among=among)) if among else drawing


def _place(section: Section, *, is_needed: bool, is_linked: bool) -> Place:
    if section.place not in ("check", "aside"):
        return section.place or "main"
    if is_needed:
        return "main"
    return "appendix" if is_linked or section.place == "check" else "aside"


def arrange(
    sections: Sequence[Section], findings: Sequence[Finding], links: Links, treatments: Collection[str]
) -> Arrangement:
    """A threat's first view is needed if a claim is open to it. A view is grave if a claim fails, or for a caution.

    A check that held has no figure.
    """
    links = {**links, OTHER_ANSWERS: [key for check in _answered(sections) for key in links.get(check, ())]}
    sections = [replace(item, anchor=f"{item.key}-{k}".replace("_", "-")) for k, item in enumerate(sections)]
    targets = {item: found for item in findings if (found := _target(item, links, sections, treatments))}
    needed = set[str]()
    grave = set[str]()
    subjects = defaultdict[str, list[str]](list)
    for finding in findings:
        keys = [targets[finding].key] if finding in targets else []
        if finding.severity != "note":
            keys += _keys(finding, links)
            grave.update(keys)
        for key in keys:
            subjects[key] += finding.named
    for section in sections:
        keys = list(links.get(section.threat, ())) if section.place == "main" else []
        needed.update([key for key in keys if any(other.key == key for other in sections)][:1])
        for key in keys if section.subjects else ():
            subjects[key] += section.subjects
            grave.add(key)

    placed = {}
    for section in sections:
        named = list(dict.fromkeys(subjects[section.key]))
        is_linked = section in targets.values()
        place = _place(section, is_needed=section.key in needed | grave, is_linked=is_linked)
        has_held = section.place == "check" and place == "appendix"
        figures = [] if has_held else list(_figures(section, named, is_grave=section.key in grave))
        if not (figures or section.above or section.frame is not None or is_linked):
            place = "aside"
        placed[section] = replace(section, subjects=named, figures=figures, place=place)

    shown = [section for section in placed.values() if section.place != "aside"]
    threats = {
        threat: [first for key in links.get(threat, ()) if (first := next((s for s in shown if s.key == key), None))]
        for threat in {section.threat for section in sections} - {""}
    }
    threats[OTHER_ANSWERS] = [section for section in threats.get(OTHER_ANSWERS, ()) if section.place == "appendix"]
    ordered = _beside_their_threats(list(placed.values()), threats)
    return Arrangement(ordered, {finding: placed[section] for finding, section in targets.items()}, threats)


def _beside_their_threats(sections: list[Section], threats: Mapping[str, Sequence[Section]]) -> list[Section]:
    """The sections of a check follow the evidence on its threat. Results, which come earlier, stay where they are."""
    ordered: dict[Section, None] = {}
    for section in sections:
        ordered[section] = None
        keys = [other.key for other in threats.get(section.threat, ())]
        ordered |= dict.fromkeys(
            item for key in keys for item in sections if (item.key, item.place) == (key, section.place)
        )
    return list(ordered)
