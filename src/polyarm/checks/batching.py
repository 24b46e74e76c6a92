"""`fit_many`: fit many networks or outcomes at once, on threads or a cluster."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from polyarm.api.fits import fit
from polyarm.checks.auditing import findings_without_refits
from polyarm.data.network import Network
from polyarm.display import Printable, Section
from polyarm.errors import InputError
from polyarm.findings import listed
from polyarm.jobs.parallel import Failure, run_jobs
from polyarm.model.options import Model, Sampling
from polyarm.refits.answers import answer
from polyarm.refits.auditee import succeeded
from polyarm.refits.changes import leader_cell
from polyarm.results.fitted import Fitted


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Printable, Mapping[str, Fitted]):
    """Each `Fit` by its name. `failures` says why any other name has none."""

    fits: Mapping[str, Fitted]
    failures: Mapping[str, str]

    def __getitem__(self, name: str) -> Fitted:
        if name in self.failures:
            raise KeyError(f"{name} was not fitted: {self.failures[name]}")
        return self.fits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fits)

    def __len__(self) -> int:
        return len(self.fits)

    def relative_effects(self) -> pd.DataFrame:
        """Those of every fit, under its `name`, with whether its sampling was `reliable`."""
        tables = {name: item.relative_effects().assign(reliable=item.reliable) for name, item in self.fits.items()}
        return pd.concat(tables, names=["name"]).reset_index(0).reset_index(drop=True) if tables else pd.DataFrame()

    def sections(self) -> list[Section]:
        lines = [
            [
                str(name),
                "; ".join(map(leader_cell, answer(item).leads.values())),
                listed(
                    list({found.check: None for found in findings_without_refits(item) if found.severity == "serious"})
                ),
                f"{len(item.network.studies):,}",
            ]
            for name, item in self.fits.items()
        ]
        failed = [f"{name} was not fitted: {why}" for name, why in self.failures.items()]
        return [Section("Batch", (), ["name", "leader", "serious findings", "studies"], lines, failed, labels=3)]


def fit_many(
    networks: Mapping[str, Network],
    model: Model | Mapping[str, Model] | None = None,
    *,
    executor: Executor | None = None,
    **sampling: Any,
) -> Batch:
    """Fit each network, with one model or with a model for each name. The keywords are those of `polyarm.fit`.

    Each fit is the one that `polyarm.fit` would give, on any `executor`. One that fails does not stop the others.
    """
    if not isinstance(networks, Mapping) or not all(isinstance(item, Network) for item in networks.values()):
        raise TypeError("fit_many takes a dictionary of names and Networks from polyarm.read.")
    models = model if isinstance(model, Mapping) else dict.fromkeys(networks, model)
    if unmatched := [str(name) for name in (*networks, *models) if name not in models or name not in networks]:
        raise InputError(f"Give each network a model, and each model a network: see {listed(unmatched)}.")
    threads = Sampling(**sampling).threads
    jobs = [partial(fit, network, models[name], **sampling | {"threads": 1}) for name, network in networks.items()]
    results = dict(zip(networks, run_jobs(jobs, executor, "Fits", threads), strict=True))
    return Batch(
        succeeded(results), {name: item.message for name, item in results.items() if isinstance(item, Failure)}
    )
