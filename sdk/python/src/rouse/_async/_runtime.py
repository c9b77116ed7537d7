"""What asyncio and threads do in different ways. The package _sync has its own, with the same names."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast

T = TypeVar("T")

Lock = asyncio.Lock
sleep = asyncio.sleep
run_blocking = asyncio.to_thread


async def result_of(returned: T | Awaitable[T]) -> T:
    """Lets a caller's function be a plain one or a coroutine function."""
    return cast(T, await returned if inspect.isawaitable(returned) else returned)


async def acquire_if_free(lock: Lock) -> bool:
    try:
        async with asyncio.timeout(0):
            return await lock.acquire()
    except TimeoutError:
        return False


class Ticker:
    """Calls action at an interval, until it is stopped."""

    def __init__(self, seconds: float, action: Callable[[], Awaitable[None]]) -> None:
        self._task = asyncio.create_task(self._run(seconds, action))

    async def _run(self, seconds: float, action: Callable[[], Awaitable[None]]) -> None:
        while True:
            await sleep(seconds)
            await action()

    def stop(self) -> None:
        self._task.cancel()
