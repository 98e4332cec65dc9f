"""Pausing Python's cycle collector around work that makes many small objects and no cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses may overlap on several threads; only the one that found the collector on turns it back on."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if gc.get_freeze_count() == 0:
            # Straight to the oldest generation: passing through the others would set off a full collection.
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()
