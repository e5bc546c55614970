"""Reviews lengthened a second by `mlm` on one core, against the fill-mask pipeline and nlpaug.

All three make the same number of insertions in each review. nlpaug is measured if it is installed.
"""

import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

from common import arguments, pin_to_one_core, save, texts_of

MODEL = "FacebookAI/roberta-base"
REVIEWS, NLPAUG_REVIEWS = 96, 12
BATCH_SIZES = (1, 8)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def time_nlpaug(texts: list[str], insertions: list[int]) -> dict[str, float]:
    from nlpaug.augmenter.word import ContextualWordEmbsAug
    from transformers import RobertaTokenizer

    RobertaTokenizer._convert_token_to_id = RobertaTokenizer.convert_tokens_to_ids  # gone in transformers 5
    augmenter = ContextualWordEmbsAug(MODEL, model_type="roberta", action="insert", aug_p=1)
    augmenter.augment("a short text to warm up")
    started, added = time.perf_counter(), 0
    for text, count in zip(texts, insertions, strict=True):
        augmenter.aug_max = count
        added += len(augmenter.augment(text)[0].split()) - len(text.split()) if count else 0
    spent = time.perf_counter() - started
    return {"reviews": len(texts), "seconds": spent, "asked_for": sum(insertions), "words_added": added}


def main() -> None:
    data = arguments(__doc__).parse_args().data
    pin_to_one_core()
    import numpy as np
    import torch
    from transformers import pipeline

    from lengthwise.methods.remedies.filling import Filler
    from lengthwise.methods.remedies.masks import draw_edits, edited
    from lengthwise.methods.tokenizer import Tokenizer

    texts, tokenizer = texts_of(data / "amazon/test.parquet")[:REVIEWS], Tokenizer.load(MODEL)
    filler, theirs = Filler(MODEL, tokenizer, torch.device("cpu"), half=False), pipeline("fill-mask", MODEL)

    def draws(count: int) -> tuple[Any, list[Any]]:
        return np.ones(count, bool), [np.random.default_rng(row) for row in range(count)]

    def ours(count: int) -> float:
        return seconds(lambda: filler.edit(texts[:count], *draws(count)))

    edits = draw_edits(tokenizer.tokenize(texts), tokenizer, *draws(REVIEWS))
    masked = [edited(text, own, ["<mask>"] * len(own)) for text, own in zip(texts, edits, strict=True) if own]
    ours(2)
    theirs(masked[:2], top_k=1)
    own = REVIEWS / ours(REVIEWS)
    by_size = {
        size: REVIEWS / seconds(partial(theirs, masked, top_k=1, batch_size=size)) for size in BATCH_SIZES
    }
    result: dict[str, Any] = {
        "model": MODEL,
        "reviews": REVIEWS,
        "masks_a_review": sum(map(len, edits)) / REVIEWS,
        "reviews_per_second": {"lengthwise": own, "pipeline_by_batch_size": by_size},
        "times_pipeline": own / max(by_size.values()),
    }
    if find_spec("nlpaug"):
        result["nlpaug"] = time_nlpaug(texts[:NLPAUG_REVIEWS], [len(own) for own in edits[:NLPAUG_REVIEWS]])
        result["times_nlpaug"] = result["nlpaug"]["seconds"] / ours(NLPAUG_REVIEWS)
    save("fill_speed", result)


if __name__ == "__main__":
    main()
