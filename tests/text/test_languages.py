"""Negations and sentences by language, and a model that doesn't fit. The texts are model-written."""

import functools

import numpy as np
import pytest
import sentencex
from hypothesis import given
from hypothesis import strategies as st
from support import TOKENIZERS

from lengthwise.length_bias.remedies.filling import whole_words
from lengthwise.length_bias.remedies.masks import draw_edits, edited
from lengthwise.linear.clauses import clauses_of
from lengthwise.networks.language_mismatch import MULTILINGUAL_ENCODER, MULTILINGUAL_SENTENCE_MODEL
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.cutting.cutter import cut_rows
from lengthwise.shortening.cutting.words import find_words
from lengthwise.shortening.language_check import scorer_mismatch_warning
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.shortening.spec import ShortenerSpec
from lengthwise.text.language_id import language_warning, main_language
from lengthwise.text.languages import LANGUAGES
from lengthwise.text.sentences import sentence_spans


@functools.cache
def tokenizer_of(family):
    return Tokenizer.load(TOKENIZERS[family])


def kept_with(word, text):
    """What stays of the text when the budget has room for nothing, and the word must stay."""
    shortener = ShortenerSpec(
        ShortenSettings.of(method="head", max_tokens=1, protect=word), tokenizer_of("bert")
    )
    tokens = shortener.tokenizer.tokenize([text])
    return shortener.cut(tokens, np.zeros(len(tokens.ids), np.float32))[0].text


@pytest.mark.parametrize(
    ("text", "word", "expected"),
    [
        ("Im Karton lag keine passende Schraube.", "Schraube", "keine Schraube"),
        ("Der Drucker funktioniert leider nicht.", "funktioniert", "funktioniert nicht"),
        ("Nie wieder bestellen", "bestellen", "Nie bestellen"),
        ("Je ne recommande pas ce vendeur.", "recommande", "recommande pas"),
        ("La batterie n’est plus fiable.", "fiable", "n’est fiable"),
        ("Pas terrible", "terrible", "Pas terrible"),
        ("La cama no era cómoda y nunca vino nadie.", "cómoda|vino", "no cómoda nunca vino"),
        ("Llegó sin cargador.", "cargador", "sin cargador"),
        ("O fone NÃO carrega e veio sem cabo.", "carrega|cabo", "NÃO carrega sem cabo"),
        ("O fone na\u0303o carrega.", "carrega", "na\u0303o carrega"),
        ("Non funziona, e il pacco non è mai arrivato.", "funziona|arrivato", "Non funziona mai arrivato"),
        ("De lader werkt niet en er zat geen kabel bij.", "werkt|kabel", "werkt niet geen kabel"),
        ("Ten czajnik nie działa i przyszedł bez kabla.", "działa|kabla", "nie działa bez kabla"),
        ("Laddaren fungerar inte och det fanns ingen sladd.", "fungerar|sladd", "fungerar inte ingen sladd"),
        ("Bu ürün kaliteli değil.", "kaliteli", "kaliteli değil"),
        ("Чайник не работает, гарантии нет.", "работает|гарантии", "не работает гарантии нет"),
        ("The Last of Us мне не понравилась", "понравилась", "не понравилась"),
        ("Die Hard war movie, not fun", "fun", "not fun"),
    ],
)
def test_a_kept_word_keeps_its_negation(text, word, expected):
    assert kept_with(word, text) == expected


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("Greed is the sin that ruins him.", "ruins"),
        ("Her faux pas ruined the evening.", "evening"),
        ("A mica lamp stood by the door.", "lamp"),
        ("Deixei a mala no quarto do hotel.", "quarto"),
        ("C'est le livre dont je parle.", "parle"),
        ("Wir haben im Mai gebucht.", "gebucht"),
        ("In der Not hilft das Gerät sehr.", "hilft"),
        ("Io ne compro ancora uno, è ottimo.", "compro"),
        ("Het pakket kwam pas gisteren aan.", "gisteren"),
        ("Das ist nicht billig aber stabil.", "stabil"),
        ("No es barato pero funciona.", "funciona"),
        ("质量非常好。", "好"),
        ("不便宜但是好。", "好"),
        ("すみません、遅れました。", "遅"),
    ],
)
def test_what_negates_elsewhere_or_no_longer_brings_nothing_along(text, word):
    assert kept_with(word, text) == word


WORDS = sorted(word for language in LANGUAGES for word in language.negations | language.conjunctions)


@given(
    st.lists(st.sampled_from(WORDS) | st.sampled_from(["x", "好", "ne", "pas", "不", "ない"]), max_size=12)
)
def test_no_two_words_wait_for_each_other(words):
    tokenizer = tokenizer_of("bert")
    negators = find_words(tokenizer.tokenize([" ".join(words), "".join(words)]), tokenizer, ()).negators
    reached = np.arange(len(negators))
    for _ in negators:
        reached = negators[reached][negators[reached] >= 0]
    assert not len(reached)


@pytest.mark.parametrize("lengthen", [False, True])
def test_filling_masks_neither_drops_nor_adds_a_negation(lengthen):
    tokenizer, text = tokenizer_of("roberta"), "We would never stay here again and they didn't care at all"
    generators = [np.random.default_rng(seed) for seed in range(50)]
    edits = draw_edits(tokenizer.tokenize([text] * 50), tokenizer, np.full(50, lengthen), generators)
    assert sum(map(len, edits)) > 50
    assert all({"never", "didn't"} <= set(edited(text, own, ["so"] * len(own)).split()) for own in edits)
    fills = {word.lower() for word in whole_words(tokenizer).values()}
    assert "very" in fills and not fills & {"not", "no", "never", "nothing", "without", "dont", "cannot"}


@pytest.mark.parametrize(
    "sentences",
    [
        ["Lovely garden! 🌷🌷", "The beds were hard. 😞", "Fine staff. 👍🏽 :-)", "Bye. 🇳🇴"],
        ["Pros.", "\n✅ Quiet.", "\n✅ Cheap."],
        ["Wir reisten am 12. Juli ab.", "Erst beim 2. Versuch ging z. B. die Tür auf."],
        ["I gave it a 3.", "May was worse."],
        ["Open [Help. Then Setup](https://a.example/?Q=1) or https://a.example/b?C=2!D now.", "Done."],
        ["She said &quot;Go.&quot;", "We went&#33;", "It rained."],
        ["La Sra. Ruiz no vino a la cena.", "Fue una pena."],
    ],
)
def test_sentences(sentences):
    text = " ".join(sentences)
    assert [text[start:end] for start, end in sentence_spans(text)] == [each.strip() for each in sentences]


@pytest.mark.parametrize(
    "clauses",
    [
        ["What a lovely garden it was! 🌷🌷", "The beds were too hard. 😞", "We will come back anyway."],
        ["Here are all of the pros.", "\n✅ It is very quiet."],
        ["Wir reisten leider schon am 12. Juli wieder von dort ab.", "Es war ein schöner Urlaub."],
        [
            "Please do go and open [the help, which is rather long](https://a.example/) today,",
            "and then write to us.",
        ],
        [
            "We asked them time and again over the last weeks and could",
            "not get " + "any word " * 6 + "back.",
        ],
    ],
)
def test_clauses(clauses):
    text = " ".join(clauses)
    found = clauses_of([text], None)
    assert [text[start:end] for start, end in zip(found.starts, found.ends, strict=True)] == [
        each.strip() for each in clauses
    ]


def test_clauses_without_spaces_gain_none():
    clauses = ["房间又大又干净而且很安静，", "早餐的种类实在是太少了，", "前台的服务态度非常热情。"]
    shortener = ShortenerSpec(ShortenSettings.of(method="evidence", keep=0.7), tokenizer_of("bert"))
    tokens = shortener.tokenizer.tokenize(["".join(clauses)])
    scores = np.repeat(np.float32([1, 0, 1]), list(map(len, clauses)))
    assert cut_rows(tokens, scores, shortener.settings, shortener.tokenizer)[0].text == "".join(clauses[::2])


def test_a_long_text_is_split_in_windows_to_the_same_sentences(monkeypatch):
    sizes, split = [], sentencex.get_sentence_boundaries
    monkeypatch.setattr(
        sentencex, "get_sentence_boundaries", lambda code, text: sizes.append(len(text)) or split(code, text)
    )
    sentences = [f"Room {number} was {'very ' * (number % 9)}clean." for number in range(1500)]
    sentences[700] = "It went on " + "and on " * 3000 + "for ever."
    text = " ".join(sentences)
    assert [text[start:end] for start, end in sentence_spans(text)] == sentences
    assert max(sizes) <= 8000 and sum(sizes) < 2 * len(text)


ENGLISH = "The kettle is quick and quiet, but its lid came loose after a week."
GERMAN = "Der Wasserkocher ist schnell und leise, aber der Deckel hält nicht."
TURKISH = "Su ısıtıcısı hızlı ve sessiz, ancak kapağı bir hafta sonra gevşedi."
THAI = "กาต้มน้ำเดือดเร็วและเงียบแต่ฝาหลวม"


def warning(texts, family="bert", method="attention"):
    return scorer_mismatch_warning(
        ShortenSettings.of(method=method, model=TOKENIZERS[family]), tokenizer_of(family), texts
    )


@pytest.mark.parametrize("family", ["bert", "cased", "roberta"])
@pytest.mark.parametrize("text", [GERMAN, TURKISH, THAI, "水壶烧水很快，但是盖子不太紧。"])
def test_an_english_model_on_another_language_is_a_misfit_and_a_multilingual_one_is_not(family, text):
    assert MULTILINGUAL_ENCODER in warning([text, None, ENGLISH], family)
    assert warning([text], "multilingual") is None


def test_the_warning_follows_the_method():
    assert MULTILINGUAL_SENTENCE_MODEL in warning([GERMAN], method="similarity")
    assert warning([GERMAN], method="head") is None
    assert "can't read" in warning([THAI], method="head")


def test_english_is_no_misfit(reviews):
    odd = [
        "Z" * 500,
        "",
        None,
        "ok",
        "5/5 👍",
        "HX-20417 03/04 $12.50",
        "The café in the old town serves crème brûlée.",
        "battery charger cable case",
    ]
    assert [text for text in [*odd, *(text for text, _ in reviews)] if warning([text])] == []
    assert warning([ENGLISH] * 9 + [THAI]) is None


RUSSIAN = "Чайник быстро кипятит воду, но крышка закрывается плохо."
JAPANESE = "電気ケトルはすぐに沸きますが、蓋が緩いです。"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (GERMAN, "German"),
        (TURKISH, "Turkish"),
        (RUSSIAN, "Russian"),
        (JAPANESE, "Japanese"),
        ("水壶烧水很快，但是盖子不太紧。", "Chinese"),
    ],
)
def test_texts_in_another_language_than_the_training_rows_get_a_warning(text, name):
    assert main_language([text] * 9 + [ENGLISH, None, "5/5"]) == name
    assert f"in English, and these are in {name}" in language_warning("English", [text, None, ENGLISH])
    assert f"in {name}, and these are in English" in language_warning(name, [ENGLISH])
    assert language_warning(name, [text, "ok", "HX-20417"]) is None
    assert language_warning("English", [ENGLISH] * 9 + [text]) is None
    assert language_warning(main_language([text, ENGLISH]), [text]) is None


def test_a_language_without_a_table_goes_by_its_code():
    assert main_language([THAI] * 9) == "th"
    assert "in English, and these are in the language with the ISO 639 code 'th'" in language_warning(
        "English", [THAI]
    )
    assert language_warning("th", [THAI]) is None and language_warning("th", [GERMAN])


@pytest.mark.parametrize(
    ("stored", "own"),
    [("Cyrillic script", RUSSIAN), ("Thai script", THAI), ("a language other than English", TURKISH)],
)
def test_a_stored_name_of_a_script_still_tells_english_apart(stored, own):
    assert language_warning(stored, [own]) is None
    assert f"in {stored}, and these are in English" in language_warning(stored, [ENGLISH])
    assert language_warning("Latin script", [ENGLISH]) is None


def test_short_english_texts_get_no_warning_of_their_language(reviews):
    assert main_language([text for text, _ in reviews]) == "English"
    assert main_language([None, "", "12"]) is None
    words = [text.split() for text, _ in reviews]
    snippets = [
        " ".join(each[start : start + size]) for each in words for start, size in ((0, 3), (9, 6), (20, 9))
    ]
    snippets += ["Die Hard was a blast", "la la land", "déjà vu", "battery charger cable case", "¯\\_(ツ)_/¯"]
    assert [text for text in snippets if language_warning("English", [text])] == []
