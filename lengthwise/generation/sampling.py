"""From a batch's logits to each row's next token."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lengthwise.generation.prompts import Prompt
from lengthwise.generation.settings import Sampling
from lengthwise.networks.inference import to_device


class Draft:
    """One text that is being generated, and the keywords that it hasn't used yet."""

    def __init__(self, prompt: Prompt, seed: int, attempt: int = 0) -> None:
        self.prompt, self.unused = prompt, [word for word in prompt.keywords if word]
        self.random = np.random.default_rng([seed, 1 + attempt])
        self.ids: list[int] = []
        self.done = False

    def add(self, token: int) -> None:
        self.ids.append(token)
        self.unused = [word for word in self.unused if self.ids[-len(word) :] != word]

    def wanted(self) -> set[int]:
        """Return the tokens that would begin or continue each keyword that is not used yet."""
        return {
            word[next((n for n in range(len(word) - 1, 0, -1) if self.ids[-n:] == word[:n]), 0)]
            for word in self.unused
        }


def guided_by_label(labelled: Tensor, unlabelled: Tensor, strength: float) -> Tensor:
    """Apply classifier-free guidance, which amplifies the label's effect on the log-probabilities.

    That effect is added to the raw logits, whose sign matters to the repetition penalty.
    """
    return labelled + (strength - 1) * (labelled.log_softmax(-1) - unlabelled.log_softmax(-1))


def adjust(logits: Tensor, drafts: Sequence[Draft], sampling: Sampling) -> None:
    """Change the logits in place: penalise repeats as transformers does, and boost unused keywords."""
    if sampling.repetition_penalty != 1:
        seen = _cells([{*d.ids, *(d.prompt.ids if sampling.penalize_prompt else ())} for d in drafts], logits)
        penalty, scores = sampling.repetition_penalty, logits[seen]
        logits[seen] = torch.where(scores < 0, scores * penalty, scores / penalty)
    if sampling.keyword_boost:
        logits[_cells([draft.wanted() for draft in drafts], logits)] += sampling.keyword_boost


def draw(logits: Tensor, uniforms: Tensor, sampling: Sampling) -> Tensor:
    """Sample a token for each row, from that row's own random number in `uniforms`.

    Temperature, top-k and top-p are applied in the same order as in transformers.
    """
    if sampling.temperature == 0:
        return logits.argmax(-1)
    best, tokens = logits.topk(min(sampling.top_k or logits.shape[1], logits.shape[1]))
    probabilities = ((best - best[:, :1]) / max(sampling.temperature, 1e-6)).softmax(-1)
    probabilities = probabilities.masked_fill(
        probabilities.cumsum(-1) - probabilities >= max(sampling.top_p, 1e-6), 0
    )
    cumulative = probabilities.cumsum(-1)
    return tokens.gather(1, (cumulative < uniforms[:, None] * cumulative[:, -1:]).sum(-1, keepdim=True))[:, 0]


def _cells(tokens: Sequence[set[int]], logits: Tensor) -> tuple[Tensor, ...]:
    cells = np.array([(row, token) for row, chosen in enumerate(tokens) for token in chosen], np.int64)
    return tuple(to_device(cells.reshape(-1, 2), logits.device).T)
