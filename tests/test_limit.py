import numpy as np
import pytest

import ndheap
from support import AWKWARD_SIZES, GIB, MIB

pytestmark = pytest.mark.isolated


def test_a_runaway_broadcast_raises_and_loses_nothing():
    ndheap.install(limit="64MiB")
    x = np.arange(10_000.0)
    with pytest.raises(MemoryError):
        x[:, None] - x
    stats = ndheap.stats()
    assert (stats.limit, stats.refusals, stats.last_refused_bytes) == (64 * MIB, 1, 800_000_000)
    assert "64.0 MiB; refusals: 1, the last for 762.9 MiB" in str(stats)
    assert (x + x).sum() == 99_990_000


def test_the_whole_limit_fits_whatever_is_cached():
    ndheap.install(limit="64MiB")
    for size in [*AWKWARD_SIZES, 50 * MIB]:
        np.empty(size, np.uint8).fill(1)
    assert ndheap.stats().cached_bytes > 0
    whole = np.empty(64 * MIB, np.uint8)
    for size in AWKWARD_SIZES:
        with pytest.raises(MemoryError):
            np.empty(size, np.uint8)
    assert ndheap.stats().live_bytes == whole.nbytes


def test_a_refused_resize_keeps_the_array():
    ndheap.install(limit=8 * MIB)
    array = np.arange(1000)
    with pytest.raises(MemoryError):
        array.resize(GIB, refcheck=False)
    assert array.tolist() == list(range(1000))


def test_lowering_the_limit_keeps_arrays_and_lifting_it_recovers():
    ndheap.install()
    array = np.ones(MIB)
    ndheap.configure(limit=0)
    for work in array.copy, lambda: np.zeros(0), lambda: array + array, lambda: np.array([1, 2]):
        with pytest.raises(MemoryError):
            work()
    ndheap.configure(limit=None)
    assert (array + array).sum() == 2 * MIB


def test_a_limit_applies_to_heap_arrays_without_install():
    ndheap.configure(limit="1MiB")
    with pytest.raises(MemoryError):
        ndheap.empty(MIB)
    assert np.empty(MIB).size == MIB


def test_a_share_counts_memory_that_is_not_the_heaps():
    ndheap.install(limit="0.0001%")
    with pytest.raises(MemoryError):
        np.empty(MIB)
    assert (ndheap.stats().limit, ndheap.stats().refusals) == ("0.0001%", 1)
    ndheap.configure(limit="100%")
    assert np.empty(MIB).size == MIB
