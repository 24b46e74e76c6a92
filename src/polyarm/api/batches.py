"""`fit_many`: fit many networks or outcomes at once, on threads or a cluster."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from polyarm.api.fits import Fit, fit
from polyarm.data.network import Network
from polyarm.errors import InputError
from polyarm.findings import listed
from polyarm.jobs.parallel import Failure, run_jobs
from polyarm.model.options import Model, Sampling
from polyarm.options import keywords_of
from polyarm.refits.answers import Leader, answer
from polyarm.refits.jobs import succeeded
from polyarm.rendering.columns import Fixed, Label, labels
from polyarm.rendering.printing import Printable
from polyarm.rendering.sections import Section
from polyarm.results.wording import frame


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Printable, Mapping[str, Fit]):
    """Each `Fit` by its name. `failures` says why any other name has none."""

    fits: Mapping[str, Fit]
    failures: Mapping[str, str]

    def __getitem__(self, name: str) -> Fit:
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
        records = []
        for name, item in self.fits.items():
            serious = listed(list({found.check: None for found in item.findings if found.severity == "serious"}))
            own = {"name": name, "serious findings": serious, "studies": len(item.network.studies)}
            records += [own | lead for lead in answer(item).lead_records()]
        columns = [
            *labels("name", "outcome"),
            Leader("leader"),
            Label("serious findings"),
            Fixed("studies", decimals=0),
        ]
        failed = [f"{name} was not fitted: {why}" for name, why in self.failures.items()]
        return [Section("Batch", (), frame(records), columns, failed)]


@keywords_of(Sampling)
def fit_many(
    networks: Mapping[str, Network],
    model: Model | Mapping[str, Model] | None = None,
    *,
    executor: Executor | None = None,
    **sampling: Any,
) -> Batch:
    """Fit each network, with one model or with a model for each name.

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
