"""``python -m ndheap``."""

from ._cli import main

main()
