"""The coefficients of the curves' shapes. A study has its own; treatments may add theirs; or each arm has its own.

A spline's log coefficients are a random walk about a constant hazard, whose steps have a variance in proportion to
the time between them and an SD that is sampled (Phillippo et al. 2025).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.families import STANDARD_NORMAL, Density
from polyarm.engine.rows.survival.clocks import Basis, SplineTiming
from polyarm.model.choices import Choices
from polyarm.model.effects.terms import Hidden, Terms
from polyarm.model.parameters import SampledSd
from polyarm.model.priors.distributions import HalfNormal, Normal
from polyarm.model.survival.curves import Curves

_TREATMENT_SHAPE_SD = 1.0  # of the difference between two treatments


@dataclass(frozen=True, eq=False)
class _Source:
    """Coefficients that add `matrix` (shape, coefficient) to the curves of a study, a treatment, or both together."""

    study: int | None
    treatment: int | None
    block: Hidden
    matrix: Floats


def _walk(basis: Basis) -> Floats:
    steps = np.sqrt(np.diff(basis.places))
    return np.pad(np.tri(len(steps)) * steps, ((0, basis.size - basis.count), (0, 0)))


class Shapes:
    def __init__(self, curves: Curves, choices: Choices) -> None:
        self.curves = curves
        network, hazards = curves.network, curves.model.hazards
        arms = np.flatnonzero(network.has_rows)
        owners: list[tuple[int | None, int | None]] = [(study, None) for study in curves.studies]
        if hazards == "by_arm":
            owners = list(
                dict.fromkeys(zip(network.study[arms].tolist(), network.treatment[arms].tolist(), strict=True))
            )
        if hazards == "varying":
            owners += [(None, treatment) for treatment in range(len(network.treatments))]
        where = "each arm" if hazards == "by_arm" else "each study"
        if curves.family.degree is not None:
            sd = choices.sampled_sd("spline_sd", HalfNormal(1), f"SD of the log hazard's random walk in {where}")
            self._sources = [self._spline(*owner, sd) for owner in owners]
        elif curves.family.shapes:
            # Without events a shape would only set how sharply the level is cut off, which no sampler can follow.
            if empty := [study for study in curves.studies if not curves.has_events(study)]:
                owners = [owner for owner in owners if owner[0] not in empty]
                where += "; fixed at 0 in a study without events"
            prior = choices.prior("shape", Normal(0, 2.5), f"shape of the curve in {where}")
            self._sources = [self._parametric(*owner, prior.density) for owner in owners]
        else:
            self._sources = []
        self._sources = [source for source in self._sources if source.block.names]

    def _label(self, study: int | None, treatment: int | None) -> str:
        network = self.curves.network
        names = [] if study is None else [network.studies[study]]
        if treatment is not None:
            names.append(network.treatments[treatment])
        return ": ".join(names) if study is not None else f"treatment {names[0]}"

    def _spline(self, study: int | None, treatment: int | None, sd: SampledSd) -> _Source:
        label = self._label(study, treatment)
        if study is None:  # every pair of treatments differs by one walk
            matrix, sd_name = _walk(self.curves.common_basis) / math.sqrt(2), "spline_sd"
        else:
            timing = self.curves.timings[study]
            assert isinstance(timing, SplineTiming)
            matrix, sd_name = _walk(timing.basis), f"spline_sd[{label}]"
        names = [f"step_{k + 1}[{label}]" for k in range(matrix.shape[1])]
        return _Source(study, treatment, Hidden(names, STANDARD_NORMAL, sd_name, sd), matrix)

    def _parametric(self, study: int | None, treatment: int | None, prior: Density) -> _Source:
        names = [f"{name}[{self._label(study, treatment)}]" for name in self.curves.family.shapes]
        if study is None:
            prior = replace(STANDARD_NORMAL, scale=_TREATMENT_SHAPE_SD / math.sqrt(2))
        return _Source(study, treatment, Hidden(names, prior), np.eye(len(names)))

    @property
    def blocks(self) -> list[Hidden]:
        """They are the last of the terms."""
        return [source.block for source in self._sources]

    def exists(self, study: int, treatment: int) -> bool:
        """Whether the model has a curve for a treatment in a study."""
        network = self.curves.network
        has_arm = ((network.study == study) & (network.treatment == treatment)).any()
        return study in self.curves.timings and bool(has_arm or self.curves.model.hazards != "by_arm")

    def of(self, study: int, treatment: int, terms: Terms) -> Floats:
        """(shape, term)"""
        parts = [
            source.matrix * (source.study in (None, study) and source.treatment in (None, treatment))
            for source in self._sources
        ]
        own = np.hstack([np.zeros((self.curves.shape_count, 0)), *parts])
        return np.pad(own, ((0, 0), (len(terms.names) - own.shape[1], 0)))

    def of_arms(self, terms: Terms) -> Floats:
        """(arm, shape, term)"""
        network = self.curves.network
        return np.array([self.of(*arm, terms) for arm in zip(network.study, network.treatment, strict=True)])
