"""The fits of a base case's scenarios and subgroups."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

from polyarm.analysis import Analysis, Block
from polyarm.checks.auditing import grave_findings
from polyarm.data.network import Network
from polyarm.data.subgroups import studies_by_level
from polyarm.errors import DataError, UnknownNamesError
from polyarm.jobs.parallel import Failure, run_jobs
from polyarm.model.options import Model, Sampling
from polyarm.reading.revising import revise
from polyarm.refits.populations import NO_PATIENTS, loses_patients
from polyarm.refits.variations import Variation
from polyarm.results.fitted import Fitted
from polyarm.results.fitting import fit_with
from polyarm.reviewing.subsets import read_subset

Job = Callable[[], Variation]


def _for_effects(network: Network, model: Model) -> Model:
    """Without subgroups of its own, and without the names of studies and treatments that have left."""
    return replace(
        model,
        by=(),
        risk_of_bias=None,
        indirectness=None,
        judgement=(),
        treatment_order=tuple(name for name in model.treatment_order if name in network.treatments),
        absolute_studies=tuple(name for name in model.absolute_studies if name in network.studies),
        absolute_treatment=model.absolute_treatment if model.absolute_treatment in network.treatments else None,
    )


def _fitted(base: Fitted, item: Variation, network: Network, model: Model, sampling: Sampling) -> Variation:
    if loses_patients(base.network, network, model):
        return replace(item, failure=NO_PATIENTS)
    if not (item.block and "population" in item.block.options):  # it may be a study that has left; see `following`
        model = replace(model, population=None)
    fit = fit_with(network, _for_effects(network, model), replace(sampling, threads=1))
    if not fit.reliable:
        return replace(item, failure="Its sampling failed. Fit it by itself to see why.")
    return replace(item, fit=fit, findings=grave_findings(fit))


def _against(reference: str, named: str | None, read: Callable[[], Network]) -> Network:
    """What `read` gives against the base case's `reference`. That counts as the user's choice only if `named`."""
    try:
        network = read()
    except UnknownNamesError as error:
        if error.names != (reference,):
            raise
        raise DataError(f"None of its studies has the reference, {reference}.") from None
    return network if named else replace(network, options=replace(network.options, reference=None))


def _scenario(base: Fitted, analysis: Analysis, block: Block, known: Collection[str]) -> Variation:
    own = analysis.under(block)
    options = replace(own.read, reference=own.read.reference or base.network.reference)
    assert options.reference is not None
    network = _against(options.reference, own.read.reference, lambda: read_subset(own.data, options).checked(known))
    model = own.model if "important" in block.options else replace(own.model, important=None)  # see `following`
    return _fitted(base, Variation(block.name, block=block), network, model, own.sampling)


def _subgroup(base: Fitted, item: Variation, studies: Collection[str]) -> Variation:
    whole = replace(base.network, options=replace(base.network.options, reference_part=True))
    others = [study for study in whole.studies if study not in studies]
    subset = partial(revise, whole, exclude=others, reference=whole.reference)
    return _fitted(base, item, _against(whole.reference, whole.options.reference, subset), base.model, base.sampling)


def _run(base: Fitted, items: Sequence[Variation], jobs: Sequence[Job], description: str) -> tuple[Variation, ...]:
    results = run_jobs(jobs, None, description, base.sampling.threads) if jobs else []
    return tuple(
        replace(item, failure=result.message) if isinstance(result, Failure) else result
        for item, result in zip(items, results, strict=True)
    )


def fit_scenarios(base: Fitted, analysis: Analysis, known: Collection[str]) -> tuple[Variation, ...]:
    """Those of the `analysis` that gave the `base` case. They may exclude or merge any name that is `known`."""
    jobs = [partial(_scenario, base, analysis, block, known) for block in analysis.scenarios]
    return _run(base, [Variation(block.name, block=block) for block in analysis.scenarios], jobs, "Scenarios")


def fit_subgroups(base: Fitted) -> tuple[Variation, ...]:
    items, jobs = [], list[Job]()
    for column in base.model.by:
        for level, studies in studies_by_level(base.network, column).items():
            items.append(Variation(level, column))
            jobs.append(partial(_subgroup, base, items[-1], set(studies)))
    return _run(base, items, jobs, "Subgroups")
