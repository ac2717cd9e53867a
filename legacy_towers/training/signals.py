"""Signals as a request to stop after the current step."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from .._tf import patches

_ALWAYS = (signal.SIGTERM, signal.SIGINT)
# These are left alone where they are ignored, as under nohup, or where the program has a use for them.
_IF_FATAL = (signal.SIGHUP, signal.SIGUSR1)

_replaced_handlers: dict[int, Any] = {}


@contextmanager
def stop_signals() -> Iterator[list[int]]:
    """Yields the list of signals received so far. A second Ctrl-C interrupts at once."""
    received: list[int] = []
    # Only the main thread may set handlers; and a trainer that a hook runs leaves them to the outer one.
    if threading.current_thread() is not threading.main_thread() or _replaced_handlers:
        yield received
        return

    def remember(number: int, _frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    _spare_forked_children()
    fatal = [number for number in _IF_FATAL if signal.getsignal(number) == signal.SIG_DFL]
    for number in (*_ALWAYS, *fatal):
        _replaced_handlers[number] = patches.SIGNAL_HANDLER(number, remember)
    try:
        yield received
    finally:
        _restore_handlers()


def _restore_handlers() -> None:
    while _replaced_handlers:
        number, handler = _replaced_handlers.popitem()
        patches.SIGNAL_HANDLER(number, signal.SIG_DFL if handler is None else handler)


@cache
def _spare_forked_children() -> None:
    """A process that a hook forks must die of SIGTERM, which is how a `multiprocessing.Pool` ends its workers."""
    masks = threading.local()

    # Signals wait during the fork, since one that came before the child had its handlers back would be lost.
    def block() -> None:
        masks.before = signal.pthread_sigmask(signal.SIG_BLOCK, list(_replaced_handlers))

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, masks.before)

    def in_child() -> None:
        _restore_handlers()
        unblock()

    patches.FORK_HOOKS(before=block, after_in_parent=unblock, after_in_child=in_child)
