"""The audit, the length classifier and skewing, on lengths alone."""

from collections import Counter
from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, chi2_contingency
from sklearn.metrics import balanced_accuracy_score, f1_score
from support import BERT_TINY, real_reviews
from transformers import AutoTokenizer

from lengthwise.core.errors import UsageError
from lengthwise.length_bias.lengths.audit import FLAGGED, audit, bias_of
from lengthwise.length_bias.lengths.classifier import LengthClassifier
from lengthwise.length_bias.lengths.histogram import Histogram
from lengthwise.length_bias.lengths.partitions import accuracy_by_length
from lengthwise.length_bias.lengths.skew import SkewThresholds
from lengthwise.networks.tokenizer import Tokenizer, row_lengths

LENGTHS = st.lists(st.integers(0, 12), min_size=1, max_size=25)


def histogram_of(**classes):
    return Histogram.of(
        Counter((label, int(length)) for label, lengths in classes.items() for length in lengths)
    )


def flat(classes):
    labels = np.array([label for label, lengths in classes.items() for _ in lengths])
    return labels, np.concatenate(list(classes.values()))


def audit_rows(labels, lengths, seed=0):
    return audit(Histogram.of(Counter(zip(labels.tolist(), lengths.tolist(), strict=True))), 510, seed)


@pytest.fixture(scope="module")
def imdb():
    texts, labels = zip(*real_reviews(4000), strict=True)
    return np.array(labels).astype(str), row_lengths(Tokenizer.load(BERT_TINY), texts, None)


def test_lengths_are_the_tokenizers_and_a_tokenizer_alone_will_do(reviews):
    theirs = AutoTokenizer.from_pretrained(BERT_TINY)
    theirs.save_pretrained("tokenizer")
    texts, pairs = [text for text, _ in reviews[:20]], [text for text, _ in reviews[20:40]]
    expected = [len(ids) for ids in theirs(texts, pairs, add_special_tokens=False)["input_ids"]]
    tokenizer = Tokenizer.load("tokenizer")
    assert row_lengths(tokenizer, texts, pairs).tolist() == expected
    assert tokenizer.limit == 512 < max(expected)


@pytest.mark.parametrize(
    ("shift", "overlap", "verdict"),
    [
        (0, 1, "ok"),
        (10, 0.9, "ok"),
        (15, 0.85, "warn"),
        (19, 0.81, "warn"),
        (20, 0.8, "biased"),
        (50, 0.5, "biased"),
        (100, 0, "biased"),
    ],
)
@pytest.mark.parametrize("larger", [1, 9])
def test_shifted_even_lengths_overlap_by_what_they_share(shift, overlap, verdict, larger):
    lengths = np.repeat(np.arange(1, 101), 20)
    found = audit(histogram_of(a=lengths, b=np.tile(lengths + shift, larger)), 510)
    assert found["overlap"] == pytest.approx(overlap, abs=1e-9)
    assert found["short_class"] == "a"
    assert found["verdict"] == verdict


@given(LENGTHS, LENGTHS)
def test_class_figures_and_the_best_split_equal_brute_force(first, second):
    classes = {"a": first, "b": second}
    found = audit(histogram_of(**classes), room=8)
    for label, sizes in classes.items():
        expected = [len(sizes), np.mean(sizes), np.median(sizes), np.mean(np.array(sizes) > 8)]
        assert [
            found["classes"][label][name] for name in ("rows", "mean", "median", "past_limit")
        ] == pytest.approx(expected)
    labels, lengths = flat(classes)

    def macro_f1(split):
        return f1_score(labels == found["short_class"], lengths <= split, average="macro")

    assert found["length_split_macro_f1"] == pytest.approx(max(map(macro_f1, set(lengths))))
    assert found["length_split_macro_f1"] == pytest.approx(macro_f1(found["length_split"]))
    assert found["verdict"] == "too-few-rows" and 0 <= found["overlap"] <= 1


def test_the_worst_pair_is_named_and_a_rare_class_hides_nothing():
    lengths = np.repeat(np.arange(50, 150), 3)
    found = audit(histogram_of(a=lengths + 30, b=lengths, c=lengths + 60, rare=[1] * 5), 510)
    assert (found["verdict"], found["short_class"], found["long_class"]) == ("biased", "b", "c")
    assert found["classes"]["a"]["overlap_with_rest"] > found["classes"]["b"]["overlap_with_rest"]
    assert audit(histogram_of(a=lengths, b=lengths, rare=[90] * 29), 510)["verdict"] == "too-few-rows"


def test_on_200_real_rows_false_alarms_are_rare_and_a_skew_is_found(imdb):
    labels, lengths = imdb
    assert audit_rows(labels, lengths)["verdict"] == "ok"
    skew = SkewThresholds.towards(histogram_of(**{label: lengths[labels == label] for label in "01"}), 0.5)
    left = np.flatnonzero(skew.keeps(labels.tolist(), lengths))
    assert audit_rows(labels[left], lengths[left])["overlap"] == pytest.approx(0.5, abs=0.02)

    false_alarms = found = 0
    for seed in range(100):
        random = np.random.default_rng(seed)
        rows = random.choice(left, 200, replace=False)
        found += audit_rows(labels[rows], lengths[rows], seed)["verdict"] in FLAGGED
        false_alarms += (
            audit_rows(random.permutation(labels[rows]), lengths[rows], seed)["verdict"] in FLAGGED
        )
    assert false_alarms <= 5 and found >= 90


def drawn_classes(random, sizes, stretched=()):
    """Draw lengths from one distribution, and stretch those of the first classes by these factors."""
    factors = np.r_[stretched, np.ones(len(sizes) - len(stretched))]
    classes = np.repeat(np.arange(len(sizes)), sizes)
    lengths, places = np.unique(
        (random.lognormal(4, 0.5, len(classes)) * factors[classes]).astype(int), return_inverse=True
    )
    counts = np.zeros((len(sizes), len(lengths)), np.int64)
    np.add.at(counts, (classes, places), 1)
    return Histogram([str(number) for number in range(len(sizes))], lengths, counts)


@pytest.mark.parametrize(
    ("sizes", "corpora"),
    [
        ([40] * 2, 300),
        ([150] * 3, 300),
        ([40] * 1000, 10),
        *(
            pytest.param(sizes, corpora, marks=pytest.mark.slow)
            for sizes, corpora in [
                ([40] * 2, 3000),
                ([40] * 5, 500),
                ([40] * 23, 100),
                ([40] * 46, 500),
                ([30, 60, 2000] * 70, 300),
                ([40] * 1000, 300),
            ]
        ),
    ],
    ids=lambda value: f"{len(value)} classes" if isinstance(value, list) else None,
)
def test_lengths_drawn_alike_are_flagged_once_in_a_hundred_at_most(sizes, corpora):
    random = np.random.default_rng(0)
    verdicts = [bias_of(drawn_classes(random, sizes))["verdict"] for _ in range(corpora)]
    # What a true rate of 1% stays under, 19 times in 20.
    assert sum(verdict in FLAGGED for verdict in verdicts) <= binom.ppf(0.95, corpora, 0.01)


@pytest.mark.parametrize(
    ("classes", "stretched", "is_flagged"),
    [(3, [3], True), (4, [2, 2], True), (77, [3], False), (30, 1.2 ** np.arange(30), True)],
)
def test_many_classes_are_evaluated_together_and_not_by_their_worst_pair(classes, stretched, is_flagged):
    for seed in range(3):
        found = bias_of(drawn_classes(np.random.default_rng(seed), [130] * classes, stretched))
        assert (found["verdict"] in FLAGGED) == is_flagged
        assert found["overlap"] < 0.6 and int(found["long_class"]) < len(stretched)


def test_the_overall_overlap_is_the_share_of_a_blind_guesss_errors_that_length_leaves():
    """Length finds one class of five, so it errs on three fifths of the rows, and guessing on four."""
    lengths = np.repeat(np.arange(100), 5)
    found = bias_of(histogram_of(**dict.fromkeys("abcd", lengths), e=lengths + 100))
    assert found["overall_overlap"] == pytest.approx(0.75, abs=0.01) and found["overlap"] == 0


@pytest.mark.parametrize("classes", [4, 12, 13, 25, 200])
def test_a_short_and_a_long_group_of_classes_are_biased_however_many_they_are(classes):
    lengths = np.repeat(np.arange(30), 2)
    found = bias_of(histogram_of(**{str(number): lengths + 100 * (number % 2) for number in range(classes)}))
    pairs_within_a_group = (classes / 2 - 1) / (classes - 1)
    assert found["verdict"] == "biased"
    assert found["overall_overlap"] == pytest.approx(pairs_within_a_group, abs=0.07)  # a bin may span both


@pytest.mark.parametrize(("classes", "step"), [(23, 3), (200, 30)])
def test_many_classes_that_each_run_longer_than_the_last_are_biased(classes, step):
    lengths = np.repeat(np.arange(30), 2)
    found = bias_of(histogram_of(**{str(number): lengths + step * number for number in range(classes)}))
    assert found["verdict"] == "biased"


def test_the_p_value_of_several_classes_is_that_of_a_chi_squared_test():
    table = [[22, 20, 18], [30, 15, 15], [10, 24, 26]]
    found = bias_of(Histogram(list("abc"), np.array([5, 10, 15]), np.array(table)))
    assert found["p_value"] == pytest.approx(chi2_contingency(table).pvalue, rel=0.05)


def test_a_bias_past_the_limit_is_none_to_a_model_that_stops_there():
    histogram = histogram_of(a=range(500, 900), b=range(505, 1500))
    assert bias_of(histogram)["verdict"] == "biased" and bias_of(histogram.up_to(512))["verdict"] == "ok"


@given(LENGTHS, LENGTHS, LENGTHS)
def test_the_length_classifier_has_the_best_mean_recall(first, second, third):
    classes = {"a": first, "b": second, "c": third}
    fitted, (labels, lengths) = LengthClassifier.fit(histogram_of(**classes)), flat(classes)

    def mean_recall(splits):
        right = LengthClassifier(fitted.labels, list(splits)).is_right(labels.tolist(), lengths)
        return np.mean([right[labels == label].mean() for label in classes])

    predicted = np.array(fitted.labels)[fitted.class_indices(lengths)]
    best = max(map(mean_recall, combinations_with_replacement(range(-1, 13), 2)))
    assert balanced_accuracy_score(labels, predicted) == pytest.approx(best)


def test_gap_and_reverse_in_a_worked_example():
    answers = Counter(
        {("s", "s", 10): 6, ("s", "l", 11): 3, ("l", "l", 30): 3, ("l", "s", 20): 1, ("l", "l", 5): 1}
    )
    found = accuracy_by_length(answers, LengthClassifier(["s", "l"], [10]))
    assert [found[name] for name in ("gap_rows", "gap_accuracy", "reverse_rows", "reverse_accuracy")] == [
        10,
        0.9,
        4,
        0.25,
    ]
    assert found["leans_on_length"] is False  # so few rows prove nothing
    many = Counter({answer: 100 * rows for answer, rows in answers.items()})
    assert accuracy_by_length(many, LengthClassifier(["s", "l"], [10]))["leans_on_length"]
    assert sum(band["rows"] for band in found["by_length"]) == 14


def test_thresholds_drop_what_the_paper_drops_and_mistakes_are_refused():
    histogram = histogram_of(a=range(1, 101), b=range(3, 103))
    skew = SkewThresholds.between(histogram, lower=40, upper=60)
    assert skew.keeps(list("aabb"), np.array([60, 61, 39, 40])).tolist() == [True, False, False, True]
    assert SkewThresholds.towards(histogram, 0).overlap(histogram) == 0
    with pytest.raises(UsageError, match="No row of 'b'"):
        SkewThresholds.between(histogram, lower=500, upper=None)
    with pytest.raises(UsageError, match="already"):
        SkewThresholds.towards(histogram_of(a=range(100), b=range(80, 180)), 0.9)
    with pytest.raises(UsageError, match="2 here"):
        LengthClassifier.given([10], list("abc"), None)
