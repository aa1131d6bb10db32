"""Runs NumPy's own tests with the heap installed: ``run_numpy_suite.py MODULE ...``."""

import os
import sys
import tempfile

import pytest

import ndheap

# These assert that the default handler is called "default_allocator".
NAME_THE_DEFAULT_HANDLER = [
    "test_default_policy_singleton",
    "test_context_locality",
    "test_thread_locality",
]


def main(modules):
    # Some of the tests build extensions, with the meson and ninja beside this interpreter.
    os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    ndheap.install()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # away from this project's pytest settings
        others = f"not (test_mem_policy and ({' or '.join(NAME_THE_DEFAULT_HANDLER)}))"
        status = pytest.main(["-q", "-m", "not slow", "-k", others, "--pyargs", *modules])
    print(ndheap.stats())
    return status or ndheap.stats().allocations == 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
