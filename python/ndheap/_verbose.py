"""Passing verbose mode's messages to `logging`."""

import _thread
import atexit
import contextlib
import os
from collections.abc import Callable


class Relay:
    """Logs on another thread: `wake` interrupts code that may hold a log handler's lock."""

    def __init__(self, fetch: Callable[[], list[str]]) -> None:
        self._fetch = fetch
        self._reset()
        atexit.register(lambda: self._log() if self._has_woken else None)
        # A child must not inherit a stream that is locked for a message.
        os.register_at_fork(
            before=self._pause, after_in_parent=self._resume, after_in_child=self._reset
        )

    def wake(self) -> None:
        self._has_woken = True
        with contextlib.suppress(RuntimeError):  # no thread to be had; the messages wait
            _thread.start_new_thread(self._log, ())

    def _log(self) -> None:
        with self._lock:
            import logging  # slow to import, and only verbose mode needs it

            logger = logging.getLogger("ndheap")
            if logger.level == logging.NOTSET:
                logger.setLevel(logging.INFO)
            for message in self._fetch():
                if logger.hasHandlers():
                    logger.info(message)
                elif logger.isEnabledFor(logging.INFO) and logging.lastResort:
                    logging.lastResort.emit(logging.makeLogRecord({"msg": f"ndheap: {message}"}))

    def _pause(self) -> None:
        self._lock.acquire(timeout=1)  # a handler may be waiting for the thread that forks

    def _resume(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._lock.release()

    def _reset(self) -> None:
        self._lock, self._has_woken = _thread.RLock(), False
