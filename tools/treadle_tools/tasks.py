"""Helpers for asyncio tasks. When one is cancelled, a long read stops, and a write is waited for."""

import asyncio
import signal
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from treadle_tools.output import ToolError

MAX_SECONDS = 60
Deadline = Callable[[], None]  # called often by the work; raises OutOfTime to end it
T = TypeVar("T")


class OutOfTime(ToolError):
    """The work was stopped."""


async def interruptible(work: Callable[[Deadline], T], seconds: float | None = None) -> T:
    """Run work in a thread that ends when the task is cancelled or the time is up."""
    abandoned = threading.Event()
    seconds = seconds or MAX_SECONDS
    deadline = time.monotonic() + seconds

    def check() -> None:
        if abandoned.is_set() or time.monotonic() > deadline:
            raise OutOfTime(f"Stopped after {seconds} seconds. Ask for less, such as one folder.")

    try:
        return await asyncio.to_thread(work, check)
    finally:
        abandoned.set()


async def finish(work: Awaitable[T]) -> T:
    """Wait for the end even if cancelled, and only then pass the cancellation on, in place of any result or error."""
    future = asyncio.ensure_future(work)
    ended = asyncio.gather(future, return_exceptions=True)
    try:
        await asyncio.wait([ended])
    finally:
        while not ended.done():
            with suppress(asyncio.CancelledError):  # one cancellation is already on its way out
                await asyncio.wait([ended])
    return future.result()


async def finish_in_thread(work: Callable[..., T], *arguments: object) -> T:
    """Run blocking work that must not be abandoned halfway."""
    return await finish(asyncio.to_thread(work, *arguments))


def cancel_once(task: asyncio.Task[Any]) -> None:
    """A second cancellation would cut the task's clean-up short."""
    if not task.cancelling():
        task.cancel()


def cancel_on_signals(task: asyncio.Task[Any]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, cancel_once, task)


def first_error(error: BaseException) -> BaseException:
    """The exception itself, or the first one inside a group."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
