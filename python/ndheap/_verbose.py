"""Passing verbose mode's messages to `logging`."""

import _thread
import atexit
import contextlib
import os
from collections.abc import Callable


class Relay:
    """Logs on another thread: `wake` interrupts code that may hold a log handler's lock."""

    _is_due: bool  # a thread has been started, and has yet to fetch

    def __init__(self, fetch: Callable[[], list[str]]) -> None:
        self._fetch = fetch
        self._is_enabled = False
        self._reset()

    def enable(self) -> None:
        """Call this before verbose mode is turned on."""
        # Only verbose mode needs this slow import. It must come first, so that the
        # relay pauses before logging takes its own lock for a fork, or shuts down.
        import logging  # noqa: F401

        if self._is_enabled:
            return
        self._is_enabled = True
        atexit.register(lambda: self._log() if self._has_woken else None)
        # A child must not inherit a stream that is locked for a message.
        os.register_at_fork(
            before=self._pause, after_in_parent=self._resume, after_in_child=self._reset
        )

    def wake(self) -> None:
        if self._is_due:
            return
        self._has_woken = self._is_due = True
        try:
            _thread.start_new_thread(self._log, ())
        except RuntimeError:  # no thread to be had; the messages wait
            self._is_due = False

    def _log(self) -> None:
        import logging

        with self._lock:
            self._is_due = False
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
        self._lock = _thread.RLock()
        self._has_woken = False
        self._is_due = False
