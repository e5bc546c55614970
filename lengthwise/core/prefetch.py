"""Work that is begun a little before its result is needed."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")

REQUESTS_AT_ONCE = 16


def prefetched(items: Iterable[Item], count: int) -> Iterator[Item]:
    """Yield the items, while staying `count` items ahead of the consumer."""
    waiting: deque[Item] = deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting


def in_threads(function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
    """Map a function over items in a thread pool, keeping their order. Use it for I/O-bound work."""
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        for future in prefetched((threads.submit(function, item) for item in items), REQUESTS_AT_ONCE):
            yield future.result()


def in_background(items: Iterable[Item]) -> Iterator[Item]:
    """Yield the items, while another thread computes the next one."""
    iterator = iter(items)
    with ThreadPoolExecutor(1) as thread:
        upcoming = thread.submit(list, islice(iterator, 1))
        while found := upcoming.result():
            upcoming = thread.submit(list, islice(iterator, 1))
            yield found[0]
