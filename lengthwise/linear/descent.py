"""The compiled passes of a fit: counting features by class, AdaGrad, and scoring.

A model is fitted in one table with a line for each feature. A line holds the feature's weights, its sum of
squared gradients, and its step size, so that one memory access reads all three.
"""

import numpy as np

from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.compiling import compiled
from lengthwise.linear.constants import COUNT_VALUES, FEATURE, FEATURE_BITS, Floats
from lengthwise.linear.spool import Block
from lengthwise.linear.vectors import LANES, add_scaled, prefetch

SQUARES, SCALE = -2, -1  # columns of the table
_PREFETCH_DISTANCE = 12  # how many features ahead of its use a line is fetched
_CACHE_LINE = 16  # floats
_MIN_ERROR = 0.003  # a row whose gradient is smaller than this is skipped
_INTERCEPT_RATE = 0.1
_MIN_LOG_RATIO = 0.15  # added to the naive Bayes log-ratio, so that no feature's step size is 0


def table_width(scores: int) -> int:
    return 4 if scores == 1 else -(-(scores + 2) // LANES) * LANES


@compiled
def _scores(table: Floats, entries: Ints, scale: float, intercepts: Floats, scores: Floats) -> None:
    """Write one row's scores to the start of `scores`. The rest of that array holds arbitrary values."""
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
            upcoming = (entries[np.uint64(min(number + _PREFETCH_DISTANCE, last))] & FEATURE) * width
            for column in range(0, min(width, 8 * _CACHE_LINE), _CACHE_LINE):
                prefetch(table, upcoming + column)
            prefetch(table, upcoming + width - 1)
            value = COUNT_VALUES[np.uint64(entries[number] >> FEATURE_BITS)]
            line = (entries[number] & FEATURE) * width
            for column in range(0, len(intercepts), LANES):
                add_scaled(scores, column, table, line + column, value)
    for column in range(len(intercepts)):
        scores[column] = scores[column] * scale + intercepts[column]


@compiled
def write_scores(block: Block, chosen: Ints, table: Floats, intercepts: Floats, out: Floats) -> None:
    """Score the block's chosen rows, and write each at its row number in `out`."""
    scores = np.empty(table.shape[1], np.float32)
    for row in chosen:
        entries = block.entries[block.bounds[row] : block.bounds[row + 1]]
        _scores(table, entries, block.scales[row], intercepts, scores)
        for column in range(len(intercepts)):
            out[block.rows[row], column] = scores[column]


@compiled(error_model="numpy")
def descend(
    block: Block,
    chosen: Ints,
    rates: Floats,
    targets: tuple[Ints, Mask, Floats, Floats, Floats],
    table: Floats,
    intercepts: Floats,
    intercept_squares: Floats,
) -> None:
    """Take one AdaGrad step for each chosen row of the block, at that step's learning rate.

    `targets` holds each row's class, its labels (for multi-label data), its value (for regression) and its
    sample weight, and then each label's weight for its positive rows. The loss is the squared error for
    regression, logistic for multi-label data and for two classes, and otherwise softmax cross-entropy.
    """
    classes, labels, values, weights, label_weights = targets
    width, count = table.shape[1], len(intercepts)
    errors = np.empty(width, np.float32)
    for step_number in range(len(chosen)):
        row, scale = block.rows[chosen[step_number]], block.scales[chosen[step_number]]
        entries = block.entries[block.bounds[chosen[step_number]] : block.bounds[chosen[step_number] + 1]]
        _scores(table, entries, scale, intercepts, errors)
        if len(values):
            errors[0] -= values[row]
        elif labels.shape[1] or count == 1:
            for column in range(count):
                target = labels[row, column] if labels.shape[1] else classes[row] == 1
                errors[column] = 1 / (1 + np.exp(-errors[column])) - target
                if labels.shape[1] and target:
                    errors[column] *= label_weights[column]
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
        squared_error = np.float32(0)
        for column in range(width):
            errors[column] = errors[column] * weights[row] if column < count else 0
            squared_error += errors[column] ** 2
        if squared_error < _MIN_ERROR**2:
            continue
        rate = rates[step_number]
        intercept_squares[0] += squared_error
        for column in range(count):
            intercepts[column] -= rate * _INTERCEPT_RATE * errors[column] / np.sqrt(intercept_squares[0])
        for entry in entries:
            index, value = np.uint64(entry & FEATURE), COUNT_VALUES[np.uint64(entry >> FEATURE_BITS)] * scale
            squares = table[index, width + SQUARES] + squared_error * value * value
            step = -rate * value * table[index, width + SCALE] / np.sqrt(squares)
            if count == 1:
                table[index, 0] += step * errors[0]
            else:
                for column in range(0, count, LANES):
                    add_scaled(table, np.int64(index) * width + column, errors, column, step)
            table[index, width + SQUARES] = squares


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

    Smoothing in proportion to the size of the class and of the rest keeps a rare feature neutral.
    """
    factors = np.empty((len(class_totals), 3), np.float32)
    total = 0.0
    for column in range(len(class_totals)):
        total += class_totals[column]
    for column in range(len(class_totals)):
        share = (class_totals[column] + 1) / (total + 2)
        factors[column, 0], factors[column, 1] = 1 / share, 1 / (1 - share)
        factors[column, 2] = np.sqrt(2 / min(share, 1 - share))
    for index in range(len(ratios)):
        feature_total = np.float32(0)
        for column in range(len(class_totals)):
            feature_total += counts[index, column] - left_out[index, column]
        largest = np.float32(1)
        for column in range(len(class_totals)):
            in_class = counts[index, column] - left_out[index, column]
            inner = in_class * factors[column, 0] + factors[column, 2]
            outer = (feature_total - in_class) * factors[column, 1] + factors[column, 2]
            largest = max(largest, max(inner, outer) / min(inner, outer))
        ratios[index] = np.log(largest) + _MIN_LOG_RATIO
