"""Networks in ONNX Runtime: int8 that is right on every processor, and switching once tracing pays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import topic_rows

from lengthwise import Classifier
from lengthwise.networks import onnx_inference, onnx_switching, onnx_tracing
from lengthwise.networks.onnx_int8 import column_steps

HEAD = "AutoModelForSequenceClassification"
TEXTS = [row["text"] for row in topic_rows(20)]


@given(st.integers(1, 33), st.integers(0, 2**32 - 1), st.sampled_from([0, 1, 5]))
def test_no_pair_of_int8_products_overflows_16_bits(rows, seed, offset):
    """A processor without VNNI saturates there, and would give other answers."""
    weights = (np.random.default_rng(seed).standard_t(3, (rows, 8)) + offset).astype(np.float32)
    rounded = np.rint(weights / column_steps(weights)).astype(int)
    pairs = np.pad(rounded, [(0, rows % 2), (0, 0)]).reshape(-1, 2, 8)
    assert np.abs(rounded).max() <= 127 and np.abs(rounded).max(axis=0).min() >= 63
    assert 255 * pairs.clip(0).sum(axis=1).max() < 2**15 and 255 * pairs.clip(None, 0).sum(axis=1).min() >= -(
        2**15
    )


@pytest.fixture
def graph_calls(monkeypatch):
    calls, logits = [], onnx_inference.ExportedNetwork.logits
    monkeypatch.setattr(
        onnx_inference.ExportedNetwork, "logits", lambda *given: calls.append(1) or logits(*given)
    )
    return calls


def test_a_busy_network_moves_to_onnx_runtime_and_keeps_its_answers(tiny_model, monkeypatch, graph_calls):
    model = Classifier.load(tiny_model("bert", HEAD))
    expected = model.predict_proba(TEXTS)
    assert not graph_calls
    monkeypatch.setattr(onnx_switching, "WORK_TO_REPAY", 1)
    model.predict_proba(TEXTS)
    graph_calls.clear()
    assert model.predict_proba(TEXTS) == pytest.approx(expected, abs=1e-5) and graph_calls


def test_a_network_whose_trace_is_wrong_stays_in_torch(tiny_model, monkeypatch, graph_calls):
    expected = Classifier.load(tiny_model("bert", HEAD)).predict_proba(TEXTS)
    monkeypatch.setattr(onnx_switching, "WORK_TO_REPAY", 1)
    monkeypatch.setattr(onnx_tracing._Graph, "forward", lambda self, *inputs: sum(inputs)[:, :2].float())
    model = Classifier.load(tiny_model("bert", HEAD))
    model.predict_proba(TEXTS)
    graph_calls.clear()
    assert (model.predict_proba(TEXTS) == expected).all() and not graph_calls
