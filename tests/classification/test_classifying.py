"""The classifier's shortcuts against transformers, and its measures against scikit-learn and SciPy."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from lengthwise.classification.evaluation.metrics import confusion, mean_with_interval, summarise
from lengthwise.compare.jobs.shortening import recommend
from lengthwise.networks.row_encoder import RowEncoder
from lengthwise.networks.sequence_classifier import SequenceClassifier
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.networks.training.examples import length_grouped


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "modernbert"])
@pytest.mark.parametrize("paired", [False, True])
def test_inputs_logits_and_gradients_equal_transformers(tiny_model, reviews, family, paired):
    folder = tiny_model(family, "AutoModelForSequenceClassification")
    texts = [text[: 40 + 90 * at] for at, (text, _) in enumerate(reviews[:6])]
    pairs = [text[:150] for text, _ in reviews[6:12]] if paired else None
    tokenizer = Tokenizer.load(folder)
    network = SequenceClassifier.trained(folder, tokenizer, torch.device("cpu"), half=False)
    ours = network.inputs(RowEncoder(tokenizer, 64).texts(texts, pairs), np.arange(6))
    theirs = AutoTokenizer.from_pretrained(folder)(
        texts, pairs, truncation=True, max_length=64, padding=True, return_tensors="pt"
    )
    assert torch.equal(ours["input_ids"], theirs["input_ids"])

    plain = AutoModelForSequenceClassification.from_pretrained(folder)
    logits = [network.model(**ours).logits, plain(**theirs).logits]
    torch.testing.assert_close(*logits, atol=1e-4, rtol=1e-4)
    for own in logits:
        own.square().sum().backward()
    for trimmed, whole in zip(network.model.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(trimmed.grad, whole.grad, atol=1e-3, rtol=1e-3)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=80))
def test_measures_equal_scikit_learn_and_scipy(answers):
    y_true, predictions = np.array(answers).T
    found = summarise(confusion(y_true, predictions, 4), list("abcd"))
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(y_true, predictions))
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(y_true, predictions, average="macro"))
    interval = stats.binomtest(int((y_true == predictions).sum()), len(y_true)).proportion_ci(method="wilson")
    assert found["accuracy_interval"] == pytest.approx(list(interval), abs=1e-6)


def test_a_paired_interval_is_scipys_and_widens_when_seeds_disagree():
    first, second = np.random.default_rng(0).random((2, 4000)) < [[0.8], [0.75]]
    differences = (first.astype(float) - second)[None]
    expected = stats.ttest_rel(first.astype(float), second.astype(float)).confidence_interval()
    _, (low, high) = mean_with_interval(differences)
    assert (low, high) == pytest.approx(tuple(expected), abs=1e-4)
    _, wider = mean_with_interval(differences + np.array([[-0.05], [0], [0.05]]))
    assert wider[0] < low - 0.02 and wider[1] > high + 0.02


def test_grouped_batches_hold_each_row_once_with_little_padding():
    random = np.random.default_rng(0)
    lengths = random.integers(5, 500, 3001)
    batches = list(length_grouped(lengths, 32, random))
    assert sorted(np.concatenate(batches)) == list(range(3001))
    assert sum(lengths[batch].max() * len(batch) for batch in batches) < 1.1 * lengths.sum()


def test_the_recommendation_is_the_quickest_that_has_learnt_within_tolerance_on_validation_rows():
    names = ["name", "validation_accuracy", "validation_macro_f1", "accuracy", "seconds"]
    entries = [
        dict(zip(names, own, strict=True)) | {"method": own[0].split()[0], "has_learnt": own[2] > 0.5}
        for own in [
            ("whole", 0.90, 0.80, 0.90, 100),
            ("guided 0.1", 0.90, 0.80, 0.90, 30),
            ("head 0.1", 0.89, 0.60, 0.50, 10),
            ("random 0.1", 0.90, 0.47, 0.99, 9),
            ("linear", 0.80, 0.70, 0.95, 1),
        ]
    ]
    assert [recommend(entries, own) for own in (0, 0.01, 0.1)] == ["guided 0.1", "head 0.1", "linear"]
    assert recommend(entries, 0.01, "macro-f1") == "guided 0.1"
    assert recommend([entry | {"has_learnt": False} for entry in entries], 0.01) is None
