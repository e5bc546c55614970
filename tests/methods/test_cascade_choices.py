"""Calibration, honest measures and the cascade's choices, on made-up models whose quality is known."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn import metrics
from transformers import AutoTokenizer

from lengthwise.core.training_settings import TrainSettings
from lengthwise.methods.classifying.calibration import Calibration, TrainingObjective, calibrate
from lengthwise.methods.classifying.cascade import (
    Curriculum,
    Reading,
    affordable_threshold,
    choose_cascade,
    margins,
)
from lengthwise.methods.classifying.encoder import Encoder
from lengthwise.methods.classifying.metrics import doubts, scores_of, summarise, tally_answers
from lengthwise.methods.classifying.network import Network
from lengthwise.methods.learning.examples import Examples
from lengthwise.methods.learning.learner import half_is_faster
from lengthwise.methods.learning.loop import Training
from lengthwise.methods.tokenizer import Tokenizer

CPU, EVEN = torch.device("cpu"), TrainingObjective((1, 1))


def true_logits(truths, strength, random, classes=2):
    """Of a model that sees each row's class through noise, for classes of equal size."""
    return strength * (strength * np.eye(classes)[truths] + random.normal(size=(len(truths), classes)))


def test_measures_add_up_over_batches_to_scikit_learns():
    random = np.random.default_rng(0)
    truths = random.choice(3, 900, p=[0.6, 0.3, 0.1])
    probabilities = softmax(2 * true_logits(truths, 1, random, 3), axis=1)
    parts = np.array_split(np.arange(900), [0, 1, 500])
    found = scores_of(sum(tally_answers(probabilities[own], truths[own]) for own in parts), list("abc"))
    assert found["auc"] == pytest.approx(
        metrics.roc_auc_score(truths, probabilities, multi_class="ovr"), abs=1e-3
    )
    assert found["loss"] == pytest.approx(metrics.log_loss(truths, probabilities))
    assert found["majority_accuracy"] == np.mean(truths == 0)
    sure, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truths
    gaps = [abs((sure - right)[(sure * 10).astype(int) == tenth].sum()) for tenth in range(10)]
    assert found["calibration_error"] == pytest.approx(sum(gaps) / 900)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([[1140, 0], [60, 0]], ["never predicts 'rare'", "right for 95.0%"]),
        ([[1139, 1], [58, 2]], ["right for 95.0%"]),
        ([[310, 290], [290, 310]], ["right for 50.0%"]),
        ([[1090, 50], [15, 45]], []),  # below the majority's accuracy, but it finds the rare class
        ([[20, 1], [0, 0]], []),
    ],
)
def test_a_model_that_learnt_nothing_is_doubted(counts, expected):
    found = doubts(summarise(np.array(counts), ["common", "rare"]))
    assert len(found) == len(expected) and all(map(str.__contains__, found, expected))


def test_calibration_finds_the_temperature_and_leans_to_a_rare_class_for_macro_f1():
    random = np.random.default_rng(0)
    truths = random.integers(2, size=5000)
    found = calibrate([4 * true_logits(truths, 1, random)], truths, EVEN)
    assert found.scales == pytest.approx([0.25], abs=0.02) and found.offsets == [0, 0]

    truths = (random.random(5000) < 0.05).astype(int)
    logits, f1 = true_logits(truths, 1, random), {}
    for metric in ("accuracy", "macro-f1"):
        found = calibrate([logits], truths, TrainingObjective.of([95, 5], "auto", metric))
        f1[metric] = metrics.f1_score(truths, found([logits]).argmax(axis=1), average="macro")
    assert f1["macro-f1"] > 0.02 + max(
        f1["accuracy"], metrics.f1_score(truths, logits.argmax(1), average="macro")
    )
    assert TrainingObjective.of([60, 40], "auto", None) == TrainingObjective((60, 40), False, "accuracy")


@pytest.mark.parametrize("budget", [0.02, 0.1, 0.5, 1])
def test_new_rows_stay_within_the_budget_and_use_most_of_it(budget):
    random, shares = np.random.default_rng(0), []
    for _ in range(40):
        linear, lengths = random.normal(size=(22_000, 2)), random.integers(10, 200, 22_000)
        threshold = affordable_threshold(linear[:2000], lengths[:2000], 200 if budget == 1 else 96, budget)
        read = np.minimum(lengths, 200 if budget == 1 else 96) * (margins(linear) < threshold)
        shares.append(read[2000:].sum() / lengths[2000:].sum())
    assert (
        np.mean(np.array(shares) <= budget) >= 0.85
        and np.mean(shares) > (0.75 if budget < 1 else 0.9999) * budget
    )


def test_the_transformer_trains_on_hard_rows_in_readings_that_could_afford_them():
    random = np.random.default_rng(0)
    linear, lengths = (
        true_logits(random.integers(2, size=20_000), 2, random),
        random.integers(100, 500, 20_000),
    )
    plan = Curriculum.plan(linear, lengths, 20_000, 0.1, 512)
    chosen, sureness = plan.assign(linear, np.arange(20_000)), margins(linear)
    assert set(chosen) == {-1, *range(9)} and 0.2 < np.mean(chosen >= 0) < 0.4
    assert sureness[chosen >= 0].max() < sureness[chosen < 0].min()
    assert sureness[chosen == 8].max() < sureness[chosen == 0].max() / 1.5
    few = Curriculum.plan(linear[:300], lengths[:300], 300, 0.1, 512)
    assert (few.assign(linear[:300], np.arange(300)) >= 0).all()


def test_validation_picks_the_reading_that_helps_and_else_the_linear_model():
    useless, useful, kept = Reading("head", 64), Reading("evidence", 64), 0
    for seed in range(10):
        random = np.random.default_rng(seed)
        truths = random.integers(2, size=1500)
        linear = true_logits(truths, 1.5, random)
        hard = margins(linear) < 1.5
        trials = {useless: (1.5, random.normal(size=(hard.sum(), 2)))}
        kept += choose_cascade(linear, truths, trials, EVEN) is not None
        trials[useful] = (1.5, 3 * true_logits(truths[hard], 1.5, random))
        cascade = choose_cascade(linear, truths, trials, EVEN)
        assert cascade.reading == useful and cascade.mix.scales[1] == pytest.approx(1 / 3, abs=0.12)
    assert kept == 0


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_long_text_keeps_its_head_or_both_ends_and_is_counted(tiny_model, family):
    texts = ["one two three", " ".join(map(str, range(40)))]
    tokenizer, whole = (
        Tokenizer.load(tiny_model(family)),
        AutoTokenizer.from_pretrained(tiny_model(family))(texts),
    )
    short, long = whole["input_ids"]
    for keeps_tail, expected in [(False, long[:9] + long[-1:]), (True, long[:3] + long[-7:])]:
        encoded = Encoder(tokenizer, 10, keeps_tail).texts(texts, None)
        assert encoded.ids.tolist() == short + expected and encoded.cut.tolist() == [False, True]


@pytest.fixture
def network_and_examples(tiny_model):
    tokenizer = Tokenizer.load(tiny_model())
    network = Network.untrained(
        tiny_model(), ["a", "b"], 0, tokenizer, CPU, False, TrainingObjective((3, 1), True)
    )
    sequences = Encoder(tokenizer, 16).texts(["one", "two words", "three more words", "four"], None)
    return network, Examples(sequences, np.array([0, 0, 0, 1]), np.float32([1, 2, 0, 1]))


def test_the_loss_is_weighted_by_class_and_row_and_a_calibration_enters_the_weights(network_and_examples):
    network, examples = network_and_examples
    logits = network.logits(examples.sequences)
    weights = examples.weights * [2 / 3, 2 / 3, 2 / 3, 2]
    expected = metrics.log_loss(
        examples.classes, softmax(logits, axis=1), sample_weight=weights, normalize=False
    )
    assert network.summed_loss(network.model, examples, np.arange(4)).item() == pytest.approx(expected, 1e-4)
    calibration = Calibration([0.5], [1, -1])
    network.absorb(calibration)
    assert network.logits(examples.sequences) == pytest.approx(calibration([logits]), abs=1e-5)


@pytest.mark.parametrize(("dropout", "steady"), [(0, True), (None, False)])
def test_a_model_that_trains_without_dropout_gives_the_same_loss_twice(network_and_examples, dropout, steady):
    network, examples = network_and_examples
    next(Training(network, TrainSettings(batch_size=4, dropout=dropout), 4).run(lambda: [examples]))
    first, second = (network.summed_loss(network.model, examples, np.arange(4)).item() for _ in range(2))
    assert (first == second) == steady


def test_the_best_epoch_is_kept_across_a_checkpoint(network_and_examples, tmp_path):
    network, examples = network_and_examples
    settings, seen = TrainSettings(epochs=3, batch_size=4, learning_rate=0.01), []
    for merit in (0.5, 0.9, 0.7):
        training = Training(network, settings, 4)
        if seen:
            training.restore(tmp_path / "state.pt")
        next(training.run(lambda: [examples]))
        seen.append(network.logits(examples.sequences))
        training.keep_if_best(merit)
        training.save(tmp_path / "state.pt")
    assert (network.logits(examples.sequences) == seen[1]).all() and (seen[1] != seen[2]).any()


@pytest.mark.parametrize(
    ("flags", "half"),
    [
        ({"avx2": True, "avx512_bf16": False}, False),
        ({"avx512_bf16": True}, True),
        ({"amx_bf16": True}, True),
    ],
)
def test_mixed_precision_is_the_default_on_cpus_with_native_bfloat16(monkeypatch, flags, half):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: flags)
    assert half_is_faster(CPU) == half
