"""What cancelling does to work in a thread: a long read stops, and a write is waited for."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from treadle_tools.output import ToolError

MAX_SECONDS = 60
Deadline = Callable[[], None]  # called often by the work; raises OutOfTime to end it
T = TypeVar("T")


class OutOfTime(ToolError):
    """The work was stopped."""


async def interruptible(work: Callable[[Deadline], T]) -> T:
    """Run work in a thread that ends when the task is cancelled or the time is up."""
    abandoned, deadline = threading.Event(), time.monotonic() + MAX_SECONDS

    def check() -> None:
        if abandoned.is_set() or time.monotonic() > deadline:
            raise OutOfTime(f"Stopped after {MAX_SECONDS} seconds. Ask for less, such as one folder.")

    try:
        return await asyncio.to_thread(work, check)
    finally:
        abandoned.set()


async def finish(future: asyncio.Future[T]) -> T:
    """Wait for the end even if cancelled, and only then pass the cancellation on."""
    try:
        return await asyncio.shield(future)
    finally:
        while not future.done():
            with suppress(asyncio.CancelledError):  # one cancellation is already on its way out
                await asyncio.wait([future])
