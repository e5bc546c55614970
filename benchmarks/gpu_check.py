"""Check a device against the CPU, and time both: scoring, classifying, training, filling and generating.

The models have random weights, so it needs no download and no data. It fails if the two differ.
"""

import argparse
import json
import string
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import islice, product, takewhile
from operator import eq
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from lengthwise.core.errors import UsageError
from lengthwise.core.generator_settings import Sampling
from lengthwise.core.training_settings import TrainSettings
from lengthwise.methods.classifying.network import Network
from lengthwise.methods.devices import inference_dtype, pick_device
from lengthwise.methods.generating.description import GeneratorSpec, Request
from lengthwise.methods.generating.generator import Generator
from lengthwise.methods.generating.prompts import Prompter, PromptFormat
from lengthwise.methods.learning.examples import Examples
from lengthwise.methods.learning.loop import Training
from lengthwise.methods.model_files import quietly, read_config
from lengthwise.methods.model_inputs import frame, windows
from lengthwise.methods.remedies.filling import Filler
from lengthwise.methods.scoring.any_layer import Layers
from lengthwise.methods.scoring.fused import FusedFirstLayer
from lengthwise.methods.scoring.padded import PaddedFirstLayer
from lengthwise.methods.scoring.tables import FirstLayer
from lengthwise.methods.tokenizer import Tokenizer

SIZES = {  # width, layers, words in the vocabulary, texts, and the most words of one
    "base": (768, 12, 30_000, 32, 400),
    "tiny": (64, 2, 500, 8, 40),
}
CPU, LABELS = torch.device("cpu"), ["yes", "no"]
Work = Callable[[], Any]  # gives numbers, or texts


class Trial:
    """Random models and texts. A check loads a model and gives its work. No device means the reference."""

    def __init__(self, folder: Path, width: int, layers: int, words: int, texts: int, longest: int) -> None:
        letters = islice(product(string.ascii_lowercase, repeat=4), words)
        vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##s", *LABELS, *map("".join, letters)]
        shape = {
            "hidden_size": width,
            "num_hidden_layers": layers,
            "num_attention_heads": max(2, width // 64),
        }
        shape["vocab_size"] = len(vocabulary)
        encoder = transformers.BertConfig(
            intermediate_size=4 * width, hidden_dropout_prob=0, attention_probs_dropout_prob=0, **shape
        )
        decoder = transformers.GPT2Config(bos_token_id=2, eos_token_id=3, tie_word_embeddings=False, **shape)
        self.encoder, self.decoder = str(folder / "encoder"), str(folder / "decoder")
        torch.manual_seed(0)
        with quietly():
            for model, name in (
                (transformers.BertForMaskedLM(encoder), self.encoder),
                (transformers.GPT2LMHeadModel(decoder), self.decoder),
            ):
                for own in model.parameters():  # fresh biases are zero and gains one, which hides mistakes
                    own.data += 0.5 / width**0.5 * torch.randn_like(own)
                model.save_pretrained(name)
        numbered = {word: number for number, word in enumerate(vocabulary)}
        transformers.BertTokenizer(vocab=numbered).save_pretrained(self.encoder)
        self.tokenizer = Tokenizer.load(self.encoder)
        random, ordinary = np.random.default_rng(0), np.array(vocabulary[6:])
        self.texts = [" ".join(random.choice(ordinary, size)) for size in random.integers(4, longest, texts)]
        self.bounds, self.ids = self.tokenizer.encode(self.texts)
        self.sequences = frame(self.ids, *windows(self.bounds, 1, longest), self.tokenizer.template(1))[0]

    def scoring(self, device: torch.device | None, half: bool) -> Work:
        """The CPU has a kernel of its own, so here `--device cpu` compares two different programs."""
        layer = FirstLayer.read(self.encoder, read_config(self.encoder))
        sums = (
            PaddedFirstLayer(layer, device, inference_dtype(device, half))
            if device
            else FusedFirstLayer(layer)
        )
        return lambda: sums(self.sequences)

    def scoring_layer_2(self, device: torch.device | None, half: bool) -> Work:
        layers = Layers(self.encoder, self.tokenizer, 2, device or CPU, inference_dtype(device or CPU, half))
        return lambda: layers(self.sequences)

    def classifying(self, device: torch.device | None, half: bool) -> Work:
        network = Network.untrained(self.encoder, LABELS, 0, self.tokenizer, device or CPU, half)
        return lambda: network.probabilities(self.sequences)

    def training(self, device: torch.device | None, half: bool) -> Work:
        """One step a call. What is compared is how far the step moves the logits of two texts."""
        network = Network.untrained(self.encoder, LABELS, 0, self.tokenizer, device or CPU, half)
        rows, probe = len(self.texts), self.sequences.take(np.arange(2))
        settings = TrainSettings.of(batch_size=rows, epochs=2, warmup=0, learning_rate=1e-5)
        steps = Training(network, settings, rows).run(lambda: [Examples(self.sequences, np.zeros(rows, int))])

        def exact_logits() -> Any:
            network.half = False
            logits, network.half = network.logits(probe), half
            return logits

        before = exact_logits()
        return lambda: next(steps) and exact_logits() - before

    def filling(self, device: torch.device | None, half: bool) -> Work:
        filler, masked = Filler(self.encoder, self.tokenizer, device or CPU, half), self.ids.copy()
        masked[::4] = self.tokenizer.mask_id
        return lambda: filler.fill(self.bounds, masked)

    def generating(self, device: torch.device | None, half: bool) -> Work:
        prompter = Prompter(self.tokenizer, PromptFormat(end_id=3))
        description = GeneratorSpec(
            self.decoder, "", LABELS, integer_labels=False, knows_blank_label=True, prompter=prompter
        )
        generator = Generator(description, device or CPU, half)
        requests = [
            Request.of(LABELS[n % 2], text.split()[: 1 + n % 8], n) for n, text in enumerate(self.texts)
        ]
        sampling = Sampling.of(max_new_tokens=16, top_k=2)  # few choices, as random weights rank all alike
        return lambda: [written.text for written in generator.write(requests, sampling)]


# The difference allowed in full precision, and in half.
CHECKS = {
    Trial.scoring: (1e-4, 0.05),
    Trial.scoring_layer_2: (1e-4, 0.05),
    Trial.classifying: (1e-4, 0.05),
    Trial.training: (0.01, 0.2),
    Trial.filling: (0.02, 0.3),
    Trial.generating: (0.02, 0.3),
}


def difference(found: Any, expected: Any) -> float:
    """Of numbers, relative to the largest. Of texts, the share of words at which they part."""
    if isinstance(expected, np.ndarray):
        return float(np.abs(found - expected).max() / np.abs(expected).max())
    pairs = list(zip(found, expected, strict=True))
    agreed = sum(sum(takewhile(bool, map(eq, first.split(), second.split()))) for first, second in pairs)
    parted = sum(first != second for first, second in pairs)
    return parted / (agreed + parted)


def timed(work: Work) -> tuple[Any, float]:
    """The first call's result and the second call's time. Results come to the CPU, which waits for them."""
    result, started = work(), time.perf_counter()
    work()
    return result, time.perf_counter() - started


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="a torch device (default: cuda)")
    parser.add_argument("--size", choices=SIZES, default="base", help="base is BERT base's and GPT-2's")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results here too")
    given, results = parser.parse_args(arguments), []
    try:
        device = pick_device(given.device)
    except UsageError as error:
        parser.error(str(error))
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else str(device)
    print(f"{name}, against a CPU with {torch.get_num_threads()} threads; torch {torch.__version__}")
    print(f"{'check':16}{'precision':10}{'difference':>11}{'allowed':>9}{'device, s':>11}{'CPU, s':>9}")
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Path(folder), *SIZES[given.size])
        for check, limits in CHECKS.items():
            expected, cpu_seconds = timed(check(trial, None, False))
            for precision, allowed in zip(("full", "half"), limits, strict=True):
                found, seconds = timed(check(trial, device, precision == "half"))
                passed = (differs := difference(found, expected)) <= allowed
                results.append(
                    {"check": check.__name__, "precision": precision, "passed": passed, "difference": differs}
                    | {"allowed": allowed, "seconds": seconds, "cpu_seconds": cpu_seconds}
                )
                figures = f"{differs:11.1e}{allowed:9g}{seconds:11.3f}{cpu_seconds:9.3f}"
                print(f"{check.__name__:16}{precision:10}{figures}  {'ok' if passed else 'FAILED'}")
    if given.json:
        facts = {"device": name, "size": given.size, "torch": torch.__version__}
        given.json.write_text(json.dumps(facts | {"checks": results}, indent=2) + "\n")
    return int(not all(result["passed"] for result in results))


if __name__ == "__main__":
    sys.exit(main())
