"""Small requests travel together when the server is busy, and each gets its own answer."""

import asyncio
from types import SimpleNamespace

from lengthwise.serve.gathering import Gatherer


def asked(sizes, alone=False, hangs_up=None):
    """Each request's answer, and the number of requests in each call."""
    calls = []

    async def send(bodies):
        calls.append(len(bodies))
        await asyncio.sleep(0.01)
        return [body.inputs[0] for body in bodies]

    async def clients():
        gatherer = Gatherer(send)
        bodies = [SimpleNamespace(inputs=[number] * size) for number, size in enumerate(sizes)]
        tasks = [asyncio.create_task(gatherer.ask(body, alone)) for body in bodies]
        await asyncio.sleep(0)
        if hangs_up is not None:
            tasks.pop(hangs_up).cancel()
        return await asyncio.gather(*tasks)

    return asyncio.run(clients()), calls


def test_only_a_crowd_of_small_requests_is_gathered():
    assert asked([1] * 43) == (list(range(43)), [1] * 8 + [16, 16, 3])
    assert asked([1] * 8)[1] == [1] * 8
    assert asked([5] * 20)[1] == asked([1] * 20, alone=True)[1] == [1] * 20


def test_a_client_that_hangs_up_ends_no_other_request():
    assert asked([1] * 12, hangs_up=8)[0] == [*range(8), 9, 10, 11]
