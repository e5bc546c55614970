"""BERT's tokens for text that is mostly ASCII, from a table of the words seen so far.

Its pieces of a word don't depend on the text around it, so the tokenizer need see each word only once.
A word here is one ASCII punctuation mark, or all that lies between those and ASCII white space.
"""

import threading
from collections.abc import Sequence
from itertools import chain

import numpy as np
import tokenizers

from lengthwise.methods.tokens import Ints, bounds_of, positions_within

_MOST_WORDS = 500_000  # then it starts afresh
_MOST_BYTES = 8 * 2**20  # of those words
_BYTES_A_CHARACTER = 1.25  # past this, as in Chinese, a "word" would be a sentence that never comes again
_SPACE, _MARK, _LETTER = range(3)
_KINDS = np.full(256, _LETTER, np.uint8)
_KINDS[[code for code in range(33, 127) if not chr(code).isalnum()]] = _MARK
_KINDS[list(b" \t\n\r")] = _SPACE

# A word of up to 7 bytes is one number, with its length in the last byte. A longer one is zero.
_KEY_BYTES = np.array([256**length - 1 for length in range(8)] + [0])
_KEY_LENGTH = np.array([length << 56 for length in range(8)] + [0])
_SLOT_BITS, _SCATTER = 17, np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing


def is_mostly_ascii(text: str) -> bool:
    return text.isascii() or len(text.encode()) <= _BYTES_A_CHARACTER * len(text)


class WordPiecesCache:
    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        self.backend, self.lock = backend, threading.Lock()
        self._forget()

    def _forget(self) -> None:
        self.numbers: dict[bytes, int] = {}
        self.bytes_held = 0
        self.slots = np.full(
            (2**_SLOT_BITS, 2), -1
        )  # the key and number of the latest short word to go there
        self.bounds = np.zeros(1, np.int64)  # word n has the pieces bounds[n]:bounds[n + 1]
        self.pieces = np.zeros((3, 0), np.int32)  # ids, and starts and ends within the word

    def tokenize(self, texts: Sequence[str]) -> tuple[Ints, np.ndarray]:
        """Each text's number of tokens, and a row each of ids, starts and ends."""
        joined = " ".join(["", *texts, " " * 8]).encode()
        joined = joined.lower() if self.backend.normalizer.lowercase else joined
        codes = np.frombuffer(joined, np.uint8)
        kinds = np.frombuffer(joined.translate(_KINDS.data), np.uint8)
        breaks = (kinds[1:] != kinds[:-1]) | (kinds[1:] == _MARK)
        begins, ends = (np.flatnonzero(breaks & (own != _SPACE)) + 1 for own in (kinds[1:], kinds[:-1]))
        with self.lock:
            numbers = self._numbers(joined, begins, ends)
            bounds, pieces = self.bounds, self.pieces
        if not joined.isascii():  # from bytes to characters
            begins -= np.flatnonzero(codes >> 6 == 0b10).searchsorted(begins)

        firsts = bounds[numbers]
        counts = bounds[numbers + 1] - firsts
        token_bounds = bounds_of(counts)
        tokens = pieces.take(np.repeat(firsts, counts) + positions_within(token_bounds), axis=1)
        bases = bounds_of([len(text) + 1 for text in texts]) + 1
        text_words = np.searchsorted(begins, bases)
        tokens[1:] += np.repeat(begins - np.repeat(bases[:-1], np.diff(text_words)), counts).astype(np.int32)
        return np.diff(token_bounds[text_words]), tokens

    def _numbers(self, joined: bytes, begins: Ints, ends: Ints) -> Ints:
        """Most words are short and in their slot, so few become Python objects."""
        if len(self.numbers) > _MOST_WORDS or self.bytes_held > _MOST_BYTES:
            self._forget()
        eight_from_each_byte = np.ndarray(len(joined) - 7, "<i8", joined, strides=1)
        lengths = np.minimum(ends - begins, 8)
        keys = eight_from_each_byte[begins] & _KEY_BYTES.take(lengths) | _KEY_LENGTH.take(lengths)
        slots = (keys.view(np.uint64) * _SCATTER >> 64 - _SLOT_BITS).view(np.int64)
        held, numbers = self.slots.take(slots, axis=0).T
        others = np.flatnonzero(held != keys)
        words = [joined[begin:end] for begin, end in zip(begins[others].data, ends[others].data, strict=True)]
        if new := [word for word in dict.fromkeys(words) if word not in self.numbers]:
            self._learn(new)
        numbers[others] = [self.numbers[word] for word in words]
        short = others[keys[others] != 0]
        self.slots[slots[short]] = np.stack([keys[short], numbers[short]], axis=1)
        return numbers

    def _learn(self, words: list[bytes]) -> None:
        written = [word.decode() for word in words]
        encoding = self.backend.encode(" ".join(written), add_special_tokens=False)
        offsets = np.fromiter(chain.from_iterable(encoding.offsets), np.int32).reshape(-1, 2).T
        bases = bounds_of([len(word) + 1 for word in written])
        bounds = offsets[0].searchsorted(bases)
        offsets -= np.repeat(bases[:-1], np.diff(bounds))
        self.pieces = np.hstack([self.pieces, np.vstack([np.array(encoding.ids, np.int32), offsets])])
        self.bounds = np.append(self.bounds, self.bounds[-1] + bounds[1:])
        self.numbers.update(zip(words, range(len(self.numbers), len(self.bounds)), strict=False))
        self.bytes_held += sum(map(len, words))
