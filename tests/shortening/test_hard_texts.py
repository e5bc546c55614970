"""Each kind of hard input, under WordPiece, byte-level BPE and unigram tokenizers."""

import functools
import re
import time

import pytest
import regex
from support import BERT_BASE

from lengthwise import Shortener

KEEPS = (0.1, 0.3, 0.5, 0.7, 0.9)


@functools.cache
def shortener_for(folder):
    return Shortener(model=folder)


@pytest.fixture(params=["bert", "roberta", "xlm-roberta"])
def cut(request, tiny_model):
    """Shortens one text, with changed settings but no second loading of the model."""
    from dataclasses import replace

    shortener = shortener_for(tiny_model(request.param))

    def shorten(text, **changes):
        spec = replace(shortener._spec, settings=shortener._spec.settings.changed(**changes))
        tokens = spec.tokenizer.tokenize([text])
        return spec.cut(tokens, shortener._score(tokens))[0]

    shorten.tokenizer = shortener._spec.tokenizer
    return shorten


def every_way(cut, text, **changes):
    return [cut(text, keep=keep, lowest=lowest, **changes) for keep in KEEPS for lowest in (False, True)]


def in_order(kept, source):
    remaining = iter(source)
    return all(item in remaining for item in kept)


def test_whole_words(cut):
    text = "Indemnification covers the aquaplaning pileup outside Kissimmee, per the underwriter."
    for result in every_way(cut, text):
        assert result.text and in_order(result.text.split(), re.findall(r"\w+", text))


def test_no_spaces_are_added(cut):
    text = "昨晚暴雨导致车库进水，两辆汽车受损，保险公司下周派人查看。"
    for result in every_way(cut, text):
        assert 0 < len(result.text) < len(text) and in_order(result.text, text)


def test_latin_words_within_chinese_do_not_fuse(cut):
    text = "apple和banana和cherry都坏了"
    assert cut(text, keep=0.01, protect="[a-z]+").text == "apple banana cherry"


def test_graphemes_are_whole_or_gone(cut):
    text = "地震で窓が割れました👨‍👩‍👧 確認を🇯🇵お願いします ซ่อมน้ำรั่ว ស្រឡាញ់ wow‼️ #️⃣"
    graphemes = regex.findall(r"\X", text)
    for result in every_way(cut, text):
        assert in_order(regex.findall(r"\X", result.text), graphemes)


@pytest.mark.parametrize("apostrophe", "'’")
def test_a_kept_word_keeps_its_negation(cut, apostrophe):
    text = f"The cyclist isn{apostrophe}t hurt and would NOT accept blame, and we found no leak."
    text += " It is not a very good sign."
    negated = {"hurt": f"isn{apostrophe}t", "accept": "NOT", "leak": "no", "good": "not"}
    for word, negator in negated.items():
        assert cut(text, keep=0.01, protect=word).text == f"{negator} {word}"
    for result in every_way(cut, text):
        kept = result.text.split()
        assert all(negator in kept for word, negator in negated.items() if word in kept)


@pytest.mark.parametrize(
    ("text", "word", "negation"),
    [
        ("这家店的服务不周到。", "周到", "不"),
        ("用了一年没有任何问题。", "问题", "没"),
        ("這個螢幕沒那麼清楚。", "清楚", "沒"),
        ("このスープは美味しくない。", "美味", "ない"),
        ("この宿はおすすめできません。", "おすすめ", "ません"),
        ("店員が不親切でした。", "親切", "不"),
    ],
)
def test_so_it_does_without_spaces(cut, text, word, negation):
    assert negation in cut(text, keep=0.01, protect=word).text


@pytest.mark.parametrize("text", ["No, thanks for it", "not bad but thanks", "or not<br />thanks for it"])
def test_a_negation_ends_with_its_clause(cut, text):
    assert cut(text, keep=0.01, protect="thanks").text == "thanks"


def test_amounts_are_whole_or_gone(cut):
    text = "Claim QZ-88123 cost $7,310.25 on 11/06, at -5 degrees, which is 40% (or .4) of the cover."
    words = text.replace(", ", " ").replace("(", "").replace(")", "").removesuffix(".").split()
    for result in every_way(cut, text):
        assert in_order(result.text.split(), words)
    assert all("QZ-88123" in result.text.split() for result in every_way(cut, text, protect=r"QZ-\d+"))


def test_signs_and_symbols_stay_with_their_word(cut):
    words = [
        "F#",
        "-€45",
        "–3",
        "-.5",
        "+7",
        "8%",
        "2‰",
        "#4",
        "#broken",
        "@helpdesk",
        "§12",
        "B-",
        "C++",
        "-&pound;9",
    ]
    text = "We saw " + ", and (".join(words) + ")."
    for result in every_way(cut, text):
        assert set(result.text.split()) <= {"We", "saw", "and", *words}
    assert cut(text, keep=0.01, protect=r"[\dFBC]|broken|help").text.split() == words
    assert cut("Well--5 of them - or so-", keep=0.01, protect=r"\w").text == "Well--5 of them or so"


@pytest.mark.parametrize("apostrophe", ["&#39;", "&#x27;", "&apos;", "&rsquo;", "&amp;#39;", "\\'", "ʼ"])
def test_an_escaped_negation_holds(cut, apostrophe):
    text = f"The lamp doesn{apostrophe}t even light &amp; we&nbsp;want a refund."
    assert cut(text, keep=0.01, protect="light|refund").text == f"doesn{apostrophe}t light refund"


def test_an_entity_is_one_character(cut):
    text = (
        "Salt &amp; &quot;pepper&quot;&nbsp;at the caf&eacute;&#44; &lt;3 AT&amp;T &nothing; 好&amp;&#22351;"
    )
    words = ["Salt", "pepper", "at", "the", "caf&eacute;", "&lt;3", "AT&amp;T", "nothing", "好&#22351;"]
    assert (
        cut(text, keep=0.01, protect="Salt|pepper|at|the|caf|(?<=;)3|AT|nothing|好|&#22351;").text.split()
        == words
    )
    for result in every_way(cut, text):
        assert set(result.text.split()) <= {*words, "好", "&#22351;"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "Read:[our terms](https://shop.example/t?v=2#a_) first.",
            "Read our terms https://shop.example/t?v=2#a_ first",
        ),
        ('[![badge](/b.svg)](/docs/a_(b) "Title") too', "badge /b.svg /docs/a_(b) too"),
        (
            "It is at (https://wiki.example/Jaguar_(car)), or www.cars.example/.",
            "It is at https://wiki.example/Jaguar_(car) or www.cars.example/",
        ),
        ("https://shop.example/商品/7。", "https://shop.example/商品/7"),
    ],
)
def test_an_address_is_whole_or_gone_and_leaves_no_bracket(cut, text, words):
    assert cut(text, keep=0.01, protect="[a-z]").text == words
    for result in every_way(cut, text):
        assert in_order(result.text.split(), words.split())


def test_markup_takes_no_budget(cut):
    text = 'Fine music.<br /><br />Weak <a href="x">ending</a>.<BR>2 < 7 and we <3 the dog.'
    words = ["Fine", "music", "Weak", "ending", "2", "<", "7", "and", "we", "<3", "the", "dog"]
    for result in every_way(cut, text):
        assert in_order(result.text.split(), words)
    assert cut(text, keep=0.9).text.split() == words
    assert cut("Fine.<br />Weak!", keep=None, max_tokens=99).text == "Fine. Weak!"


def test_case_and_accents(cut):
    text = "Mrs. O'Neill (N.Y.) likes the Crêpe Noël menu.\n\n* soup\n* bread"
    assert cut(text, keep=1).text == text
    assert cut(text, keep=0.01, protect="Neill|Crêpe|Noël").text == "O'Neill Crêpe Noël"


def test_literal_special_tokens_are_text(cut):
    text = "It prints <mask> or [SEP] or </s> or <|endoftext|> in place of the date."
    tokenizer = cut.tokenizer
    assert not set(tokenizer.tokenize([text]).ids) & (set(tokenizer.special_ids) - {tokenizer.unknown_id})
    assert cut(text, keep=0.01, protect=r"<mask>|\[SEP\]|</s>").text == "<mask> [SEP] </s>"


def test_the_tail_of_a_long_text_counts(capfd):
    text = "A clerk filed the usual form with the agency. " * 130 + "Sabotage was proven."
    shortener = Shortener(model=BERT_BASE, keep=0.5)
    assert shortener.score([text])[0].offsets[-1] == (len(text) - 1, len(text))
    (result,) = shortener.shorten([text])
    assert "Sabotage" in result.text and result.tokens_out <= (result.tokens_in + 1) // 2
    assert "sequence length" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("text", "expected"), [("ok", "ok"), ("", ""), (" \n\t ", ""), (None, None), (":-)", ":-)")]
)
def test_next_to_nothing(cut, text, expected):
    assert cut(text, keep=0.1).text == expected


def test_a_null_stays_in_its_place(tiny_model):
    results = shortener_for(tiny_model()).shorten(["one", None, float("nan"), "two"])
    assert [result.text for result in results] == ["one", None, None, "two"]


def test_one_huge_word_is_returned_whole(cut):
    assert cut("Z" * 20_000, keep=0.1).text == "Z" * 20_000


@pytest.mark.parametrize(
    "unit", ["Z", "<a ", "!", "no ", "字", "<!--", "<a b=", "🇺🇸", "[a](", "&amp;", "www.", "ne pas "]
)
def test_repetition_takes_no_quadratic_time(tiny_model, unit):
    shortener = Shortener("head", model=tiny_model())
    started = time.process_time()
    assert shortener.shorten(["好" + unit * (120_000 // len(unit))])[0].text
    assert time.process_time() - started < 20  # about 0.3 s; a quadratic pass would take minutes
