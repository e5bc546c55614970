"""Each command's work as it is done with transformers alone: in float16 on a GPU, and in batches of 64.

A function loads its model, and gives the work on a list of texts.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
import transformers

Work = Callable[[list[str]], object]

BATCH_ROWS, NEW_TOKENS = 64, 32

_MASK_EVERY = 8  # words


def _dtype(device: str) -> torch.dtype:
    return torch.float32 if device == "cpu" else torch.float16


def _pipeline(task: str, model: str, device: str) -> Any:
    return transformers.pipeline(task, model, device=device, dtype=_dtype(device), batch_size=BATCH_ROWS)


def _batches(tokenizer: Any, texts: list[str], device: str) -> Iterator[Any]:
    for start in range(0, len(texts), BATCH_ROWS):
        yield tokenizer(texts[start : start + BATCH_ROWS], padding=True, return_tensors="pt").to(device)


def scoring(model: str, device: str) -> Work:
    """Sum the first layer's attention. It selects no words and writes no text."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    options = {"num_hidden_layers": 1, "attn_implementation": "eager", "dtype": _dtype(device)}
    encoder = transformers.AutoModel.from_pretrained(model, **options).to(device)

    @torch.inference_mode()
    def work(texts: list[str]) -> None:
        for batch in _batches(tokenizer, texts, device):
            attention = encoder(**batch, output_attentions=True).attentions[0]
            (attention.sum(1) * batch["attention_mask"][:, :, None]).sum(1).cpu()

    return work


def filling(model: str, device: str) -> Work:
    fill = _pipeline("fill-mask", model, device)

    def masked(text: str) -> str:
        return " ".join(word if at % _MASK_EVERY else "[MASK]" for at, word in enumerate(text.split()))

    return lambda texts: fill([masked(text) for text in texts], top_k=1)


def training(model: str, device: str) -> Work:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(model).to(device).train()
    optimizer = torch.optim.AdamW(network.parameters(), 1e-5, fused=True)
    scaler = torch.amp.GradScaler(device, enabled=device != "cpu")

    def work(texts: list[str]) -> None:
        for batch in _batches(tokenizer, texts, device):
            with torch.autocast(device, torch.float16, enabled=device != "cpu"):
                loss = network(**batch, labels=batch["input_ids"][:, 1] % 2).loss
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        loss.item()  # waits for the device

    return work


def classifying(model: str, device: str) -> Work:
    return _pipeline("text-classification", model, device)


def generating(model: str, device: str) -> Work:
    generate = _pipeline("text-generation", model, device)
    generate.tokenizer.padding_side = "left"
    options = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS, "do_sample": True, "top_k": 2}
    return lambda texts: generate([text[: len(text) // 10] for text in texts], **options)
