"""Slices, turns and limits, with models that only note what they were given."""

import asyncio
import json
import threading

from hypothesis import given
from hypothesis import strategies as st

from lengthwise.serve.dispatch import Dispatcher, Service
from lengthwise.serve.schemas import ClassifyBody
from lengthwise.serve.settings import MAX_LARGE_REQUESTS
from lengthwise.serve.work import SLICE_WORK, reading_work

LONG = "x" * 4 * SLICE_WORK


class Replicas:
    def __init__(self):
        self.calls = []

    async def __call__(self, body, large):
        self.calls.append((body.inputs, large))
        await asyncio.sleep(0)
        return [json.dumps(["replica", *row]).encode() for row in zip(body.inputs, body.pairs, strict=True)]


class EasyRows:
    """A model that answers only the texts that begin with an e."""

    def __init__(self, device):
        self.threads = set()

    def group(self, body):
        return None

    def run(self, bodies):
        self.threads.add(threading.current_thread())
        rows = zip(bodies[0].inputs, bodies[0].pairs, strict=True)
        return [["ingress", text, pair] if text.startswith("e") else None for text, pair in rows]


def request(texts):
    return ClassifyBody(inputs=texts, pairs=[str(number) for number in range(len(texts))])


@given(
    st.lists(st.tuples(st.sampled_from("eh"), st.sampled_from([0, 10, 3000, 20_000, 50_000])), max_size=12)
)
def test_every_row_is_answered_once_and_in_order_and_only_hard_rows_are_passed_on(rows):
    texts = [letter * length for letter, length in rows]
    dispatcher = Dispatcher(Service(reading_work, None, EasyRows), replicas := Replicas())
    results = json.loads(asyncio.run(dispatcher.results(request(texts))))["results"]
    assert results == [
        ["ingress" if "e" in text else "replica", text, str(number)] for number, text in enumerate(texts)
    ]
    assert [text for sent, _ in replicas.calls for text in sent] == [
        text for text in texts if "e" not in text
    ]
    assert all(len(sent) == 1 or len("".join(sent)) <= len(LONG) for sent, _ in replicas.calls)


def test_large_requests_take_turns_and_a_small_one_goes_apart():
    dispatcher = Dispatcher(Service(reading_work, None), replicas := Replicas())

    async def clients():
        bodies = [request(["a" + LONG] * 3), request(["b" + LONG] * 3), request(["c"])]
        await asyncio.gather(*map(dispatcher.results, bodies))

    asyncio.run(clients())
    assert "".join(sent[0][0] for sent, _ in replicas.calls) == "abcabab"
    assert [sent for sent, large in replicas.calls if not large] == [["c"]]


def test_the_ingress_answers_a_large_request_off_its_event_loop():
    for text, on_the_loop in [("e", True), ("e" + LONG, False)]:
        dispatcher = Dispatcher(Service(reading_work, None, EasyRows), None)
        asyncio.run(dispatcher.results(request([text])))
        assert (dispatcher.quick_model.threads == {threading.current_thread()}) == on_the_loop


def test_a_crowd_of_large_requests_leaves_room_for_small_ones():
    dispatcher = Dispatcher(Service(reading_work, None), Replicas())

    async def clients():
        bodies = [request([LONG])] * (MAX_LARGE_REQUESTS + 1) + [request(["a"])]
        return await asyncio.gather(*map(dispatcher.results, bodies), return_exceptions=True)

    for _ in range(2):  # the slots are freed
        *taken, refused, small = asyncio.run(clients())
        assert refused.status == 429 and all(isinstance(answer, bytes) for answer in [*taken, small])
