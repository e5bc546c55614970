"""Generating texts in batches.

The loop is our own because transformers' `generate` samples all rows from one random generator, and keeps
computing a finished row until the longest one ends.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import signature
from typing import Any

import numpy as np
import torch

from lengthwise.core.arrays import Ints
from lengthwise.generation.kv_cache import preallocated_cache
from lengthwise.generation.language_model import load_language_model
from lengthwise.generation.sampling import Draft, adjust, draw, guided_by_label
from lengthwise.generation.settings import Sampling
from lengthwise.generation.spec import GeneratorSpec, Request
from lengthwise.generation.text_metrics import words_of
from lengthwise.networks.inference import Inference, to_device

_CPU_CACHED_TOKENS, _GPU_CACHED_TOKENS = 2**14, 2**18
_MAX_ATTEMPTS = 4
_ENDED_SHARE = 0.1  # finished rows are removed in groups, since removing copies the cache


@dataclass(frozen=True)
class GeneratedText:
    text: str
    tokens: int
    prompt_was_cut: bool


def _is_text(text: str, label: str | None = None) -> bool:
    """Return whether the output has a letter, and is more than its label.

    An undertrained model may write only a list's number, or its prompt's label, and stop.
    """
    return any(map(str.isalpha, text)) and (label is None or words_of(text) != words_of(label))


class Generator:
    def __init__(self, spec: GeneratorSpec, device: torch.device, half: bool | None = None) -> None:
        self.spec, self.device = spec, device
        self.inference = Inference.load(partial(load_language_model, spec.model), device, half)
        self.inference.budget.tokens = _CPU_CACHED_TOKENS if device.type == "cpu" else _GPU_CACHED_TOKENS
        self.model = self.inference.model
        # transformers is renaming this argument, model by model.
        self.cache_argument = (
            "cache" if "cache" in signature(self.model.forward).parameters else "past_key_values"
        )
        prompter = spec.prompter
        self.end_id, self.vocabulary = prompter.format.end_id, prompter.tokenizer.size
        banned = [token for token in prompter.tokenizer.special_ids if token != self.end_id]
        self.banned = torch.tensor(banned, dtype=torch.int64, device=device)

    def write(self, requests: Sequence[Request], sampling: Sampling) -> list[GeneratedText]:
        """Generate one text for each request, in order. An output that fails `_is_text` is sampled again."""
        written = self._draw(requests, sampling, 0)
        for attempt in range(1, _MAX_ATTEMPTS):
            failed = [row for row, each in enumerate(written) if not _is_text(each.text, requests[row].label)]
            if not failed:
                break
            again = self._draw([requests[row] for row in failed], sampling, attempt)
            for row, each in zip(failed, again, strict=True):
                written[row] = each
        return written

    def _draw(self, requests: Sequence[Request], sampling: Sampling, attempt: int) -> list[GeneratedText]:
        prompter, room = self.spec.prompter, self.spec.prompt_room(sampling)
        prompts = [prompter.prompt(each.label, each.keywords, each.seed, room) for each in requests]
        labelled = any(each.label is not None for each in requests)
        guided = sampling.label_guidance != 1 and labelled and self.spec.knows_blank_label

        drafts: dict[int, Draft] = {}

        def work(model: Any, rows: Ints) -> torch.Tensor:
            batch = {row: Draft(prompts[row], requests[row].seed, attempt) for row in rows.tolist()}
            drafts.update(batch)  # replaces the drafts if the batch is retried
            return self._complete(model, list(batch.values()), sampling, guided, is_redrawn=attempt > 0)

        longest = np.array([len(prompt.ids) + sampling.max_new_tokens for prompt in prompts])
        self.inference.batches(2 * longest if guided else longest, work)
        in_order = (drafts[row] for row in range(len(requests)))
        return [
            GeneratedText(prompter.text(draft.ids), len(draft.ids), draft.prompt.was_cut)
            for draft in in_order
        ]

    @torch.inference_mode()
    def _complete(
        self, model: Any, drafts: list[Draft], sampling: Sampling, guided: bool, is_redrawn: bool
    ) -> torch.Tensor:
        """Generate each draft to its end, and return the sum of all logits, which reveals any overflow.

        Under guidance the batch has a second half: the same rows without their labels.
        """
        copies = 2 if guided else 1
        cache = preallocated_cache(model.config)
        ids, mask = self._left_padded(
            [draft.prompt.ids for draft in drafts]
            + [draft.prompt.unlabelled_ids for draft in drafts if guided]
        )
        total = torch.zeros((), device=self.device)
        for step in range(sampling.max_new_tokens):
            positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
            output = model(
                input_ids=ids,
                attention_mask=mask,
                position_ids=positions,
                use_cache=True,
                logits_to_keep=1,
                **{self.cache_argument: cache},
            )
            logits = output.logits[:, -1, : self.vocabulary].float()
            total += logits.sum()
            if guided:
                logits = guided_by_label(
                    logits[: len(drafts)], logits[len(drafts) :], sampling.label_guidance
                )
            if is_redrawn and step == 0:
                logits.index_fill_(1, self._poor_starts, -torch.inf)
            ids = self._extend(drafts, logits, sampling, step).repeat(copies)[:, None]
            mask = torch.cat([mask, mask[:, -1:]], dim=1)

            unfinished = [row for row, draft in enumerate(drafts) if not draft.done]
            if not unfinished:
                break
            if len(unfinished) <= (1 - _ENDED_SHARE) * len(drafts):
                kept = ids.new_tensor(
                    [row + copy * len(drafts) for copy in range(copies) for row in unfinished]
                )
                cache.batch_select_indices(kept)
                ids, mask, drafts = ids[kept], mask[kept], [drafts[row] for row in unfinished]
        return total

    @cached_property
    def _poor_starts(self) -> torch.Tensor:
        """The tokens that a second attempt can't start with: those without a letter, and those of a label.

        Without this, a row would come out the same again at a low temperature.
        """
        backend = self.spec.prompter.tokenizer.backend
        pieces = backend.decode_batch([[token] for token in range(self.vocabulary)])
        labels = {label.casefold() for label in self.spec.labels}
        poor = [
            token
            for token, piece in enumerate(pieces)
            # U+FFFD stands for some of a character's bytes, which may be a letter's.
            if "\ufffd" not in piece and (not _is_text(piece) or piece.strip().casefold() in labels)
        ]
        return torch.tensor(poor, dtype=torch.int64, device=self.device)

    def _extend(
        self, drafts: list[Draft], logits: torch.Tensor, sampling: Sampling, step: int
    ) -> torch.Tensor:
        """Sample the next token of each draft, and return those tokens."""
        adjust(logits, drafts, sampling)
        logits.index_fill_(1, self.banned, -torch.inf)
        if step < sampling.min_new_tokens:
            logits[:, self.end_id] = -torch.inf
        uniforms = np.array([draft.random.random() for draft in drafts], np.float32)
        tokens = draw(logits, to_device(uniforms, self.device), sampling)
        for draft, token in zip(drafts, tokens.tolist(), strict=True):
            draft.done |= token == self.end_id
            if not draft.done:
                draft.add(token)
        return tokens

    def _left_padded(self, prompts: list[list[int]]) -> tuple[torch.Tensor, torch.Tensor]:
        longest = max(map(len, prompts))
        ids = [[self.end_id] * (longest - len(prompt)) + prompt for prompt in prompts]
        mask = [[0] * (longest - len(prompt)) + [1] * len(prompt) for prompt in prompts]
        return torch.tensor(ids, device=self.device), torch.tensor(mask, device=self.device)
