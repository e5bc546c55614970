"""The tokens of text that is mostly ASCII, from a table of the words seen so far.

Under BERT's and GPT-2's kinds of tokenizer, a word's pieces don't depend on the text around it. So the
tokenizer need see each word only once.
"""

import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain

import numpy as np
import tokenizers

from lengthwise.core.arrays import Ints, bounds_of, positions_within

_MAX_WORDS = 500_000  # then it starts afresh
_MAX_BYTES = 8 * 2**20  # of those words
_BYTES_A_CHARACTER = 1.25  # past this, as in Chinese, a "word" would be a sentence that never comes again
_SPACE, _MARK, _APOSTROPHE, _LETTER, _OTHER = range(5)
_KINDS = np.full(256, _OTHER, np.uint8)
_KINDS[33:127] = [_LETTER if chr(code).isalnum() else _MARK for code in range(33, 127)]
_KINDS[list(b" \t\n\r")] = _SPACE
_KINDS[ord("'")] = _APOSTROPHE
_BERT_KINDS = np.array([_SPACE, _MARK, _MARK, _LETTER, _LETTER], np.uint8)[_KINDS]

# Between which two kinds GPT-2's pattern always splits. An apostrophe may begin "'s", and a space a word.
_SPLITS = np.zeros((16, 16), bool)
_SPLITS[[_MARK, _APOSTROPHE, _LETTER], _SPACE] = True
_SPLITS[_LETTER, [_MARK, _APOSTROPHE]] = _SPLITS[_MARK, _LETTER] = True

# A word of up to 7 bytes is one number, with its length in the last byte. A longer one is zero.
_KEY_BYTES = np.array([256**length - 1 for length in range(8)] + [0])
_KEY_LENGTH = np.array([length << 56 for length in range(8)] + [0])
_SLOT_BITS, _SCATTER = 17, np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing


def is_mostly_ascii(text: str) -> bool:
    return text.isascii() or len(text.encode()) <= _BYTES_A_CHARACTER * len(text)


def is_plain_byte_level(backend: tokenizers.Tokenizer) -> bool:
    """Return whether it splits by GPT-2's pattern alone, and treats a first word like any other."""
    splitter, framer = backend.pre_tokenizer, backend.post_processor
    framing = json.loads(framer.__getstate__()) if framer else {}
    return (
        backend.normalizer is None
        and isinstance(splitter, tokenizers.pre_tokenizers.ByteLevel)
        and splitter.use_regex
        and not splitter.add_prefix_space
        and not getattr(backend.model, "dropout", None)
        and framing.get("type") != "Sequence"
        and not (framing.get("trim_offsets") and framing.get("add_prefix_space"))
    )


class WordPiecesCache(ABC):
    """A cache of each word's tokens. A subclass says how its kind of tokenizer splits text into words."""

    gap: str  # stands before each text when texts are joined

    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        self.backend = backend
        self.lock = threading.Lock()
        self._clear()

    def _clear(self) -> None:
        self.numbers: dict[bytes, int] = {}
        self.bytes_held = 0
        # A slot has the key and number of the latest short word to go there.
        self.slots = np.full((2**_SLOT_BITS, 2), -1)
        self.bounds = np.zeros(1, np.int64)  # word n has the pieces bounds[n]:bounds[n + 1]
        self.pieces = np.zeros((3, 0), np.int32)  # ids, and starts and ends within the word

    @abstractmethod
    def _words(self, texts: Sequence[str]) -> tuple[bytes, Ints, Ints]:
        """Return the joined texts with 8 bytes to spare, and where each word begins and ends in them."""

    def tokenize(self, texts: Sequence[str]) -> tuple[Ints, np.ndarray]:
        """Return each text's number of tokens, and a row each of ids, starts and ends."""
        joined, begins, ends = self._words(texts)
        with self.lock:
            numbers = self._numbers(joined, begins, ends)
            bounds, pieces = self.bounds, self.pieces
        if not joined.isascii():  # from bytes to characters
            continuations = np.flatnonzero(np.frombuffer(joined, np.uint8) >> 6 == 0b10)
            begins = begins - continuations.searchsorted(begins)

        firsts = bounds[numbers]
        counts = bounds[numbers + 1] - firsts
        token_bounds = bounds_of(counts)
        tokens = pieces.take(np.repeat(firsts, counts) + positions_within(token_bounds), axis=1)
        bases = bounds_of([len(text) + len(self.gap) for text in texts]) + len(self.gap)
        text_words = np.searchsorted(begins, bases)
        tokens[1:] += np.repeat(begins - np.repeat(bases[:-1], np.diff(text_words)), counts).astype(np.int32)
        return np.diff(token_bounds[text_words]), tokens

    def _numbers(self, joined: bytes, begins: Ints, ends: Ints) -> Ints:
        """Return each word's index in the cache, adding new words.

        Most words are short and found in the hash table `slots`, so few become Python objects.
        """
        if len(self.numbers) > _MAX_WORDS or self.bytes_held > _MAX_BYTES:
            self._clear()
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
        """Tokenise new words as one text, which is twice as fast as one by one."""
        written = [word.decode() for word in words]
        pieces = flat_tokens([self.backend.encode(self.gap.join(written), add_special_tokens=False)])
        bases = bounds_of([len(word) + len(self.gap) for word in written])
        bounds = pieces[1].searchsorted(bases)
        pieces[1:] -= np.repeat(bases[:-1], np.diff(bounds))
        self._add(words, bounds, pieces)

    def _add(self, words: list[bytes], bounds: Ints, pieces: np.ndarray) -> None:
        self.pieces = np.hstack([self.pieces, pieces])
        self.bounds = np.append(self.bounds, self.bounds[-1] + bounds[1:])
        self.numbers.update(zip(words, range(len(self.numbers), len(self.bounds)), strict=False))
        self.bytes_held += sum(map(len, words))


class BertCache(WordPiecesCache):
    """A word is one ASCII punctuation mark, or all that lies between those and ASCII white space."""

    gap = " "

    def _words(self, texts: Sequence[str]) -> tuple[bytes, Ints, Ints]:
        joined = self.gap.join(["", *texts, " " * 8]).encode()
        joined = joined.lower() if self.backend.normalizer.lowercase else joined
        kinds = np.frombuffer(joined.translate(_BERT_KINDS.data), np.uint8)
        breaks = (kinds[1:] != kinds[:-1]) | (kinds[1:] == _MARK)
        begins, ends = (np.flatnonzero(breaks & (side != _SPACE)) + 1 for side in (kinds[1:], kinds[:-1]))
        return joined, begins, ends


class ByteLevelCache(WordPiecesCache):
    """A word runs from one sure split to the next, and so includes the white space before it."""

    gap = ""

    def _words(self, texts: Sequence[str]) -> tuple[bytes, Ints, Ints]:
        encoded = [text.encode() for text in texts]
        text_bounds = bounds_of([len(text) for text in encoded])
        joined = b"".join([*encoded, bytes(8)])
        kinds = np.frombuffer(joined.translate(_KINDS.data), np.uint8)
        pairs = kinds * np.uint8(16)
        pairs[1:] = pairs[:-1] + kinds[1:]
        splits = np.frombuffer(bytearray(pairs).translate(_SPLITS.tobytes()), bool)
        splits[text_bounds] = True
        edges = np.flatnonzero(splits[: text_bounds[-1] + 1])
        return joined, edges[:-1], edges[1:]

    def _learn(self, words: list[bytes]) -> None:
        """Tokenise new words.

        A space followed by letters or digits is one word in any context, so those are joined. Others go one
        by one.
        """
        usual = dict.fromkeys(word for word in words if word.startswith(b" ") and word[1:].isalnum())
        super()._learn(list(usual))
        others = [word for word in words if word not in usual]
        encodings = self.backend.encode_batch([word.decode() for word in others], add_special_tokens=False)
        self._add(others, bounds_of([len(encoding) for encoding in encodings]), flat_tokens(encodings))


def flat_tokens(encodings: list[tokenizers.Encoding], with_offsets: bool = True) -> np.ndarray:
    """Return a row each of ids, starts and ends. Without offsets, the last two are zeros."""
    tokens = np.zeros((3, sum(map(len, encodings))), np.int32)
    tokens[0] = np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32)
    if with_offsets:
        edges = chain.from_iterable(chain.from_iterable(encoding.offsets for encoding in encodings))
        tokens[1:] = np.fromiter(edges, np.int32).reshape(-1, 2).T
    return tokens
