"""Planning, prompts and filters for generated rows, and the confidence interval of their gain."""

from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from lengthwise.classification.evaluation.bootstrap import macro_f1_with_interval
from lengthwise.generation.filters import passages, rejection_reason
from lengthwise.generation.keywords import read_keywords
from lengthwise.generation.sources import Source, attempts, rows_wanted

SIZES = {"usual": 900, "middling": 400, "rare": 250, "tiny": 10}


@pytest.mark.parametrize(
    ("named", "fill_to", "per_row", "wanted"),
    [
        ([], None, 2, {"rare": 500, "tiny": 20}),
        ([], None, 4, {"rare": 650, "tiny": 40}),
        ([], 500, 2, {"middling": 100, "rare": 250, "tiny": 20}),
        (["middling", "usual"], None, 2, {"middling": 500}),
        (["tiny"], 15, 2, {"tiny": 5}),
    ],
)
def test_how_many_rows_a_class_wants(named, fill_to, per_row, wanted):
    assert rows_wanted(SIZES, named, fill_to, per_row) == wanted


@given(st.integers(1, 30), st.integers(0, 9), st.integers(0, 99))
def test_prompts_vary_and_borrow_within_a_fold(rows, words, seed):
    sources = [Source(n, "a", n % 3, [f"{n}:{word}" for word in range(words)]) for n in range(rows)]
    asked = list(islice(attempts(sources, "A", seed), 3 * rows))
    assert asked == list(islice(attempts(sources[::-1], "A", seed), 3 * rows))
    assert set(Counter(source.number for source, _ in asked).values()) == {3}
    assert len({request.seed for _, request in asked}) == 3 * rows
    for source, request in asked:
        owners = [int(word.partition(":")[0]) for word in request.keywords]
        assert len(set(request.keywords)) == words and {owner % 3 for owner in owners} <= {source.fold}
        assert owners.count(source.number) >= words / 2
    if rows > 20 and words > 3:
        assert sum(set(request.keywords) != set(source.keywords) for source, request in asked) > rows


def test_a_text_may_quote_but_not_mostly():
    real, kept, fresh = ([f"{name}{n}" for n in range(20)] for name in "rkf")
    known = [{*passages(real).tolist(), *passages(["so", "bad"]).tolist()}, set(passages(kept).tolist())]
    cases = [
        ([], "blank"),
        (["so", "bad"], "copied"),
        (["so", "bad", "indeed"], None),
        (real[3:14] + fresh[:10], "copied"),
        (real[3:13] + fresh[:10], None),
        (fresh[:3] + kept[5:], "repeated"),
        (fresh[:4] * 5, "repeated"),
    ]
    assert [rejection_reason(words, *known) for words, _ in cases] == [fault for _, fault in cases]


def test_clauses_stay_whole():
    for written in ("not bad, really; broke at once", '["not bad,  really", "broke at once"]'):
        assert read_keywords(written, clauses=True) == ["not bad, really", "broke at once"]


def test_the_interval_of_a_difference_is_as_wide_as_fresh_rows_would_spread_it():
    draw = np.random.default_rng(0)

    def test_set():
        y_true = draw.choice(3, 2000, p=[0.8, 0.15, 0.05])
        rival = np.where(draw.random(2000) < 0.2, draw.integers(3, size=2000), y_true)
        return y_true, np.where(draw.random(2000) < 0.2, y_true, rival), rival

    def gain(y_true, answers, rival):
        return f1_score(y_true, answers, average="macro") - f1_score(y_true, rival, average="macro")

    y_true, answers, rival = test_set()
    mean, (low, high) = macro_f1_with_interval(y_true, answers[None], 4, rival[None])
    assert mean == pytest.approx(gain(y_true, answers, rival))
    assert (high - low) / 2 == pytest.approx(1.96 * np.std([gain(*test_set()) for _ in range(100)]), rel=0.25)
    # Seeds that disagree leave the gain in doubt, however many rows there are.
    assert low > 0 > macro_f1_with_interval(y_true, np.array([answers, rival, answers]), 4, rival[None])[1][0]
