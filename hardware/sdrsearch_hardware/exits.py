"""Put a device back however the program ends."""

import atexit
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def _unwind(number: int, _frame: FrameType | None) -> None:
    raise SystemExit(128 + number)


@contextmanager
def _handling(
    numbers: Iterable[int], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    def put_back(number: int, earlier: Callable[..., object] | int | None) -> None:
        if _in_main_thread() and signal.getsignal(number) is handler:
            signal.signal(number, earlier)

    with ExitStack() as stack:
        for number in numbers if _in_main_thread() else ():
            stack.callback(put_back, number, signal.signal(number, handler))
        yield


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def closed_at_exit(close: Callable[[], None]) -> Iterator[None]:
    """Meanwhile, `close` runs when Python exits, and a signal that would kill it makes it exit."""
    atexit.register(close)
    try:
        with _handling([n for n in _ENDING if signal.getsignal(n) == signal.SIG_DFL], _unwind):
            yield
    finally:
        atexit.unregister(close)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and SIGTERM until the end, so a device is never left half restored."""
    held: list[int] = []
    try:
        with _handling([signal.SIGINT, *_ENDING], lambda number, _: held.append(number)):
            yield
    finally:
        for number in held[:1]:
            signal.raise_signal(number)
