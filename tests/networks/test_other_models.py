"""Families and stores that differ from BERT in a folder, each on a stand-in with random weights."""

import io
import os
from pathlib import Path

import fsspec
import numpy as np
import pytest
import sentencepiece
import torch
import transformers
from support import BERT_TINY, DISTILGPT2, topic_rows

from lengthwise import Shortener, UsageError
from lengthwise.networks.model_files import from_pretrained, on_disk, weights_fingerprint
from lengthwise.networks.row_encoder import RowEncoder
from lengthwise.networks.sequence_classifier import SequenceClassifier
from lengthwise.networks.tokenizer import Tokenizer

TEXTS = ["the referee saw a goal again!", "oven!", "we had some rain and some frost all this week"]


def saved(family, tokenizer=BERT_TINY, head="AutoModel", **options):
    """`tokenizer` is a model's name, or None for a SentencePiece model and no tokenizer.json."""
    Path(family).mkdir()
    if tokenizer is None:
        texts, pieces = iter([row["text"] for row in topic_rows(50)] + TEXTS), io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=texts, model_writer=pieces, vocab_size=50, minloglevel=2
        )
        Path(family, "spiece.model" if family == "xlnet" else "spm.model").write_bytes(pieces.getvalue())
    else:
        transformers.AutoTokenizer.from_pretrained(tokenizer).save_pretrained(family)
    sizes = {"d_model": 8, "n_layer": 1, "n_head": 2, "d_inner": 8}
    if family != "xlnet":
        sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.AutoConfig.for_model(family, initializer_range=0.5, **sizes, **options)
    torch.manual_seed(0)
    getattr(transformers, head).from_config(config).save_pretrained(family)
    return family


@pytest.mark.parametrize(
    ("family", "tokenizer"), [("gpt2", DISTILGPT2), ("xlnet", None), ("deberta-v2", None)]
)
def test_a_padded_batch_is_classified_as_each_text_is_alone(family, tokenizer):
    folder = saved(family, tokenizer, "AutoModelForSequenceClassification")
    ours = Tokenizer.load(folder)
    network = SequenceClassifier.trained(folder, ours, torch.device("cpu"), half=False)
    logits = network.model(
        **network.inputs(RowEncoder(ours, ours.limit).texts(TEXTS, None), np.arange(3))
    ).logits

    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    plain = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    expected = torch.cat([plain(**theirs(text, return_tensors="pt")).logits for text in TEXTS])
    torch.testing.assert_close(logits, expected, atol=1e-4, rtol=1e-4)


def test_longformer_is_refused_as_a_scorer():
    folder = saved("longformer", attention_window=4, vocab_size=30522)
    with pytest.raises(UsageError, match="attention from every token to every other"):
        Shortener(model=folder).shorten(TEXTS)


def test_bigbird_scores_by_its_full_attention_at_any_length():
    folder, text = saved("big_bird", block_size=2, num_random_blocks=1), " ".join(TEXTS * 3)
    full = transformers.AutoModel.from_pretrained(folder, attention_type="original_full")
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    expected = full(**inputs, output_attentions=True).attentions[0].sum((0, 1, 2))[1:-1]
    assert Shortener(model=folder).score([text])[0].scores == pytest.approx(expected.tolist(), rel=1e-4)


def test_a_model_takes_no_kernels_from_the_hub_and_the_callers_own_still_may():
    before = dict(os.environ)
    assert not from_pretrained("AutoModel", BERT_TINY).use_kernels
    assert dict(os.environ) == before


def test_a_bin_checkpoint_asks_the_hub_for_no_conversion(monkeypatch):
    torch.save(transformers.AutoModel.from_pretrained(BERT_TINY).state_dict(), "pytorch_model.bin")
    threads, loading = [], transformers.modeling_utils
    monkeypatch.setattr(loading, "cached_file", lambda _, name, **__: name if Path(name).exists() else None)
    monkeypatch.setattr(loading, "has_file", lambda *_, **__: False)
    monkeypatch.setattr(loading, "auto_conversion", lambda *_, **__: None)
    monkeypatch.setattr(
        loading, "Thread", lambda name, own=loading.Thread, **_: threads.append(name) or own()
    )
    from_pretrained("AutoModel", BERT_TINY)
    assert not threads
    transformers.AutoModel.from_pretrained(BERT_TINY)
    assert threads == ["Thread-auto_conversion"]


def test_a_model_at_a_uri_keeps_its_subfolders_and_its_fingerprint(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "cache"))
    store, uri = fsspec.filesystem("memory"), f"memory://{tmp_path.name}/model"
    store.pipe({f"{uri}/modules.json": b"[]", f"{uri}/model.safetensors": b"weights"})
    flat = weights_fingerprint(uri)
    store.pipe(f"{uri}/1_Pooling/config.json", b"{}")
    assert Path(on_disk(uri), "1_Pooling/config.json").read_text() == "{}"
    assert weights_fingerprint(uri) == flat
