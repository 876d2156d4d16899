import asyncio
import gc

from treadle_tools.tasks import finish


def test_work_that_fails_after_a_cancellation_ends_first_and_prints_no_traceback(caplog):
    steps = []

    async def work(waiter):
        for step in range(2):
            waiter().cancel()
            await asyncio.sleep(0.01)
            steps.append(step)
        raise OSError("too late to matter")

    async def main():
        task = asyncio.create_task(finish(work(lambda: task)))
        await asyncio.wait([task])
        return task.cancelled(), list(steps)

    assert asyncio.run(main()) == (True, [0, 1])
    gc.collect()
    assert caplog.records == []
