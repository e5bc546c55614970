"""LLMLingua-2 as a peer. Run alone, this compares a classifier's accuracy at equal budgets.

It needs `pip install --no-deps llmlingua==0.2.2 tiktoken nltk`, and accelerate.
"""

from types import SimpleNamespace
from typing import Any
from unittest import mock

from common import arguments, pin_to_one_core, save

MODEL = "microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank"
RATES = (0.5, 0.2)
METHODS = ("attention", "guided", "head-tail", "random")


class Lingua:
    """As shipped, it runs in float32 and pads every text to 512 tokens. `tuned` pads little."""

    def __init__(self, tuned: bool) -> None:
        import torch
        from llmlingua import PromptCompressor

        half = tuned and torch.cpu.get_capabilities().get("avx512_bf16")
        options = {"trust_remote_code": False, "torch_dtype": torch.bfloat16 if half else torch.float32}
        # It would download an OpenAI tokenizer, only to count its budget in. Its own counts instead.
        counter = SimpleNamespace(encode=lambda text: self.compressor.tokenizer.tokenize(text))
        with mock.patch("tiktoken.encoding_for_model", return_value=counter):
            self.compressor = PromptCompressor(
                MODEL, "cpu", options, use_llmlingua2=True, llmlingua2_config={"max_batch_size": 8}
            )
        self.logits: dict[bytes, Any] = {}  # of the latest texts, so that a second rate needs no second pass
        if tuned:
            self.model, self.compressor.model = self.compressor.model, self._unpadded

    def _unpadded(self, input_ids: Any, attention_mask: Any) -> Any:
        import torch

        if (key := input_ids.numpy().tobytes()) not in self.logits:
            longest = int(attention_mask.sum(1).max())
            logits = self.model(input_ids[:, :longest], attention_mask[:, :longest]).logits.float()
            self.logits[key] = torch.nn.functional.pad(logits, (0, 0, 0, input_ids.shape[1] - longest))
        return SimpleNamespace(loss=None, logits=self.logits[key])

    def shorten(self, texts: list[str], rates: tuple[float, ...]) -> list[list[str]]:
        """The texts at each rate. Each has its own budget, and none is dropped."""
        self.logits.clear()
        order = sorted(range(len(texts)), key=lambda row: len(self.compressor.tokenizer.tokenize(texts[row])))
        found = []
        for rate in rates:
            short = self.compressor.compress_prompt_llmlingua2(
                [texts[row] for row in order], rate=rate, use_context_level_filter=False
            )["compressed_prompt_list"]
            found.append([text for _, text in sorted(zip(order, short, strict=True))])
        return found


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=1500, help="Amazon test reviews to shorten")
    given = parser.parse_args()
    pin_to_one_core()
    import numpy as np
    import pyarrow.parquet as pq

    from lengthwise import Classifier, Shortener
    from lengthwise.methods.classifying.metrics import mean_with_interval

    train = pq.read_table(given.data / "amazon/train.parquet").to_pydict()
    test = pq.read_table(given.data / "amazon/test.parquet")[: given.rows].to_pydict()
    texts, labels = test["text"], np.array(test["label"])
    classifier = Classifier(linear=True, engine="local").fit(train["text"], train["label"])
    shorteners = {method: Shortener(method).fit(train["text"], train["label"]) for method in METHODS}
    count = shorteners["attention"]._recipe.tokenizer.count
    tokens = int(count(texts).sum())

    def judged(short: list[str], peer: Any = None) -> tuple[Any, dict[str, Any]]:
        right = (classifier.predict(short) == labels).astype(float)[None]  # one seed
        found = {"kept": int(count(short).sum()) / tokens, "accuracy": mean_with_interval(right)}
        return right, found if peer is None else found | {
            "less_llmlingua_2": mean_with_interval(right - peer)
        }

    results = {"whole": judged(texts)[1]}
    for rate, short in zip(RATES, Lingua(tuned=True).shorten(texts, RATES), strict=True):
        peer, found = judged(short)
        results[rate] = {"llmlingua_2": found}
        keep = found["kept"] - len(texts) / tokens / 2  # our budgets are rounded up
        for method, shortener in shorteners.items():
            results[rate][method] = judged(shortener.set_params(keep=keep).transform(texts), peer)[1]
        print(rate, results[rate])
    facts = {"peer": MODEL, "rows": len(texts), "majority": np.bincount(labels).max() / len(labels)}
    save("llmlingua_accuracy", facts | {"classifier": "linear, trained on whole texts", "results": results})


if __name__ == "__main__":
    main()
