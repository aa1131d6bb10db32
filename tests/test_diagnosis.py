"""The debug and verbose settings."""

import logging
import os
import signal
import threading

import numpy as np
import pytest

import ndheap
from support import AWKWARD_SIZES, MIB, run_code, wait_until


@pytest.mark.parametrize("size", AWKWARD_SIZES)
def test_debug_makes_uninitialised_floats_nan(installed, size):
    ndheap.configure(debug=True)
    assert np.isnan(np.empty(size)).all()
    assert not np.zeros(size).any()


def test_debug_stops_an_overrun_where_it_happens():
    result = run_code("""
        import resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ndheap.install(debug=True)
        past_the_end = np.lib.stride_tricks.as_strided(np.zeros(800), [801])
        past_the_end[799] = 1
        print("inside", flush=True)
        past_the_end[800] = 1
    """)
    assert (result.returncode, result.stdout) == (-signal.SIGSEGV, "inside\n")


@pytest.mark.isolated
def test_debug_outlasts_the_kernels_limit_on_mappings():
    ndheap.install(debug=True)
    arrays = [np.full(1, value) for value in range(70_000)]
    assert np.array_equal(np.concatenate(arrays), np.arange(70_000))


def test_verbose_logs_refusals(settings, caplog):
    caplog.set_level(logging.INFO, "ndheap")
    ndheap.configure(verbose=True, limit=MIB)
    with pytest.raises(MemoryError):
        ndheap.empty(MIB)
    wait_until(lambda: f"refused {8 * MIB} bytes: over the limit" in caplog.messages)


def test_verbose_reaches_stderr_where_logging_is_not_set_up():
    result = run_code("ndheap.install(verbose=True); np.ones(10**6); ndheap.trim(); np.ones(1)")
    assert "ndheap: mapped a region" in result.stderr
    assert "ndheap: gave back" in result.stderr


def test_verbose_never_logs_from_inside_a_log_handler():
    result = run_code("""
        import logging, threading
        class Allocating(logging.Handler):
            def emit(self, record):
                with not_reentrant:
                    if record.name == "root":
                        np.ones(10**6), ndheap.trim()
                    print(record.name)
        not_reentrant = threading.Lock()
        logging.getLogger().addHandler(Allocating())
        ndheap.install(verbose=True)
        logging.warning("hello")
    """)
    assert result.stdout.startswith("root\nndheap\n")


@pytest.mark.isolated
def test_a_slow_log_handler_does_not_pile_up_threads():
    class Stuck(logging.Handler):
        def emit(self, record):
            released.wait()

    released = threading.Event()
    logging.getLogger("ndheap").addHandler(Stuck())
    ndheap.install(verbose=True, keep_seconds=0)
    before = len(os.listdir("/proc/self/task"))
    for _ in range(500):
        np.empty(MIB)
    after = len(os.listdir("/proc/self/task"))
    released.set()
    assert after < before + 50


def test_verbose_pauses_for_a_fork_before_logging_takes_its_lock():
    result = run_code("""
        import os, threading, time
        import logging
        from support import fork, join
        class NeedsTheModuleLock(logging.Handler):
            def emit(self, record):
                if not started.is_set():
                    started.set()
                    time.sleep(0.05)
                    logging.getLogger("other")
                    finished.set()
        started, finished = threading.Event(), threading.Event()
        logging.getLogger("ndheap").addHandler(NeedsTheModuleLock())
        ndheap.install(verbose=True)
        np.ones(10**6)
        started.wait()
        join(fork(lambda: os._exit(not finished.is_set())))
    """)
    assert result.returncode == 0, result.stderr
