"""The warning that a model doesn't fit the input's language."""

import warnings

import pytest
from support import BERT_TINY, cli, write_jsonl

from lengthwise import Shortener

GERMAN = [
    "Die Lieferung kam nie an und der Händler antwortet nicht.",
    "Das Radio ist sehr gut und klingt auch schön.",
]
THAI = ["ของส่งช้ามากและกล่องเสียหาย", "เสียงดีมากคุ้มราคา"]
NAMED = "FacebookAI/xlm-roberta-base"


def rows(texts):
    return write_jsonl("rows.jsonl", [{"text": texts[n % 2], "label": n % 2} for n in range(60)])


def test_a_shortener_warns_once_whenever_the_language_first_comes(tiny_model):
    shortener = Shortener(model=tiny_model())
    with warnings.catch_warnings(record=True, action="always") as caught:
        shortener.shorten(["The parcel never came, and the seller does not answer."])
        assert not caught
        for texts in (GERMAN, THAI):
            shortener.shorten(texts)
    assert [NAMED in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize(
    ("texts", "words", "cure"),
    [
        (GERMAN, ["shorten", "rows.jsonl", "-o", "out.jsonl"], "--model"),
        (GERMAN, ["shorten", "--text", GERMAN[0]], "--model"),
        (THAI, ["audit", "rows.jsonl"], "--model"),
        (GERMAN, ["audit", "rows.jsonl"], None),
        (GERMAN, ["train", "rows.jsonl", "-o", "model", "--epochs", 1], "--model"),
    ],
)
def test_a_command_warns_once_and_names_the_cure(texts, words, cure):
    rows(texts)
    said = cli(*words, "--model", BERT_TINY).stderr
    assert said.count(NAMED) == said.count(f"{cure} {NAMED}") == bool(cure)
