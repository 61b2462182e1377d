"""A policy of your own. Name it as examples/theory/own_policy.py:ThirdOfTheMass."""

import numpy as np


class ThirdOfTheMass:
    """Query the likeliest bins that together hold a third of the posterior."""

    def choose(self, posterior, rng):
        order = np.argsort(-posterior, kind="stable")
        count = np.searchsorted(np.cumsum(posterior[order]), 1 / 3) + 1
        return order[:count]
