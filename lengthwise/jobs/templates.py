"""Hashes that are equal for texts that differ only in their numbers, such as messages made from a template.

They never change, since the split depends on them.
"""

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.compiling import compiled
from lengthwise.linear.characters import KIND_SHIFT, LETTER, SPACE, VALUE, Bytes, Letters, fold, table_for
from lengthwise.linear.hashing import extended, mix_bits
from lengthwise.text.utf8 import Utf8Texts

_CODES = 0x2000  # the digits of scripts in common use lie below this code point, once they are normalised
_IS_DIGIT = np.array([chr(code).isdecimal() for code in range(_CODES)])
_IS_SEPARATOR = np.array([chr(code) in ".,:/-" for code in range(_CODES)])  # within a number or a date


def template_hashes(texts: Utf8Texts, pairs: Utf8Texts | None, text_hashes: Ints) -> Ints:
    """Hash each row with all its numbers made alike.

    A row without numbers keeps its entry of `text_hashes`. So does a row in which most words hold a digit:
    there the numbers are the content, and not a blank that was filled in.
    """
    hashes = np.ones(len(texts), np.uint64)
    words, numbers = np.zeros(len(texts), np.int64), np.zeros(len(texts), np.int64)
    for side in (texts, pairs):
        if side is not None:
            _hash_without_numbers(side.data, side.bounds, table_for(side), hashes, words, numbers)
    is_template = (numbers > 0) & (2 * numbers <= words)
    return np.where(is_template, (hashes >> 1).astype(np.int64), text_hashes)


@compiled
def _is_marked(marks: Mask, letter: np.uint32) -> bool:
    return bool(letter & VALUE < _CODES and marks[letter & VALUE])


@compiled
def _hash_without_numbers(
    data: Bytes, bounds: Ints, table: Letters, hashes: NDArray[np.uint64], words: Ints, numbers: Ints
) -> None:
    """Add each text to its row's hash, and count its words and those of them that hold a digit."""
    for row in range(len(hashes)):
        letters, _ = fold(data[bounds[row] : bounds[row + 1]], table)
        hashed, in_word, in_number, word_has_digit = hashes[row], False, False, False
        for at in range(len(letters) - 1):  # the last one is a space
            letter, kind = letters[at], letters[at] >> KIND_SHIFT
            if in_number and _is_marked(_IS_SEPARATOR, letter) and _is_marked(_IS_DIGIT, letters[at + 1]):
                continue
            # In scripts without spaces, each character counts as a word.
            if (kind == LETTER and not in_word) or (kind not in (LETTER, SPACE) and letter & VALUE > 127):
                words[row] += 1
                word_has_digit = False
            in_word = kind == LETTER
            if _is_marked(_IS_DIGIT, letter):
                numbers[row] += not word_has_digit
                hashed = hashed if in_number else extended(hashed, np.uint32(ord("0")))
                in_number = word_has_digit = True
            elif kind != SPACE:
                hashed, in_number = extended(hashed, letter), False
        hashed = mix_bits(hashed + np.uint64(1))
        hashes[row] = hashed ^ hashed >> np.uint64(32)
