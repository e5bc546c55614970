"""Small requests travel together when the server is busy, and each gets its own answer."""

import asyncio

from lengthwise.serve.gathering import Gatherer


def asked(requests, hangs_up=None):
    """Each request's answer, and the number of requests in each call."""
    calls = []

    async def send(bodies):
        calls.append(len(bodies))
        await asyncio.sleep(0.01)
        return bodies

    async def clients():
        gatherer = Gatherer(send)
        tasks = [asyncio.create_task(gatherer.ask(number)) for number in range(requests)]
        await asyncio.sleep(0)
        if hangs_up is not None:
            tasks.pop(hangs_up).cancel()
        return await asyncio.gather(*tasks)

    return asyncio.run(clients()), calls


def test_only_a_crowd_of_requests_is_gathered():
    assert asked(43) == (list(range(43)), [1] * 8 + [16, 16, 3])
    assert asked(8)[1] == [1] * 8


def test_a_client_that_hangs_up_ends_no_other_request():
    assert asked(12, hangs_up=8)[0] == [*range(8), 9, 10, 11]
