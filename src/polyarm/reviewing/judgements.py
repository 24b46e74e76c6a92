"""Which outcomes of a review each [[judgement]] block is for."""

from collections.abc import Mapping

from polyarm.analysis import Analysis
from polyarm.data.network import Network
from polyarm.data.outcomes import outcome_names
from polyarm.data.overrides import Override
from polyarm.errors import InputError
from polyarm.findings import listed
from polyarm.model.options import Model


def _fits(override: Override, model: Model, network: Network) -> bool:
    pair = {override.treatment, override.versus}
    is_claimed = pair <= set(network.treatments) and (model.focus or network.reference) in pair
    is_named = override.outcome in (None, model.outcome_name, *outcome_names(network))
    return is_claimed and is_named and model.important is not None


def with_own_judgements(analyses: Mapping[str, Analysis], networks: Mapping[str, Network]) -> dict[str, Analysis]:
    """For each outcome that has a network. A judgement that is for none is refused, unless an outcome is missing."""
    kept = {
        name: [item for item in analyses[name].model.judgement if _fits(item, analyses[name].model, network)]
        for name, network in networks.items()
    }
    for item in (item for name in networks for item in analyses[name].model.judgement):
        if len(networks) == len(analyses) and not any(item in own for own in kept.values()):
            raise InputError(
                f"[[judgement]]: {item} matches nothing. It must name a treatment and the reference (or the focus), "
                f"of an outcome that has important. The outcomes are {listed(list(analyses), 30)}."
            )
    return {name: analyses[name].with_options({"judgement": own}) for name, own in kept.items()}
