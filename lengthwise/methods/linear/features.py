"""The compiled pass from a row's bytes to its features and scores. Stored models depend on these hashes.

A term is a word, a punctuation mark, or one character of a script without spaces. A feature is the hash of a
few terms or letters. A row lists each of its features once, with its count in the bits above it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lengthwise.methods.compiling import compiled
from lengthwise.methods.linear.characters import APOSTROPHE, KIND_SHIFT, LETTER, SPACE, Bytes, Letters, fold
from lengthwise.methods.linear.featuriser import COUNT_VALUES, FEATURE, FEATURE_BITS, Floats
from lengthwise.methods.linear.hashing import extended, mixed
from lengthwise.methods.linear.vectors import prefetch
from lengthwise.methods.tokens import Ints

Hashes = NDArray[Any]  # of uint64

_ONCE = 1 << FEATURE_BITS
_MOST_OFTEN = (len(COUNT_VALUES) - 1) << FEATURE_BITS
_LONG_TERMS, _ENDING_TERMS = 120, 40
_MOST_LACKING = 6
_FEWEST_LETTERS, _MOST_LETTERS = 3, 5
_EDGE = np.uint32(32)  # stands before and after a word, in its runs of letters
# These keep the kinds of features apart.
_WORD, _RUN, _ENDING, _LACKING, _PAIR, _SHARED = (np.uint64(number << 40) for number in (1, 2, 4, 8, 16, 32))
_TURN, _LETTER_FACTOR = np.uint64(7), np.uint64(0xD6E8FEB86659FD93)
_SPARE_BITS = np.uint64(64 - FEATURE_BITS)


@compiled
def _feature(hashed: np.uint64) -> np.uint32:
    return np.uint32(hashed >> _SPARE_BITS)


@compiled
def _kind(letter: np.uint32) -> np.uint32:
    return np.uint32(letter >> KIND_SHIFT)


@compiled
def _rotated(value: np.uint64, bits: np.uint64) -> np.uint64:
    return value << (bits & np.uint64(63)) | value >> (-bits & np.uint64(63))


@compiled
def _terms(letters: Letters) -> tuple[Hashes, Letters, Letters]:
    """Give each term's hash, its first letter, and its end.

    Where a word ends can't be predicted, so no loop branches on it. A term's hash is the difference of two
    values of a rolling hash.
    """
    size, one = np.uint64(len(letters)), np.uint64(1)
    in_word, opens = np.empty(len(letters), np.uint8), np.empty(len(letters), np.uint8)
    in_word[0] = opens[0] = 0
    for at in range(one, size - one):
        is_within = (_kind(letters[at - one]) == LETTER) & (_kind(letters[at + one]) == LETTER)
        in_word[at] = (_kind(letters[at]) == LETTER) | (is_within & (_kind(letters[at]) == APOSTROPHE))
    for at in range(one, size - one):
        opens[at] = (_kind(letters[at]) != SPACE) & (in_word[at] & in_word[at - one] == 0)

    firsts, ends = np.empty(len(letters), np.uint32), np.empty(len(letters), np.uint32)
    rolled = np.empty(len(letters), np.uint64)  # the rolling hash before each letter
    count = rolling = np.uint64(0)
    for at in range(size - one):
        firsts[count], rolled[at] = at, rolling
        count += np.uint64(opens[at])
        rolling = _rotated(rolling, _TURN) ^ np.uint64(letters[at]) * _LETTER_FACTOR
    firsts[count], rolled[size - one] = size - one, rolling
    for term in range(count):
        first, end = np.uint64(firsts[term]), np.uint64(firsts[term + one])
        end -= np.uint64(_kind(letters[end - one]) == SPACE)
        while _kind(letters[end - one]) == SPACE:
            end -= one
        ends[term] = end
        rolled[term] = rolled[end] ^ _rotated(rolled[first], _TURN * (end - first)) | one  # never 0
    return rolled[:count], firsts, ends


@compiled
def _slots_for(count: int) -> int:
    """Give the size of a hash table with few collisions, which is a power of two."""
    slots = 16
    while slots < min(4 * count, 2 * count + (1 << 16)):
        slots *= 2
    return slots


@compiled
def _shared(hashes: Hashes, others: Hashes) -> Letters:
    """1 for each term that is among the others, else 0."""
    slots = _slots_for(len(others))
    table, shared = np.empty(slots, np.uint64), np.empty(len(hashes), np.uint32)
    for slot in range(slots):
        table[slot] = 0
    for number in range(-len(others), len(hashes)):  # first the others are entered, then the terms are sought
        hashed = others[number] if number < 0 else hashes[number]
        slot = np.int64(hashed >> np.uint64(32)) & slots - 1
        while table[slot] and table[slot] != hashed:
            slot = slot + 1 & slots - 1
        if number < 0:
            table[slot] = hashed
        else:
            shared[number] = table[slot] == hashed
    return shared


@compiled
def occurrences(
    text: Bytes, pair: Bytes, options: tuple[bool, int, bool], table: Letters, is_located: bool
) -> tuple[Letters, Letters]:
    """Give a row's features with their repeats. If asked, give each two numbers too: where its first and
    its last term begin, in the bytes of the text followed by the pair's.
    """
    is_pair, phrase_terms, with_letters = options
    letters, positions = fold(text, table)
    hashes, firsts, ends = _terms(letters)
    pair_letters, pair_positions, pair_hashes, pair_firsts, pair_ends = (
        letters,
        positions,
        hashes,
        firsts,
        ends,
    )
    room = 4 * len(hashes) + 3 * len(letters)
    if is_pair:
        pair_letters, pair_positions = fold(pair, table)
        pair_hashes, pair_firsts, pair_ends = _terms(pair_letters)
        room += 4 * len(pair_hashes) + 3 * len(pair_letters)
        phrase_terms = min(phrase_terms, 2)  # longer ones would learn by heart the texts that many rows share
    found, places = np.empty(room, np.uint32), np.empty(2 * room if is_located else 0, np.uint32)
    count, others, shared = np.uint64(0), pair_hashes, firsts
    one = np.uint64(1)
    for side in range(2 if is_pair else 1):
        if side:
            others, hashes, firsts, ends = hashes, pair_hashes, pair_firsts, pair_ends
            letters, positions = pair_letters, pair_positions
        if is_pair:
            shared = _shared(hashes, others)
        ending = (
            len(hashes) - _ENDING_TERMS if phrase_terms == 3 and len(hashes) >= _LONG_TERMS else len(hashes)
        )
        alone = with_one = _WORD
        lacking = 0
        for term in range(len(hashes)):
            # In a pair, a word means something else on each side, and when the other side has it too.
            salt = _PAIR * np.uint64(side)
            if is_pair:
                salt += _SHARED * np.uint64(shared[term])
                lacking += 1 - shared[term]
            hashed, before = hashes[term] + salt, count
            alone, with_one, with_two = mixed(hashed), mixed(alone + hashed), mixed(with_one + hashed)
            found[count], found[count + one] = _feature(alone), _feature(with_one)
            found[count + one + one] = _feature(with_two)
            phrases = min(phrase_terms, term + 2)
            count += np.uint64(phrases)
            if term >= ending:
                found[count] = _feature(mixed(alone + _ENDING))
                count += one
            if is_pair and term == len(hashes) - 1:
                found[count] = _feature(mixed(_LACKING + np.uint64(2 * min(lacking, _MOST_LACKING) + side)))
                count += one
            first: Any = np.int64(firsts[term])
            end: Any = np.int64(ends[term])
            if with_letters and _kind(letters[first]) == LETTER:
                for start in range(first - 1, end + 2 - _FEWEST_LETTERS):
                    run = _RUN + salt
                    for at in range(start, min(start + _MOST_LETTERS, end + 1)):
                        run = extended(run, letters[np.uint64(at)] if first <= at < end else _EDGE)
                        found[count] = _feature(mixed(run))
                        count += np.uint64(at - start >= _FEWEST_LETTERS - 1)
            if is_located:
                for at in range(np.int64(before), np.int64(count)):
                    back = at - np.int64(before)
                    opening = max(term - back, 0) if back < phrases else term
                    places[2 * at] = positions[firsts[opening]] + side * len(text)
                    places[2 * at + 1] = positions[first] + side * len(text)
    return found[:count], places


@compiled
def row_features(
    text: Bytes, pair: Bytes, options: tuple[bool, int, bool], table: Letters, index: Hashes
) -> Letters:
    """Give a row's distinct features with their counts, in the order of their first occurrence.

    Meanwhile their entries of a model's `index` are fetched from memory, unless it is empty.
    """
    found, _ = occurrences(text, pair, options, table, np.bool_(False))
    slots = _slots_for(len(found))
    seen, last_slot = np.empty(slots, np.uint32), np.uint64(slots - 1)
    for number in range(slots):
        seen[number] = 0
    count = np.uint64(0)
    for number in range(len(found)):
        feature = found[number]
        if len(index):
            prefetch(index, feature >> 5)
        slot = np.uint64(feature) & last_slot
        while min(seen[slot], seen[slot] & FEATURE ^ feature):  # taken by another, in one test
            slot = slot + np.uint64(1) & last_slot
        before = seen[slot]
        seen[slot] = min((before | feature) + _ONCE, _MOST_OFTEN | feature)
        found[count] = slot
        count += np.uint64(before == 0)
    found = found[:count]
    for number in range(len(found)):
        found[number] = seen[found[number]]
    return found


@compiled
def write_features(
    texts: tuple[Bytes, Ints],
    pairs: tuple[Bytes, Ints],
    options: tuple[bool, int, bool],
    table: Letters,
    first_row: int,
    bounds: Ints,
    features: Letters,
) -> int:
    """Fill in `bounds` and `features` from a row on. Gives the first row that there was no room for."""
    no_index = np.empty(0, np.uint64)
    for row in range(first_row, len(bounds) - 1):
        text, pair = texts[0][texts[1][row] : texts[1][row + 1]], pairs[0][pairs[1][row] : pairs[1][row + 1]]
        found, room = row_features(text, pair, options, table, no_index), features[bounds[row] :]
        if len(found) > len(room):
            return row
        for number in range(len(found)):
            room[number] = found[number]
        bounds[row + 1] = bounds[row] + len(found)
    return len(bounds) - 1


@compiled
def _place(entry: np.uint64, bit: np.uint64) -> np.uint64:
    """Find a feature's place in a model, from its entry of the model's index and its bit of that entry."""
    # The known features up to this one are counted. LLVM makes one instruction of these lines.
    bits = entry << np.uint64(63) - bit
    is_known = bits >> np.uint64(63)
    bits -= bits >> np.uint64(1) & np.uint64(0x5555555555555555)
    bits = (bits & np.uint64(0x3333333333333333)) + (bits >> np.uint64(2) & np.uint64(0x3333333333333333))
    bits = (bits + (bits >> np.uint64(4)) & np.uint64(0x0F0F0F0F0F0F0F0F)) * np.uint64(0x0101010101010101)
    return ((entry >> np.uint64(32)) + (bits >> np.uint64(56))) * is_known


@compiled
def score_row(
    text: Bytes,
    pair: Bytes,
    options: tuple[bool, int, bool],
    table: Letters,
    model: tuple[Hashes, Floats, Floats],
    fold_number: int,
    scores: Floats,
) -> None:
    """Write one row's scores. `model` is the index, each place's rarity and weights, and the intercepts."""
    index, lines, intercepts = model[0], model[1][fold_number], model[2][fold_number]
    found, is_wide = row_features(text, pair, options, table, index), len(scores) > 1
    places = np.empty(len(found), np.uint32)
    # Each loop asks for the memory that the next one reads, so that many reads are under way at once.
    for number in range(len(found)):
        feature = np.uint64(found[number] & FEATURE)
        places[number] = _place(index[feature >> np.uint64(5)], feature & np.uint64(31))
        prefetch(lines, places[number] * lines.shape[1])
    squares = first_score = np.float32(0)
    for number in range(len(found)):
        value, place = COUNT_VALUES[np.uint64(found[number] >> FEATURE_BITS)], places[number]
        squares += (value * lines[place, 0]) * (value * lines[place, 0])
        first_score += value * lines[place, 1]
    for column in range(len(scores)):
        scores[column] = 0
    for number in range(len(found) if is_wide else 0):
        value, place = COUNT_VALUES[np.uint64(found[number] >> FEATURE_BITS)], places[number]
        for column in range(len(scores)):
            scores[column] += value * lines[place, np.uint64(column + 1)]
    scores[0] = first_score
    length = np.sqrt(squares) if squares else np.float32(1)
    for column in range(len(scores)):
        scores[column] = scores[column] / length + intercepts[column]


@compiled
def score_rows(
    texts: tuple[Bytes, Ints],
    pairs: tuple[Bytes, Ints],
    options: tuple[bool, int, bool],
    table: Letters,
    model: tuple[Hashes, Floats, Floats],
    folds: Ints,
    rows: tuple[int, int],
    scores: Floats,
) -> None:
    for row in range(rows[0], rows[1]):
        text, pair = texts[0][texts[1][row] : texts[1][row + 1]], pairs[0][pairs[1][row] : pairs[1][row + 1]]
        score_row(text, pair, options, table, model, folds[row], scores[row])
