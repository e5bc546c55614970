"""Queries, keys, logits, softmax and column sums in one compiled pass, which stays in a core's caches.

The right matrix of a product is stored in panels of `LANES` columns, one panel after another. Every sum runs
in a fixed order, so a row's result never depends on the other rows.
"""

from typing import Any

import numpy as np

from lengthwise.core.arrays import Ints
from lengthwise.core.compiling import compiled
from lengthwise.shortening.scoring.vectors import (
    LANES,
    SQUARE,
    exp2,
    larger,
    largest,
    load,
    prefetch,
    repeated,
    store,
    total,
    transpose,
)
from lengthwise.text.tokens import Scores

ROWS = 6  # of a tile. Their sums fill 12 of AVX2's 16 registers.
_compiled = compiled(error_model="numpy")
_inlined = compiled(error_model="numpy", inline="always")


def whole(count: int, unit: int) -> int:
    """Round `count` up to a multiple of `unit`."""
    return -(-count // unit) * unit


def aligned(*shape: int) -> Scores:
    """Return an array of zeros that is aligned to a cache line. It takes no memory until it is written."""
    size = int(np.prod(shape))
    buffer = np.zeros(size + 16, np.float32)
    return buffer[-buffer.ctypes.data % 64 // 4 :][:size].reshape(shape)


def in_panels(matrix: Scores) -> Scores:
    rows, columns = matrix.shape
    panels = aligned(whole(columns, LANES) // LANES, rows, LANES)
    for panel, start in zip(panels, range(0, columns, LANES), strict=True):
        panel[:, : columns - start] = matrix[:, start : start + LANES]
    return panels.reshape(-1, LANES)


@_inlined
def _tile(left: Scores, row: int, panels: Scores, panel: int, start: Any, out: Scores, out_row: int) -> None:
    """Write `start` plus the product of `ROWS` rows and one panel to `out`."""
    a = b = c = d = e = f = start
    depth = left.shape[1]
    for step in range(depth):
        right = load(panels, panel * depth + step, 0)
        a = a + right * repeated(left, row, step)
        b = b + right * repeated(left, row + 1, step)
        c = c + right * repeated(left, row + 2, step)
        d = d + right * repeated(left, row + 3, step)
        e = e + right * repeated(left, row + 4, step)
        f = f + right * repeated(left, row + 5, step)
    store(a, out, out_row, panel * LANES)
    store(b, out, out_row + 1, panel * LANES)
    store(c, out, out_row + 2, panel * LANES)
    store(d, out, out_row + 3, panel * LANES)
    store(e, out, out_row + 4, panel * LANES)
    store(f, out, out_row + 5, panel * LANES)


@_compiled
def _multiply(left: Scores, panels: Scores, zeros: Scores, out: Scores) -> None:
    for panel in range(out.shape[1] // LANES):
        for row in range(0, left.shape[0], ROWS):
            _tile(left, row, panels, panel, load(zeros, 0), out, row)


def multiply(left: Scores, panels: Scores, out: Scores) -> None:
    """Write the product to the first rows of `out`. Up to `ROWS - 1` more become zero."""
    padded = np.pad(left, [(0, -len(left) % ROWS), (0, 0)])
    assert len(padded) <= len(out) and panels.size == left.shape[1] * out.shape[1]
    _multiply(padded, panels, aligned(LANES), out)


@_inlined
def _add_softmaxes(logits: Scores, rows: int, columns: int, factors: Scores, sums: Scores) -> None:
    """Add the softmax of each row of `logits` to `sums`.

    Each pass goes over all rows, so that the processor can overlap their latencies.
    """
    for row in range(ROWS):
        peaks = load(logits, row, 0)
        for column in range(LANES, columns, LANES):
            peaks = larger(peaks, load(logits, row, column))
        factors[row] = largest(peaks)
    for row in range(ROWS):
        peak = repeated(factors, row)
        totals = peak - peak
        for column in range(0, columns, LANES):
            weights = exp2(load(logits, row, column) - peak)
            store(weights, logits, row, column)
            totals = totals + weights
        factors[row] = np.float32(row < rows) / total(totals)
    for column in range(0, columns, LANES):
        received = load(logits, 0, column) * repeated(factors, 0)
        for row in range(1, ROWS):
            received = received + load(logits, row, column) * repeated(factors, row)
        store(load(sums, column) + received, sums, column)


@_compiled
def _column_sums(
    table: Scores,
    query_bias: Scores,
    bounds: Ints,
    tokens: Ints,
    positions: Ints,
    scales: Scores,
    scores: Scores,
    buffers: tuple[Scores, ...],
) -> None:
    queries, square, keys, logits, padding, sums, factors = buffers
    heads, size = query_bias.shape
    for sequence in range(len(bounds) - 1):
        start, end = bounds[sequence], bounds[sequence + 1]
        length = end - start
        columns = (length + LANES - 1) // LANES * LANES
        for column in range(columns):
            padding[column] = 0 if column < length else -1e30
            sums[column] = 0
        for head in range(heads):
            first = 2 * size * head
            for key in range(0, length, SQUARE):
                for row in range(SQUARE):
                    at = min(start + key + row, end - 1)
                    for part in range(0, size, LANES):
                        column = first + size + part
                        both = load(table, tokens[at], column) + load(table, positions[at], column)
                        store(both * repeated(scales, at), square, row, part)
                for part in range(0, size, SQUARE):
                    transpose(square, part, keys, key // LANES * size + part, key % LANES)
            for query in range(0, length, ROWS):
                for row in range(ROWS):
                    at = min(start + query + row, end - 1)
                    for part in range(0, size, LANES):
                        both = load(table, tokens[at], first + part) + load(
                            table, positions[at], first + part
                        )
                        store(both * repeated(scales, at) + load(query_bias, head, part), queries, row, part)
                    for column in range(first + 2 * size, first + 4 * size, LANES):  # the next head's
                        prefetch(table, tokens[at], column)
                        prefetch(table, positions[at], column)
                for panel in range(columns // LANES):
                    _tile(queries, 0, keys, panel, load(padding, panel * LANES), logits, 0)
                _add_softmaxes(logits, length - query, columns, factors, sums)
        for column in range(length):
            scores[start + column] = sums[column]


def column_sums(
    table: Scores, query_bias: Scores, bounds: Ints, tokens: Ints, positions: Ints, scales: Scores
) -> Scores:
    """Return the attention that each token receives in its sequence, summed over heads and queries.

    A token's queries and keys are `(table[token] + table[position]) * scale`, with the bias added to the
    queries. A row of the table has each head's query and then its key, padded to whole vectors.
    """
    size, columns = query_bias.shape[1], whole(int(np.diff(bounds).max(initial=0)), LANES)
    shapes = [(ROWS, size), (SQUARE, size), (columns // LANES * size, LANES), (ROWS, columns), (columns,)]
    buffers = tuple(aligned(*shape) for shape in [*shapes, (columns,), (ROWS,)])
    scores = np.empty(len(tokens), np.float32)
    _column_sums(table, query_bias, bounds, tokens, positions, scales, scores, buffers)
    return scores
