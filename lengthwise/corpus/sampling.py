"""Rows from all over an input, for decisions that its first rows would get wrong."""

from itertools import islice

import numpy as np
import pyarrow as pa

from lengthwise.corpus.edits import needed_for
from lengthwise.corpus.reader import MAX_SAMPLED_PIECES, SAMPLE_ROWS, Corpus


def sample_column(corpus: Corpus, column: str, size: int) -> list:
    """Return up to `size` of a column's values, evenly spread and in order. They depend on the input alone.

    An input of many pieces costs one chunk at each of a few places, whatever its size. A file that can't be
    entered in the middle, such as a compressed one, is read through, unless its scan has taken a sample.
    """
    if not corpus.rows:
        return []
    if (sample := corpus.sample) is not None and size <= SAMPLE_ROWS:
        for edit in needed_for([column], corpus.edits)[1]:
            sample = edit.applied(sample)
        return sample[column].take(_spread(0, len(sample), size)).to_pylist()
    chunk_starts = np.cumsum([0, *corpus.chunk_rows])
    first_chunks = np.array([reading.first_chunk for reading in corpus.readings])
    if len(first_chunks) <= MAX_SAMPLED_PIECES:
        rows = _spread(0, corpus.rows, size)
    else:
        positions = _spread(0, corpus.rows, MAX_SAMPLED_PIECES)
        chunks = first_chunks[chunk_starts[first_chunks].searchsorted(positions, "right") - 1]
        each = size // MAX_SAMPLED_PIECES
        spreads = [_spread(chunk_starts[chunk], chunk_starts[chunk + 1], each) for chunk in chunks]
        rows = np.sort(np.concatenate(spreads))
    chunk_of_row = chunk_starts.searchsorted(rows, "right") - 1
    values = []
    for reading in corpus.readings:
        first, stop = reading.first_chunk, reading.numbers.stop
        wanted = chunk_of_row[(chunk_of_row >= first) & (chunk_of_row < stop)] - first
        tables = islice(reading.columns([column]), wanted.max(initial=-1) + 1)
        for number, table in enumerate(tables, first):
            within = rows[chunk_of_row == number] - chunk_starts[number]
            values += table[column].take(pa.array(within)).to_pylist()
    return values


def _spread(start: int, stop: int, size: int) -> np.ndarray:
    """Draw one number from each of `size` even stretches, so that no pattern in the rows' order is missed."""
    if stop - start <= size:
        return np.arange(start, stop)
    edges = start + (stop - start) * np.arange(size + 1) // size
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])
