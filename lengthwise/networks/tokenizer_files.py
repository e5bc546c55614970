"""Tokenizers that are read without transformers, which is slow to import and missing from a light install."""

import json
from dataclasses import asdict
from pathlib import Path

import tokenizers

from lengthwise.networks.model_files import cached_file, find_file, opening
from lengthwise.networks.tokenizer import Tokenizer

_OUR_FILE = "lengthwise-tokenizer.json"
_DEFAULT_LIMIT = 512


def write_tokenizer(tokenizer: Tokenizer, folder: Path) -> None:
    (folder / _OUR_FILE).write_text(json.dumps(asdict(tokenizer)), encoding="utf-8")


def read_tokenizer(source: str) -> Tokenizer:
    """Read what `write_tokenizer` wrote into a folder, or else the model's own files."""
    if not (path := Path(source, _OUR_FILE)).is_file():
        return Tokenizer.load(source)
    with opening(source):
        stored = json.loads(path.read_bytes())
        return Tokenizer(**stored | {"special_ids": tuple(stored["special_ids"])})


def counting_tokenizer(model: str) -> Tokenizer | None:
    """Return a model's tokenizer for measuring lengths alone, or None if no tokenizer.json can be had.

    Its padding and its limit are not the model's.
    """
    path = cached_file(model, "tokenizer.json") or find_file(model, "tokenizer.json")
    return _for_counting(path.read_text(encoding="utf-8")) if path else None


def word_counter() -> Tokenizer:
    """Make a tokenizer that needs no download. Each word and each punctuation mark is one token."""
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel({"word": 0}, unk_token="word"))
    backend.normalizer = tokenizers.normalizers.BertNormalizer()
    backend.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    return _for_counting(backend.to_str())


def _for_counting(serialised: str) -> Tokenizer:
    return Tokenizer(serialised, _DEFAULT_LIMIT, 0, None, None, (), uses_types=False)
