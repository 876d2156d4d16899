import asyncio

import pytest

from treadle_tools.sandbox.network.ports import Network


def test_a_shell_that_is_closed_as_its_proxy_starts_leaves_nothing_on_the_event_loop(machine, monkeypatch):
    """The next socket to get that number would never be heard from."""
    numbers = []
    listen = Network._listen

    def cancelled_meanwhile(self, listener, *arguments):
        numbers.append(listener.fileno())
        asyncio.current_task().cancel()
        return listen(self, listener, *arguments)

    monkeypatch.setattr(Network, "_listen", cancelled_meanwhile)

    async def main():
        with pytest.raises(asyncio.CancelledError):
            async with machine.shell():
                pass
        return [asyncio.get_running_loop().remove_reader(number) for number in numbers]

    assert asyncio.run(main()) == [False]
