import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def screen():
    """Makes ten-point inhibition curves, with each compound's true IC50 in a column."""

    def make(count, seed=0, sd=3.0):
        random, doses = np.random.default_rng(seed), np.geomspace(0.001, 30, 10)
        ic50 = np.repeat(10 ** random.uniform(-1.5, 0, count), len(doses))
        dose = np.tile(doses, count)
        response = 20 + 80 / (1 + (dose / ic50) ** 1.2) + random.normal(0, sd, len(dose))
        names = np.repeat([f"c{number}" for number in range(count)], len(doses))
        return pd.DataFrame({"compound": names, "dose": dose, "response": response, "truth": ic50})

    return make


@pytest.fixture(scope="session")
def hill():
    return {"by": "compound", "y": "response", "x": "dose", "law": "hill", "workers": 1}
