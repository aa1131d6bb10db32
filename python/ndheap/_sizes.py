"""Sizes as people write and read them."""

import numbers
import re
from typing import Any

_PREFIXES = "KMGTP"
_SIZE = r"\s*(?=\.?\d)(\d{0,30})(?:\.(\d{0,30}))?\s*(?:([KMGTP])(i?))?(B?)\s*"


def parse_size(name: str, value: Any) -> int:
    """Return a count of bytes. As with `docker`, "4G" alone is binary.

    >>> parse_size("limit", "1.5 KiB"), parse_size("limit", "4GB"), parse_size("limit", "4G")
    (1536, 4000000000, 4294967296)
    """
    expected = 'expected a number of bytes or a size such as "512MiB" or "4GB"'
    if isinstance(value, str):
        match = re.fullmatch(_SIZE, value, re.IGNORECASE)
        if not match or (match[2] and not match[3]):
            raise ValueError(f"{name} is {value!r}; {expected}")
        whole, fraction, prefix, binary, byte = match.groups("")
        base = 1000 if byte and not binary else 1024
        unit = base ** (_PREFIXES.index(prefix.upper()) + 1) if prefix else 1
        return int(int(whole + fraction) * unit // 10 ** len(fraction))
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} is {value!r}; {expected}")
    if int(value) < 0:
        raise ValueError(f"{name} is {value!r}; expected 0 or more bytes")
    return int(value)


def format_size(size: int) -> str:
    """Return a size in the largest binary unit that it fills.

    >>> format_size(512), format_size(3 << 29)
    ('512 B', '1.5 GiB')
    """
    power = min(max(size.bit_length() - 1, 0) // 10, len(_PREFIXES))
    return f"{size / 1024**power:.1f} {_PREFIXES[power - 1]}iB" if power else f"{size} B"
