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
    basis, products = np.ones((count, len(values))), np.zeros((count, count))
    for degree in range(1, count + 1):
        further = centred * basis[degree - 1]
        products[degree - 1, :degree] = basis[:degree] @ (shares * further)
        further -= products[degree - 1, :degree] @ basis[:degree]
        length = np.sqrt((shares * further) @ further)
        if degree == count or length <= 1e-5 * size or size <= 1e-10 * abs(centre):
            break
        if length < 0.1 * size:  # so much has cancelled that rounding errors would grow
            further -= (basis[:degree] @ (shares * further)) @ basis[:degree]
        basis[degree] = further / length
    nodes, vectors = np.linalg.eigh(products[:degree, :degree])
    return centre + nodes, (vectors * vectors[0]).T @ basis[:degree]
