"""The `assumed_values` check: refits under other values for the means, SDs and ICCs that reading had to assume."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from polyarm import thresholds
from polyarm.arrays import Bools
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Method, Output, Table
from polyarm.checks.refitting.variants import effects_table, summary_table, variant_views
from polyarm.checks.threats.refits import by_variants
from polyarm.data.network import Network
from polyarm.findings import Finding, listed
from polyarm.jobs.parallel import Failure
from polyarm.refits.answers import Answer
from polyarm.refits.jobs import refit_answer, succeeded
from polyarm.views.catalogue import nothing

_NAME = "assumed_values"


def _with_sds(network: Network, arms: Bools, factor: float) -> Network:
    factors = np.where(arms, factor, 1.0)
    return replace(network, sd=network.sd * factors, se=network.se * factors)


def _with_means(network: Network, arms: Bools, sds: float) -> Network:
    """Skewness moves each mean by a share of its own SD, which cancels only between like arms that were both moved."""
    return replace(network, mean=np.where(arms, network.mean + sds * network.se * np.sqrt(network.n), network.mean))


def _with_iccs(network: Network, factor: float) -> Network:
    assert network.conversions is not None
    icc = np.minimum(network.conversions.icc * factor, 1.0)
    return network.as_reported().converted_by(replace(network.conversions, icc=icc))


def variants(network: Network) -> dict[str, Network]:
    """Each kind of assumed value at both ends of its range, in all its arms at once."""
    made, found = network.conversions, {}
    if made is None:
        return {}
    factor = thresholds.ASSUMED_SD
    for kind, arms in (("borrowed SDs", made.sd_imputed), ("estimated SDs", made.sd_estimated)):
        if arms.any():
            found[f"{kind} divided by {factor:g}"] = _with_sds(network, arms, 1 / factor)
            found[f"{kind} multiplied by {factor:g}"] = _with_sds(network, arms, factor)
    if made.mean_estimated.any():
        shift = thresholds.ASSUMED_MEAN
        found[f"estimated means {shift:g} SD lower"] = _with_means(network, made.mean_estimated, -shift)
        found[f"estimated means {shift:g} SD higher"] = _with_means(network, made.mean_estimated, shift)
    if (made.icc > 0).any():
        found[f"ICCs divided by {thresholds.ASSUMED_ICC:g}"] = _with_iccs(network, 1 / thresholds.ASSUMED_ICC)
        found[f"ICCs multiplied by {thresholds.ASSUMED_ICC:g}"] = _with_iccs(network, thresholds.ASSUMED_ICC)
    return found


def _run(auditee: Auditee) -> Iterator[Output]:
    networks = variants(auditee.fit.network)
    if not networks:
        return
    job = partial(refit_answer, model=auditee.model_for(auditee.fit.network), sampling=auditee.sampling())
    refitted = auditee.run(_NAME, {label: partial(job, network) for label, network in networks.items()})
    results: dict[str, Answer | Failure] = {"as assumed": auditee.answer, **refitted}
    yield Table(_NAME, effects_table(succeeded(results)))
    yield Table(f"{_NAME}_refits", summary_table(auditee.answer, results))
    yield Method("refits under other values for those that had to be assumed")
    answers = {f"with {label}": answer for label, answer in succeeded(refitted).items()}
    for claim in auditee.claims:
        yield by_variants(claim, _NAME, answers, is_complete=len(answers) == len(networks))
    if refused := [label for label, item in refitted.items() if isinstance(item, Failure) and item.refused]:
        message = f"The model cannot be fitted with {listed(refused)}, so those assumed values are not fully tested."
        yield Finding(f"{_NAME}.untested", "caution", (), message)


_ABOUT = (
    "Some means, SDs or intracluster correlations (ICCs) were estimated or borrowed. Each kind is moved to both ends "
    "of a reasonable range, in all its arms at once."
)
_VIEWS = [
    replace(view, figures=nothing, figure_names=()) for view in variant_views(_NAME, "Assumed values", _ABOUT, "")
]
CHECK = Check(_NAME, _run, _VIEWS, refits=True, links={_NAME: [_NAME]})
