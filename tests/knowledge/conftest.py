import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def base():
    """Michaelis-Menten with Vmax 100 and Km 30, in triplicate."""
    S = np.repeat(np.geomspace(1, 1000, 10), 3)
    return pd.DataFrame({"S": S, "v": 100 * S / (30 + S) + np.random.default_rng(0).normal(0, 2, 30)})


@pytest.fixture
def plate():
    """Makes a table of a rate law over seven substrate levels by four of inhibitor, in duplicate."""

    def make(law, seed=0):
        S, inhibitor = (each.ravel() for each in np.meshgrid(2.5 * 2.0 ** np.arange(7), [0, 5, 15, 45] * 2))
        noise = np.random.default_rng(seed).normal(0, 2, len(S))
        return pd.DataFrame({"S": S, "I": inhibitor, "v": law(S, inhibitor) + noise})

    return make
