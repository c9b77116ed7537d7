"""What asyncio and threads do in different ways. The package _async has its own, with the same names."""

import threading
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

Lock = threading.Lock
sleep = time.sleep


def run_blocking(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    return function(*args, **kwargs)


def result_of(returned: T) -> T:
    return returned


def acquire_if_free(lock: Lock) -> bool:
    return lock.acquire(blocking=False)


class Ticker:
    """Calls action at an interval, until it is stopped."""

    def __init__(self, seconds: float, action: Callable[[], None]) -> None:
        self._stopped = threading.Event()
        threading.Thread(target=self._run, args=(seconds, action), daemon=True).start()

    def _run(self, seconds: float, action: Callable[[], None]) -> None:
        while not self._stopped.wait(seconds):
            action()

    def stop(self) -> None:
        self._stopped.set()
