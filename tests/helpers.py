import numpy as np
import pandas as pd

import polyarm as pa


def binary(*rows, **options):
    """A network from rows of study, treatment, events, n."""
    return pa.read(pd.DataFrame(rows, columns=["study", "treatment", "events", "n"]), repeated_arms=True, **options)


def errors_apart(one, other):
    """The largest difference of two tables' means, in combined Monte Carlo errors."""
    gaps = one["mean"].to_numpy() - other["mean"].to_numpy()
    return np.abs(gaps / np.hypot(one["mcse"].to_numpy(), other["mcse"].to_numpy())).max()


def assert_moments(row, mean, sd):
    """A row of estimates has this exact mean and SD, within four Monte Carlo errors."""
    assert abs(row["mean"] - mean) < 4 * row["mcse"]
    assert abs(row["sd"] / sd - 1) < 4 / np.sqrt(min(row["ess_bulk"], row["ess_tail"]))


def moments(values, log_weights):
    weights = np.exp(log_weights - log_weights.max())
    mean = (weights * values).sum() / weights.sum()
    return mean, np.sqrt((weights * (values - mean) ** 2).sum() / weights.sum())


def found(findings, name, severity=None):
    """Those with this code, or from this check."""
    return [item for item in findings if name in (item.code, item.check) and severity in (None, item.severity)]


def findings_of(fit, name, severity=None):
    return found(fit.findings, name, severity)


def tables(fit):
    return fit.document().results.frames()


def told(network, code, severity=None):
    """The message of the one note of reading that has this code."""
    (note,) = found(network.notes, code, severity)
    return note.message
