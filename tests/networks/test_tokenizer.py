"""The word cache gives the same tokens as the tokenizer."""

import pickle
import string
from functools import cache
from unittest.mock import patch

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import BERT_TINY, DISTILGPT2, TOKENIZERS
from transformers import AutoTokenizer

from lengthwise import UsageError
from lengthwise.core.reading_settings import MAX_CHARACTERS
from lengthwise.networks import word_pieces_cache
from lengthwise.networks.tokenizer import Tokenizer

texts = st.lists(
    st.text(string.printable, max_size=30) | st.text("aB1é字_ .", max_size=8), min_size=1, max_size=5
)


@cache
def both(family):
    name = DISTILGPT2 if family == "gpt2" else TOKENIZERS[family]
    return Tokenizer.load(name), AutoTokenizer.from_pretrained(name)


def assert_alike(family, texts):
    ours, theirs = both(family)
    expected = theirs(texts, add_special_tokens=False, return_offsets_mapping=True, split_special_tokens=True)
    found = ours.tokenize(texts)
    assert (
        found.ids.tolist()
        == ours.encode(texts)[1].tolist()
        == [n for ids in expected["input_ids"] for n in ids]
    )
    assert list(zip(found.starts, found.ends, strict=True)) == [
        at for offsets in expected["offset_mapping"] for at in offsets
    ]
    assert ours.count(texts).tolist() == list(map(len, expected["input_ids"]))


@given(family=st.sampled_from(["bert", "cased"]), texts=texts)
@example(family="bert", texts=["", "x" * 101 + "!a", " ", "[SEP] ##ing", ""])
def test_any_text_has_the_tokenizers_ids_and_offsets(family, texts):
    assert_alike(family, texts)


parts = [*"aB1é字.!' \n\t\r\x0b\x1f\x00\xa0\u2028\u0301", "  ", "'s", "'ll", " the", "<s>", "<mask>", "😀"]
odd_texts = st.lists(st.lists(st.sampled_from(parts), max_size=25).map("".join), min_size=1, max_size=5)


@given(family=st.sampled_from(["roberta", "gpt2"]), texts=texts | odd_texts)
@example(family="roberta", texts=["", " a", "a ", " ", "", "it's  !'s 'tis\n\n x", "'", "s"])
@settings(max_examples=300)
def test_byte_level_tokenizers_are_matched_too_in_every_script(family, texts):
    with patch.object(word_pieces_cache, "_BYTES_A_CHARACTER", 4):
        assert_alike(family, texts)
    assert isinstance(both(family)[0]._word_cache, word_pieces_cache.ByteLevelCache)


def test_a_tokenizer_that_treats_the_first_word_apart_is_asked_itself(tmp_path):
    theirs = AutoTokenizer.from_pretrained(TOKENIZERS["roberta"], add_prefix_space=True)
    theirs.save_pretrained(tmp_path)
    found = Tokenizer.load(str(tmp_path)).encode(["one, two.three"])[1]
    assert found.tolist() == theirs("one, two.three", add_special_tokens=False)["input_ids"]


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_real_reviews_do_too_while_the_table_starts_afresh(family, reviews, monkeypatch):
    monkeypatch.setattr(word_pieces_cache, "_MAX_WORDS", 2000)
    for start in range(0, 300, 50):
        assert_alike(family, [text for text, _ in reviews[start : start + 50]])


def test_a_text_past_the_limit_is_refused():
    with pytest.raises(UsageError, match="the limit is 1,000,000"):
        both("bert")[0].tokenize(["a" * (MAX_CHARACTERS + 1)])


def test_copies_that_reach_a_process_are_one_tokenizer_and_read_special_tokens_as_text():
    ours, _ = both("bert")
    first, second = (pickle.loads(pickle.dumps(ours)) for _ in range(2))
    assert first is second and first.count(["é [SEP]"]).tolist() == ours.count(["é [SEP]"]).tolist() != [2]


def test_a_hub_models_tokenizer_is_kept_and_a_damaged_copy_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.cached_assets_path", lambda *names: tmp_path)
    first = Tokenizer.load(BERT_TINY)
    with monkeypatch.context() as patch:
        patch.delattr(Tokenizer, "_from_transformers")
        assert Tokenizer.load(BERT_TINY) == first
    (kept,) = tmp_path.glob("*.json")
    kept.write_text("{cut sh")
    assert Tokenizer.load(BERT_TINY) == first
