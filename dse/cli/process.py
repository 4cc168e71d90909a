"""Tune the process of a command. The library leaves its caller's process alone."""

import atexit
import gc
import os

_ENVIRONMENT = {
    # An idle BLAS thread spins for 2 to this power of cycles. The default of 26 or more burns up
    # to a tenth of a second on every core, at start-up and after each product.
    "OPENBLAS_THREAD_TIMEOUT": "16",
    # Pydantic would search every installed package for plugins.
    "PYDANTIC_DISABLE_PLUGINS": "1",
}
# New objects between two collections, and collections between two that take in older objects.
# Imports and searches make many objects, and few cycles.
_COLLECTION_THRESHOLDS = 100_000, 100


def tune_process() -> None:
    """Call this before NumPy is imported. A variable that the user has set is kept."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    gc.set_threshold(*_COLLECTION_THRESHOLDS)
    atexit.register(gc.freeze)  # Python's last collections would only free what the exit frees.
