"""Calibration, honest measures and the cascade's choices, on made-up models whose quality is known."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from transformers import AutoTokenizer

from lengthwise.classification.calibration import fit_calibrator
from lengthwise.classification.evaluation.metrics import score_warnings, scores_of, summarise, tally_answers
from lengthwise.classification.labels import Labels
from lengthwise.classification.objective import TrainingObjective
from lengthwise.classification.routing import Router, affordable_threshold
from lengthwise.classification.sample import Sample
from lengthwise.classification.stages.base import Candidate, StageOutput
from lengthwise.classification.stages.linear import LinearStage
from lengthwise.classification.stages.transformer.views import (
    best_view_length,
    training_threshold,
    view_lengths,
)
from lengthwise.classification.task import MultiLabel, SingleLabel
from lengthwise.networks.row_encoder import RowEncoder
from lengthwise.networks.sequence_classifier import SequenceClassifier
from lengthwise.networks.settings import TrainSettings
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.networks.training.examples import Examples
from lengthwise.networks.training.learner import half_is_faster
from lengthwise.networks.training.loop import TrainingLoop

CPU, EVEN = torch.device("cpu"), TrainingObjective((100, 100), (100, 100))
TWO = SingleLabel(Labels.named(["a", "b"]))
margins = TWO.margins


def true_logits(y_true, strength, random, classes=2):
    """Of a model that sees each row's class through noise, for classes of equal size."""
    return strength * (strength * np.eye(classes)[y_true] + random.normal(size=(len(y_true), classes)))


def test_measures_add_up_over_batches_to_scikit_learns():
    random = np.random.default_rng(0)
    y_true = random.choice(3, 900, p=[0.6, 0.3, 0.1])
    probabilities = softmax(2 * true_logits(y_true, 1, random, 3), axis=1)
    parts = np.array_split(np.arange(900), [0, 1, 500])
    found = scores_of(
        sum(tally_answers(probabilities[at], y_true[at], probabilities[at].argmax(1)) for at in parts),
        list("abc"),
    )
    assert found["auc"] == pytest.approx(
        metrics.roc_auc_score(y_true, probabilities, multi_class="ovr"), abs=1e-3
    )
    assert found["loss"] == pytest.approx(metrics.log_loss(y_true, probabilities))
    assert found["majority_accuracy"] == np.mean(y_true == 0)
    sure, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == y_true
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
    found = score_warnings(summarise(np.array(counts), ["common", "rare"]))
    assert len(found) == len(expected) and all(map(str.__contains__, found, expected))


def router_for(y_true, objective=EVEN):
    every = np.ones(len(y_true), bool)
    places = np.arange(len(y_true))
    sample = Sample(
        None, 1, places, places * 0, places % 5, places, every * 1.0, places, y_true, every, every, every
    )
    return Router(TWO, objective, sample)


def candidate(logits, name=None, tokens=0):
    every = np.ones(len(logits), bool)
    output = StageOutput(logits, np.full(len(logits), tokens), ~every)
    return Candidate(LinearStage(model=name), np.arange(len(logits)), output, every)


def test_the_mix_is_scikit_learns_logistic_regression_on_the_logits():
    random = np.random.default_rng(0)
    y_true = (random.random(20_000) < 0.2).astype(int)
    both = [4 * true_logits(y_true, 1, random), true_logits(y_true, 0.7, random)]
    calibrator, loss = fit_calibrator(
        both, y_true, np.ones(20_000), TWO, TrainingObjective((8000, 2000), (8000, 2000))
    )
    leads = np.hstack([np.diff(logits) for logits in both])
    expected = LogisticRegression(C=1e6).fit(leads, y_true).predict_proba(leads)
    assert softmax(calibrator(*both), axis=1) == pytest.approx(expected, abs=0.005)
    assert loss == pytest.approx(metrics.log_loss(y_true, expected, normalize=False), abs=3)


@pytest.mark.parametrize(
    ("rows", "classes", "width", "epochs", "rate"),
    [
        (22_500, 2, 768, 2, 4e-5),
        (9000, 77, 384, 7, 1.6e-4),
        (200, 2, 768, 20, 4e-5),
        (10**6, 2000, 768, 2, 8e-5),
    ],
)
def test_default_epochs_and_rate_follow_the_rows_and_stay_safe_for_a_base_model(
    rows, classes, width, epochs, rate
):
    fitted = TrainSettings().fitted_to(rows, classes, width)
    assert (fitted.epochs, fitted.learning_rate) == (epochs, pytest.approx(rate))
    preset = TrainSettings.from_preset("imdb")
    assert preset.fitted_to(rows, classes, width) == preset


def test_a_mixs_loss_is_that_of_all_rows_though_it_is_fitted_to_fewer():
    draw, classes = np.random.default_rng(0), 200
    logits, y_true = draw.normal(size=(6000, classes)), draw.integers(classes, size=6000)
    logits[np.arange(6000), y_true] += 3
    task = SingleLabel(Labels.named([str(number) for number in range(classes)]))
    objective = TrainingObjective((30,) * classes, (30,) * classes)
    calibrator, loss = fit_calibrator([logits], y_true, np.ones(6000), task, objective)
    expected = metrics.log_loss(y_true, softmax(calibrator(logits), axis=1), normalize=False)
    assert loss == pytest.approx(expected, rel=0.01)


def test_several_labels_are_calibrated_and_scored_as_scikit_learn_scores_them():
    random, task = np.random.default_rng(0), MultiLabel(Labels.named(list("abc")))
    chances = random.beta(0.5, [1, 2, 4], (6000, 3))
    y_true, rows = random.random((6000, 3)) < chances, (2000, 1200, 700)
    logits = 3 * np.log(chances / (1 - chances)) + 2
    calibrator, _ = fit_calibrator([logits], y_true, np.ones(6000), task, TrainingObjective(rows, rows))
    probabilities = task.probabilities(calibrator(logits))
    assert np.abs(probabilities - chances).mean() < 0.01
    predicted = probabilities > 0.4
    halves = (slice(0, 100), slice(100, None))
    found = task.scores(sum(task.tally(probabilities[at], y_true[at], predicted[at]) for at in halves))
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(y_true, predicted))
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y_true, probabilities), abs=1e-3)
    for average in ("micro", "macro"):
        assert found[f"{average}_f1"] == pytest.approx(metrics.f1_score(y_true, predicted, average=average))


def test_thresholds_for_macro_f1_leave_a_rare_classs_probabilities_true():
    random = np.random.default_rng(0)
    y_true = (random.random(20_000) < 0.05).astype(int)
    logits, f1 = true_logits(y_true, 1, random), {}
    for metric in ("accuracy", "macro-f1"):
        objective = TrainingObjective((950, 50), (950, 50), True, metric)
        _, held_out = router_for(y_true, objective).first(candidate(logits))
        probabilities = softmax(held_out.logits, axis=1)
        f1[metric] = metrics.f1_score(y_true, held_out.decision.predictions(probabilities), average="macro")
        doubtful = np.abs(probabilities[:, 1] - 0.3) < 0.1
        assert y_true[doubtful].mean() == pytest.approx(probabilities[doubtful, 1].mean(), abs=0.04)
    assert f1["macro-f1"] > 0.02 + max(
        f1["accuracy"], metrics.f1_score(y_true, logits.argmax(1), average="macro")
    )


@pytest.mark.parametrize("budget", [0.02, 0.1, 0.5, 1])
def test_new_rows_stay_within_the_budget_and_use_most_of_it(budget):
    random, shares = np.random.default_rng(0), []
    for _ in range(40):
        linear, lengths = random.normal(size=(22_000, 2)), random.integers(10, 200, 22_000)
        threshold = affordable_threshold(
            margins(linear[:2000]), lengths[:2000], 200 if budget == 1 else 96, budget
        )
        read = np.minimum(lengths, 200 if budget == 1 else 96) * (margins(linear) < threshold)
        shares.append(read[2000:].sum() / lengths[2000:].sum())
    assert (
        np.mean(np.array(shares) <= budget) >= 0.85
        and np.mean(shares) > (0.75 if budget < 1 else 0.9999) * budget
    )


def made_up_rows(rows=20_000):
    random = np.random.default_rng(0)
    y_true = random.integers(2, size=rows)
    logits = true_logits(y_true, 2, random)
    return margins(logits), random.integers(100, 500, rows), logits.argmax(axis=1) != y_true


@pytest.mark.parametrize("budget", [0.02, 0.05, 0.1, 0.3])
def test_the_planned_view_reaches_nearly_the_most_real_errors_that_any_length_could(budget):
    sureness, lengths, is_wrong = made_up_rows()
    kept = {length: np.sqrt(np.minimum(1, length / lengths)).mean() for length in view_lengths(512)}
    order = np.argsort(sureness)

    def reached(length):
        is_paid_for = np.minimum(lengths, length)[order].cumsum() <= budget * lengths.sum()
        return kept[length] * is_wrong[order][is_paid_for].sum()

    assert reached(best_view_length(kept, sureness, lengths, budget)) > 0.95 * max(map(reached, kept))


def test_a_view_grows_with_the_budget_and_shrinks_where_the_evidence_is_dense():
    sureness, lengths, _ = made_up_rows()
    spread, dense = ({length: min(1, length / by) ** 0.5 for length in view_lengths(512)} for by in (500, 64))
    planned = [best_view_length(spread, sureness, lengths, budget) for budget in (0.01, 0.03, 1)]
    assert planned == sorted(set(planned)) and planned[-1] == 512
    assert [best_view_length(dense, sureness, lengths, budget) for budget in (0.05, None)] == [64, 64]


def test_the_transformer_trains_on_the_rows_with_most_errors_whatever_the_budget_and_on_all_of_a_few():
    sureness, lengths, _ = made_up_rows()
    error_chances = 1 / (1 + np.exp(sureness))
    for budget in (None, 0.001, 0.01, 0.03, 0.1):
        is_hard = sureness < training_threshold(96, sureness, lengths, budget, 10**6)
        assert error_chances[is_hard].sum() / error_chances.sum() == pytest.approx(0.9, abs=0.005)
    is_hard = sureness < training_threshold(512, sureness, lengths, 0.9, 10**6)
    assert np.minimum(lengths, 512)[is_hard].sum() / lengths.sum() == pytest.approx(0.9, abs=0.02)
    assert (sureness[:300] < training_threshold(96, sureness[:300], lengths[:300], 0.1, 300)).all()


def test_held_out_rows_pick_the_candidate_that_helps_and_else_none():
    for seed in range(10):
        random = np.random.default_rng(seed)
        router = router_for(y_true := random.integers(2, size=1500))
        _, before = router.first(candidate(true_logits(y_true, 1.5, random)))
        useless = candidate(random.normal(size=(1500, 2)), "useless")
        assert router.later(before, 1, [useless], None) is None
        stage, _ = router.later(
            before, 1, [useless, candidate(3 * true_logits(y_true, 1.5, random), "useful")], None
        )
        assert stage.model == "useful" and stage.calibrator.scales[1] == pytest.approx(1 / 3, abs=0.12)


def test_without_a_budget_a_stage_reads_few_rows_and_new_rows_lose_under_half_a_point():
    random = np.random.default_rng(0)
    y_true = random.integers(2, size=220_000)
    first, second = true_logits(y_true, 2, random), true_logits(y_true, 2, random)
    router = router_for(y_true[:20_000])
    linear, before = router.first(candidate(first[:20_000]))
    stage, _ = router.later(before, 1, [candidate(second[:20_000], tokens=10)], 0.005)
    logits = linear.calibrator(first)
    routed = margins(logits) < stage.threshold
    logits[routed] = stage.calibrator(logits[routed], second[routed])
    best = np.mean((first + second).argmax(axis=1) == y_true)
    assert routed.mean() < 0.5 and best - 0.005 < np.mean(logits.argmax(axis=1)[20_000:] == y_true[20_000:])


@pytest.mark.parametrize("texts_per_row", [1, 2])
def test_windows_hold_every_token_up_to_their_number_and_are_then_spread(tiny_model, texts_per_row):
    encoder, random = RowEncoder(Tokenizer.load(tiny_model()), 20, "all"), np.random.default_rng(0)
    for _ in range(100):
        lengths = random.integers(0, random.choice([10, 100, 600]), 3 * texts_per_row)
        bounds = np.r_[0, lengths.cumsum()]
        encoded = encoder.tokens(bounds, 1000 + np.arange(bounds[-1]), texts_per_row)
        assert encoded.lengths.max() <= 20 and encoded.windows.max() <= 16
        for row, ids in enumerate(np.split(encoded.ids, encoded.row_tokens.cumsum()[:-1])):
            whole = 1000 + np.arange(bounds[row * texts_per_row], bounds[(row + 1) * texts_per_row])
            read = np.unique(ids[ids >= 1000])
            assert set(read) <= set(whole) and encoded.cut[row] == (len(read) < len(whole))
            assert not encoded.cut[row] or (encoded.windows[row] == 16 and {whole[0], whole[-1]} <= set(read))


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_long_text_keeps_its_head_or_both_ends_and_is_counted(tiny_model, family):
    texts = ["one two three", " ".join(map(str, range(40)))]
    tokenizer, whole = (
        Tokenizer.load(tiny_model(family)),
        AutoTokenizer.from_pretrained(tiny_model(family))(texts),
    )
    short, long = whole["input_ids"]
    for long_text, expected in [("head", long[:9] + long[-1:]), ("head-tail", long[:3] + long[-7:])]:
        encoded = RowEncoder(tokenizer, 10, long_text).texts(texts, None)
        assert encoded.ids.tolist() == short + expected and encoded.cut.tolist() == [False, True]


@pytest.fixture
def network_and_examples(tiny_model):
    tokenizer = Tokenizer.load(tiny_model())
    network = SequenceClassifier.untrained(
        tiny_model(),
        ["a", "b"],
        0,
        tokenizer,
        CPU,
        False,
        TrainingObjective((30, 10), (30, 10), True).class_weights,
    )
    sequences = RowEncoder(tokenizer, 16).texts(["one", "two words", "three more words", "four"], None)
    return network, Examples(sequences, np.array([0, 0, 0, 1]), np.float32([1, 2, 0, 1]))


def test_the_loss_is_weighted_by_class_and_row_and_a_calibration_enters_the_weights(network_and_examples):
    network, examples = network_and_examples
    logits = network.logits(examples.sequences)
    weights = examples.weights * [2 / 3, 2 / 3, 2 / 3, 2]
    expected = metrics.log_loss(
        examples.classes, softmax(logits, axis=1), sample_weight=weights, normalize=False
    )
    assert network.summed_loss(network.model, examples, np.arange(4)).item() == pytest.approx(expected, 1e-4)
    network.absorb_calibration(0.5, np.array([1, -1]))
    assert network.logits(examples.sequences) == pytest.approx(logits / 2 + [1, -1], abs=1e-5)


@pytest.mark.parametrize(("dropout", "steady"), [(0, True), (None, False)])
def test_a_model_that_trains_without_dropout_gives_the_same_loss_twice(network_and_examples, dropout, steady):
    network, examples = network_and_examples
    next(TrainingLoop(network, TrainSettings(batch_size=4, dropout=dropout), 4).run(lambda: [examples]))
    first, second = (network.summed_loss(network.model, examples, np.arange(4)).item() for _ in range(2))
    assert (first == second) == steady


def test_the_best_epoch_is_kept_across_a_checkpoint(network_and_examples, tmp_path):
    network, examples = network_and_examples
    settings, seen = TrainSettings(epochs=3, batch_size=4, learning_rate=0.01), []
    for score_fn in (0.5, 0.9, 0.7):
        training = TrainingLoop(network, settings, 4)
        if seen:
            training.restore(tmp_path / "state.pt")
        next(training.run(lambda: [examples]))
        seen.append(network.logits(examples.sequences))
        training.keep_if_best(score_fn)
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
