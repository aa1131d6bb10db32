import resource

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_st

import ndheap
from support import AWKWARD_SIZES, MIB, on_heap, status_bytes


@pytest.mark.parametrize("name", ["empty", "zeros"])
@given(
    shape=numpy_st.array_shapes(min_dims=0, min_side=0),
    dtype=numpy_st.nested_dtypes(max_leaves=3) | st.just(object),
    order=st.sampled_from("CF"),
)
def test_empty_and_zeros_match_numpy_without_install(name, shape, dtype, order):
    array, expected = getattr(ndheap, name)(shape, dtype, order), np.zeros(shape, dtype, order)
    assert type(array) is np.ndarray
    assert (array.shape, array.dtype) == (expected.shape, expected.dtype)
    assert (array.strides, array.flags.owndata) == (expected.strides, True)
    assert on_heap(array)
    assert not on_heap()
    assert array.ctypes.data % 64 == 0
    assert name == "empty" or array.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"shape": -1}, ValueError, "negative"),
        ({"shape": 1.5}, TypeError, "integer"),
        ({"shape": (2**40, 2**40)}, ValueError, "too big"),
        ({"shape": 1, "dtype": "nothing"}, TypeError, "nothing"),
        ({"shape": 1, "kind": "gpu"}, ValueError, "kind is 'gpu'; expected 'host'"),
    ],
)
def test_bad_arguments_leave_the_allocator_as_it_was(arguments, error, message):
    with pytest.raises(error, match=message):
        ndheap.zeros(**arguments)
    assert not on_heap()


@given(st.lists(st.sampled_from([0, *AWKWARD_SIZES]) | st.integers(0, 3 * MIB), max_size=8))
def test_resize_keeps_contents_and_alignment(sizes):
    array, expected = ndheap.empty(0, np.uint8), np.empty(0, np.uint8)
    for value, size in enumerate(sizes, 1):
        for each in array, expected:
            each.fill(value)
            each.resize(size, refcheck=False)
        assert array.ctypes.data % 64 == 0
        assert np.array_equal(array, expected)


@pytest.mark.parametrize("size", [*AWKWARD_SIZES, 40 * MIB, 70 * MIB])
def test_zeros_are_zero_on_reused_memory(installed, size):
    for _ in range(3):
        array = np.zeros(size, np.uint8)
        assert not array.any()
        array.fill(255)
        del array


@pytest.mark.parametrize("size", [256, 257, 1025, 33_000, MIB + 1, 5 * MIB + 1])
def test_rounding_is_at_most_a_quarter(size):
    before = ndheap.stats().live_bytes
    array = ndheap.empty(size, np.uint8)
    assert array.nbytes <= ndheap.stats().live_bytes - before <= 1.25 * size


@pytest.mark.isolated
def test_huge_zeros_take_no_ram_until_touched_with_a_warm_cache():
    ndheap.install()
    np.ones(300 * MIB, np.uint8)
    before = status_bytes()
    arrays = [np.zeros(size) for size in (2**25, 2**28)]
    assert status_bytes() < before + 8 * MIB
    assert not any(array[::1_000_003].any() for array in arrays)


@pytest.mark.parametrize("make", [np.empty, np.zeros])
@pytest.mark.parametrize("length", [10**9, 10**11, 10**14, 10**18])
def test_refuses_exactly_what_stock_numpy_refuses(settings, make, length):
    def is_refused():
        try:
            make(length)
        except MemoryError:
            return True
        return False

    by_stock, refusals = is_refused(), ndheap.stats().refusals
    ndheap.install()
    assert is_refused() == by_stock
    assert ndheap.stats().refusals == refusals


def test_a_warm_loop_takes_no_page_faults(installed):
    x = np.ones(5 * MIB)
    for _ in range(2):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        for _ in range(10):
            (x + 1) * (x - 1)
    assert resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before < 20


@pytest.mark.isolated
@pytest.mark.parametrize("size", [256 * 1024, MIB, 3 * MIB, 8 * MIB])
def test_many_barely_written_arrays_take_little_ram(size):
    ndheap.install()
    before, arrays = status_bytes(), []
    for _ in range(2000):
        arrays.append(np.zeros(size, np.uint8))
        arrays[-1][:100] = 1
    assert status_bytes() < before + 90 * MIB
