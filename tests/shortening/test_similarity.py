import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lengthwise import Shortener
from lengthwise.core.settings import MINILM
from lengthwise.shortening.scoring.similarity import drop_order

SENTENCES = [
    "The hotel room was very clean and it was tidy as well.",
    "The room was clean.",
    "Parking costs ten dollars.",
    "Breakfast was served far too late in the morning for us.",
    "Breakfast came late.",
]


def papers_order(similarities, lengths):
    """The procedure as the paper words it, in cubic time."""
    alive, order = list(range(len(lengths))), []
    while len(alive) > 1:
        first, second = max(itertools.combinations(alive, 2), key=lambda pair: similarities[pair])
        order.append(first if lengths[first] > lengths[second] else second)
        alive.remove(order[-1])
    return order + alive


@pytest.fixture(scope="module")
def shortener():
    return Shortener("similarity", keep=0.5)


def with_settings(shortener, **changes):
    from dataclasses import replace

    shortener.score(["Warm up."])
    other = Shortener._from_spec(
        replace(shortener._spec, settings=shortener._spec.settings.changed(**changes))
    )
    other._loaded_scorer = shortener._loaded_scorer
    return other


@given(seed=st.integers(0, 10**6), count=st.integers(1, 25))
def test_the_fast_order_is_the_papers_ties_included(seed, count):
    random = np.random.default_rng(seed)
    embeddings = random.choice([-0.25, 0.25], (count, 16))  # few distinct similarities, all exact
    lengths = random.integers(1, 5, count)
    assert drop_order(embeddings, lengths) == papers_order(embeddings @ embeddings.T, lengths)


def test_work_is_quadratic_even_when_all_sentences_are_alike(monkeypatch):
    scans = []
    where = np.where
    monkeypatch.setattr(np, "where", lambda *arguments: scans.append(1) or where(*arguments))
    drop_order(np.full((500, 4), 0.5), np.arange(500)[::-1])
    assert 500 <= len(scans) <= 3 * 500  # each scan is one row of similarities


def test_scores_follow_sentence_transformers(shortener):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    embeddings = model.encode(SENTENCES, normalize_embeddings=True)
    expected = papers_order(embeddings @ embeddings.T, [len(model.tokenizer.tokenize(s)) for s in SENTENCES])
    text = " ".join(SENTENCES)
    (scored,) = shortener.score([text])
    by_start = {start: score for (start, _), score in zip(scored.offsets, scored.scores, strict=True)}
    assert np.argsort([by_start[text.index(sentence)] for sentence in SENTENCES]).tolist() == expected


def test_the_longer_of_each_similar_pair_goes(shortener):
    (result,) = shortener.shorten([" ".join(SENTENCES)])
    assert result.text == "The room was clean. Parking costs ten dollars. Breakfast came late."
    assert (result.tokens_in, result.tokens_out) == (39, 14)


def test_one_sentence_stays_even_past_the_budget(shortener):
    results = with_settings(shortener, keep=0.01).shorten([" ".join(SENTENCES), "Only this one.", "", None])
    assert results[0].text in SENTENCES
    assert [result.text for result in results[1:]] == ["Only this one.", "", None]


@pytest.mark.filterwarnings("ignore:.*multilingual model")
def test_tags_protection_pairs_and_unspaced_scripts(shortener):
    tagged = "<br /><br />".join(SENTENCES).replace("ten", "<b>ten</b>")
    assert with_settings(shortener, keep=0.01, protect="Parking").shorten([tagged])[0].text == SENTENCES[2]
    (pair,) = shortener.shorten([" ".join(SENTENCES[::3])], [" ".join(SENTENCES[1::3] + SENTENCES[2:3])])
    assert (pair.text, pair.pair) == (
        "",
        "The room was clean. Breakfast came late. Parking costs ten dollars.",
    )
    # A model that is named shortens even what it can't read.
    (chinese,) = Shortener("similarity", keep=0.7, model=MINILM).shorten(
        ["房间很干净。房间真的非常干净。早餐太晚了。停车很贵。"]
    )
    assert chinese.text.count("。") in (2, 3) and " " not in chinese.text


def test_batching_changes_nothing(shortener, reviews):
    texts = [text for text, _ in reviews[:8]]
    assert shortener.shorten(texts) == [shortener.shorten([text])[0] for text in texts]
