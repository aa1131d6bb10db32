"""Calling a function as soon as the program has imported NumPy."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Finder:
    def __init__(self, function: Callable[[], None]) -> None:
        self.function = function

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "numpy":
            return None
        specs = (
            finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self
        )
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_call(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    self.function()

            spec.loader.exec_module = execute_and_call  # type: ignore[method-assign]
        return spec


def call(function: Callable[[], None]) -> None:
    cancel()
    if "numpy" in sys.modules:
        function()
    else:
        sys.meta_path.insert(0, _Finder(function))


def cancel() -> None:
    # A new list, since another thread may be importing through the old one.
    sys.meta_path = [finder for finder in sys.meta_path if not isinstance(finder, _Finder)]


def is_waiting() -> bool:
    return any(isinstance(finder, _Finder) for finder in sys.meta_path)
