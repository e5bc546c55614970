"""Texts in another language: a default model gives way, and a chosen one gets a warning."""

import warnings

import pytest
from support import BERT_BASE, BERT_TINY, cli, read_jsonl, write_jsonl

import lengthwise
from lengthwise import Shortener
from lengthwise.commands import COMMANDS
from lengthwise.commands.multilingual import with_fitting_models
from lengthwise.core.progress import SILENT
from lengthwise.jobs.run import Run

GERMAN = [
    "Die Lieferung kam nie an und der Händler antwortet nicht.",
    "Das Radio ist sehr gut und klingt auch schön.",
]
THAI = ["ของส่งช้ามากและกล่องเสียหาย", "เสียงดีมากคุ้มราคา"]
ENGLISH = [
    "The parcel never came, and the seller does not answer.",
    "The radio is good and it sounds lovely.",
]
NAMED = "FacebookAI/xlm-roberta-base"
SENTENCE_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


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


@pytest.fixture
def multilingual(monkeypatch, tiny_model):
    """A small model with a multilingual vocabulary stands in for XLM-RoBERTa."""
    folder = tiny_model("multilingual")
    monkeypatch.setattr("lengthwise.networks.language_mismatch.MULTILINGUAL_ENCODER", folder)
    return folder


@pytest.mark.parametrize(
    ("name", "options", "texts", "expected"),
    [
        ("shorten", {}, GERMAN, {"model"}),
        ("shorten", {}, ENGLISH, set()),
        ("shorten", {"model": BERT_BASE}, GERMAN, set()),
        ("shorten", {"paper": True}, GERMAN, set()),
        ("shorten", {"shortener": "saved"}, GERMAN, set()),
        ("shorten", {"method": "head"}, GERMAN, set()),
        ("shorten", {"method": "head"}, THAI, {"model"}),
        ("train", {"cascade": True}, GERMAN, {"model", "embedding_model"}),
        ("train", {"shorten": "guided"}, GERMAN, {"model", "scorer_model"}),
        ("train", {"preset": "imdb"}, GERMAN, set()),
        ("train", {"linear": True}, THAI, set()),
        ("audit", {}, GERMAN, set()),
        ("audit", {}, THAI, {"model"}),
        ("skew", {"overlap": 0.5}, THAI, {"model"}),
        ("evaluate", {"prediction_column": "label"}, THAI, {"model"}),
        ("rebalance", {}, THAI, {"model"}),
        ("rebalance", {"method": "mlm"}, GERMAN, {"fill_model"}),
        ("rebalance", {"method": "mlm", "model": BERT_BASE}, GERMAN, set()),
        ("train_generator", {}, GERMAN, {"scorer_model"}),
        ("augment", {"generator": "."}, GERMAN, {"scorer_model"}),
        ("evaluate_generated", {"generated_column": "text"}, GERMAN, {"model"}),
        ("compare_shortening", {}, GERMAN, {"model", "scorer_model", "sentence_model"}),
        ("compare_layers", {"classifier": "model"}, GERMAN, {"scorer_model"}),
        ("compare_remedies", {}, GERMAN, {"model", "fill_model"}),
        ("compare_augmentation", {"generator": "."}, GERMAN, {"model", "scorer_model"}),
    ],
)
def test_each_default_that_cannot_read_the_texts_gives_way_and_a_choice_stands(
    name, options, texts, expected
):
    required = {key: "x" for key, field in COMMANDS[name].model_fields.items() if field.is_required()}
    given = COMMANDS[name].of(**required | options | {"data": rows(texts)})
    settled = with_fitting_models(Run(given, SILENT, lazy=False))
    changed = {key: value for key, value in settled if value != getattr(given, key)}
    assert changed == {
        key: SENTENCE_MODEL if key in ("sentence_model", "embedding_model") else NAMED for key in expected
    }


def test_a_command_takes_the_multilingual_model_and_says_so(multilingual):
    said = cli("shorten", rows(GERMAN), "-o", "out.jsonl").stderr
    assert f"not in English, so this runs with --model {multilingual}" in said and "Warning" not in said
    expected = Shortener(model=multilingual).transform(GERMAN)
    assert [row["short_text"] for row in read_jsonl("out.jsonl")[:2]] == expected != GERMAN
    table = [{"text": text} for text in GERMAN]
    assert [row["short_text"] for row in lengthwise.shorten(table, quiet=True)] == expected


def test_a_generator_for_english_is_named_with_a_cure_that_fits(random_generator, tiny_model):
    words = ["--model", random_generator, "--scorer-model", tiny_model("multilingual"), "--epochs", 1]
    said = cli("train-generator", rows(GERMAN), "-o", "generator", "--limit", 8, *words).stderr
    assert "Give --model a model that was trained on their language" in said and NAMED not in said


def test_a_shortener_without_a_model_returns_another_languages_text_whole():
    texts = [ENGLISH[0], *GERMAN, None, THAI[0], ENGLISH[1]]
    with pytest.warns(UserWarning, match=f"returned whole.* {NAMED}") as caught:
        results = Shortener(keep=0.3).shorten(texts)
    assert len(caught) == 1
    assert [result.text == text for result, text in zip(results, texts, strict=True)] == [0, 1, 1, 1, 1, 0]
    assert results[1].spans == [(0, len(GERMAN[0]))] and results[1].tokens_out == results[1].tokens_in > 10
    with warnings.catch_warnings(action="ignore"):
        (pair,) = Shortener(keep=0.3).shorten([ENGLISH[0]], [GERMAN[0]])
        assert (pair.text, pair.pair) == (ENGLISH[0], GERMAN[0])
        assert len(Shortener(keep=0.3, model=BERT_BASE).transform(GERMAN)[0]) < len(GERMAN[0]) / 2
