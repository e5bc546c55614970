"""The compiled featuriser and text hashes, against plain Python."""

import unicodedata

import linear_reference as reference
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lengthwise.core.arrays import bounds_of
from lengthwise.linear.featuriser import Featuriser
from lengthwise.linear.hashing import is_blank, text_hashes
from lengthwise.text.utf8 import Utf8Texts, utf8_inputs

FEATURISERS = [Featuriser(1), Featuriser(3), Featuriser(2, letters=True)]
PIECES = [
    *"ab AI İıi.,'’\n<>/=&5ßςΆεё好のไม้각कि ّبـשָ😀🏽½…ﬁﷺ´¨\u0301\u0323\u0307\u00ad\u200b\u200d\ufe0f\u00a0",
    *["<br />", "<B>", "</h1>", "<a href=x>", "<a b>", "<mask>", "<!-- x -->", "<!DOCTYPE html>", "<p/ >"],
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=30).map("".join) | st.text(max_size=20)
BAD = [b"\x80", b"\xc0\xaf", b"\xe2\x82", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xf0\x9f", b"\xff", b"\xac"]
BYTES = st.lists(TEXTS.map(str.encode) | st.sampled_from(BAD) | st.binary(max_size=4), max_size=3).map(
    b"".join
)


def of_bytes(rows):
    """The first text doesn't begin the buffer, as in a slice of an Arrow array."""
    data = np.frombuffer(b"".join([b"\xe2", *rows]), np.uint8)
    return Utf8Texts(data, 1 + bounds_of([len(row) for row in rows]))


def assert_as_in_plain_python(featuriser, texts, pairs=None):
    """Features and their hashes must match one to one, but for a chance collision of 24 bits."""
    bounds, entries = featuriser.features(of_bytes(texts), pairs and of_bytes(pairs))
    expected = [
        reference.features(featuriser, *row) for row in zip(texts, pairs or [None] * len(texts), strict=True)
    ]
    assert np.diff(bounds).tolist() == [len(row) for row in expected]
    assert (entries >> 24).tolist() == [min(count, 63) for row in expected for count in row.values()]
    names, hashes = [name for row in expected for name in row], (entries % 2**24).tolist()
    assert len(set(zip(names, hashes, strict=True))) == len(set(names))
    assert len(set(names)) - len(set(hashes)) <= 1 + len(set(names)) ** 2 / 2**24


@settings(max_examples=150)
@given(st.sampled_from(FEATURISERS), st.lists(st.tuples(BYTES, BYTES), min_size=1, max_size=3), st.booleans())
def test_features_are_those_of_plain_python_on_any_bytes(featuriser, rows, as_pairs):
    texts, pairs = map(list, zip(*rows, strict=True))
    assert_as_in_plain_python(featuriser, texts, pairs if as_pairs else None)


def test_features_are_those_of_plain_python_in_every_script():
    random = np.random.default_rng(0)
    blocks = [[chr(code) for code in range(first, first + 128)] for first in range(0, 0x20000, 128)]
    known = [[c for c in block if unicodedata.category(c) not in ("Cn", "Cs")] for block in blocks]
    texts = ["".join(random.choice([*block, " "], 10)).encode() for block in known if block]
    assert len(texts) > 700
    assert_as_in_plain_python(Featuriser(2, letters=True), texts)


def test_features_are_those_of_plain_python_on_long_and_repetitive_texts(reviews):
    texts = [text.encode() for text, _ in reviews[:8]] + [b"so " * 200, "ﷺ".encode() * 50, b"", b"!?" * 90]
    assert_as_in_plain_python(Featuriser(3), texts)


@pytest.mark.parametrize(
    "spellings",
    [
        ["iyi ılık", "İyi ILIK", "I\u0307Yİ Ilık"],
        ["καλός καφές", "ΚΑΛΟΣ ΚΑΦΕΣ", unicodedata.normalize("NFD", "Καλός καφές")],
        ["정말 좋아요", unicodedata.normalize("NFD", "정말 좋아요")],
        ["việt", "VIỆT", "viê\u0323t", "vie\u0323\u0302t"],
        ["fine strasse", "ﬁne Straße", "ＦＩＮＥ stras\u00adse", " fine\u00a0\n<br>strasse"],
        ["هذا جميل", "هذا جـميل", "هَذا جَمِيل"],
        ["I ❤ it", "i ❤\ufe0f it"],
        ["doesn't", "DOESN’T"],
    ],
)
def test_respellings_have_the_same_features_and_hash(spellings):
    bounds, entries = Featuriser(2, letters=True).features(Utf8Texts.of(spellings), None)
    assert len({tuple(row) for row in np.split(entries, bounds[1:-1])}) == 1
    assert len(set(text_hashes(Utf8Texts.of(spellings), None))) == 1


def test_different_texts_have_different_and_even_hashes():
    texts = ["", "cafe", "café", "cfae", "dog", "god", "й", "и", "か", "が", *map(str, range(20_000))]
    hashes = text_hashes(Utf8Texts.of(texts), None)
    assert len(set(hashes)) == len(texts) and hashes.min() >= 0
    for parts in (hashes % 5, hashes % 4, hashes >> 61):
        assert np.bincount(parts).std() < 150
    assert len(set(text_hashes(*utf8_inputs(["ab", "a", "b", "", "ab"], ["", "b", "a", "ab", "c"])))) == 5


def test_hashes_are_pinned_since_stored_models_and_seeded_splits_depend_on_them():
    rows = [(["Not bad, 好"], None), (["a bé"], ["bé"]), (["so very long " * 50], None)]
    assert [int(text_hashes(*utf8_inputs(*row))[0]) for row in rows] == [
        4873888046645814738,
        5803767097596900240,
        5738010072015328414,
    ]
    sums = [int(Featuriser(3, letters=True).features(*utf8_inputs(*row))[1].sum()) for row in rows]
    assert sums == [548232671, 382383145, 26078226679]


def test_a_blank_text_has_only_white_space_and_invisible_characters():
    assert is_blank(
        Utf8Texts.of([None, "", " \t\r\n", "\u00a0\u3000\u2028", "\u200b\ufeff\u00ad\u200d"])
    ).all()
    assert not is_blank(Utf8Texts.of([" a", ".", "\u3000好", "😀", "¨", "\ud800"])).any()
