"""The compiled passes of a fit: counting features by class, AdaGrad, and scoring.

A model is fitted in one table with a line for each feature. A line holds the feature's weights, its sum of
squared gradients, and the scale of its steps, so that one visit to memory brings all three.
"""

import numpy as np

from lengthwise.methods.compiling import compiled
from lengthwise.methods.linear.featuriser import COUNT_VALUES, FEATURE, FEATURE_BITS, Floats
from lengthwise.methods.linear.spool import Block
from lengthwise.methods.linear.vectors import LANES, add_scaled, prefetch
from lengthwise.methods.tokens import Ints, Mask

SQUARES, SCALE = -2, -1  # columns of the table
_AHEAD = 12  # how many features ahead of its use a line is fetched
_CACHE_LINE = 16  # floats
_LEAST_ERROR = 0.003  # a row that is closer to its target is passed over
_INTERCEPT_RATE = 0.1
_LEAST_RATIO = 0.15  # added to the naive Bayes log-ratio, so that every feature can learn


def table_width(scores: int) -> int:
    return 4 if scores == 1 else -(-(scores + 2) // LANES) * LANES


@compiled
def _scores(table: Floats, entries: Ints, scale: float, intercepts: Floats, scores: Floats) -> None:
    """Write one row's scores. Past the last of them, `scores` is left with rubbish."""
    width, last = table.shape[1], len(entries) - 1
    if len(intercepts) == 1:
        total = np.float32(0)
        for entry in entries:
            total += COUNT_VALUES[np.uint64(entry >> FEATURE_BITS)] * table[np.uint64(entry & FEATURE), 0]
        scores[0] = total
    else:
        for column in range(width):
            scores[column] = 0
        for number in range(len(entries)):
            coming = (entries[np.uint64(min(number + _AHEAD, last))] & FEATURE) * width
            for column in range(0, min(width, 8 * _CACHE_LINE), _CACHE_LINE):
                prefetch(table, coming + column)
            prefetch(table, coming + width - 1)
            value = COUNT_VALUES[np.uint64(entries[number] >> FEATURE_BITS)]
            line = (entries[number] & FEATURE) * width
            for column in range(0, len(intercepts), LANES):
                add_scaled(scores, column, table, line + column, value)
    for column in range(len(intercepts)):
        scores[column] = scores[column] * scale + intercepts[column]


@compiled
def write_scores(block: Block, chosen: Ints, table: Floats, intercepts: Floats, found: Floats) -> None:
    """The scores of the block's chosen rows go to those rows' places among all rows."""
    scores = np.empty(table.shape[1], np.float32)
    for row in chosen:
        entries = block.entries[block.bounds[row] : block.bounds[row + 1]]
        _scores(table, entries, block.scales[row], intercepts, scores)
        for column in range(len(intercepts)):
            found[block.rows[row], column] = scores[column]


@compiled(error_model="numpy")
def descend(
    block: Block,
    chosen: Ints,
    rates: Floats,
    targets: tuple[Ints, Mask, Floats],
    table: Floats,
    intercepts: Floats,
    intercept_squares: Floats,
) -> None:
    """Take one step for each chosen row of the block, at its rate.

    `targets` has every row's class, its labels, and its weight. Without labels the loss is softmax's.
    """
    classes, labels, weights = targets
    width, count = table.shape[1], len(intercepts)
    errors = np.empty(width, np.float32)
    for turn in range(len(chosen)):
        row, scale = block.rows[chosen[turn]], block.scales[chosen[turn]]
        entries = block.entries[block.bounds[chosen[turn]] : block.bounds[chosen[turn] + 1]]
        _scores(table, entries, scale, intercepts, errors)
        if labels.shape[1] or count == 1:
            for column in range(count):
                target = labels[row, column] if labels.shape[1] else classes[row] == 1
                errors[column] = 1 / (1 + np.exp(-errors[column])) - target
        else:
            highest, total = errors[0], np.float32(0)
            for column in range(count):
                highest = max(highest, errors[column])
            for column in range(count):
                errors[column] = np.exp(max(errors[column] - highest, np.float32(-30)))
                total += errors[column]
            for column in range(count):
                errors[column] /= total
            errors[classes[row]] -= 1
        size = np.float32(0)
        for column in range(width):
            errors[column] = errors[column] * weights[row] if column < count else 0
            size += errors[column] ** 2
        if size < _LEAST_ERROR**2:
            continue
        rate = rates[turn]
        intercept_squares[0] += size
        for column in range(count):
            intercepts[column] -= rate * _INTERCEPT_RATE * errors[column] / np.sqrt(intercept_squares[0])
        for entry in entries:
            place, value = np.uint64(entry & FEATURE), COUNT_VALUES[np.uint64(entry >> FEATURE_BITS)] * scale
            squares = table[place, width + SQUARES] + size * value * value
            step = -rate * value * table[place, width + SCALE] / np.sqrt(squares)
            if count == 1:
                table[place, 0] += step * errors[0]
            else:
                for column in range(0, count, LANES):
                    add_scaled(table, np.int64(place) * width + column, errors, column, step)
            table[place, width + SQUARES] = squares


@compiled
def count_by_class(block: Block, chosen: Ints, classes: Ints, weights: Floats, counts: Floats) -> None:
    """Add each chosen row's weight to its features' counts, in the column of its class."""
    for number in chosen:
        column, weight = np.uint64(classes[block.rows[number]]), weights[block.rows[number]]
        for entry in block.entries[block.bounds[number] : block.bounds[number + 1]]:
            counts[np.uint64(entry & FEATURE), column] += weight


@compiled(error_model="numpy")
def log_ratios(counts: Floats, left_out: Floats, class_totals: Floats, ratios: Floats) -> None:
    """Write each feature's largest naive Bayes log-ratio of any class against the rest, either way.

    Smoothing in proportion to each side's size keeps a rare feature neutral when a class is small.
    """
    sides = np.empty((len(class_totals), 3), np.float32)
    total = 0.0
    for column in range(len(class_totals)):
        total += class_totals[column]
    for column in range(len(class_totals)):
        share = (class_totals[column] + 1) / (total + 2)
        sides[column, 0], sides[column, 1] = 1 / share, 1 / (1 - share)
        sides[column, 2] = np.sqrt(2 / min(share, 1 - share))
    for place in range(len(ratios)):
        everywhere = np.float32(0)
        for column in range(len(class_totals)):
            everywhere += counts[place, column] - left_out[place, column]
        largest = np.float32(1)
        for column in range(len(class_totals)):
            inside = counts[place, column] - left_out[place, column]
            inner = inside * sides[column, 0] + sides[column, 2]
            outer = (everywhere - inside) * sides[column, 1] + sides[column, 2]
            largest = max(largest, max(inner, outer) / min(inner, outer))
        ratios[place] = np.log(largest) + _LEAST_RATIO
