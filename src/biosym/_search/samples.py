"""The samples of a long table that a search works through."""

from collections.abc import Iterator

import numpy as np

from biosym._model.objective import Objective

SAMPLES = (256, 1024, 4096, 32768)
_RUN = 16  # neighbouring rows sampled together, which a row transform needs


def growing_samples(objective: Objective, seed: int) -> Iterator[Objective]:
    """Nested samples of the rows, and then all of them unless they are too many to search on."""
    rows = len(objective.y)
    sizes = [size for size in SAMPLES if 1.6 * size * len(objective.parts) < rows]
    if sizes:
        run = 1 if objective.transform is None else _RUN
        runs = np.random.default_rng(seed).permutation(rows // run)
        for size in sizes:
            chosen = np.sort(runs[: size * len(objective.parts) // run])
            yield objective.subset((run * chosen[:, None] + np.arange(run)).ravel())
    if len(sizes) < len(SAMPLES):
        yield objective


def searchable(objective: Objective, seed: int) -> Objective:
    """All the rows, or the largest sample where they are too many."""
    if len(objective.y) <= SAMPLES[-1]:
        return objective
    return list(growing_samples(objective, seed))[-1]
