"""A generator's prompt: the label, the shuffled keywords, and then the text."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

import numpy as np

from lengthwise.core.arrays import bounds_of
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.generation.settings import Sampling
from lengthwise.networks.inputs import Sequences
from lengthwise.networks.tokenizer import Tokenizer


@dataclass(frozen=True)
class PromptFormat:
    """The headings of a prompt. They are plain words, since new special tokens would start untrained."""

    end_id: int
    label: str = "Label:"
    keywords: str = "\nKeywords:"
    text: str = "\nText:"

    def stored(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    unlabelled_ids: list[int]
    keywords: list[list[int]]  # those that fit
    was_cut: bool


@dataclass(frozen=True)
class Prompter:
    tokenizer: Tokenizer
    format: PromptFormat

    def prompt(self, label: str | None, keywords: Sequence[str], seed: int, room: int) -> Prompt:
        """Build a prompt of at most `room` tokens. Shuffled keywords that don't fit are left out."""
        shuffled = [keywords[index] for index in np.random.default_rng(seed).permutation(len(keywords))]
        head, blank_head, tail, *words = self._encoded(
            [self._head(label), self._head(None), self.format.text, *(f" {word}" for word in shuffled)]
        )
        start = self.tokenizer.template(1).special_ids[0]
        space = room - len(start) - len(head) - len(tail)
        kept = words[: np.searchsorted(np.cumsum([len(word) for word in words]), space, side="right")]
        rest = [*chain(*kept), *tail]
        return Prompt(start + head + rest, start + blank_head + rest, kept, len(kept) < len(words))

    def frame_length(self, labels: Sequence[str]) -> int:
        """Return the length in tokens of the longest prompt without keywords."""
        return max(len(self.prompt(label, [], 0, 0).ids) for label in [*labels, None])

    def room(self, labels: Sequence[str], sampling: Sampling) -> int:
        """Return how many tokens a prompt may have, after `max_new_tokens` are set aside for the text."""
        limit = self.tokenizer.limit
        if sampling.max_new_tokens > (longest := limit - self.frame_length(labels) - 1):
            raise UsageError(
                f"This model reads {limit:,} tokens with its prompt. Lower max_new_tokens to {longest:,}."
            )
        return limit - sampling.max_new_tokens

    def examples(
        self,
        rows: Sequence[tuple[str | None, Sequence[str], str]],
        seed: int,
        blank_share: float,
        max_length: int,
    ) -> Sequences:
        """Build training examples from rows of (label, keywords, text).

        Token type 1 marks the tokens that the loss is computed on. A truncated text gets no end token.
        """
        ids, types = [], []
        texts = self._encoded([f" {text.strip()}" for _, _, text in rows])
        for (label, keywords, text), text_ids in zip(rows, texts, strict=True):
            blank = stable_hash("blank", seed, text) / 2**63 < blank_share
            prompt = self.prompt(None if blank else label, keywords, stable_hash(seed, text), max_length // 2)
            ids.append([*prompt.ids, *text_ids, self.format.end_id][:max_length])
            types.append([int(index >= len(prompt.ids)) for index in range(len(ids[-1]))])
        return Sequences(
            bounds_of(list(map(len, ids))),
            np.fromiter(chain(*ids), np.int32),
            np.fromiter(chain(*types), np.int8),
        )

    def text(self, ids: Sequence[int]) -> str:
        """Decode generated tokens, up to any heading or special token that the model spelled out."""
        backend, headings = self.tokenizer.backend, self.format
        text = backend.decode(list(ids), skip_special_tokens=True)
        specials = filter(None, map(backend.id_to_token, self.tokenizer.special_ids))
        for stop in ("\n" + headings.label, headings.keywords, headings.text, *specials):
            text = text.partition(stop)[0]
        return text.replace("\ufffd", "").strip()  # the replacement stands for half of a character's bytes

    def _head(self, label: str | None) -> str:
        shown = "" if label is None else " " + " ".join(label.split())
        return self.format.label + shown + self.format.keywords

    def _encoded(self, texts: Sequence[str]) -> list[list[int]]:
        bounds, ids = self.tokenizer.encode(texts)
        return [part.tolist() for part in np.split(ids, bounds[1:-1])][: len(texts)]
