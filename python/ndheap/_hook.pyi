from collections.abc import Callable
from typing import TypeVar

_Result = TypeVar("_Result")

def prepare(core_path: bytes, huge_pages: bool, on_events: Callable[[], None], /) -> None:
    """Say where the Go library is, without starting it."""

def call(name: str, /, *arguments: object) -> str:
    """Call a function of this process's ``_core``, starting its runtime if need be."""

def call_on_heap(function: Callable[..., _Result], /, *arguments: object) -> _Result:
    """Call a function with the heap as NumPy's allocator."""

def set_installed(installed: bool, /) -> None:
    """Repoint NumPy's default handler, unless someone else has done so since."""

def allocates_on_heap() -> bool:
    """Whether the heap is NumPy's allocator in the current context."""

def flush_lists() -> None:
    """Hand every block in the free lists back to Go."""
