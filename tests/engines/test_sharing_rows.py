"""Training rows come in the order of one whole sort, and each worker reads and gets only its share."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Queue
from threading import local

import numpy as np
import pyarrow as pa
import pytest

from lengthwise.actors.encoding import with_sequences
from lengthwise.actors.fine_tuning import shuffled_rows
from lengthwise.actors.fine_tuning.shuffled_rows import Shuffle, Shuffled
from lengthwise.core.arrays import bounds_of
from lengthwise.networks.inputs import Sequences
from lengthwise.networks.training import sharding
from lengthwise.networks.training.examples import Examples


def sequences_of(lengths):
    ids = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    return Sequences(bounds_of(lengths), ids, np.zeros(len(ids), np.int8))


def encoded(sizes, different_keys):
    random, rows = np.random.default_rng(0), sum(sizes)
    columns = {
        "part": random.permutation(np.repeat(np.arange(3, dtype=np.int8), sizes)),
        "key": random.choice([0, 2**63 - 1, *random.integers(2**63, size=different_keys)], rows),
        "label": random.choice(["a", "b"], rows),
        "weight": random.random(rows),
    }
    return with_sequences(pa.table(columns), sequences_of(random.integers(1, 40, rows)))


def shuffled(table, sizes, batch_rows, window_rows):
    shuffle = Shuffle(Path(), sizes)
    return Shuffled.of(
        shuffle, (shuffle(table[at:][:batch_rows]) for at in range(0, len(table), batch_rows)), window_rows
    )


@pytest.mark.parametrize("different_keys", [3, 10_000])
@pytest.mark.parametrize("sizes", [(1, 0, 0), (900, 0, 130), (512, 128, 1)])
def test_windows_are_stretches_of_one_stable_sort(monkeypatch, sizes, different_keys):
    monkeypatch.setattr(shuffled_rows, "_BUCKET_ROWS", 8)
    table = encoded(sizes, different_keys)
    for part, windows in enumerate(shuffled(table, sizes, 100, 128).windows):
        rows = sorted((row for row in table.to_pylist() if row["part"] == part), key=lambda row: row["key"])
        expected = [rows[at : at + 128] for at in range(0, len(rows), 128)]
        assert [window.read().to_pylist() for window in windows] == expected


def test_each_of_four_workers_reads_about_a_quarter_of_the_bytes(monkeypatch):
    sizes, read, real = (8 * 2**12, 0, 0), [], shuffled_rows.read_range
    monkeypatch.setattr(shuffled_rows, "_BUCKET_ROWS", 2**8)
    monkeypatch.setattr(shuffled_rows, "read_range", lambda *own: read.append(own[2] - own[1]) or real(*own))
    windows = shuffled(encoded(sizes, 10**5), sizes, 2**13, 2**12).windows[0]
    assert sum(len(window.read()) for window in windows[1::4]) == sizes[0] / 4
    assert 0.24 < sum(read) / sum(path.stat().st_size for path in Path().iterdir()) < 0.28


@pytest.mark.parametrize("deals", [0, 1, 3, 7])
def test_every_worker_gets_its_hand_of_every_deal_in_order(monkeypatch, deals):
    boxes, here = [[Queue() for _ in range(3)] for _ in range(3)], local()

    def scatter(received, hands, src):
        for box, hand in zip(boxes[src], hands or (), strict=False):
            box.put(hand)
        received[0] = boxes[src][here.rank].get(timeout=10)

    def work(rank):
        here.rank = rank
        return list(sharding.scatter(([(n, to) for to in range(3)] for n in range(rank, deals, 3)), rank, 3))

    monkeypatch.setattr(sharding.distributed, "scatter_object_list", scatter)
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(work, range(3))) == [[(n, to) for n in range(deals)] for to in range(3)]


def test_shares_hold_each_row_of_a_batch_once_and_the_figures_of_the_whole():
    window = Examples(sequences_of(np.arange(1, 8)), np.arange(7))
    batches = [np.array([6, 0, 3, 2, 5]), np.array([4, 1])]
    shares = sharding.shards_of(window, batches, lambda _, rows: len(rows), 3)
    found = [[(own.examples.classes[b.rows].tolist(), b.is_idle) for b in own.batches()] for own in shares]
    assert found == [
        [([6, 2], False), ([4], False)],
        [([0, 5], False), ([1], False)],
        [([3], False), ([4], True)],
    ]
    assert [(b.longest, b.tokens, b.targets) for b in shares[2].batches()] == [(7, 21, 5), (5, 7, 2)]
