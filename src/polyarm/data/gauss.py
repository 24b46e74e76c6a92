"""Gauss's rule for the distribution that some values have."""

import numpy as np

from polyarm.arrays import Floats


def gauss_rule(values: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """At most `count` nodes, and each one's Lagrange polynomial at the values, as (node, value).

    A node's weight is its polynomial times `weights`. By Lanczos's method (Golub and Welsch 1969).
    """
    shares = weights / weights.sum()
    centre = shares @ values
    centred = values - centre
    size = np.sqrt(shares @ centred**2)
    basis = np.ones((1, len(values)))
    while len(basis) < count:
        further = centred * basis[-1]
        for _ in range(2):  # once leaves rounding errors that grow
            further -= (basis @ (shares * further)) @ basis
        length = np.sqrt(shares @ further**2)
        if length <= 1e-6 * size or size <= 1e-10 * abs(centre):
            break
        basis = np.vstack([basis, further / length])
    nodes, vectors = np.linalg.eigh((basis * (shares * centred)) @ basis.T)
    return centre + nodes, (vectors * vectors[0]).T @ basis
