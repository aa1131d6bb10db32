"""What `stats` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._sizes import format_size


@dataclass(frozen=True)
class Stats:
    """A snapshot of this process's heap. Blocks count at their rounded sizes.

    Attributes
    ----------
    live_bytes, live_blocks
        What arrays hold now.
    peak_bytes
        The most that `live_bytes` has been.
    cached_bytes
        Freed memory that is kept for reuse.
    allocations
        Blocks handed out so far.
    limit
        The setting: None, bytes, or a share such as ``"80%"``.
    refusals, last_refused_bytes
        How many requests the limit has refused, and the size of the last.
    process_bytes
        The whole process's resident memory (RSS).
    kinds
        Live bytes for each kind of memory.
    transfers
        Copies between kinds, by direction. Empty, since host is the only kind.
    """

    live_bytes: int
    live_blocks: int
    peak_bytes: int
    cached_bytes: int
    allocations: int
    limit: int | str | None
    refusals: int
    last_refused_bytes: int
    process_bytes: int
    kinds: Mapping[str, int]
    transfers: Mapping[str, Any]

    def __str__(self) -> str:
        limit = format_size(self.limit) if isinstance(self.limit, int) else self.limit or "none"
        if self.refusals:
            last = format_size(self.last_refused_bytes)
            limit += f"; refusals: {self.refusals:,}, the last for {last}"
        rows = {
            "live": format_size(self.live_bytes),
            "live blocks": f"{self.live_blocks:,}",
            "peak": format_size(self.peak_bytes),
            "cached": format_size(self.cached_bytes),
            "allocations": f"{self.allocations:,}",
            "limit": limit,
            "process": format_size(self.process_bytes),
        }
        return "\n".join(f"{name:<12} {value}" for name, value in rows.items())
