import json
import random
from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from support import TOPICS, real_reviews, topic_rows

from lengthwise import Shortener, UsageError
from lengthwise.core.hashing import stable_hash


def fitted(folder, rows, **settings):
    texts, labels = [row["text"] for row in rows], [row["label"] for row in rows]
    return Shortener("guided", model=folder, **settings).fit(texts, labels)


def weights(guided, folder, text):
    return guided.score([text])[0].scores / Shortener(model=folder).score([text])[0].scores


def test_a_weight_is_the_log_of_the_highest_share_over_the_lowest_in_the_four_folds_before(tiny_model):
    rows = topic_rows(300, labels=("cooking", "cooking", "cooking", "sport", "sport", "weather"))
    guided, texts = fitted(tiny_model(), rows), [row["text"] for row in rows]
    labels = np.array([row["label"] for row in rows])
    words = CountVectorizer(binary=True).fit(texts)
    holding = words.transform(texts).toarray()
    folds = np.array([stable_hash("fold", text) % 9 for text in texts])
    assert len(set(folds[:60])) == 9
    plain = Shortener(model=tiny_model())
    new = topic_rows(1, seed=1)[0]["text"]
    sources = [np.isin((fold - folds) % 9, (1, 2, 3, 4)) for fold in folds[:60]]
    for text, seen in [*zip(texts, sources, strict=False), (new, True)]:
        others = [holding[(labels == label) & seen] for label in TOPICS]
        shares = np.array([own.mean(axis=0) for own in others]) + 15 / np.mean(list(map(len, others)))
        expected = np.log(shares.max(axis=0) / shares.min(axis=0)) + 0.01
        own = [words.vocabulary_[word] for word in text.split()]
        weights = guided.score([text])[0].scores / plain.score([text])[0].scores
        assert weights == pytest.approx(expected[own], rel=1e-4)


def test_it_keeps_the_words_that_separate_three_classes(tiny_model):
    held_out = topic_rows(60, seed=1)
    results = fitted(tiny_model(), topic_rows(900), max_tokens=2).shorten([row["text"] for row in held_out])
    found = [
        set(result.text.split()) & set(TOPICS[row["label"]])
        for row, result in zip(held_out, results, strict=True)
    ]
    assert np.mean(list(map(bool, found))) > 0.95


def test_unbalanced_classes_leave_common_and_unseen_words_neutral(tiny_model):
    rows = [
        {"text": f"the {'prize' if n % 20 == 0 else 'hello'} {n}", "label": n % 20 == 0} for n in range(1000)
    ]
    the, unseen, prize = weights(fitted(tiny_model(), rows), tiny_model(), "the piano prize")
    assert the == pytest.approx(0.01, abs=1e-4) and unseen == pytest.approx(0.01, abs=1e-4) and prize > 2


def test_a_rows_own_label_has_no_say_in_its_words(tiny_model):
    rows = topic_rows(90)
    flipped = [rows[0] | {"label": "sport"}, *rows[1:]]
    before, after = (
        fitted(tiny_model(), version).score([row["text"] for row in rows]) for version in (rows, flipped)
    )
    assert np.array_equal(before[0].scores, after[0].scores)
    assert any(not np.array_equal(a.scores, b.scores) for a, b in zip(before, after, strict=True))


def test_with_shuffled_labels_held_out_accuracy_is_at_chance(tiny_model):
    texts = [text[:400] for text, _ in real_reviews(1500)]
    labels = random.Random(0).choices([0, 1], k=len(texts))
    results = Shortener("guided", 0.1, model=tiny_model()).fit(texts[:700], labels[:700]).shorten(texts)
    words = CountVectorizer().fit_transform([result.text for result in results])
    model = LogisticRegression().fit(words[:700], labels[:700])
    assert model.score(words[700:], labels[700:]) == pytest.approx(0.5, abs=0.05)


def test_a_saved_shortener_gives_the_same_results_and_takes_a_new_budget(tiny_model):
    shortener, texts = (
        fitted(tiny_model(), topic_rows(90), keep=0.3),
        [row["text"] for row in topic_rows(9, seed=1)],
    )
    shortener.save("saved")
    assert Shortener.load("saved").shorten(texts) == shortener.shorten(texts)
    assert {result.tokens_out for result in Shortener.load("saved", max_tokens=1).shorten(texts)} == {1}

    path = Path("saved/shortener.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(UsageError, match="newer lengthwise"):
        Shortener.load("saved")


def test_the_hash_behind_stored_folds_never_changes():
    assert stable_hash("fold", "café") == 1275376761417803556


def test_mistakes_are_named(tiny_model):
    shortener = Shortener("guided", model=tiny_model())
    with pytest.raises(UsageError, match="--fit-on"):
        shortener.shorten(["a text"])
    with pytest.raises(UsageError, match="two classes"):
        shortener.fit(["a", "b"], [1, 1])
    with pytest.raises(UsageError, match="one label for each"):
        shortener.fit(["a", "b"], [1, None])


def test_ids_are_no_labels(tiny_model):
    texts = [f"Order {number} came late." for number in range(60)]
    with pytest.raises(UsageError, match="60 different labels in 60 rows"):
        Shortener("guided", model=tiny_model()).fit(texts, range(60))
    assert Shortener("guided", model=tiny_model()).fit(texts, [*range(30)] * 2).shorten(texts[:1])[0].text
