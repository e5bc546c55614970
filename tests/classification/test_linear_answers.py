"""What the linear model learns, and that its answers don't depend on how the texts are handed over."""

import random
import string
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import TOPICS, real_reviews, topic_rows

from lengthwise import Classifier, UsageError
from lengthwise.linear import tuning

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CONTAINERS = {
    "tuple": tuple,
    "iterator": iter,
    "fixed-width array": np.array,
    "array of objects": lambda texts: np.array(texts, object),
    "array of strings": lambda texts: np.array(texts, np.dtypes.StringDType()),
    "list of NumPy's strings": lambda texts: list(np.array(texts)),
    "column": lambda texts: np.array(texts)[:, None],
    "series": pd.Series,
    "categories": lambda texts: pd.Series(texts, dtype="category"),
    "frame": lambda texts: pd.DataFrame({"text": texts}),
    "arrow": pa.array,
    "arrow slice": lambda texts: pa.array(["goal", *texts])[1:],
    "arrow chunks": lambda texts: pa.chunked_array([texts[:1], texts[1:]], pa.string()),
    "arrow dictionary": lambda texts: pa.array(texts).dictionary_encode(),
}
# U+3164, U+115F and U+FFA0 are invisible letters, and U+0640 only stretches an Arabic word.
PIECES = [*"\0\u3164\u115f\uffa0\u0640\ufe71\u200b\ufeff\u00ad\u0301 \n好😀ﷺ", "<br>", "oven", "goal", "rain"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=5).map("".join)


def fitted(texts, labels, **options):
    return Classifier(linear=True, **options).fit(texts, labels)


@pytest.fixture(scope="module")
def model():
    rows = pd.DataFrame(topic_rows(150))
    return fitted(rows["text"], rows["label"])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(TEXTS, min_size=1, max_size=5))
@example(["\0goal referee", "oven\0rain storm", "\u3164", "\u0640", "\u0640 goal", ""])
def test_every_container_and_batch_gives_the_same_answers(model, texts):
    texts = [text.rstrip("\0") for text in texts]  # a fixed-width array can't hold a NUL at the end
    probabilities = np.vstack([model.predict_proba([text]) for text in texts])
    labels = [model.predict([text])[0] for text in texts]
    explanations = [model.explain([text])[0] for text in texts]
    for name, container in {"list": list, **CONTAINERS}.items():
        found = model.predict_proba(container(texts))
        np.testing.assert_allclose(found, probabilities, rtol=1e-12, err_msg=name)
        assert model.predict(container(texts)).tolist() == labels, name
    for found, alone in zip(model.explain(texts), explanations, strict=True):
        assert (found.label, found.evidence) == (alone.label, alone.evidence)


def test_invisible_letters_alone_get_no_answer(model):
    assert [model.predict([text])[0] for text in ("\u3164", "\u0640", "\u0640\u0640 ")] == [None] * 3


@pytest.mark.parametrize("container", [list, tuple, np.array, lambda texts: pd.Series(texts, dtype=object)])
@pytest.mark.parametrize("others", [[], ["rain"]])
def test_half_of_a_surrogate_pair_is_always_refused(model, container, others):
    for method in (model.predict, model.predict_proba, model.explain):
        with pytest.raises(UsageError, match=r"texts\[0\] holds half of a surrogate"):
            method(container(["goal \ud83d", *others]))


def long_articles(count):
    """Each is four reviews, and somewhere among them two of its class's sixty made-up names."""
    draw, reviews = random.Random(0), [text for text, _ in real_reviews(4 * count)]
    names = [["".join(draw.choices(string.ascii_lowercase, k=7)) for _ in range(60)] for _ in range(3)]
    labels = [number % 3 for number in range(count)]
    articles = [draw.sample(reviews, 4) + draw.sample(names[label], 2) for label in labels]
    return [" ".join(draw.sample(parts, len(parts))) for parts in articles], labels


@pytest.mark.slow
@pytest.mark.parametrize("counts_as_large", [False, True])
def test_long_texts_with_a_few_telling_words_are_learnt(monkeypatch, counts_as_large):
    if counts_as_large:
        monkeypatch.setattr(tuning, "_SMALL_CORPUS_VALUES", 0)
    texts, labels = long_articles(1500)
    score = fitted(texts[:1200], labels[:1200]).score(texts[1200:], labels[1200:])
    assert score > 0.95, score


def test_balanced_class_weights_apply_to_several_labels_and_leave_them_calibrated():
    draw = random.Random(0)
    shares = {"cooking": 0.6, "sport": 0.6, "weather": 0.04}
    labels = [[name for name in shares if draw.random() < shares[name]] or ["sport"] for _ in range(600)]
    texts = [
        " ".join(
            [*(f"w{draw.randrange(300)}" for _ in range(8)), *(draw.choice(TOPICS[name]) for name in row)]
        )
        for row in labels
    ]
    plain, balanced = (fitted(texts, labels, class_weight=choice) for choice in ("none", "balanced"))
    plain, balanced = (each.predict_proba(texts) for each in (plain, balanced))
    assert np.abs(plain - balanced).max() > 0.01
    # Calibration takes the weights out of the probabilities again.
    true_shares = [np.mean([name in row for row in labels]) for name in shares]
    assert balanced.mean(axis=0) == pytest.approx(true_shares, abs=0.02)


PEAKS = """import pathlib, lengthwise
model = lengthwise.Classifier.load("model")
for method, size in [(model.explain, 1), (model.predict, 200_000), (model.explain, 200_000)]:
    method(["\\ufdfa" * size])
    print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.slow
def test_explaining_a_text_that_normalises_to_many_letters_needs_little_more_memory_than_predicting():
    fitted(["rain", "goal"], ["weather", "sport"]).save("model")  # so few rows get character n-grams
    ran = subprocess.run([sys.executable, "-c", PEAKS], capture_output=True, text=True, check=True)
    start, predicting, explaining = map(int, ran.stdout.split())
    assert explaining - start < 1.5 * (predicting - start)
