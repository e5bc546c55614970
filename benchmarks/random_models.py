"""Models with random weights and rows of made-up words, for measuring without a download or any data."""

import math
import string
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import transformers

import lengthwise
from lengthwise.classification.calibration import LogitCalibrator
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.core.stored import write_record
from lengthwise.networks.model_files import quietly
from lengthwise.networks.model_folder import finalise_folder

LABELS = ["no", "yes"]
HARD_SHARE = 0.2  # of rows that the cascade hands to its transformer

_SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_END_ID = _SPECIAL_TOKENS.index("[SEP]")


@dataclass(frozen=True)
class Shape:
    width: int
    layers: int
    words: int  # in the vocabulary
    longest: int  # words of a text


class RandomModels:
    """The folders of a masked language model, a classifier, a cascade and a generator."""

    def __init__(self, folder: Path, shape: Shape) -> None:
        self.folder, self.shape = folder, shape
        self.words = np.array([*map("".join, islice(product(string.ascii_lowercase, repeat=4), shape.words))])
        self.encoder, self.classifier, self.cascade, self.generator = (
            str(folder / name) for name in ("encoder", "classifier", "cascade", "generator")
        )
        self._save_networks()
        lengthwise.Shortener("head", keep=0.1, model=self.encoder).save(self.generator)
        record = {"labels": LABELS, "integer_labels": False, "prompt": {"end_id": _END_ID}}
        write_record(
            Path(self.generator, "lengthwise.json"), "generator", record | {"settings": {"blank_labels": 0}}
        )
        self._save_cascade()

    def rows(self, count: int, seed: int = 0) -> Path:
        """Write a file whose first rows are the same for any count. A word is a token; "no" is shorter."""
        path = self.folder / f"rows-{count}-{seed}.parquet"
        if not path.exists():
            longest = self.shape.longest
            lengths = [(longest // 8, longest // 2), (longest // 2, longest)]
            random, words = np.random.default_rng(seed), self.words.astype(object)
            sizes = (random.integers(*lengths[row % 2]) for row in range(count))
            texts = [" ".join(words[random.integers(len(words), size=size)]) for size in sizes]
            labels = [LABELS[row % 2] for row in range(count)]
            pq.write_table(pa.table({"text": texts, "label": labels}), path, row_group_size=1024)
        return path

    def _save_networks(self) -> None:
        vocabulary = [*_SPECIAL_TOKENS, "##s", ":", *LABELS, *self.words.tolist()]
        tokenizer = transformers.BertTokenizer(vocab={word: number for number, word in enumerate(vocabulary)})
        width = self.shape.width
        sizes = {
            "vocab_size": len(vocabulary),
            "hidden_size": width,
            "num_hidden_layers": self.shape.layers,
            "num_attention_heads": max(2, width // 64),
        }
        encoder = transformers.BertConfig(
            intermediate_size=4 * width, id2label=dict(enumerate(LABELS)), **sizes
        )
        decoder = transformers.GPT2Config(
            bos_token_id=_END_ID, eos_token_id=_END_ID, tie_word_embeddings=False, **sizes
        )
        torch.manual_seed(0)
        for kind, config, folder in (
            (transformers.BertForMaskedLM, encoder, self.encoder),
            (transformers.BertForSequenceClassification, encoder, self.classifier),
            (transformers.GPT2LMHeadModel, decoder, self.generator),
        ):
            with quietly():
                model = kind(config)
                for weight in model.parameters():  # fresh biases are zero and gains one, which hides mistakes
                    weight.data += 0.5 / width**0.5 * torch.randn_like(weight)
                model.save_pretrained(folder)
                tokenizer.save_pretrained(folder)

    def _save_cascade(self) -> None:
        """`train` would drop a transformer that knows nothing, so it is put behind a linear model here."""
        linear = str(self.folder / "linear")
        resources = {"engine": "local", "quiet": True}
        lengthwise.train(self.rows(256, seed=1), linear, linear=True, model=self.encoder, **resources)
        scores = lengthwise.predict(self.rows(1024), linear, **resources)["score"]
        least_sure = float(np.quantile(scores, HARD_SHARE))
        spec = ClassifierSpec.load(linear)
        (transformer,) = ClassifierSpec.load(self.classifier).stages
        routed = replace(
            transformer,
            is_first=False,
            threshold=math.log(least_sure / (1 - least_sure)),
            calibrator=LogitCalibrator((1.0, 1.0)),
        )
        folder = Path(self.cascade)
        folder.mkdir()
        finalise_folder(folder, "classifier", replace(spec, stages=(*spec.stages, routed)).save(folder))
