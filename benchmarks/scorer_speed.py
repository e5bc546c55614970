"""Tokens a second of Shortener.shorten on one core, against reading the same attention from the model.

LLMLingua-2 is timed too if it is installed: see lingua.py.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

from common import BERT_BASE, arguments, pin_to_one_core, save, texts_of
from lingua import Lingua

BATCH_SIZES = (1, 4, 16)
ROUNDS = 3
# Texts for one round of ours, of the one-layer model and of the whole model. No round of ours repeats a text.
SAMPLES = {"amazon": (1900, 96, 16), "imdb": (1000, 32, 8)}


def rate(work: Callable[[], int]) -> float:
    started = time.perf_counter()
    return work() / (time.perf_counter() - started)


def forward(model: Any, tokenizer: Any, texts: list[str], batch_size: int) -> int:
    """Sorted by length to pad little, cut at 512 tokens, and with no selection or rebuilding to pay for."""
    import torch

    tokens, ordered = 0, sorted(texts, key=len)
    for start in range(0, len(ordered), batch_size):
        inputs = tokenizer(
            ordered[start : start + batch_size], truncation=True, padding=True, return_tensors="pt"
        )
        with torch.inference_mode():
            attention = model(**inputs, output_attentions=True).attentions[0]
            (attention.sum(1) * inputs.attention_mask[:, :, None]).sum(1)
        tokens += int(inputs.attention_mask.sum()) - 2 * len(attention)
    return tokens


def main() -> None:
    data = arguments(__doc__).parse_args().data
    pin_to_one_core()
    from transformers import AutoModel, AutoTokenizer

    from lengthwise import Shortener

    shortener, tokenizer = Shortener(keep=0.5), AutoTokenizer.from_pretrained(BERT_BASE)
    load = partial(AutoModel.from_pretrained, BERT_BASE, attn_implementation="eager", add_pooling_layer=False)
    rivals = {"one_layer": load(num_hidden_layers=1), "whole_model": load()}

    def shorten(texts: list[str]) -> int:
        return sum(result.tokens_in for result in shortener.shorten(texts))

    peers = (
        {"llmlingua_2": Lingua(False), "llmlingua_2_tuned": Lingua(True)} if find_spec("llmlingua") else {}
    )

    def compress(peer: Lingua, texts: list[str]) -> int:
        peer.shorten(texts, 0.5)
        return sum(len(tokenizer.tokenize(text)) for text in texts)

    results = {}
    for corpus, (our_texts, *rival_texts) in SAMPLES.items():
        texts = list(dict.fromkeys(texts_of(data / corpus / "test.parquet")))
        shorten(texts[-200:])
        found: dict[str, Any] = {}
        ways: dict[str, Callable[[], int]] = {}
        for (name, model), count in zip(rivals.items(), rival_texts, strict=True):
            forward(model, tokenizer, texts[-2:], 2)
            sized = {size: partial(forward, model, tokenizer, texts[:count], size) for size in BATCH_SIZES}
            found[f"{name}_by_batch_size"] = by_size = {size: rate(work) for size, work in sized.items()}
            ways[name] = sized[max(by_size, key=by_size.__getitem__)]
        ways |= {name: partial(compress, peer, texts[: rival_texts[-1]]) for name, peer in peers.items()}
        rounds = []
        for n in range(ROUNDS):  # taking turns, so that a drift in the machine's speed meets all alike
            ways["lengthwise"] = partial(shorten, texts[n * our_texts : (n + 1) * our_texts])
            rounds.append({name: rate(work) for name, work in ways.items()})
        found |= {name: statistics.median(one[name] for one in rounds) for name in ways}
        found |= {f"times_{name}": found["lengthwise"] / found[name] for name in rivals | peers}
        found["rounds"] = rounds
        results[corpus] = found
        print(corpus, found)
    save("scorer_speed", {"model": BERT_BASE, "keep": 0.5, "tokens_per_second": results})


if __name__ == "__main__":
    main()
