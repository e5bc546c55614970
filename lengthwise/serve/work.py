"""Estimating the cost ("work") of each input in tokens, and slicing large requests by it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from lengthwise.generation.settings import Sampling
from lengthwise.serve.errors import Refusal
from lengthwise.serve.schemas import ClassifyBody, GenerateBody, TextsBody
from lengthwise.serve.settings import MAX_CLASSIFIED_TOKENS

if TYPE_CHECKING:  # so that a server without a classifier doesn't import it
    from lengthwise.classification.spec import ClassifierSpec

SMALL_WORK = 1024  # a request of no more than this never waits for a larger one
SLICE_WORK = 8192

_CHARACTERS_PER_TOKEN = 4
_WORK_PER_ROW = 8  # the overhead, on top of its text
_WORK_PER_NEW_TOKEN = 2


def reading_work(body: TextsBody) -> list[float]:
    """Estimate the cost of one pass over each text, as in shortening or a linear model."""
    return [_WORK_PER_ROW + characters / _CHARACTERS_PER_TOKEN for characters in body.characters()]


def classifying_work(spec: "ClassifierSpec", body: ClassifyBody) -> list[float]:
    """Estimate the cost of classifying each text, and refuse a request that is over the limit.

    The cost is one pass over the text, or the tokens that the networks may read, whichever is greater.
    """
    spec = replace(spec, texts_per_row=1 if body.pairs is None else 2)
    tokens = [spec.work(characters, body.explain) for characters in body.characters()]
    if sum(tokens) > MAX_CLASSIFIED_TOKENS:
        hint = "Send fewer or shorter texts at a time"
        raise Refusal(
            422,
            f"The model would read up to {sum(tokens):,.0f} tokens for this request, and the limit is "
            f"{MAX_CLASSIFIED_TOKENS:,}. {hint}{', or leave out explain' if body.explain else ''}.",
        )
    return list(map(max, tokens, reading_work(body)))


def generating_work(body: GenerateBody) -> list[float]:
    new_tokens = body.max_new_tokens or Sampling.model_fields["max_new_tokens"].default
    return [
        _WORK_PER_NEW_TOKEN * new_tokens + len(prompt.text or "") / _CHARACTERS_PER_TOKEN
        for prompt in body.inputs
    ]


def slices(rows: Sequence[int], work: Sequence[float]) -> Iterator[list[int]]:
    """Yield the rows in order, in groups of at most `SLICE_WORK`. A costlier row is a group by itself."""
    group: list[int] = []
    total = 0.0
    for row in rows:
        if group and total + work[row] > SLICE_WORK:
            yield group
            group = []
            total = 0.0
        group.append(row)
        total += work[row]
    if group:
        yield group
