"""Budgets, spans, the controls and the paper's procedure."""

import functools
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import families
from transformers import AutoTokenizer

from lengthwise import Shortener, UsageError
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.shortening.spec import ShortenerSpec

BITS = [
    *[
        "the",
        "not",
        "isn't",
        "Film",
        "okeechobee",
        "字",
        "です",
        "é",
        "👩\u200d🔧",
        "$3.50",
        "##",
        "[SEP]",
        "<br",
        "/>",
        "<i>",
        "(",
        ")",
        "...",
        ",",
        "'",
        "-",
        "ก่อ",
        *[
            "&amp;",
            "&#39;",
            "&nbsp;",
            "&#19981;",
            "[",
            "](",
            "http://",
            "#",
            "ne",
            "pas",
            "nicht",
            "不",
            "ません",
        ],
    ],
    *" \n\t\x00\x1c\u200b\xa0\u0301",
    *" " * 14,
]
texts = st.lists(st.sampled_from(BITS) | st.characters(codec="utf-8"), max_size=40).map("".join)
FAMILIES = ["bert", "cased", "roberta", "xlm-roberta"]

own_tokenizer = functools.cache(Tokenizer.load)
their_tokenizer = functools.cache(AutoTokenizer.from_pretrained)


def their_encoding(folder, text):
    return their_tokenizer(folder)(
        text, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True
    )


def cut_by(folder, text, scores, **settings):
    shortener = ShortenerSpec(ShortenSettings.of(**settings), own_tokenizer(folder))
    return shortener.cut(shortener.tokenizer.tokenize([text]), np.array(scores, np.float32))[0]


def control(folder, method, **settings):
    return Shortener._from_spec(
        ShortenerSpec(ShortenSettings.of(method=method, model=folder, **settings), own_tokenizer(folder))
    )


@pytest.mark.filterwarnings("ignore:.*multilingual model")
@pytest.mark.parametrize("family", families(FAMILIES))
@given(
    rows=st.lists(st.tuples(texts, texts), min_size=1, max_size=4),
    percent=st.integers(1, 100),
    paired=st.booleans(),
)
@example(rows=[("the", ""), ("\x1fです", "")], percent=1, paired=False)
def test_any_text_keeps_its_budget_its_spans_and_its_result_in_any_batch(
    tiny_model, family, rows, percent, paired
):
    folder = tiny_model(family)
    shortener = control(folder, "random", keep=percent / 100)
    firsts, seconds = [row[0] for row in rows], [row[1] for row in rows] if paired else None
    for row, result in zip(rows, shortener.shorten(firsts, seconds), strict=True):
        parts = [(row[0], result.text, result.spans), (row[1], result.pair, result.pair_spans)][: 1 + paired]
        assert result.tokens_in == sum(
            len(their_encoding(folder, source).input_ids) for source, _, _ in parts
        )
        assert result.tokens_out == sum(len(their_encoding(folder, short).input_ids) for _, short, _ in parts)
        one_word = sum(len(spans) for _, _, spans in parts) == 1
        assert one_word or result.tokens_out <= math.ceil(Fraction(percent, 100) * result.tokens_in)
        for source, short, spans in parts:
            edges = [edge for span in spans for edge in span]
            assert edges == sorted(edges)
            assert "".join(source[start:end] for start, end in spans).replace(" ", "") == short.replace(
                " ", ""
            )
        assert shortener.shorten(row[:1], row[1:] if paired else None) == [result]


@pytest.mark.parametrize("family", ["bert", "cased", "roberta"])
@given(text=texts | st.text(st.characters(max_codepoint=127)))
def test_tokens_equal_transformers_even_after_travelling_to_a_worker(tiny_model, family, text):
    expected = their_encoding(tiny_model(family), text)
    tokens = travelled(tiny_model(family)).tokenize([text])
    assert tokens.ids.tolist() == expected.input_ids
    assert list(zip(tokens.starts, tokens.ends, strict=True)) == expected.offset_mapping


@functools.cache
def travelled(folder):
    own_tokenizer(folder).tokenize(["warm"])
    return pickle.loads(pickle.dumps(own_tokenizer(folder)))


def test_a_word_that_does_not_fit_is_skipped(tiny_model):
    # ok ##ee ##cho ##bee takes four tokens
    result = cut_by(tiny_model(), "red Okeechobee green blue", [5, 9, 9, 9, 9, 1, 3], max_tokens=2)
    assert (result.text, result.spans, result.tokens_in, result.tokens_out) == (
        "red blue",
        [(0, 3), (21, 25)],
        7,
        2,
    )


def test_ties_and_near_ties_go_to_the_earlier_word(tiny_model):
    assert cut_by(tiny_model(), "red green blue pink", [1, 2, 2.000001, 2], max_tokens=1).text == "green"


def test_lowest_keeps_the_other_half(tiny_model):
    kept = [
        cut_by(tiny_model(), "red green blue pink", [4, 1, 3, 2], lowest=lowest).text
        for lowest in (False, True)
    ]
    assert kept == ["red blue", "green pink"]


def test_a_share_is_rounded_up_exactly(tiny_model):
    shortener = control(tiny_model(), "head", keep=0.1)
    assert [result.tokens_out for result in shortener.shorten(["cat " * 30, "cat " * 31])] == [3, 4]


def test_protected_words_use_up_the_budget_first(tiny_model):
    scores = [4, 3, 2, 1]
    assert (
        cut_by(tiny_model(), "red green blue pink", scores, max_tokens=2, protect="pink").text == "red pink"
    )
    assert (
        cut_by(tiny_model(), "red green blue pink", scores, max_tokens=1, protect="blue pink").text
        == "blue pink"
    )


def test_head_and_head_tail(tiny_model):
    text = "one two three four five six seven eight"
    assert control(tiny_model(), "head").shorten([text])[0].text == "one two three four"
    assert control(tiny_model(), "head-tail").shorten([text])[0].text == "one two seven eight"
    assert control(tiny_model(), "head", max_tokens=3).shorten(["one Okeechobee two"])[0].text == "one"


def test_a_pair_shares_one_budget(tiny_model):
    (result,) = control(tiny_model(), "head", max_tokens=5).shorten(["red blue"], ["one two three four five"])
    assert (result.text, result.pair, result.tokens_in, result.tokens_out) == (
        "red blue",
        "one two three",
        7,
        5,
    )


def test_random_follows_the_seed_and_favours_no_place(tiny_model):
    rows = [f"one two three four five six seven eight nine {number}" for number in range(300)]
    first, again, other = (
        control(tiny_model(), "random", keep=0.3, seed=seed).shorten(rows) for seed in (0, 0, 1)
    )
    assert first == again != other
    for word in ("one", "five", "nine"):
        assert 60 < sum(word in result.text.split() for result in first) < 120


def test_batching_and_order_change_nothing(tiny_model, reviews):
    shortener, rows = Shortener(model=tiny_model(), keep=0.3), [text for text, _ in reviews]
    together = shortener.shorten(rows)
    assert shortener.shorten(rows[::-1])[::-1] == together
    assert [shortener.shorten([text])[0] for text in rows[:30]] == together[:30]


def test_paper_keeps_the_best_pieces_of_the_first_512(tiny_model, reviews):
    rows = sorted((text for text, _ in reviews), key=len)[::33]
    shortener = Shortener(model=tiny_model(), keep=0.25, paper=True)
    for text, scored, result in zip(rows, shortener.score(rows), shortener.shorten(rows), strict=True):
        ids = np.array(their_encoding(tiny_model(), text).input_ids)[:510]
        best = np.sort(np.argsort(-scored.scores.round(4), kind="stable")[: math.ceil(len(ids) / 4)])
        assert result.token_ids == ids[best].tolist() and result.tokens_out == len(best)
        assert result.spans == [scored.offsets[at] for at in best]
    assert result.tokens_in > 510


def test_paper_protects_nothing(tiny_model):
    result = cut_by(
        tiny_model(), "not good<br>Okeechobee", [0, 1, 1, 0, 0, 0, 1, 1, 0], max_tokens=4, paper=True
    )
    assert result.text == "good< eecho"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keep": 50}, "write 0.1 for 10%"),
        ({"keep": 0}, "greater than 0"),
        ({"keep": 0.5, "max_tokens": 5}, "not both"),
        ({"method": "best"}, "'attention', 'guided'"),
        ({"protect": "("}, "not a regular expression"),
        ({"protect": "a", "paper": True}, "protects nothing"),
        ({"layer": 4}, "has layers 1 to 3"),
        ({"model": "./nowhere/at/all"}, "can't be loaded"),
    ],
)
def test_wrong_settings_name_the_cure(tiny_model, settings, message):
    with pytest.raises(UsageError, match=message):
        Shortener(**{"model": tiny_model()} | settings)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["one text"], r"write \[text\]"),
        ([["a", 3]], r"texts\[1\] is int"),
        ([["a"], []], "one for each"),
        ([["\ud83d"]], "surrogate"),
    ],
)
def test_wrong_texts_name_the_cure(tiny_model, arguments, message):
    with pytest.raises(UsageError, match=message):
        control(tiny_model(), "head").shorten(*arguments)
