"""A column that sorts the studies into subgroups."""

from collections import defaultdict

from polyarm.data.network import Network
from polyarm.data.ratings import column_cells, without_subject
from polyarm.errors import DataError
from polyarm.findings import listed

MOST_LEVELS = 12


def _order(level: str) -> tuple[float, str]:
    try:
        return float(level), ""
    except ValueError:
        return float("inf"), level.casefold()


def studies_by_level(network: Network, column: str) -> dict[str, list[str]]:
    """A value on any one of a study's rows holds for it, and a study with none is in no subgroup.

    Case makes no difference, and "Low risk" is "low".
    """
    spellings: dict[str, str] = {}
    found: dict[str, set[str]] = defaultdict(set)
    for study, cell in zip(network.study.tolist(), column_cells(network, column, "--by"), strict=True):
        if cell:
            found[network.studies[study]].add(spellings.setdefault(without_subject(cell.casefold()), cell))
    if mixed := [study for study, levels in found.items() if len(levels) > 1]:
        raise DataError(f"--by: {column} differs between the arms of {listed(mixed)}. Give each study one value.")
    if len(spellings) > MOST_LEVELS:
        raise DataError(
            f"--by: {column} has {len(spellings)} values, and the limit is {MOST_LEVELS}. Group them in a new column, "
            f'or use --regression "~ {column}".'
        )
    levels = sorted(spellings.values(), key=_order)
    return {level: [study for study, own in found.items() if level in own] for level in levels}
