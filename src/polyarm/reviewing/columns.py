"""Which columns of a shared sheet are one outcome's alone, so that no other takes them for their usual names."""

from collections.abc import Mapping

from polyarm.analysis import MAIN_COLUMNS, SPREAD_COLUMNS, Analysis
from polyarm.data.network import Network
from polyarm.findings import listed
from polyarm.options import split_outside_parentheses
from polyarm.reading.vocabulary import is_recognised

_REVERSAL = "is_reversed"
_OWN_ROLES = (*MAIN_COLUMNS, *SPREAD_COLUMNS, "interval")
_SHARED_UNLESS_NAMED = ("exposure", "time", _REVERSAL)
_OPTIONS = {"mean_lower": "lower", "mean_upper": "upper", "mean_interval": "interval", _REVERSAL: "reverse_column"}


def headers_of(network: Network, role: str) -> list[str]:
    """One for each arm, where a row holds several."""
    header = network.columns[role]
    return split_outside_parentheses(header) if header.count(", ") and role != "study" else [header]


def _is_named(analysis: Analysis, role: str) -> bool:
    return bool(getattr(analysis.read, _OPTIONS.get(role, role), None))


def _named_main(analysis: Analysis) -> list[str | tuple[str, ...]]:
    return [named for role in MAIN_COLUMNS if (named := getattr(analysis.read, role))]


def _are_rivals(one: Analysis, other: Analysis) -> bool:
    """Whether they read different outcomes from the same rows."""
    rows, other_rows = ((own.data, own.read.sheet, own.read.where) for own in (one, other))
    return rows == other_rows and _named_main(one) != _named_main(other)


def _yields(analysis: Analysis, rival: Analysis, role: str) -> bool:
    """Whether an outcome leaves to its rival a column that both would read. `sd` goes with `mean`, not with `pain`."""
    if _is_named(analysis, role):
        return False
    if role in _SHARED_UNLESS_NAMED:
        return _is_named(rival, role)
    has_usual_names = all(isinstance(named, str) and is_recognised(named) for named in _named_main(analysis))
    return _OPTIONS.get(role, role) in _OWN_ROLES and (_is_named(rival, role) or not has_usual_names)


def others_columns(name: str, analyses: Mapping[str, Analysis], networks: Mapping[str, Network]) -> dict[str, str]:
    """Each column that this outcome took, or may have failed by, and the outcome whose it is."""
    analysis, own = analyses[name], networks.get(name)
    has_counts = bool(analysis.read.events or analysis.read.categories)
    found: dict[str, str] = {}
    for other, network in networks.items():
        if not _are_rivals(analysis, analyses[other]):
            continue
        for role, header in network.columns.items():
            is_taken = own is None or own.columns.get(role) == header
            is_of_a_scale = role == _REVERSAL and has_counts and not _is_named(analysis, role)
            if is_taken and (is_of_a_scale or _yields(analysis, analyses[other], role)):
                found |= dict.fromkeys(headers_of(network, role), other)
    return found


def set_aside(owners: Mapping[str, str]) -> str:
    columns = listed([f"'{header}' (of {owner})" for header, owner in owners.items()], 12)
    return f"Another outcome's columns are not read for this one unless its block names them: {columns}."


def unclear_reversals(analyses: Mapping[str, Analysis], networks: Mapping[str, Network]) -> dict[str, str]:
    """Why an outcome is refused: a study's scale may run the other way for one outcome and not for the next."""
    guessed = [
        name
        for name, network in networks.items()
        if _REVERSAL in network.columns and network.is_reversed.any() and not _is_named(analyses[name], _REVERSAL)
    ]
    refusals = {}
    for name in guessed:
        if rivals := [other for other in guessed if _are_rivals(analyses[name], analyses[other])]:
            header = networks[name].columns[_REVERSAL]
            refusals[name] = (
                f"'{header}' may be meant for this outcome, or for {listed(rivals)}. Give reverse_column = "
                f'"{header}" in the block of each outcome that it is for.'
            )
    return refusals
