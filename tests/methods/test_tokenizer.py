"""The table of words gives what the tokenizer does."""

import pickle
import string
from functools import cache

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import BERT_TINY, TOKENIZERS
from transformers import AutoTokenizer

from lengthwise import UsageError
from lengthwise.core.reading_settings import MOST_CHARACTERS
from lengthwise.methods import word_pieces_cache
from lengthwise.methods.tokenizer import Tokenizer

texts = st.lists(
    st.text(string.printable, max_size=30) | st.text("aB1é字_ .", max_size=8), min_size=1, max_size=5
)


@cache
def both(family):
    return Tokenizer.load(TOKENIZERS[family]), AutoTokenizer.from_pretrained(TOKENIZERS[family])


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
        at for own in expected["offset_mapping"] for at in own
    ]
    assert ours.count(texts).tolist() == list(map(len, expected["input_ids"]))


@given(family=st.sampled_from(["bert", "cased"]), texts=texts)
@example(family="bert", texts=["", "x" * 101 + "!a", " ", "[SEP] ##ing", ""])
def test_any_text_has_the_tokenizers_ids_and_offsets(family, texts):
    assert_alike(family, texts)


def test_real_reviews_do_too_while_the_table_starts_afresh(reviews, monkeypatch):
    monkeypatch.setattr(word_pieces_cache, "_MOST_WORDS", 2000)
    for start in range(0, 300, 50):
        assert_alike("bert", [text for text, _ in reviews[start : start + 50]])


def test_a_text_past_the_limit_is_refused():
    with pytest.raises(UsageError, match="the limit is 1,000,000"):
        both("bert")[0].tokenize(["a" * (MOST_CHARACTERS + 1)])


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
