"""Sharing one GPU among threads, which prepare rows while it works. Their calls are batched together."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.actors import Forward, Step, chained, lazily
from lengthwise.core.arrays import bounds_of
from lengthwise.core.prefetch import prefetched
from lengthwise.networks.inputs import GPU_BATCH_TOKENS, Sequences

_THREADS = 8
_PATIENCE_SECONDS = 0.02


class GatheredCalls:
    """A `Forward` for several threads, which runs the sequences of their calls together.

    The thread whose turn it is waits a moment for a full batch, and then serves every call that has come.
    """

    def __init__(self, forward: Forward, callers: int) -> None:
        self.forward, self.callers = forward, callers
        self.waiting: list[tuple[Sequences, Future[np.ndarray]]] = []
        self.is_serving = False
        self.changed = threading.Condition()

    def __call__(self, sequences: Sequences) -> np.ndarray:
        answer: Future[np.ndarray] = Future()
        with self.changed:
            self.waiting.append((sequences, answer))
            self.changed.notify_all()
            self.changed.wait_for(lambda: answer.done() or not self.is_serving)
            if answer.done():
                return answer.result()
            self.is_serving = True
            self.changed.wait_for(self._is_full, _PATIENCE_SECONDS)
            calls, self.waiting = self.waiting, []
        self._serve(calls)
        with self.changed:
            self.is_serving = False
            self.changed.notify_all()
        return answer.result()

    def _is_full(self) -> bool:
        tokens = sum(len(sequences.ids) for sequences, _ in self.waiting)
        return tokens >= GPU_BATCH_TOKENS or len(self.waiting) >= self.callers

    def _serve(self, calls: list[tuple[Sequences, Future[np.ndarray]]]) -> None:
        parts, answers = zip(*calls, strict=True)
        try:
            outputs = self.forward(Sequences.join(parts))
        except BaseException as error:
            for answer in answers:
                answer.set_exception(error)
            return
        ends = bounds_of([len(part.lengths) for part in parts])[1:-1]
        for answer, output in zip(answers, np.split(outputs, ends), strict=True):
            answer.set_result(output)


class SharedDevice:
    """Lets one thread at a time load or run a model."""

    def __init__(self, device: str | None, callers: int) -> None:
        self.device, self.callers = device, callers
        self.lock = threading.Lock()
        self.is_closed = False

    def in_turn(self, function: Callable[[Any], Any], argument: Any) -> Any:
        """Call the function while holding the device's lock."""
        with self.lock:
            if self.is_closed:
                raise CancelledError
            return function(argument)

    def forwards(self, step: Step) -> dict[str, Forward]:
        return {
            name: GatheredCalls(partial(self.in_turn, lazily(load, self.device)), self.callers)
            for name, load in step.networks.items()
        }

    def served(self, step: Step) -> Step:
        """Return the step in a form that several threads may run at once."""
        if step.networks:
            return step.with_networks(self.forwards(step))
        if step.has_model:
            return Step.ready(partial(self.in_turn, step.built(self.device)))
        return step


def map_in_threads(
    steps: Sequence[Step], device: str | None, tables: Iterable[tuple[int, pa.Table]]
) -> Iterator[tuple[int, pa.Table]]:
    """Run the steps on several tables at a time, and give the results in order, each with its number."""
    shared = SharedDevice(device, _THREADS)
    transform = chained([shared.served(step) for step in steps], device)
    threads = ThreadPoolExecutor(_THREADS)
    try:
        begun = ((number, threads.submit(transform, table)) for number, table in tables)
        for number, result in prefetched(begun, 2 * _THREADS):
            yield number, result.result()
    finally:
        shared.is_closed = True  # so that Ctrl-C waits for one table's work at most
        threads.shutdown(cancel_futures=True)
