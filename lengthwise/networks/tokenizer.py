"""A model's tokenizer, in a form that travels to workers without importing transformers there."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from importlib.metadata import version
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
import tokenizers

from lengthwise.core.arrays import Ints, Mask, bounds_of
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.locations import is_uri, write_whole
from lengthwise.core.reading_settings import MAX_CHARACTERS, too_long
from lengthwise.networks.model_files import find_file, from_pretrained, read_config, transformer_subfolder
from lengthwise.networks.word_pieces_cache import (
    BertCache,
    ByteLevelCache,
    WordPiecesCache,
    flat_tokens,
    is_mostly_ascii,
    is_plain_byte_level,
)
from lengthwise.text.tokens import Tokens, interleave

_DEFAULT_LIMIT = 512
_NO_LIMIT = 10**9  # a tokenizer that states none claims more than this
# These number their positions from just past the padding id.
OFFSET_POSITIONS = {"roberta", "xlm-roberta", "camembert", "mpnet", "longformer"}


@dataclass(frozen=True)
class Template:
    """The special tokens that a model puts before, between and after the texts of a row."""

    special_ids: list[list[int]]
    special_types: list[list[int]]
    side_types: list[int]

    @classmethod
    def probe(cls, backend: tokenizers.Tokenizer, texts_per_row: int) -> Self:
        framed = backend.encode("a", "a" if texts_per_row == 2 else None)
        side_length = (len(framed) - sum(framed.special_tokens_mask)) // texts_per_row
        template = cls(
            [[] for _ in range(texts_per_row + 1)],
            [[] for _ in range(texts_per_row + 1)],
            [0] * texts_per_row,
        )
        seen = 0
        for token, kind, special in zip(framed.ids, framed.type_ids, framed.special_tokens_mask, strict=True):
            slot = seen // side_length
            if special:
                template.special_ids[slot].append(token)
                template.special_types[slot].append(kind)
            else:
                template.side_types[slot] = kind
                seen += 1
        return template

    @property
    def size(self) -> int:
        return sum(map(len, self.special_ids))


@dataclass(frozen=True)
class Tokenizer:
    serialised: str
    limit: int  # the longest input that the model takes, special tokens included
    pad_id: int
    unknown_id: int | None
    mask_id: int | None
    special_ids: tuple[int, ...]
    uses_types: bool

    @classmethod
    def load(cls, model: str) -> Self:
        """Load a model's tokenizer.

        That of a Hub model is cached as JSON, since transformers takes seconds to import.
        """
        from huggingface_hub import cached_assets_path

        if is_uri(model) or Path(model).is_dir() or not (config := find_file(model, "config.json")):
            return cls._from_transformers(model)
        # The path names the model's commit.
        name = f"{stable_hash(config, version('transformers'), Path(__file__).read_bytes()):016x}.json"
        with suppress(OSError, ValueError):
            kept = json.loads((cached_assets_path("lengthwise", "tokenizers") / name).read_bytes())
            return cls(**kept | {"special_ids": tuple(kept["special_ids"])})
        tokenizer = cls._from_transformers(model)
        with suppress(OSError):  # the cache may be read-only
            write_whole(cached_assets_path("lengthwise", "tokenizers") / name, json.dumps(asdict(tokenizer)))
        return tokenizer

    @classmethod
    def _from_transformers(cls, model: str) -> Self:
        # An older sentence model has either no config.json at its top, or one that isn't a transformer's.
        is_transformer = find_file(model, "config.json") and "model_type" in read_config(model)
        subfolder = "" if is_transformer else transformer_subfolder(model)
        alone = Path(model).is_dir() and not Path(model, subfolder, "config.json").exists()
        config = None if alone else from_pretrained("AutoConfig", model, subfolder=subfolder)
        loaded = from_pretrained("AutoTokenizer", model, config=config, subfolder=subfolder)
        if not hasattr(loaded, "backend_tokenizer"):
            raise UsageError(f"The tokenizer of {model!r} gives no character offsets. Choose another model.")
        if len(loaded) <= len(loaded.all_special_ids):
            raise UsageError(f"Model {model!r} has no tokenizer files. Save its tokenizer beside it.")
        stated = loaded.model_max_length if loaded.model_max_length < _NO_LIMIT else _DEFAULT_LIMIT
        positions = max(getattr(config, "max_position_embeddings", 0), 0) or stated  # XLNet's are -1
        if config is not None and config.model_type in OFFSET_POSITIONS:
            positions -= config.pad_token_id + 1
        # A decoder's classifier reads the last token that isn't padding, and GPT-2's id 0 is "!".
        padding = (loaded.pad_token_id, loaded.eos_token_id, loaded.unk_token_id, 0)
        return cls(
            serialised=loaded.backend_tokenizer.to_str(),
            limit=min(positions, loaded.model_max_length),
            pad_id=next(token for token in padding if token is not None),
            unknown_id=loaded.unk_token_id,
            mask_id=loaded.mask_token_id,
            special_ids=tuple(loaded.all_special_ids),
            uses_types="token_type_ids" in loaded.model_input_names,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Cached parts are rebuilt on arrival: a pickled backend forgets `encode_special_tokens`.
        return _arrived, tuple(getattr(self, name) for name in self.__dataclass_fields__)

    @cached_property
    def backend(self) -> tokenizers.Tokenizer:
        backend = tokenizers.Tokenizer.from_str(self.serialised)
        backend.no_padding()
        backend.no_truncation()
        backend.encode_special_tokens = True  # a literal [SEP] or <mask> is the user's text
        return backend

    @cached_property
    def _word_cache(self) -> WordPiecesCache | None:
        if self.is_bert_like:
            return BertCache(self.backend)
        if is_plain_byte_level(self.backend) and self._adds_no_words:
            return ByteLevelCache(self.backend)
        return None

    @property
    def _adds_no_words(self) -> bool:
        return all(token.special for token in self.backend.get_added_tokens_decoder().values())

    @cached_property
    def is_bert_like(self) -> bool:
        """Whether this is a BERT tokenizer, which splits a word the same way in any context."""
        backend = self.backend
        return (
            isinstance(backend.normalizer, tokenizers.normalizers.BertNormalizer)
            and isinstance(backend.pre_tokenizer, tokenizers.pre_tokenizers.BertPreTokenizer)
            and self._adds_no_words
        )

    @cached_property
    def size(self) -> int:
        return max(self.backend.get_vocab().values()) + 1

    @cached_property
    def vocabulary_hash(self) -> int:
        return stable_hash(sorted(self.backend.get_vocab().items()))

    @cached_property
    def continues_word(self) -> Mask:
        """For each id, whether it is a piece such as ##ing."""
        continues = np.zeros(self.size, bool)
        if prefix := getattr(self.backend.model, "continuing_subword_prefix", None):
            pieces = self.backend.get_vocab().items()
            continues[[token for piece, token in pieces if piece.startswith(prefix) and piece != prefix]] = (
                True
            )
        return continues

    @cached_property
    def _templates(self) -> dict[int, Template]:
        return {texts_per_row: Template.probe(self.backend, texts_per_row) for texts_per_row in (1, 2)}

    def template(self, texts_per_row: int) -> Template:
        return self._templates[texts_per_row]

    def tokenize(self, texts: Sequence[str | None], pairs: Sequence[str | None] | None = None) -> Tokens:
        """Tokenise whole texts, without truncation and with character offsets."""
        sources = interleave(texts, pairs)
        bounds, (ids, starts, ends) = self._tokens(sources, with_offsets=True)
        return Tokens(sources, 1 if pairs is None else 2, bounds, ids, starts, ends)

    def encode(self, texts: Sequence[str | None]) -> tuple[Ints, Ints]:
        """Return the bounds and ids of `tokenize`. It is faster, since it needs no offsets."""
        bounds, tokens = self._tokens(texts, with_offsets=False)
        return bounds, tokens[0]

    def count(self, texts: Sequence[str | None]) -> Ints:
        return np.diff(self.encode(texts)[0])

    def _tokens(self, sources: Sequence[str | None], with_offsets: bool) -> tuple[Ints, np.ndarray]:
        texts = [source or "" for source in sources]
        if (longest := max(map(len, texts), default=0)) > MAX_CHARACTERS:
            raise UsageError(too_long(longest).replace("a", "A", 1))
        cache = self._word_cache
        plain = np.array([cache is not None and is_mostly_ascii(text) for text in texts], bool)
        lengths = np.zeros(len(texts), np.int64)
        lengths[~plain], others = self._by_backend(list(compress(texts, ~plain)), with_offsets)
        if cache is None or not plain.any():
            return bounds_of(lengths), others
        lengths[plain], cached = cache.tokenize(list(compress(texts, plain)))
        if plain.all():
            return bounds_of(lengths), cached
        tokens, is_plain = np.empty((3, lengths.sum()), np.int32), np.repeat(plain, lengths)
        for row, from_cache, from_backend in zip(tokens, cached, others, strict=True):
            row[is_plain], row[~is_plain] = from_cache, from_backend
        return bounds_of(lengths), tokens

    def _by_backend(self, texts: list[str], with_offsets: bool) -> tuple[list[int], np.ndarray]:
        call = self.backend.encode_batch if with_offsets else self.backend.encode_batch_fast
        encodings = call(texts, add_special_tokens=False)
        lengths = [len(encoding) for encoding in encodings]
        tokens = flat_tokens(encodings, with_offsets)
        if isinstance(self.backend.model, tokenizers.models.Unigram) and self.unknown_id is not None:
            # A unigram vocabulary holds its special tokens as ordinary pieces, and would match them.
            tokens[0, np.isin(tokens[0], self.special_ids)] = self.unknown_id
        return lengths, tokens


@lru_cache(maxsize=2)
def _arrived(*fields: Any) -> Tokenizer:
    """Unpickle a tokenizer.

    Each Ray task brings a copy, and this cache lets a worker's tasks share one backend and word cache.
    """
    return Tokenizer(*fields)


def row_lengths(
    tokenizer: Tokenizer, texts: Sequence[str | None], pairs: Sequence[str | None] | None
) -> Ints:
    """Count each row's tokens, without special tokens or truncation. A pair counts both of its texts."""
    return tokenizer.count(interleave(texts, pairs)).reshape(-1, 1 if pairs is None else 2).sum(axis=1)
