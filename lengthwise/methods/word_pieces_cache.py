"""BERT's tokens for plain ASCII, from a table of the words seen so far.

Its pieces of a word don't depend on the text around it, so the tokenizer need see each word only once.
"""

import re
import threading
from collections.abc import Sequence
from itertools import chain, repeat

import numpy as np
import tokenizers

from lengthwise.methods.tokens import Ints, bounds_of, positions_within

PLAIN_ASCII = re.compile(r"[ -~\t\n\r]*")

_MOST_WORDS = 500_000  # then it starts afresh
_SPACE, _MARK, _LETTER = range(3)
_KINDS = np.array([_LETTER if chr(code).isalnum() else _MARK * (code > 32) for code in range(128)], np.uint8)


class WordPiecesCache:
    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        self.backend, self.lock = backend, threading.Lock()
        self._forget()

    def _forget(self) -> None:
        self.numbers: dict[bytes, int] = {}
        self.bounds = np.zeros(1, np.int64)  # word n has the pieces bounds[n]:bounds[n + 1]
        self.pieces = np.zeros((3, 0), np.int32)  # ids, and starts and ends within the word

    def tokenize(self, texts: Sequence[str]) -> tuple[Ints, np.ndarray]:
        """Each text's number of tokens, and a row each of ids, starts and ends."""
        joined = " ".join(["", *texts]).encode()
        codes = np.frombuffer(joined.lower() if self.backend.normalizer.lowercase else joined, np.uint8)
        kinds = _KINDS.take(codes)
        begins = np.flatnonzero((kinds[1:] == _MARK) | (kinds[1:] > kinds[:-1])) + 1
        with self.lock:
            numbers = self._numbers(np.insert(codes, begins, ord(" ")).tobytes().split())
            bounds, pieces = self.bounds, self.pieces

        firsts = bounds[numbers]
        counts = bounds[numbers + 1] - firsts
        token_bounds = bounds_of(counts)
        tokens = pieces.take(np.repeat(firsts, counts) + positions_within(token_bounds), axis=1)
        bases = bounds_of([len(text) + 1 for text in texts]) + 1
        text_words = np.searchsorted(begins, bases)
        tokens[1:] += np.repeat(begins - np.repeat(bases[:-1], np.diff(text_words)), counts).astype(np.int32)
        return np.diff(token_bounds[text_words]), tokens

    def _numbers(self, words: list[bytes]) -> Ints:
        if len(self.numbers) > _MOST_WORDS:
            self._forget()
        numbers = np.fromiter(map(self.numbers.get, words, repeat(-1)), np.int64, len(words))
        if places := np.flatnonzero(numbers < 0).tolist():
            self._learn(list(dict.fromkeys(words[place] for place in places)))
            numbers[places] = [self.numbers[words[place]] for place in places]
        return numbers

    def _learn(self, words: list[bytes]) -> None:
        encoding = self.backend.encode(
            [word.decode() for word in words], is_pretokenized=True, add_special_tokens=False
        )
        offsets = np.fromiter(chain.from_iterable(encoding.offsets), np.int32).reshape(-1, 2).T
        self.pieces = np.hstack([self.pieces, np.vstack([np.array(encoding.ids, np.int32), offsets])])
        counts = np.bincount(np.array(encoding.word_ids), minlength=len(words))
        self.bounds = np.append(self.bounds, self.bounds[-1] + np.cumsum(counts))
        self.numbers.update(zip(words, range(len(self.numbers), len(self.bounds)), strict=False))
