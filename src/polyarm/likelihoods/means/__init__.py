"""The variances of arms with a mean, for the normal likelihood."""
