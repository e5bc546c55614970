"""The linear model against scikit-learn and plain Python, and the clauses that its evidence keeps."""

import pickle
import re
import unicodedata
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from support import topic_rows

from lengthwise.methods.classifying.calibration import TrainingObjective
from lengthwise.methods.linear import fitting
from lengthwise.methods.linear.clauses import find_clauses
from lengthwise.methods.linear.fitting import FeatureRows, fit_linear
from lengthwise.methods.linear.levelling import levelling
from lengthwise.methods.linear.model import LinearModel, text_folds
from lengthwise.methods.linear.terms import find_terms


def fit(texts, labels, pairs=None, batch=1000, weights=None):
    classes = np.unique(labels, return_inverse=True)[1]
    weights = np.ones(len(texts), np.float32) if weights is None else np.float32(weights)
    batches = []
    for own in (slice(at, at + batch) for at in range(0, len(texts), batch)):
        sides = texts[own], pairs and pairs[own]
        batches.append(
            FeatureRows(*find_terms(*sides).features(), classes[own], text_folds(*sides), weights[own])
        )
    return fit_linear(batches, TrainingObjective.of(np.bincount(classes, weights), "none", None))


def answers(fitted, texts, pairs=None):
    return fitted.model.logits(find_terms(texts, pairs)).argmax(axis=1).tolist()


def pieces(text, found):
    return [text[start:end] for start, end in zip(found.starts, found.ends, strict=True)]


@pytest.fixture(scope="module")
def fitted(reviews):
    return fit(*map(list, zip(*reviews, strict=True)))


def test_terms_are_words_marks_and_unspaced_characters():
    text = "Don’t <b>go</b>: 'naïve' 3.5!<br />很好 ok"
    assert pieces(text, find_terms([text])) == [
        *["Don’t", "go", ":", "'", "naïve", "'", "3", ".", "5", "!", "很", "好", "ok"]
    ]


def test_features_are_pinned_since_stored_models_depend_on_them():
    rows = [(["Not bad, 好"],), (["a b"], ["b"]), (["so very long " * 50],)]
    assert [find_terms(*row).features()[1].sum() for row in rows] == [85819455, 61031506, 131165670]


def test_spellings_that_people_take_for_one_have_the_same_features():
    text = "Café DOESN’T suit Việt"
    found = [
        find_terms([own]).by_term.tolist()
        for own in (text, unicodedata.normalize("NFD", text), "café doesn't suit việt")
    ]
    assert found[0] == found[1] == found[2]
    assert len(set(find_terms(["cafe café cfae dog god"]).by_term[:, 0])) == 5


def test_a_row_has_one_feature_for_each_distinct_run_of_up_to_three_words(reviews):
    texts = [" ".join(re.findall("[a-z]+", text))[:400] for text, _ in reviews[:20]]
    rows = [["", *text.split()] for text in texts]
    expected = [len({*own[1:], *pairwise(own), *zip(own, own[1:], own[2:], strict=False)}) for own in rows]
    assert np.diff(find_terms(texts).features()[0]).tolist() == expected


@given(
    st.lists(st.none() | st.text("ab .,'\n\u0301好😀<br>", max_size=80) | st.text(max_size=20), max_size=5)
)
def test_logits_and_clauses_do_not_depend_on_the_batch(fitted, texts):
    terms = find_terms(texts)
    logits, clauses = fitted.model.logits(terms), find_clauses(terms)
    for row, text in enumerate(texts):
        alone = find_terms([text])
        assert (fitted.model.logits(alone)[0] == logits[row]).all()
        assert (
            find_clauses(alone).ends.tolist() == clauses.ends[slice(*clauses.bounds[row : row + 2])].tolist()
        )


def test_the_fit_is_scikit_learns_on_scaled_features(reviews, monkeypatch):
    monkeypatch.setattr(fitting, "_LEAST_PROGRESS", 1e-7)
    monkeypatch.setattr(fitting, "_BLOCK_FEATURES", 20_000)
    texts, labels = [text for text, _ in reviews], np.array([label for _, label in reviews])
    model = fit(texts[:200], labels[:200]).model
    bounds, features = find_terms(texts).features()
    holding = csr_array((np.ones(len(features)), features, bounds), (300, 1 << 24))[:, model.features]
    inside, outside = (holding[:200][labels[:200] == label].sum(axis=0) for label in (1, 0))
    half = (inside.sum() + outside.sum()) / 2
    scales = np.abs(np.log((inside / inside.sum() + 1 / half) / (outside / outside.sum() + 1 / half))) + 0.15
    rows = csr_array(holding * scales / np.sqrt(np.diff(bounds))[:, None])
    theirs = LogisticRegression(C=100, tol=1e-8).fit(rows[:200], labels[:200]).decision_function(rows[200:])
    assert np.corrcoef(theirs, model.logits(find_terms(texts[200:]))[:, 1])[0, 1] > 0.999


def test_batching_changes_no_weight_and_a_saved_model_is_the_same(reviews, fitted, tmp_path):
    assert fit(*map(list, zip(*reviews, strict=True)), batch=7).model.digest() == fitted.model.digest()
    fitted.model.save(tmp_path / "linear.safetensors")
    terms = find_terms(["A wonderful film.", "The worst."])
    for copy in (LinearModel.load(tmp_path / "linear.safetensors"), pickle.loads(pickle.dumps(fitted.model))):
        assert (copy.logits(terms) == fitted.model.logits(terms)).all()


def test_cross_fitted_scores_know_nothing_of_a_rows_own_label(reviews):
    texts, noise = [text for text, _ in reviews], np.random.default_rng(0).integers(2, size=300)
    fitted = fit(texts, noise)
    crossed = fitted.fold_models.logits(find_terms(texts), text_folds(texts, None)).argmax(axis=1)
    assert np.mean(answers(fitted, texts) == noise) > 0.95 and np.mean(crossed == noise) < 0.6


def test_it_learns_several_classes_unspaced_text_pairs_and_row_weights():
    rows = topic_rows(120)
    topics = fit([row["text"] for row in rows], [row["label"] for row in rows])
    assert answers(topics, ["we saw the oven flour", "that referee goal", "some frost storm"]) == [0, 1, 2]
    chinese = fit([f"第{n}部电影{word}" for n in range(20) for word in ("很差劲", "很好看")], [0, 1] * 20)
    assert answers(chinese, ["这本书真差劲", "这本书真好看"]) == [0, 1]
    names = [f"name{number}" for number in range(40)]
    same = fit(
        [f"it is {n}" for n in names] * 2, [1] * 40 + [0] * 40, [f"so {n} is" for n in names + names[::-1]]
    )
    assert answers(same, ["it is name1", "it is name1"], ["so name2 is", "so name1 is"]) == [0, 1]
    for heavy in (0, 1):
        weighted = fit([f"same {n}" for n in range(40)], [0, 1] * 20, weights=np.arange(40) % 2 == heavy)
        assert answers(weighted, ["same"]) == [heavy]


def test_the_terms_evidence_adds_up_to_the_models_lead(fitted):
    terms = find_terms(["one of the worst films ever made , with bad acting"])
    evidence = fitted.model.evidence(terms, np.array([0]), np.array([1]))
    lead = -np.diff(fitted.model.logits(terms))[0, 0] + fitted.model.intercepts[0, 0]
    assert evidence.sum() / 32**0.5 == pytest.approx(lead, abs=1e-4)
    assert evidence.argmax() in (3, 9)


def test_clauses_end_at_punctuation_and_have_4_to_24_words():
    text = 'Well, it cost 3.5 million, and he said "never again." Then they all left'
    text += "<br /><br />No one came back. Sad!"
    assert pieces(text, find_clauses(find_terms([text]))) == [
        "Well, it cost 3.5 million,",
        'and he said "never again."',
        "Then they all left",
        "No one came back. Sad!",
    ]
    assert find_clauses(find_terms(["word " * 60])).words.tolist() == [20, 20, 20]
    chinese = "这部电影的情节非常无聊，但是演员的表演真的很好。"
    assert pieces(chinese, find_clauses(find_terms([chinese]))) == [chinese[:12], chinese[12:]]


@pytest.mark.parametrize("labels", ["ab", "abc"])
def test_a_class_of_repeated_rows_gets_its_share_of_new_texts(labels):
    random = np.random.default_rng(0)

    def text(label):
        hints = [f"{random.choice([label, *labels])}{random.integers(30)}" for _ in range(4)]
        return " ".join(random.permutation(hints + [f"w{n}" for n in random.integers(0, 20_000, 12)]))

    rows = [(text("a"), "a") for _ in range(400)] * 3
    rows += [(text(label), label) for label in labels[1:] for _ in range(1200)]
    found = answers(fit(*map(list, zip(*rows, strict=True))), [text(label) for label in labels * 500])
    assert found.count(0) == pytest.approx(500, abs=100)


def test_repeated_rows_do_not_make_length_speak_for_a_class():
    random = np.random.default_rng(0)

    def text(label, words):
        hints = [f"{random.choice([label, 'a', 'b'])}{random.integers(30)}" for _ in range(4)]
        return " ".join(random.permutation(hints + [f"w{n}" for n in random.zipf(1.2, words)]))

    rows = [(text("a", random.integers(5, 40)), "a") for _ in range(800)] * 3
    rows += [(text("b", random.integers(5, 40)), "b") for _ in range(2400)]
    fitted = fit(*map(list, zip(*rows, strict=True)))
    short, long = (answers(fitted, [text(label, words) for label in "ab" * 1000]) for words in (5, 60))
    assert np.mean(long) == pytest.approx(np.mean(short), abs=0.12)


@pytest.mark.parametrize(
    ("offset", "slope", "longer", "expected"),
    [(0, 0, 0, [0, 0]), (1, 0, 0, [-1, 0]), (-1, 0.3, 0, [1, -0.3]), (0, 0, 3, [0, 0]), (1, 0, 3, [-1, 0])],
)
def test_levelling_undoes_a_known_tilt_and_learns_no_length_bias(offset, slope, longer, expected):
    random, truths = np.random.default_rng(0), np.arange(20_000) % 2
    sizes = random.uniform(3, 12, len(truths)) + longer * truths
    odds = random.normal(2 * (2 * truths - 1), 2)  # such a score is its own log odds
    logits = np.column_stack([0 * odds, odds + offset + slope * sizes])
    level = levelling(logits, sizes, truths, TrainingObjective((10_000, 10_000)), np.ones(len(truths)))
    assert np.diff(level).ravel() == pytest.approx(expected, rel=0.15)
