"""The attention scorer against transformers' eager attention."""

import functools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import BERT_BASE, TOKENIZERS, families
from transformers import AutoModel, AutoTokenizer

from lengthwise import LengthwiseError, Shortener, UsageError
from lengthwise.networks.batching import TokenBudget
from lengthwise.networks.model_files import read_config
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.scoring import fused, padded
from lengthwise.shortening.scoring.attention import AttentionScorer
from lengthwise.shortening.scoring.tables import FirstLayer

TEXTS = [
    "ok",
    "The Café's boiler wasn't repaired; 台風 damage came to $1,200.",
    "A dull plot.<br />But What a Cast!\n" * 25,
    "Subrogation follows the collision.",
]
PAIRS = ["It was mended in May.", "No.", "The film has a cast of unknowns and a thin plot.", "word " * 90]
CPU = torch.device("cpu")


@functools.cache
def reference_model(folder):
    return AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(
        folder, attn_implementation="eager"
    )


def reference(folder, text, pair=None, layer=1, **options):
    tokenizer, model = reference_model(folder)
    inputs = tokenizer(text, pair, return_tensors="pt", return_special_tokens_mask=True, **options)
    ordinary = inputs.pop("special_tokens_mask")[0] == 0
    with torch.no_grad():
        attention = model(**inputs, output_attentions=True).attentions[layer - 1][0]
    return attention.sum((0, 1))[ordinary].numpy()


def assert_close(found, expected, tolerance=1e-4):
    np.testing.assert_allclose(found, expected, rtol=tolerance)


def assert_scores_match(folder, layer=1):
    shortener = Shortener(model=folder, layer=layer)
    for text, scored in zip(TEXTS, shortener.score(TEXTS), strict=True):
        assert_close(scored.scores, reference(folder, text, layer=layer))
        assert_close(shortener.score([text])[0].scores, scored.scores)
    for text, pair, scored in zip(TEXTS, PAIRS, shortener.score(TEXTS, PAIRS), strict=True):
        assert_close(np.r_[scored.scores, scored.pair_scores], reference(folder, text, pair, layer))


def scorer_of(folder, kind, *options):
    tokenizer = Tokenizer.load(folder)
    return AttentionScorer(kind(FirstLayer.read(folder, read_config(folder)), *options), tokenizer), tokenizer


@pytest.mark.parametrize("family", families(TOKENIZERS))
def test_first_layer_equals_transformers(tiny_model, family):
    assert_scores_match(tiny_model(family))


def test_real_bert_equals_transformers():
    assert_scores_match(BERT_BASE)


@pytest.mark.parametrize(("family", "layer"), [("bert", 2), ("distilbert", 3), ("modernbert", 2)])
def test_later_layers_equal_transformers(tiny_model, family, layer):
    assert_scores_match(tiny_model(family), layer)


def test_the_general_path_loads_no_layer_past_the_needed_one(tiny_model):
    shortener = Shortener(model=tiny_model(), layer=2)
    shortener.score(["a text"])
    assert len(shortener._loaded_scorer.column_sums.encoder.encoder.layer) == 2


def test_tables_need_no_forward_pass(tiny_model, monkeypatch):
    shortener = Shortener(model=tiny_model())
    monkeypatch.setattr(torch.nn.Module, "__call__", lambda *_: pytest.fail("a module ran"))
    assert len(shortener.score(["a text"])[0].scores) == 2


@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize("family", ["multilingual", "roberta"])
def test_the_gpus_way_with_tables_or_direct_projection(tiny_model, monkeypatch, direct, family):
    monkeypatch.setattr(padded, "MAX_TABLE_BYTES", 0 if direct else 2**40)
    folder = tiny_model(family)
    scorer, tokenizer = scorer_of(folder, padded.PaddedFirstLayer, CPU)
    assert (scorer.column_sums.projection is not None) == direct
    expected = np.concatenate([reference(folder, *row) for row in zip(TEXTS, PAIRS, strict=True)])
    assert_close(scorer(tokenizer.tokenize(TEXTS, PAIRS)), expected)


def test_half_precision_stays_close(tiny_model):
    scorer, tokenizer = scorer_of(tiny_model(), padded.PaddedFirstLayer, CPU, torch.float16)
    expected = np.concatenate([reference(tiny_model(), text) for text in TEXTS])
    assert_close(scorer(tokenizer.tokenize(TEXTS)), expected, tolerance=2e-2)


def test_logits_beyond_the_range_of_exp_still_give_a_softmax(tiny_model):
    plain, tokenizer = FirstLayer.read(tiny_model(), read_config(tiny_model())), Tokenizer.load(tiny_model())
    sharp, tokens = replace(plain, projection=plain.projection * 20), tokenizer.tokenize(TEXTS)
    found, expected = (
        AttentionScorer(sums, tokenizer)(tokens)
        for sums in (fused.FusedFirstLayer(sharp), padded.PaddedFirstLayer(sharp, CPU))
    )
    np.testing.assert_allclose(found, expected, rtol=1e-2, atol=1e-2)


def test_scores_are_the_same_to_the_bit_whatever_came_before_and_however_small_the_table(
    tiny_model, reviews, monkeypatch
):
    texts = [text for text, _ in reviews[:40]]
    roomy, tokenizer = scorer_of(tiny_model(), fused.FusedFirstLayer)
    expected = np.concatenate([roomy(tokenizer.tokenize([text])) for text in texts[::-1]][::-1])
    monkeypatch.setattr(fused, "MAX_TABLE_BYTES", 0)
    cramped, _ = scorer_of(tiny_model(), fused.FusedFirstLayer)
    tokens = tokenizer.tokenize(texts)
    assert len(set(tokens.ids)) > 2 * cramped.column_sums.max_cached_tokens
    with ThreadPoolExecutor(3) as threads:
        for found in threads.map(cramped, [tokens] * 3):
            np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_checkpoint_in_half_precision_is_scored_in_full(tiny_model, tmp_path, dtype):
    for name, kind in (("half", dtype), ("full", torch.float32)):
        AutoModel.from_pretrained(tiny_model()).to(dtype).to(kind).save_pretrained(tmp_path / name)
        reference_model(tiny_model())[0].save_pretrained(tmp_path / name)
    found = Shortener(model=tmp_path / "half").score(TEXTS)[1].scores
    assert_close(found, reference(tmp_path / "full", TEXTS[1]))


def test_batches_are_sorted_under_the_budget_and_shrink_when_memory_runs_out():
    lengths = np.random.default_rng(0).integers(1, 100, 200)

    def work(rows):
        if len(rows) * lengths[rows].max() > 300:
            raise torch.OutOfMemoryError
        return lengths[rows]

    batches = list(TokenBudget(5000).run(lengths, work))
    assert sorted(np.concatenate([rows for rows, _ in batches])) == list(range(200))
    assert list(np.concatenate([found for _, found in batches])) == sorted(lengths, reverse=True)
    assert len(batches) < 100
    with pytest.raises(LengthwiseError, match="no memory for one text"):
        list(TokenBudget(5000).run(lengths := np.array([400]), work))


def test_a_long_text_is_scored_whole_in_even_windows(tiny_model):
    words = np.random.default_rng(0).choice(["cat", "dog", "sun", "the", "roof"], 1200)
    (scored,) = Shortener(model=tiny_model()).score([" ".join(words)])
    expected = np.concatenate([reference(tiny_model(), " ".join(window)) for window in np.split(words, 3)])
    assert_close(scored.scores, expected)


@pytest.mark.parametrize(("first", "second"), [(509, 1), (509, 509), (1, 1526), (3, 2000), (0, 600)])
def test_a_long_pair_is_scored_whole(tiny_model, first, second):
    (scored,) = Shortener(model=tiny_model()).score(["cat " * first], ["dog " * second])
    assert (len(scored.scores), len(scored.pair_scores)) == (first, second)
    assert np.all(np.r_[scored.scores, scored.pair_scores] > 0)


@pytest.mark.parametrize("pair", [None, "short side", "dog " * 400, "dog " * 900])
def test_paper_scores_the_first_512_tokens(tiny_model, pair):
    text = "the cat sat " * 230
    (scored,) = Shortener(model=tiny_model(), paper=True).score([text], pair and [pair])
    found = np.r_[scored.scores, [] if pair is None else scored.pair_scores]
    assert_close(found, reference(tiny_model(), text, pair, truncation=True, max_length=512))


def test_a_checkpoint_like_sciberts_with_old_names_and_a_plain_vocabulary(tiny_model, tmp_path):
    source = tiny_model()
    weights = load_file(f"{source}/model.safetensors")
    old = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): w
        for name, w in weights.items()
    }
    torch.save(old, tmp_path / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    tokenizer, model = reference_model(source)
    model.config.save_pretrained(tmp_path)
    vocabulary = tokenizer.get_vocab()
    (tmp_path / "vocab.txt").write_text("\n".join(sorted(vocabulary, key=vocabulary.get)), encoding="utf-8")
    assert_close(Shortener(model=tmp_path).score(TEXTS)[1].scores, reference(source, TEXTS[1]))


def test_code_in_a_checkpoint_is_never_run(tiny_model, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    tokenizer, model = reference_model(tiny_model())
    tokenizer.save_pretrained(tmp_path)
    model.config.save_pretrained(tmp_path)
    torch.save({"weights": Payload()}, tmp_path / "pytorch_model.bin")
    with pytest.raises(UsageError, match="can't be loaded"):
        Shortener(model=tmp_path).score(["a text"])
    assert not (tmp_path / "ran").exists()
