"""The `mlm` remedy: filling masks with whole words, in one forward pass for all of a text's masks."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import regex
import torch

from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.errors import UsageError
from lengthwise.length_bias.remedies.masks import draw_edits, edited, masked
from lengthwise.length_bias.remedies.remedy import LabelledBatch, NewRow, Remedy, generator
from lengthwise.networks.devices import pick_device
from lengthwise.networks.inference import Inference, attention_mask, to_device
from lengthwise.networks.inputs import Sequences, frame, windows
from lengthwise.networks.last_layer import only_at
from lengthwise.networks.model_files import from_pretrained
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.text.negation import may_negate

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]+|[aAI\p{Han}]")
# Vocabularies hold these as if they were words, but they are halves of "didn't" or "we'll".
_HALF_A_CONTRACTION = regex.compile(
    r"(did|does|is|was|are|were|could|would|should|has|have|had|ai|do|must)n|ll|ve|re", regex.IGNORECASE
)
_WORD_START_MARKERS = ("Ġ", "▁")


def whole_words(tokenizer: Tokenizer) -> dict[int, str]:
    """Return the tokens that may fill a mask: those that start a word, are all letters, and don't negate."""
    backend, has_start_markers = tokenizer.backend, not tokenizer.continues_word.any()
    starters = [
        token
        for piece, token in backend.get_vocab().items()
        if (
            piece.startswith(_WORD_START_MARKERS)
            if has_start_markers
            else not tokenizer.continues_word[token]
        )
        and token not in tokenizer.special_ids
    ]
    spelled = zip(
        starters, map(str.strip, backend.decode_batch([[token] for token in starters])), strict=True
    )
    return {
        token: word
        for token, word in spelled
        if _WORD.fullmatch(word) and not _HALF_A_CONTRACTION.fullmatch(word) and not may_negate(word)
    }


class Filler:
    def __init__(self, model: str, tokenizer: Tokenizer, device: torch.device, half: bool | None) -> None:
        refusal = UsageError(f"{model!r} can't fill masks. Name a masked language model with --fill-model.")

        def load(dtype: torch.dtype) -> Any:
            network, loading = from_pretrained(
                "AutoModelForMaskedLM", model, dtype=dtype, output_loading_info=True
            )
            if loading["missing_keys"]:
                raise refusal
            return network

        self.inference = Inference.load(load, device, half)
        self.words = whole_words(tokenizer)
        if tokenizer.mask_id is None or not self.words:
            raise refusal
        self.tokenizer, self.device, self.mask_id = tokenizer, device, tokenizer.mask_id
        self.banned_tokens = torch.ones(
            self.inference.model.config.vocab_size, dtype=torch.bool, device=device
        )
        self.banned_tokens[list(self.words)] = False

    def edit(
        self, texts: Sequence[str | None], lengthen: Mask, generators: list[np.random.Generator]
    ) -> list[str | None]:
        """Lengthen the texts marked in `lengthen` by inserting words, and shorten the others by merging
        words.
        """
        tokens = self.tokenizer.tokenize(texts)
        edits = draw_edits(tokens, self.tokenizer, lengthen, generators)
        fills = iter(self.fill(*masked(tokens, edits, self.mask_id)))
        return [
            text and edited(text, changes, [next(fills) for _ in changes])
            for text, changes in zip(texts, edits, strict=True)
        ]

    def fill(self, bounds: Ints, ids: Ints) -> list[str]:
        """Return the likeliest word for each mask, in order. A long text is read in windows."""
        template = self.tokenizer.template(1)
        sequences = frame(ids, *windows(bounds, 1, self.tokenizer.limit - template.size), template)[0]
        filled = self.inference.tokens(sequences, lambda network, rows: self._batch(network, sequences, rows))
        best = filled[sequences.ids == self.mask_id]
        if np.isnan(best).any():
            raise UsageError("The model's output is not a number. Name another with --fill-model.")
        return [self.words[token] for token in best.astype(np.int64).tolist()]

    def _batch(self, network: Any, sequences: Sequences, chosen: Ints) -> torch.Tensor:
        """Return the padded ids with each mask filled.

        They are floats, so that NaN can signal an overflow.
        """
        padded, _, mask, _ = sequences.padded(chosen, self.tokenizer.pad_id)
        ids = to_device(padded, self.device)
        rows, columns = to_device(np.stack(np.nonzero(padded == self.mask_id)), self.device)
        # The vocabulary head costs a third of the model, and only the masks need it.
        with only_at(network, rows, columns):
            output = network(input_ids=ids, attention_mask=attention_mask(network, mask, self.device))
        logits = output.logits[0].masked_fill_(self.banned_tokens, -torch.inf)
        # Where no word is missing, a model likes to repeat a neighbour.
        neighbours = torch.stack([ids[rows, columns - 1], ids[rows, (columns + 1) % ids.shape[1]]], dim=1)
        highest, best = logits.scatter_(1, neighbours, -torch.inf).max(dim=1)
        return ids.float().index_put_((rows, columns), torch.where(highest.isfinite(), best, torch.nan))


class FillMasks(Remedy):
    @cached_property
    def filler(self) -> Filler:
        settings, tokenizer = self.plan.settings, self.plan.filling_tokenizer
        assert tokenizer is not None
        return Filler(settings.filling_model, tokenizer, pick_device(self.device), settings.half)

    def __call__(self, batch: LabelledBatch) -> list[NewRow]:
        """Edit the rows in rounds, each from the last one's text.

        A round that changes nothing adds no row.
        """
        settings = self.plan.settings
        texts_per_row = 1 if batch.pairs is None else 2
        lengthen = self.plan.short_classes[batch.classes]
        versions = [[NewRow(index, row)] for index, row in enumerate(batch.rows)]
        for turn in range(1, settings.rounds + 1):
            draws = [
                generator(self.seed, n, f"{turn} {side}")
                for n in batch.numbers.tolist()
                for side in range(texts_per_row)
            ]
            latest = [text for history in versions for text in history[-1].text_inputs]
            texts = self.filler.edit(latest, np.repeat(lengthen, texts_per_row), draws)
            for index, history in enumerate(versions):
                new = tuple(texts[index * texts_per_row : (index + 1) * texts_per_row])
                if new != history[-1].text_inputs:
                    edit = "lengthened" if lengthen[index] else "shortened"
                    history.append(
                        NewRow(index, new, edit if len(history) == 1 else f"{edit} x{len(history)}")
                    )
        return [row for history in versions for row in (history[-1:] if settings.replace else history)]
