"""Filling masks with whole words, all of a text's in one pass."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import regex
import torch

from lengthwise.core.errors import UsageError
from lengthwise.methods.batching import TokenBudget
from lengthwise.methods.cutting.negation import may_negate
from lengthwise.methods.devices import inference_dtype, pick_device
from lengthwise.methods.last_layer import only_at
from lengthwise.methods.model_files import from_pretrained
from lengthwise.methods.model_inputs import Sequences, frame, windows
from lengthwise.methods.remedies.masks import draw_edits, edited, masked
from lengthwise.methods.remedies.remedy import Batch, NewRow, Remedy, generator
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.methods.tokens import Ints, Mask

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]+|[aAI\p{Han}]")
# Vocabularies hold these as if they were words, but they are halves of "didn't" or "we'll".
_HALF_A_CONTRACTION = regex.compile(
    r"(did|does|is|was|are|were|could|would|should|has|have|had|ai|do|must)n|ll|ve|re", regex.IGNORECASE
)
_WORD_START_SIGNS = ("Ġ", "▁")


def whole_words(tokenizer: Tokenizer) -> dict[int, str]:
    """The vocabulary's entries that begin a word and are letters alone, less the negations."""
    backend, signed = tokenizer.backend, not tokenizer.continues_word.any()
    starters = [
        token
        for piece, token in backend.get_vocab().items()
        if (piece.startswith(_WORD_START_SIGNS) if signed else not tokenizer.continues_word[token])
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
    def __init__(self, model: str, tokenizer: Tokenizer, device: torch.device, half: bool) -> None:
        dtype = inference_dtype(device, half)
        network, loading = from_pretrained(
            "AutoModelForMaskedLM", model, dtype=dtype, output_loading_info=True
        )
        self.words = whole_words(tokenizer)
        if loading["missing_keys"] or tokenizer.mask_id is None or not self.words:
            raise UsageError(f"{model!r} can't fill masks. Name a masked language model with --fill-model.")
        self.network, self.tokenizer, self.device = network.to(device).eval(), tokenizer, device
        self.mask_id, self.budget = tokenizer.mask_id, TokenBudget.for_device(device)
        self.barred = torch.ones(network.config.vocab_size, dtype=torch.bool, device=device)
        self.barred[list(self.words)] = False

    def edit(
        self, texts: Sequence[str | None], lengthen: Mask, generators: list[np.random.Generator]
    ) -> list[str | None]:
        """Each text lengthened by insertions, or else shortened by merges."""
        tokens = self.tokenizer.tokenize(texts)
        edits = draw_edits(tokens, self.tokenizer, lengthen, generators)
        fills = iter(self.fill(*masked(tokens, edits, self.mask_id)))
        return [
            text and edited(text, own, [next(fills) for _ in own])
            for text, own in zip(texts, edits, strict=True)
        ]

    def fill(self, bounds: Ints, ids: Ints) -> list[str]:
        """The likeliest word for each mask, in order. A long text is read in windows."""
        template = self.tokenizer.template(1)
        sequences = frame(ids, *windows(bounds, 1, self.tokenizer.limit - template.size), template)[0]
        filled = sequences.ids.copy()
        for _, (places, best) in self.budget.run(sequences.lengths, lambda at: self._batch(sequences, at)):
            filled[places] = best
        return [self.words[token] for token in filled[sequences.ids == self.mask_id].tolist()]

    @torch.inference_mode()
    def _batch(self, sequences: Sequences, chosen: Ints) -> tuple[Ints, Ints]:
        padded, _, attended, places = sequences.padded(chosen, self.tokenizer.pad_id)
        ids, mask = (torch.from_numpy(array).to(self.device) for array in (padded, attended))
        rows, columns = torch.nonzero(ids == self.mask_id, as_tuple=True)
        # The vocabulary head costs a third of the model, and only the masks need it.
        with only_at(self.network, rows, columns):
            logits = self.network(input_ids=ids, attention_mask=mask.long()).logits[0]
        logits.masked_fill_(self.barred, -torch.inf)
        # Where no word is missing, a model likes to repeat a neighbour.
        neighbours = torch.stack([ids[rows, columns - 1], ids[rows, (columns + 1) % ids.shape[1]]], dim=1)
        best = logits.scatter_(1, neighbours, -torch.inf).argmax(dim=1)
        return places[sequences.ids[places] == self.mask_id], best.cpu().numpy()


class FillMasks(Remedy):
    @cached_property
    def filler(self) -> Filler:
        settings, tokenizer = self.plan.settings, self.plan.filling_tokenizer
        assert tokenizer is not None
        return Filler(settings.filling_model, tokenizer, pick_device(self.device), settings.half)

    def __call__(self, batch: Batch) -> list[NewRow]:
        """Each round edits the last one's text. A round that changes nothing adds no row."""
        settings, sides = self.plan.settings, 1 if batch.pairs is None else 2
        lengthen = self.plan.short_classes[batch.classes]
        versions = [[NewRow(at, row)] for at, row in enumerate(batch.rows)]
        for turn in range(1, settings.rounds + 1):
            draws = [
                generator(self.seed, n, f"{turn} {side}")
                for n in batch.numbers.tolist()
                for side in range(sides)
            ]
            latest = [text for own in versions for text in own[-1].sides]
            texts = self.filler.edit(latest, np.repeat(lengthen, sides), draws)
            for at, own in enumerate(versions):
                if (new := tuple(texts[at * sides : (at + 1) * sides])) != own[-1].sides:
                    edit = "lengthened" if lengthen[at] else "shortened"
                    own.append(NewRow(at, new, edit if len(own) == 1 else f"{edit} x{len(own)}"))
        return [row for own in versions for row in (own[-1:] if settings.replace else own)]
