"""Calls into Go. The first one starts the runtime; importing does not."""

import json
import os
from typing import Any

from . import _hook, _settings

_has_read_environment = False


def start() -> None:
    """Apply the ``NDHEAP_*`` variables, once. Forked children inherit the result."""
    global _has_read_environment
    if not _has_read_environment:
        _call("Configure", json.dumps(_settings.from_environment(os.environ)))
        _has_read_environment = True


def call(name: str, *arguments: object) -> Any:
    """Call a function of Go's bridge package."""
    start()
    return _call(name, *arguments)


def _call(name: str, *arguments: object) -> Any:
    reply = json.loads(_hook.call(f"bridge_{name}", *arguments))
    if "error" in reply:
        raise RuntimeError(f"ndheap: {reply['error']}")
    return reply["value"]


def _log_events() -> None:
    import logging  # slow to import, and only verbose mode needs it

    logger = logging.getLogger("ndheap")
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)
    for message in _call("Events") or ():
        if logger.hasHandlers():
            logger.info(message)
        elif logger.isEnabledFor(logging.INFO) and logging.lastResort:
            logging.lastResort.emit(logging.makeLogRecord({"msg": f"ndheap: {message}"}))


_folder, _hook_file = os.path.split(os.path.abspath(_hook.__file__))
_hook.prepare(
    os.fsencode(os.path.join(_folder, _hook_file.replace("_hook", "_core"))),
    os.environ.get("NUMPY_MADVISE_HUGEPAGE") != "0",
    _log_events,
)
