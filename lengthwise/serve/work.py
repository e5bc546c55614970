"""How much work each input of a request is, in tokens, and the slices that a large request is done in."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from lengthwise.generation.settings import Sampling
from lengthwise.serve.errors import Refusal
from lengthwise.serve.schemas import ClassifyBody, GenerateBody, TextsBody
from lengthwise.serve.settings import MAX_CLASSIFIED_TOKENS

if TYPE_CHECKING:  # an ingress without a classifier is spared its import
    from lengthwise.classification.spec import ClassifierSpec

SMALL_WORK = 1024  # a request of no more than this never waits for a larger one
SLICE_WORK = 8192

_CHARACTERS_A_TOKEN = 4
_WORK_OF_A_ROW = 8  # besides its text
_WORK_OF_A_NEW_TOKEN = 2


def reading_work(body: TextsBody) -> list[float]:
    """The work of going through each text once, as shortening and a linear model do."""
    return [_WORK_OF_A_ROW + characters / _CHARACTERS_A_TOKEN for characters in body.characters()]


def classifying_work(spec: "ClassifierSpec", body: ClassifyBody) -> list[float]:
    """Each text is gone through once, and the networks then read windows and clauses of it."""
    spec = replace(spec, texts_per_row=1 if body.pairs is None else 2)
    tokens = [spec.work(characters, body.explain) for characters in body.characters()]
    if sum(tokens) > MAX_CLASSIFIED_TOKENS:
        cure = "Send fewer or shorter texts at a time"
        raise Refusal(
            422,
            f"The model would read up to {sum(tokens):,.0f} tokens for this request, and the limit is "
            f"{MAX_CLASSIFIED_TOKENS:,}. {cure}{', or leave out explain' if body.explain else ''}.",
        )
    return list(map(max, tokens, reading_work(body)))


def generating_work(body: GenerateBody) -> list[float]:
    new_tokens = body.max_new_tokens or Sampling.model_fields["max_new_tokens"].default
    return [
        _WORK_OF_A_NEW_TOKEN * new_tokens + len(prompt.text or "") / _CHARACTERS_A_TOKEN
        for prompt in body.inputs
    ]


def slices(rows: Sequence[int], work: Sequence[float]) -> Iterator[list[int]]:
    """The rows in order, in groups of at most `SLICE_WORK`. A row that is more work than that goes alone."""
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
