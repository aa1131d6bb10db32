"""Go-managed memory for NumPy.

>>> import ndheap, numpy as np
>>> ndheap.install()
>>> a = np.ones(1_000_000)
>>> ndheap.stats().live_bytes >= a.nbytes
True
>>> ndheap.uninstall()
"""

from ._arrays import empty, zeros
from ._heap import configure, install, stats, trim, uninstall
from ._settings import Settings
from ._stats import Stats

__all__ = [
    "Settings",
    "Stats",
    "configure",
    "empty",
    "install",
    "stats",
    "trim",
    "uninstall",
    "zeros",
]
