"""`fit` and its result."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from polyarm.analysis import Analysis, origins_of
from polyarm.api.result import Result
from polyarm.checks.auditing import check_links, findings_without_refits
from polyarm.data.network import Network
from polyarm.files import Origin, PathLike
from polyarm.findings import Finding, most_serious_first
from polyarm.model.options import Model, Sampling
from polyarm.options import keywords_of
from polyarm.refits.variations import Variation, Variations
from polyarm.results.fitted import Fitted
from polyarm.results.fitting import fit_with
from polyarm.reviewing.varying import fit_scenarios, fit_subgroups
from polyarm.saving.networks import save
from polyarm.views.further import FurtherTables
from polyarm.views.network.document import NetworkDocument


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Fitted, Result):
    """The result of `polyarm.fit`.

    Effects are on the link scale, `treatment` minus `versus`; `lower` and `upper` bound the central 95%. Where the
    column `bounded` is false the data do not limit that quantity, and its figures are the prior's. A table that the
    model does not have is empty.
    """

    scenarios: tuple[Variation, ...] = ()  # those of its analysis file

    @cached_property
    def variations(self) -> Variations:
        """Its scenarios, and the subgroups that the model's `by` asks for."""
        subgroups = [item.following(self) for item in fit_subgroups(self)]
        return Variations(self, [item.following(self) for item in self.scenarios], subgroups)

    @cached_property
    def findings(self) -> tuple[Finding, ...]:  # type: ignore[override]
        """All that needs no refit, most serious first. `polyarm.audit` finds more."""
        return findings_without_refits(self, self.variations)

    @keywords_of(FurtherTables)
    def document(self, **further: Any) -> NetworkDocument:
        """All that is told of it, for any medium."""
        return NetworkDocument(
            fit=self,
            findings=self.findings,
            links=check_links(),
            variations=self.variations,
            further=FurtherTables(**further),
        )

    def origins(self) -> list[Origin]:
        fits = [self, *(item.fit for item in self.scenarios if item.fit)]
        return list(dict.fromkeys(origin for fit in fits for origin in origins_of(fit.network, fit.model)))

    def save(self, path: PathLike, *, log_likelihood: bool = False) -> None:
        """Write the data, model and draws as one NetCDF file, which `polyarm.load` and ArviZ open.

        With `log_likelihood` it also holds the densities behind `loo`, from which `arviz.loo` gets the same answer.
        """
        save(self, path, log_likelihood=log_likelihood)


def fit_analysis(network: Network, analysis: Analysis, known: Collection[str]) -> Fit:
    """With its scenarios, which may exclude or merge any name that is `known`."""
    base = Fit.of(fit_with(network, analysis.model, analysis.sampling))
    return replace(base, scenarios=fit_scenarios(base, analysis, known)) if analysis.scenarios else base


def fit(
    network: Network,
    model: Model | None = None,
    *,
    draws: int | None = Sampling.draws,
    chains: int = Sampling.chains,
    seed: int = Sampling.seed,
    target_accept: float | None = Sampling.target_accept,
    ess: int = Sampling.ess,
    threads: int | None = Sampling.threads,
) -> Fit:
    """Draw from the posterior until the draws are adequate, and warn if they cannot be made so.

    Read `Fit.findings` before the estimates.

    Parameters
    ----------
    network
        From `polyarm.read`.
    model
        Default: `Model()`, with random effects.
    draws
        For each of the `chains`. Default: as many as it takes to reach a bulk and tail effective sample size of `ess`.
    seed
        The default is fixed, so that a rerun repeats.
    target_accept
        Default: 0.85, raised when the sampler has trouble.
    threads
        Default: one a core. Results do not depend on it.
    """
    if not isinstance(network, Network):
        raise TypeError(f"fit takes a Network from polyarm.read, not a {type(network).__name__}.")
    sampling = Sampling(draws=draws, chains=chains, seed=seed, target_accept=target_accept, ess=ess, threads=threads)
    result = Fit.of(fit_with(network, model or Model(), sampling))
    if not result.reliable:
        warnings.warn(most_serious_first(result.sampling_findings)[0].message, RuntimeWarning, stacklevel=2)
    return result
