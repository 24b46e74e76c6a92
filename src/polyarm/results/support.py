"""Which treatments the data bound, whatever the priors."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.geometry import patients_per_treatment
from polyarm.model.design import Design
from polyarm.model.options import Model


@dataclass(frozen=True, eq=False)
class Support:
    """The data bound the contrast of two treatments, on both sides, exactly when they share a `cluster`.

    The `bounded` treatments are the cluster with most patients. If two clusters tie, none is.
    """

    cluster: Ints
    bounded: Bools

    @classmethod
    def of(cls, design: Design, model: Model) -> "Support":
        """Found once for a design and covariate values, as sampling, the findings and the tables all ask."""
        known = _KNOWN.setdefault(design, {})
        key = model.at, model.population
        if key not in known:
            known[key] = cls._found(design, model)
        return known[key]

    @classmethod
    def _found(cls, design: Design, model: Model) -> "Support":
        network = design.network
        drift = design.recession.drift(design.lift(design.levels(model))).reshape(len(network.treatments), -1)
        cluster = np.full(len(drift), -1)
        while (cluster < 0).any():
            first = int(cluster.argmin())
            cluster[(cluster < 0) & (np.abs(drift - drift[first]).max(axis=1, initial=0.0) < 1e-6)] = first
        sizes = patients_per_treatment(network) if np.isfinite(network.n).all() else np.bincount(network.treatment)
        totals = np.bincount(cluster, sizes)
        largest = np.flatnonzero(np.isclose(totals, totals.max(), rtol=1e-12))
        return cls(cluster, (cluster == largest[0]) & (len(largest) == 1))


_KNOWN: WeakKeyDictionary[Design, dict[object, Support]] = WeakKeyDictionary()


def rows_bounded(design: Design, rows: Floats) -> Bools:
    """Whether the data bound each combination of the terms (row, term), in every category."""
    return np.asarray(design.recession.bounds(design.lift(rows)).all(axis=-1))


def leaves_unbounded(design: Design, model: Model) -> bool:
    """Whether anything that is reported is left to the prior."""
    rows = [*design.terms.comparisons.values(), *design.terms.evidence.values()]
    if rows and not rows_bounded(design, np.array(rows)).all():
        return True
    return not design.terms.comparisons and not Support.of(design, model).bounded.all()
