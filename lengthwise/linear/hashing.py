"""Hashes of whole texts, for finding duplicates. They never change, since seeded splits depend on them."""

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.compiling import compiled
from lengthwise.linear.characters import (
    IGNORED,
    KIND_SHIFT,
    SPACE,
    VALUE,
    Bytes,
    Letters,
    decode,
    fold,
    table_for,
)
from lengthwise.text.utf8 import Utf8Texts

_FIRST_FACTOR, _SECOND_FACTOR = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


def text_hashes(texts: Utf8Texts, pairs: Utf8Texts | None) -> NDArray[np.int64]:
    """Hash each row to 63 bits. Case, Unicode normalisation, white space and HTML tags make no difference."""
    hashes, table = np.ones(len(texts), np.uint64), table_for(texts, pairs)
    for column in (texts, pairs):
        if column is not None:
            _mix_in(column.data, column.bounds, table, hashes)
    return (hashes >> 1).astype(np.int64)


def is_blank(texts: Utf8Texts) -> Mask:
    """Return whether each text has nothing but white space and invisible characters."""
    blank = np.ones(len(texts), bool)
    _find_visible(texts.data, texts.bounds, table_for(texts), blank)
    return blank


@compiled
def mix_bits(value: np.uint64) -> np.uint64:
    """Return a 64-bit hash whose high bits depend on all bits of the value."""
    value *= _FIRST_FACTOR
    return (value ^ value >> np.uint64(29)) * _SECOND_FACTOR


@compiled
def extended(hashed: np.uint64, letter: np.uint32) -> np.uint64:
    """Return a running hash, updated with one more letter."""
    return ((hashed << np.uint64(5) | hashed >> np.uint64(59)) ^ np.uint64(letter & VALUE)) * _FIRST_FACTOR


@compiled
def _mix_in(data: Bytes, bounds: Ints, table: Letters, hashes: NDArray[np.uint64]) -> None:
    for row in range(len(hashes)):
        letters, _ = fold(data[bounds[row] : bounds[row + 1]], table)
        count = np.uint64(0)
        for letter in letters:  # the spaces are squeezed out without a branch, which would be unpredictable
            letters[count] = letter
            count += np.uint64(letter >> KIND_SHIFT != SPACE)
        hashed = hashes[row]
        for letter in letters[:count]:
            hashed = extended(hashed, letter)
        hashed = mix_bits(hashed + count + np.uint64(1))
        hashes[row] = hashed ^ hashed >> np.uint64(32)


@compiled
def _find_visible(data: Bytes, bounds: Ints, table: Letters, blank: Mask) -> None:
    for row in range(len(blank)):
        text, at = data[bounds[row] : bounds[row + 1]], 0
        while blank[row] and at < len(text):
            code, size = decode(text, at)
            kind = table[code] >> KIND_SHIFT
            blank[row] = kind in (SPACE, IGNORED)
            at += size
