"""The compiled pass from a row's bytes to its features and scores. Stored models depend on these hashes.

A term is a word, a punctuation mark, or one character of a script without spaces. A feature is the hash of a
word n-gram or a character n-gram. A row lists each of its features once, with its count in the bits above it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.arrays import Ints
from lengthwise.core.compiling import compiled
from lengthwise.linear.characters import APOSTROPHE, KIND_SHIFT, LETTER, SPACE, Bytes, Letters, fold
from lengthwise.linear.constants import COUNT_VALUES, FEATURE, FEATURE_BITS, Floats
from lengthwise.linear.hashing import extended, mix_bits
from lengthwise.linear.vectors import LANES, add_scaled, prefetch

Hashes = NDArray[Any]  # of uint64

LONGEST_NGRAM = 3  # in terms

_ONCE = 1 << FEATURE_BITS
_HIGHEST_COUNT = (len(COUNT_VALUES) - 1) << FEATURE_BITS
_LONG_TERMS, _ENDING_TERMS = 120, 40  # the last terms of a long text get one more feature each
_MAX_UNSHARED = 6  # a pair's feature counts the terms that the other text lacks, up to this
_PADDING = np.uint32(32)  # pads a word at both ends, in its character n-grams
# Salts, which keep the hashes of different kinds of features apart.
_WORD, _CHAR_NGRAM, _ENDING, _UNSHARED, _PAIR, _SHARED = (
    np.uint64(number << 40) for number in (1, 2, 4, 8, 16, 32)
)
_ROTATION, _LETTER_FACTOR = np.uint64(7), np.uint64(0xD6E8FEB86659FD93)
_PREFETCH_DISTANCE, _CACHE_LINE = 16, 16  # in features, and in floats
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
    """Return each term's hash, and the indices of its first letter and of its end.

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
        rolling = _rotated(rolling, _ROTATION) ^ np.uint64(letters[at]) * _LETTER_FACTOR
    firsts[count], rolled[size - one] = size - one, rolling
    for term in range(count):
        first, end = np.uint64(firsts[term]), np.uint64(firsts[term + one])
        end -= np.uint64(_kind(letters[end - one]) == SPACE)
        while _kind(letters[end - one]) == SPACE:
            end -= one
        ends[term] = end
        rolled[term] = rolled[end] ^ _rotated(rolled[first], _ROTATION * (end - first)) | one  # never 0
    return rolled[:count], firsts, ends


@compiled
def _slots_for(count: int) -> int:
    """Return the size of a hash table with few collisions, which is a power of two."""
    slots = 16
    while slots < min(4 * count, 2 * count + (1 << 16)):
        slots *= 2
    return slots


@compiled
def feature_table_size(count: int) -> int:
    """Return the size of a hash table for `count` features, at most the number of possible features."""
    return min(_slots_for(count), 1 << FEATURE_BITS)


@compiled
def _shared(hashes: Hashes, others: Hashes) -> Letters:
    """Return 1 for each hash that is also in `others`, and 0 for the rest."""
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


@compiled(inline="always")
def _add_char_ngrams(
    letters: Letters, first: int, end: int, salt: np.uint64, features: Letters, count: Any
) -> Any:
    """Write a word's n-grams of 3 to 5 characters after the first `count` features. Return the new count.

    All three are hashed at each position, and those past the word's end are then overwritten. A loop that
    stopped at the end would be mispredicted for every word.
    """
    a, b = _PADDING, letters[np.uint64(first)]
    c = letters[np.uint64(first + 1)] if first + 1 < end else _PADDING
    d = letters[np.uint64(first + 2)] if first + 2 < end else _PADDING
    for last in range(first + 3, end + 3):
        e = letters[np.uint64(min(last, end))]
        e = e if last < end else _PADDING
        three = extended(extended(extended(salt, a), b), c)
        four = extended(three, d)
        features[count] = _feature(mix_bits(three))
        features[count + np.uint64(1)] = _feature(mix_bits(four))
        features[count + np.uint64(2)] = _feature(mix_bits(extended(four, e)))
        count += np.uint64(min(end + 3 - last, 3))
        a, b, c, d = b, c, d, e
    return count


@compiled
def occurrences(
    text: Bytes, pair: Bytes, options: tuple[bool, int, bool], table: Letters, is_located: bool
) -> tuple[Letters, Letters]:
    """Return a row's features with their repeats, term by term, and if asked the terms' locations.

    A term's features begin with the word n-grams that end at it, the shortest first. Its location holds the
    index at which its features end, and then where each of its first three begins, in the bytes of the text
    followed by the pair's.
    """
    is_pair, longest_ngram, with_char_ngrams = options
    letters, positions = fold(text, table)
    hashes, firsts, ends = _terms(letters)
    pair_letters, pair_positions, pair_hashes, pair_firsts, pair_ends = (
        letters,
        positions,
        hashes,
        firsts,
        ends,
    )
    capacity = 4 * len(hashes) + 3 * len(letters)
    if is_pair:
        pair_letters, pair_positions = fold(pair, table)
        pair_hashes, pair_firsts, pair_ends = _terms(pair_letters)
        capacity += 4 * len(pair_hashes) + 3 * len(pair_letters)
        longest_ngram = min(longest_ngram, 2)  # longer n-grams would memorise texts that many rows share
    features, term_count = np.empty(capacity, np.uint32), len(hashes) + is_pair * len(pair_hashes)
    locations, located = np.empty((term_count if is_located else 0, 1 + LONGEST_NGRAM), np.uint32), 0
    count, others, shared = np.uint64(0), pair_hashes, firsts
    one = np.uint64(1)
    for side in range(2 if is_pair else 1):
        if side:
            others, hashes, firsts, ends = hashes, pair_hashes, pair_firsts, pair_ends
            letters, positions = pair_letters, pair_positions
        if is_pair:
            shared = _shared(hashes, others)
        ending = (
            len(hashes) - _ENDING_TERMS if longest_ngram == 3 and len(hashes) >= _LONG_TERMS else len(hashes)
        )
        unigram = bigram = _WORD
        unshared = 0
        for term in range(len(hashes)):
            # In a pair, a word means something else in each text, and when both texts have it.
            salt = _PAIR * np.uint64(side)
            if is_pair:
                salt += _SHARED * np.uint64(shared[term])
                unshared += 1 - shared[term]
            hashed = hashes[term] + salt
            unigram, bigram, trigram = mix_bits(hashed), mix_bits(unigram + hashed), mix_bits(bigram + hashed)
            features[count], features[count + one] = _feature(unigram), _feature(bigram)
            features[count + one + one] = _feature(trigram)
            word_ngrams = min(longest_ngram, term + 2)
            count += np.uint64(word_ngrams)
            if term >= ending:
                features[count] = _feature(mix_bits(unigram + _ENDING))
                count += one
            if is_pair and term == len(hashes) - 1:
                features[count] = _feature(
                    mix_bits(_UNSHARED + np.uint64(2 * min(unshared, _MAX_UNSHARED) + side))
                )
                count += one
            first: Any = np.int64(firsts[term])
            end: Any = np.int64(ends[term])
            if with_char_ngrams and _kind(letters[first]) == LETTER:
                count = _add_char_ngrams(letters, first, end, _CHAR_NGRAM + salt, features, count)
            if is_located:
                locations[located, 0] = count
                for back in range(LONGEST_NGRAM):
                    opening = max(term - back, 0) if back < word_ngrams else term
                    locations[located, 1 + back] = positions[firsts[opening]] + side * len(text)
                located += 1
    return features[:count], locations


@compiled
def row_features(
    text: Bytes, pair: Bytes, options: tuple[bool, int, bool], table: Letters, bitmap: Hashes
) -> Letters:
    """Return a row's distinct features with their counts, in the order of their first occurrence.

    Their entries in a model's `bitmap` are prefetched along the way, unless the bitmap is empty.
    """
    features, _ = occurrences(text, pair, options, table, np.bool_(False))
    slots = feature_table_size(len(features))
    seen, last_slot = np.empty(slots, np.uint32), np.uint64(slots - 1)
    for number in range(slots):
        seen[number] = 0
    count = np.uint64(0)
    for number in range(len(features)):
        feature = features[number]
        if len(bitmap):
            prefetch(bitmap, feature >> 5)
        slot = np.uint64(feature) & last_slot
        while min(seen[slot], seen[slot] & FEATURE ^ feature):  # another feature has the slot
            slot = slot + np.uint64(1) & last_slot
        before = seen[slot]
        seen[slot] = min((before | feature) + _ONCE, _HIGHEST_COUNT | feature)
        features[count] = slot
        count += np.uint64(before == 0)
    features = features[:count]
    for number in range(len(features)):
        features[number] = seen[features[number]]
    return features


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
    """Fill in `bounds` and `features` from `first_row` on. Return the first row that didn't fit."""
    no_bitmap = np.empty(0, np.uint64)
    for row in range(first_row, len(bounds) - 1):
        text, pair = texts[0][texts[1][row] : texts[1][row + 1]], pairs[0][pairs[1][row] : pairs[1][row + 1]]
        entries, free = row_features(text, pair, options, table, no_bitmap), features[bounds[row] :]
        if len(entries) > len(free):
            return row
        for number in range(len(entries)):
            free[number] = entries[number]
        bounds[row + 1] = bounds[row] + len(entries)
    return len(bounds) - 1


@compiled
def _feature_index(entry: np.uint64, bit: np.uint64) -> np.uint64:
    """Find a feature's index in a model, from its entry of the model's bitmap and its bit of that entry."""
    # The known features up to this one are counted. LLVM compiles this to one popcount.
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
    """Write one row's scores. `model` is the bitmap, each feature's IDF and weights, and the intercepts."""
    bitmap, parameters, intercepts = model[0], model[1][fold_number], model[2][fold_number]
    features, has_many_scores = row_features(text, pair, options, table, bitmap), len(scores) > 1
    indices, width = np.empty(len(features), np.uint32), parameters.shape[1]
    # Each loop asks for the memory that the next one reads, so that many reads are under way at once.
    for number in range(len(features)):
        feature = np.uint64(features[number] & FEATURE)
        indices[number] = _feature_index(bitmap[feature >> np.uint64(5)], feature & np.uint64(31))
        if not has_many_scores:
            prefetch(parameters, indices[number] * width)
    squares, sums = np.float32(0), np.empty(width, np.float32)
    if has_many_scores:
        for column in range(width):
            sums[column] = 0
        for number in range(len(features)):
            upcoming = indices[np.uint64(min(number + _PREFETCH_DISTANCE, len(features) - 1))] * width
            for column in range(0, width, _CACHE_LINE):
                prefetch(parameters, upcoming + column)
            prefetch(parameters, upcoming + width - 1)
            value, index = COUNT_VALUES[np.uint64(features[number] >> FEATURE_BITS)], indices[number]
            squares += (value * parameters[index, 0]) * (value * parameters[index, 0])
            for column in range(0, width, LANES):
                add_scaled(sums, column, parameters, index * width + column, value)
    else:
        only_score = np.float32(0)
        for number in range(len(features)):
            value, index = COUNT_VALUES[np.uint64(features[number] >> FEATURE_BITS)], indices[number]
            squares += (value * parameters[index, 0]) * (value * parameters[index, 0])
            only_score += value * parameters[index, 1]
        sums[1] = only_score
    norm = np.sqrt(squares) if squares else np.float32(1)
    for column in range(len(scores)):
        scores[column] = sums[column + 1] / norm + intercepts[column]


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
    """Write the scores of the rows from `rows[0]` up to `rows[1]`, each by the model of its fold."""
    for row in range(rows[0], rows[1]):
        text, pair = texts[0][texts[1][row] : texts[1][row + 1]], pairs[0][pairs[1][row] : pairs[1][row + 1]]
        score_row(text, pair, options, table, model, folds[row], scores[row])
