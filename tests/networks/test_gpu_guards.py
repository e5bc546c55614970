"""What only a GPU or half precision would show, checked on a CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from support import BERT_TINY, topic_rows
from transformers import AutoTokenizer, T5Config, T5EncoderModel

import lengthwise
from lengthwise.classification.stages.embeddings.encoder import SentenceEncoder
from lengthwise.core.options import EngineOptions
from lengthwise.engines.local import LocalEngine
from lengthwise.networks import devices, inference
from lengthwise.networks.model_files import read_config
from lengthwise.networks.row_encoder import RowEncoder
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.scoring.padded import PaddedFirstLayer
from lengthwise.shortening.scoring.tables import FirstLayer

CPU = torch.device("cpu")


@pytest.mark.parametrize("gpus", [0, 1])
def test_cudnn_attention_is_turned_off_once_a_gpu_is_picked(monkeypatch, gpus):
    monkeypatch.setattr(devices, "usable_gpus", lambda: gpus)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.CUDNN_ATTENTION):
        devices.pick_device(None)
        assert torch.backends.cuda.cudnn_sdp_enabled() == (not gpus)


def test_training_on_a_cpu_touches_no_card_whose_driver_is_too_old(monkeypatch, tiny_model):
    def too_old(*_):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    folder = tiny_model()
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    for name in ("get_rng_state", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, too_old)
    before = torch.get_rng_state()
    result = lengthwise.train(topic_rows(30), "model", model=folder, epochs=1, engine="local")
    assert result["steps"] == 1 and torch.equal(torch.get_rng_state(), before)


def test_only_the_random_state_of_the_card_in_use_is_kept(monkeypatch):
    restored = []
    monkeypatch.setattr(devices, "usable_gpus", lambda: 4)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda device: f"of {device}")
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, device: restored.append(state))
    assert list(LocalEngine(EngineOptions()).run_all(lambda device: abs, [(-1,)])) == [1]
    assert restored == ["of cuda"]


def test_a_t5_encoder_keeps_its_float32_layers_in_half_precision(monkeypatch):
    tokenizer = AutoTokenizer.from_pretrained(BERT_TINY)
    config = T5Config(vocab_size=len(tokenizer), d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2)
    T5EncoderModel(config).save_pretrained("t5")
    tokenizer.save_pretrained("t5")
    parts = [modules.Transformer("t5", max_seq_length=24), modules.Pooling(16), modules.Dense(16, 8)]
    SentenceTransformer(modules=parts, device="cpu").save("sentence", create_model_card=False)
    full = SentenceEncoder("sentence", None, half=False, device="cpu")
    monkeypatch.setattr(inference, "inference_dtype", lambda device, half: torch.float16)
    half = SentenceEncoder("sentence", full.inputs, half=True, device="cpu")
    kept = [name for name, weights in half.model.named_parameters() if weights.dtype == torch.float32]
    assert [name.split(".")[-2] for name in kept] == ["wo"]
    sequences = full.inputs.encode(["The storm brought rain."])
    assert half.embed(sequences) == pytest.approx(full.embed(sequences), abs=0.02)


def test_attention_scores_that_overflow_half_precision_are_computed_in_float32(tiny_model):
    layer = FirstLayer.read(tiny_model(), read_config(tiny_model()))
    layer = replace(layer, query_bias=np.full_like(layer.query_bias, 1e5))  # float16 ends at 65,504
    sequences = RowEncoder(Tokenizer.load(tiny_model()), 32).texts(["The storm brought rain.", "Goal!"], None)
    expected = PaddedFirstLayer(layer, CPU)(sequences)
    assert np.isfinite(expected).all()
    assert PaddedFirstLayer(layer, CPU, torch.float16)(sequences) == pytest.approx(expected)
