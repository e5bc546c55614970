"""The linear model against scikit-learn and plain Python, and the clauses that its evidence keeps."""

import pickle
from dataclasses import replace

import linear_reference as reference
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from support import real_reviews, topic_rows

from lengthwise.core.errors import UsageError
from lengthwise.linear import fitting, spool
from lengthwise.linear.clauses import clause_weights, clauses_of
from lengthwise.linear.featuriser import Featuriser
from lengthwise.linear.fitting import FeatureRows, fit_linear, fit_texts
from lengthwise.linear.model import LinearModel, text_folds
from lengthwise.linear.rows import TextRows
from lengthwise.linear.terms import find_terms
from lengthwise.linear.tuning import LinearSettings, tune
from lengthwise.text.utf8 import Utf8Texts, utf8_inputs

USUAL = LinearSettings(use_idf=True, passes=4)
WITH_LETTERS = replace(USUAL, featuriser=Featuriser(2, letters=True))
TEXTS = st.none() | st.text("ab .,'\n\u0301\u00ad好😀½<br>", max_size=80) | st.text(max_size=20)


def fit(texts, targets, pairs=None, settings=USUAL, batch=1000, weights=None, **options):
    targets = np.asarray(targets)
    weights = np.ones(len(texts), np.float32) if weights is None else np.float32(weights)
    batches = []
    for rows in (slice(at, at + batch) for at in range(0, len(texts), batch)):
        text_inputs = utf8_inputs(texts[rows], pairs and pairs[rows])
        features = settings.featuriser.features(*text_inputs)
        batches.append(FeatureRows(*features, targets[rows], text_folds(*text_inputs), weights[rows]))
    return fit_linear(batches, 0, settings, with_fold_models=True, **options)


def logits(model, texts, pairs=None):
    return model.logits(*utf8_inputs(texts, pairs))


def answers(fitted, texts, pairs=None):
    return logits(fitted.model, texts, pairs).argmax(axis=1).tolist()


def pieces(text, found):
    return [text[start:end] for start, end in zip(found.starts, found.ends, strict=True)]


def hinted_rows(count, classes, seed=0):
    """Each row has three words of its class among twelve others."""
    random, targets = np.random.default_rng(seed), np.arange(count) % classes
    texts = []
    for target in targets:
        words = [f"c{target}x{n}" for n in random.integers(5, size=3)] + [
            f"w{n}" for n in random.zipf(1.3, 12)
        ]
        texts.append(" ".join(random.permutation(words)))
    return texts, targets


@pytest.fixture(scope="module")
def columns(reviews):
    return [text for text, _ in reviews], np.unique([label for _, label in reviews], return_inverse=True)[1]


@pytest.fixture(scope="module")
def fitted(columns):
    return fit(*columns)


@pytest.fixture(scope="module")
def models(columns, fitted):
    """Of two classes, of seven classes with letters, and of three labels on pairs."""
    texts = [text[:200] + " ab ba a b 好" for text in columns[0][:100]]
    labels = np.random.default_rng(0).random((100, 3)) < 0.4
    several = fit(texts, labels, texts[::-1], WITH_LETTERS)
    return [fitted.model, fit(texts, np.arange(100) % 7, settings=WITH_LETTERS).model, several.model]


def test_terms_are_words_marks_and_unspaced_characters():
    text = "Don’t <b>go</b>: 'naïve' 3.5!<br />很好 ok"
    assert pieces(text, find_terms([text])) == [
        *["Don’t", "go", ":", "'", "naïve", "'", "3", ".", "5", "!", "很", "好", "ok"]
    ]


@given(st.lists(st.tuples(TEXTS, TEXTS), max_size=4), st.integers(0, 2))
def test_logits_are_plain_pythons_whatever_the_batch(models, rows, number):
    model, texts = models[number], [text for text, _ in rows]
    pairs = [pair for _, pair in rows] if model.multi_label else None
    found = logits(model, texts, pairs)
    bounds, entries = model.featuriser.features(*utf8_inputs(texts, pairs))
    assert found.shape == (len(rows), [2, 7, 3][number]) and found.dtype == np.float32
    for row, (text, pair) in enumerate(rows):
        scores = reference.scores(model, entries[bounds[row] : bounds[row + 1]])
        assert (np.diff(found[row]) if number == 0 else found[row]) == pytest.approx(scores, abs=1e-4)
        assert (model.logits_of_one(text or "", pairs and (pair or "")) == found[row]).all()


@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=4), st.integers(0, 2))
def test_the_clauses_shares_add_up_to_the_models_lead(models, columns, rows, number):
    model, texts = models[number], [columns[0][0], *(text for text, _ in rows)]
    pairs = [columns[0][1], *(pair for _, pair in rows)] if model.multi_label else None
    favoured, rivals = np.ones(len(texts), int), np.full(len(texts), -1 if model.multi_label else 0)
    clauses, weights = clause_weights(model, texts, pairs, favoured, rivals)
    sums = np.bincount(clauses.texts // (2 if pairs else 1), weights, len(texts))
    gains = logits(model, texts, pairs) - logits(model, [""], pairs and [""])
    assert sums == pytest.approx(gains[:, 1] - (0 if model.multi_label else gains[:, 0]), abs=1e-4)


def test_each_clause_has_the_share_of_its_own_words():
    featuriser, words = Featuriser(1), {"dull": -2.0, "superb": 3.0}
    features = featuriser.features(Utf8Texts.of(list(words)), None)[1] % 2**24
    order, values = np.argsort(features), np.float32(list(words.values()))
    weights = np.append(np.float32(0), values[order])[None, :, None]
    model = LinearModel(
        features[order], weights, np.zeros((1, 1), np.float32), np.ones(3, np.float32), featuriser
    )
    text = "Thé <b>plot</b> was DULL, dull acting came next; but 音乐 is superb"
    clauses, shares = clause_weights(model, [text], None, np.array([1]), np.array([0]))
    twice = 1 + np.log(2)
    assert pieces(text, clauses)[1] == "dull acting came next;"
    assert shares == pytest.approx(np.array([-twice, -twice, 3]) / np.sqrt(13 + twice**2), abs=1e-6)


def test_it_is_as_accurate_as_tfidf_under_an_svm():
    texts, labels = map(list, zip(*real_reviews(2000), strict=True))
    svm = make_pipeline(TfidfVectorizer(sublinear_tf=True), LinearSVC()).fit(texts[:1000], labels[:1000])
    names = np.array(list(dict.fromkeys(labels)))
    found = names[answers(fit_texts(texts[:1000], None, labels[:1000]), texts[1000:])]
    assert np.mean(found == labels[1000:]) > svm.score(texts[1000:], labels[1000:]) - 0.01


def test_batching_and_threads_change_nothing(columns, fitted):
    again = fit(*columns, batch=7, threads=2)
    assert again.model.digest() == fitted.model.digest()
    assert (again.held_out_logits == fitted.held_out_logits).all()
    texts = Utf8Texts.of(columns[0])
    assert (fitted.model.logits(texts, None, threads=3) == fitted.model.logits(texts, None)).all()


def test_rows_sorted_by_label_are_learnt_in_many_blocks(monkeypatch):
    monkeypatch.setattr(spool, "_BLOCK_FEATURES", 3000)
    monkeypatch.setattr(fitting, "_MAX_LOGITS_IN_MEMORY", 10)
    texts, targets = hinted_rows(900, 6)
    texts, targets = [texts[row] for row in np.argsort(targets)], np.sort(targets)
    fitted = fit(texts, targets)
    assert fit(texts, targets, batch=113).model.digest() == fitted.model.digest()
    assert np.mean(fitted.held_out_logits.argmax(axis=1) == targets) > 0.97
    assert fitted.held_out_logits == pytest.approx(logits(fitted.fold_models, texts), abs=1e-4)


def test_a_saved_or_pickled_model_is_the_same(models, tmp_path):
    for model in models:
        model.save(tmp_path / "linear.safetensors")
        for copy in (LinearModel.load(tmp_path / "linear.safetensors"), pickle.loads(pickle.dumps(model))):
            assert copy.digest() == model.digest()
            assert (logits(copy, ["A wonderful film."]) == logits(model, ["A wonderful film."])).all()


def test_a_damaged_or_later_file_is_refused(fitted, tmp_path):
    path = tmp_path / "linear.safetensors"
    fitted.model.save(path)
    arrays = load_file(path)
    for name, message, values in [
        ("weights", "can't be read", arrays["weights"][:, :5]),
        ("features", "can't be read", arrays["features"] + 2**24),
        ("featuriser", "later release", np.int32([3, 1, 2, 3])),
    ]:
        save_file(arrays | {name: values}, tmp_path / name)
        with pytest.raises(UsageError, match=message):
            LinearModel.load(tmp_path / name)


def test_a_model_of_version_1_answers_as_in_the_release_that_stored_it():
    features = np.arange(0, 1 << 24, 7, dtype=np.int32)
    weights = np.sin(np.arange(len(features) + 1, dtype=np.float32))[None, :, None]
    model = LinearModel(features, weights, np.ones((1, 1), np.float32))
    rows = [("Not bad, 好", None), ("a b c d e", "b é"), ("so very long " * 50, None)]
    assert [model.logits_of_one(*row)[1] for row in rows] == pytest.approx(
        [0.5, 0.244745, 0.626963], abs=1e-5
    )
    with_folds = LinearModel(features[:0], np.zeros((5, 1, 1)), np.zeros((5, 1)))
    assert with_folds.folds_of(["a", "b", None, "", "İyi"], None).tolist() == [0, 3, 3, 4, 4]


def test_held_out_logits_know_nothing_of_their_folds_labels(columns, fitted):
    texts, targets = columns
    in_fold = text_folds(Utf8Texts.of(texts), None) == 2
    flipped = fit(texts, np.where(in_fold, 1 - targets, targets))
    assert (flipped.held_out_logits[in_fold] == fitted.held_out_logits[in_fold]).all()
    assert (flipped.held_out_logits[~in_fold] != fitted.held_out_logits[~in_fold]).all()


@pytest.mark.parametrize("classes", [5, 7, 40])
def test_it_learns_many_classes(classes):
    texts, targets = hinted_rows(20 * classes, classes, seed=1)
    assert np.mean(answers(fit(*hinted_rows(30 * classes, classes)), texts) == targets) > 0.97


def test_at_the_cap_the_commonest_features_are_kept(monkeypatch):
    monkeypatch.setattr(spool, "_MAX_WEIGHTS", 5 * 200)
    texts, targets = hinted_rows(500, 5)
    fitted = fit(texts, targets)
    features, rows = np.unique(
        USUAL.featuriser.features(Utf8Texts.of(texts), None)[1] % 2**24, return_counts=True
    )
    kept = np.isin(features, fitted.model.features)
    assert fitted.model.feature_count == 200 and rows[kept].min() >= rows[~kept].max()
    assert np.mean(fitted.held_out_logits.argmax(axis=1) == targets) > 0.97


@pytest.mark.parametrize("count", [1, 2, 6])
def test_each_of_several_labels_has_its_own_logit(count):
    random = np.random.default_rng(0)
    labels = random.random((600, count)) < 0.3
    texts = [
        " ".join([f"w{random.integers(99)}", *(f"hint{n}" for n in np.flatnonzero(row))]) for row in labels
    ]
    text_inputs = utf8_inputs(texts[:500], None)
    settings = tune(
        TextRows(*text_inputs, labels[:500], count, text_folds(*text_inputs), np.ones(500, np.float32))
    )
    fitted = fit(texts[:500], labels[:500], settings=settings)
    assert np.mean((logits(fitted.model, texts[500:]) > 0) == labels[500:]) > 0.98
    assert np.mean((fitted.held_out_logits > 0) == labels[:500]) > 0.98


def test_letters_are_chosen_where_words_never_repeat_and_words_where_their_order_decides():
    random, targets = np.random.default_rng(0), np.arange(400) % 2
    stems = [f"{['good', 'poor'][target]}{number}" for number, target in enumerate(targets)]
    # Both orders have the same words and the same pairs of words.
    orders = [f"{random.integers(10**6)} {['a b a c a', 'a c a b a'][target]}" for target in targets]
    assert fit_texts(stems, None, list(map(str, targets))).model.featuriser.letters
    assert fit_texts(orders, None, list(map(str, targets))).model.featuriser == Featuriser(3)


def test_tiny_data_a_class_of_one_row_and_empty_texts_are_learnt():
    texts = [
        "hello there",
        "hi",
        "howdy",
        "bye for now",
        "farewell",
        "cheerio",
        "thanks a lot",
        "much obliged",
    ]
    assert answers(fit_texts(texts, None, list("aaabbbcc")), texts) == [0, 0, 0, 1, 1, 1, 2, 2]
    texts, targets = hinted_rows(90, 3)
    new_texts, new_targets = hinted_rows(90, 3, seed=1)
    for class_weights in (None, np.array([1, 1, 1, 30])):
        fitted = fit([*texts, "w1 w2 my account"], [*targets, 3], class_weights=class_weights)
        assert answers(fitted, [*new_texts, "w1 w2 my account"]) == [*new_targets, 3]
    assert answers(fit_texts(["", None, " "], None, list("abb")), ["", "new"]) == [1, 1]


def test_no_rows_and_too_few_or_many_classes_are_refused():
    with pytest.raises(UsageError, match="no rows"):
        fit_texts([], None, [])
    for labels in (["a"] * 200, list(map(str, range(1001)))):
        with pytest.raises(UsageError, match="2 to 1,000 classes"):
            fit_texts(list(map(str, range(len(labels)))), None, labels)


def test_it_learns_several_classes_unspaced_text_pairs_and_row_weights():
    rows = topic_rows(120)
    topics = fit([row["text"] for row in rows], np.arange(120) % 3)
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


def test_clauses_end_at_punctuation_and_have_4_to_24_words():
    text = 'Well, it cost 3.5 million, and he said "never again." Then they all left'
    text += "<br /><br />No one came back. Sad!"
    assert pieces(text, clauses_of([text], None)) == [
        "Well, it cost 3.5 million,",
        'and he said "never again."',
        "Then they all left",
        "No one came back. Sad!",
    ]
    assert clauses_of(["word " * 60], None).words.tolist() == [20, 20, 20]
    chinese = "这部电影的情节非常无聊，但是演员的表演真的很好。"
    assert pieces(chinese, clauses_of([chinese], None)) == [chinese[:12], chinese[12:]]


def test_a_labels_class_weight_multiplies_its_odds_as_in_scikit_learn():
    labels = np.random.default_rng(0).random((4000, 2)) < [0.5, 0.05]
    texts, weights = [f"w{number % 5}" for number in range(4000)], np.array([0.5, 8])
    found = logits(fit(texts, labels, class_weights=weights).model, texts[:5]).mean(axis=0)
    expected = [
        LogisticRegression(class_weight={False: 1, True: weight})
        .fit(np.zeros((4000, 1)), column)
        .intercept_[0]
        for weight, column in zip(weights, labels.T, strict=True)
    ]
    assert found == pytest.approx(expected, abs=0.15)
