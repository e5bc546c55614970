"""LLMLingua-2, as a peer for scorer_speed.py.

It needs `pip install --no-deps llmlingua==0.2.2 tiktoken nltk`, and accelerate.
"""

from types import SimpleNamespace
from typing import Any
from unittest import mock

MODEL = "microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank"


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
        if tuned:
            self.model, self.compressor.model = self.compressor.model, self._unpadded

    def _unpadded(self, input_ids: Any, attention_mask: Any) -> Any:
        import torch

        longest = int(attention_mask.sum(1).max())
        logits = self.model(input_ids[:, :longest], attention_mask[:, :longest]).logits.float()
        padded = torch.nn.functional.pad(logits, (0, 0, 0, input_ids.shape[1] - longest))
        return SimpleNamespace(loss=None, logits=padded)

    def shorten(self, texts: list[str], rate: float) -> list[str]:
        """Shorten the texts in order of length. Each has its own budget, and none is dropped."""
        ordered = sorted(texts, key=lambda text: len(self.compressor.tokenizer.tokenize(text)))
        found = self.compressor.compress_prompt_llmlingua2(ordered, rate=rate, use_context_level_filter=False)
        return found["compressed_prompt_list"]
