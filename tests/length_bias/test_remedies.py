"""The remedies on real reviews, a batch at a time and without Ray."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import wasserstein_distance
from support import BERT_TINY, biased_rows, families, real_reviews
from transformers import AutoModelForMaskedLM, AutoTokenizer

from lengthwise.actors.arrow import ROW_NUMBER, read_texts
from lengthwise.core.columns import Columns
from lengthwise.core.errors import UsageError
from lengthwise.length_bias.lengths.audit import bias_of
from lengthwise.length_bias.lengths.histogram import Histogram
from lengthwise.length_bias.lengths.matching import as_weighted, length_weights
from lengthwise.length_bias.lengths.skew import SkewThresholds
from lengthwise.length_bias.remedies.ends import tilted_weights
from lengthwise.length_bias.remedies.filling import Filler, whole_words
from lengthwise.length_bias.remedies.masks import draw_edits
from lengthwise.length_bias.remedies.plan import RemedyPlan, filling_tokenizer
from lengthwise.length_bias.remedies.probes import ProbedRows
from lengthwise.length_bias.remedies.remedy import LabelledBatch
from lengthwise.length_bias.remedies.trials import Trial, best_of
from lengthwise.length_bias.settings import RebalanceSettings
from lengthwise.length_bias.steps.counting import measured
from lengthwise.length_bias.steps.rebalancing import ApplyRemedy
from lengthwise.linear.fitting import FeatureRows, fit_linear
from lengthwise.linear.model import text_folds
from lengthwise.linear.tuning import LinearSettings
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.text.utf8 import utf8_inputs

SINGLE, PAIRED = Columns("text", None, "label"), Columns("text", "pair", "label")
NOT_IN_A_WORD = r"(?!(?<=\w)\w)"
ODD_TEXTS = [
    "",
    None,
    " ",
    "!!!",
    "one",
    "a <mask> b [MASK] c </s>",
    "这部电影真的非常好看，我很喜欢。",
    "café\n\n👩‍👩‍👧 naïve\tend",
]


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.load(BERT_TINY)


@pytest.fixture(scope="module")
def skewed(tokenizer):
    table = pa.Table.from_pylist([{"text": text, "label": label} for text, label in real_reviews(2400)])
    labels, lengths = measured(table, SINGLE, tokenizer)
    histogram = Histogram.of(Counter(zip(labels, lengths.tolist(), strict=True)))
    return lambda overlap: table.filter(SkewThresholds.towards(histogram, overlap).keeps(labels, lengths))


@pytest.fixture(scope="module")
def filler(tiny_model):
    folder = tiny_model("roberta", "AutoModelForMaskedLM")
    return Filler(folder, Tokenizer.load(folder), torch.device("cpu"), half=False)


def histogram_of(table, tokenizer, columns=SINGLE):
    labels, lengths = measured(table, columns, tokenizer)
    return Histogram.of(Counter(zip(labels, lengths.tolist(), strict=True)))


def fold_models_of(texts, pairs, classes):
    weights = np.ones(len(texts), np.float32)
    sides, settings = utf8_inputs(texts, pairs), LinearSettings()
    rows = FeatureRows(*settings.featuriser.features(*sides), classes, text_folds(*sides), weights)
    return fit_linear([rows], 0, settings, with_fold_models=True).fold_models


def rebalanced(table, tokenizer, columns=SINGLE, batch=10**6, **options):
    settings = RebalanceSettings.of(**options)
    histogram = histogram_of(table, tokenizer, columns)
    plan = RemedyPlan.of(settings, settings.method, histogram, tokenizer, filling_tokenizer(settings))
    if plan.kind.learns:
        sides, labels = read_texts(table, columns), measured(table, columns, tokenizer)[0]
        plan = replace(plan, fold_models=fold_models_of(*sides, plan.histogram.class_numbers(labels)))
    step, numbered = (
        ApplyRemedy(plan, columns, ""),
        table.append_column(ROW_NUMBER, pa.array(range(len(table)))),
    )
    return pa.concat_tables(step(numbered.slice(at, batch)) for at in range(0, len(table), batch))


def generators(count, seed=0):
    return [np.random.default_rng([seed, number]) for number in range(count)]


def test_overlap_keeps_untouched_rows_whose_lengths_match(skewed, tokenizer):
    table = skewed(0.5)
    result = rebalanced(table, tokenizer, method="overlap")
    assert result.select(["text", "label"]) == table.take(result["source_row"])
    assert 0.4 * len(table) < len(result) < 0.6 * len(table)
    assert bias_of(histogram_of(result, tokenizer))["overlap"] > 0.9
    with pytest.raises(UsageError, match="share no lengths"):
        rebalanced(skewed(0), tokenizer, method="overlap")


@pytest.mark.parametrize(("method", "overlap"), [("windows", 0), ("windows", 0.5), ("openings", 0)])
def test_windows_are_whole_words_of_every_class_and_even_the_lengths_out(skewed, tokenizer, method, overlap):
    table = skewed(overlap)
    result, texts = rebalanced(table, tokenizer, method=method), table["text"].to_pylist()
    assert bias_of(histogram_of(result, tokenizer))["overlap"] >= 0.9
    assert result["source_row"].to_pylist() == np.repeat(range(len(table)), 3).tolist()
    assert result["label"] == table["label"].take(result["source_row"])
    for row in result.slice(0, 600).to_pylist():
        assert re.search(NOT_IN_A_WORD + re.escape(row["text"]) + NOT_IN_A_WORD, texts[row["source_row"]])
    cut = Counter(row["label"] for row in result.to_pylist() if row["edit"] == "window")
    assert min(cut.values()) > 0.4 * len(result)


def test_openings_begin_at_like_places_in_every_class_where_windows_tell_the_class(tokenizer):
    """Each word is its own place in the text."""
    sizes = np.random.default_rng(0).integers([20, 100], [40, 200], (300, 2)).ravel()
    rows = [{"text": " ".join(map(str, range(size))), "label": bool(size > 50)} for size in sizes]

    def firsts(method):
        result = rebalanced(pa.Table.from_pylist(rows), tokenizer, method=method).to_pylist()
        return [[int(row["text"].split()[0]) for row in result if row["label"] == label] for label in (0, 1)]

    assert wasserstein_distance(*firsts("windows")) > 40
    short, long = firsts("openings")
    assert wasserstein_distance(short, long) < 0.5 and 0.5 < long.count(0) / len(long) < 0.7


@pytest.mark.parametrize("method", ["windows", "openings", "evidence"])
def test_windows_of_a_pair_cut_the_longer_side(tokenizer, method):
    rows = biased_rows(400, cooking=(20, 30), sport=(50, 90))
    for number, row in enumerate(rows):
        row["text"], row["pair"] = ("is it so", row["text"]) if number % 4 < 2 else (row["text"], "is it so")
    result = rebalanced(pa.Table.from_pylist(rows), tokenizer, PAIRED, method=method)
    for row in result.to_pylist():
        short, long = ("text", "pair") if row["source_row"] % 4 < 2 else ("pair", "text")
        assert row[short] == "is it so" and row[long] in rows[row["source_row"]][long]
    assert bias_of(histogram_of(result, tokenizer, PAIRED))["overlap"] >= 0.9


@pytest.mark.parametrize("method", ["ends", "overlap", "windows", "openings", "evidence", "mlm"])
def test_the_seed_alone_decides_and_odd_texts_pass(tokenizer, tiny_model, method):
    odd = [{"text": text, "label": label} for text in ODD_TEXTS for label in ("cooking", "sport")]
    table = pa.Table.from_pylist(biased_rows(120, cooking=(5, 30)) + odd)
    options = {
        "method": method,
        "fill_model": tiny_model("roberta", "AutoModelForMaskedLM") if method == "mlm" else None,
    }
    whole = rebalanced(table, tokenizer, **options)
    assert whole == rebalanced(table, tokenizer, batch=7, **options)
    assert whole != rebalanced(table, tokenizer, seed=1, **options)


def test_weights_follow_a_worked_example():
    """Shares of 3/4 and 1/4 against 1/2 and 1/2 have harmonic means of 3/5 and 1/3, or 9 to 5."""
    tally = {("a", 10): 45, ("a", 90): 15, ("b", 10): 60, ("b", 90): 60, ("stray", 10): 2}
    expected = [[9 / 14 / 0.75, 5 / 14 / 0.25], [9 / 14 / 0.5, 5 / 14 / 0.5], [1, 1]]
    assert length_weights(Histogram.of(Counter(tally))) == pytest.approx(np.array(expected))


@given(
    st.dictionaries(st.tuples(st.sampled_from("abc"), st.integers(0, 12)), st.integers(1, 3000), min_size=1)
)
def test_weights_are_bounded_whatever_the_lengths(tally):
    weights = length_weights(histogram := Histogram.of(Counter(tally)))
    assert ((weights >= 0.01) & (weights <= 20)).all()
    assert (as_weighted(histogram).rows == histogram.rows).all()


def test_reweight_keeps_every_row_and_evens_the_lengths_out(skewed, tokenizer):
    table = skewed(0.5)
    result = rebalanced(table, tokenizer, method="reweight", batch=300)
    assert result.select(["text", "label"]) == table
    labels, lengths = measured(table, SINGLE, tokenizer)
    weights, first = result["weight"].to_numpy(), np.array(labels) == labels[0]

    def distance(weights):
        return wasserstein_distance(lengths[first], lengths[~first], weights[first], weights[~first])

    assert distance(weights) < 0.1 * distance(np.ones(len(table)))
    assert [weights[first].mean(), weights[~first].mean()] == pytest.approx([1, 1], abs=0.02)


def test_ends_are_one_row_of_each_texts_start_and_end_with_lengths_alike(skewed, tokenizer):
    table = skewed(0)
    result = rebalanced(table, tokenizer, method="ends")
    assert result["label"] == table["label"] and set(result["edit"].to_pylist()) == {"ends"}
    assert bias_of(histogram_of(result, tokenizer))["overlap"] >= 0.95
    for cut, whole in zip(result["text"].to_pylist()[:300], table["text"].to_pylist(), strict=False):
        head = next(at for at in range(len(cut)) if cut[at] != whole.lstrip()[at])
        assert 0.25 < head / len(cut) < 0.75 and whole.rstrip().endswith(cut[head:].strip())


def test_ends_of_a_pair_cut_the_longer_side(tokenizer):
    rows = [row | {"pair": "is it so"} for row in biased_rows(400, cooking=(20, 30), sport=(50, 90))]
    result = rebalanced(pa.Table.from_pylist(rows), tokenizer, PAIRED, method="ends")
    assert set(result["pair"].to_pylist()) == {"is it so"}
    assert bias_of(histogram_of(result, tokenizer, PAIRED))["overlap"] >= 0.9


def test_the_weights_of_ends_favour_the_lengths_where_classes_meet_and_leave_like_classes_alone():
    def weights(*shortest):
        tally = {(str(at), least + more): 5 for at, least in enumerate(shortest) for more in range(100)}
        return tilted_weights(Histogram.of(Counter(tally)))

    short, middle, long = weights(0, 100, 200)
    assert [short[:100].mean(), long[200:].mean()] == pytest.approx([1, 1])
    assert short[99] / short[0] == pytest.approx(np.exp(1.75 * 0.99)) == long[200] / long[299]
    assert middle == pytest.approx(1) and weights(7, 7) == pytest.approx(1)


@pytest.mark.parametrize(
    ("scores", "error", "probes", "chosen"),
    [
        ([0.70, 0.80, 0.85], 0.01, 100, 2),
        ([0.70, 0.84, 0.85], 0.01, 100, 1),  # as good within chance, and preferred
        ([0.80, 0.85], 0.04, 100, 0),  # the lead may be luck
        ([0.85, 0.85], 0.01, 0, 0),
        ([0.80, 0.81], 0.01, 0, 1),
        ([0.80, 0.81], 0.001, 100, 0),  # too small a gain to trust the probes with
    ],
)
def test_the_first_remedy_wins_that_is_not_clearly_behind_the_best(scores, error, probes, chosen):
    trials = [Trial(str(at), score, error, 0.9, 0.9, 0.8, probes=probes) for at, score in enumerate(scores)]
    assert best_of(trials) is trials[chosen]


@pytest.mark.parametrize("is_pair", [False, True])
def test_probes_put_every_class_in_every_band_with_words_of_their_own_class_and_fold(is_pair):
    classes, folds = np.arange(600) % 3, np.arange(600) % 5
    lengths = 2 * (np.random.default_rng(0).integers(1, 20, 600) + 30 * classes)
    sizes = lengths // 2 if is_pair else lengths
    texts = [" ".join([f"c{y}f{fold}"] * size) for y, fold, size in zip(classes, folds, sizes, strict=True)]
    histogram = Histogram.of(Counter(zip(map(str, classes), lengths.tolist(), strict=True)))
    sample = LabelledBatch(texts, texts if is_pair else None, classes, np.arange(600), lengths)
    probed = ProbedRows.of(sample, histogram, folds)
    assert np.bincount(3 * probed.bands + classes[probed.sources], minlength=18).min() >= 16
    for sides, source, length in zip(probed.rows, probed.sources, probed.lengths, strict=True):
        words = " ".join(sides).split()
        assert set(words) == set(texts[source].split()) and abs(len(words) - length) <= 2


@pytest.mark.parametrize("family", families(["bert", "roberta", "xlm-roberta"]))
def test_fills_can_only_be_words_that_stand_alone(tiny_model, family):
    theirs = AutoTokenizer.from_pretrained(tiny_model(family))
    words = whole_words(Tokenizer.load(tiny_model(family)))
    assert {"the", "movie"} <= set(words.values()) and "didn" not in words.values()
    assert not set(words) & set(theirs.all_special_ids)
    for token in list(words)[::97]:
        assert theirs.decode([*theirs.encode("so", add_special_tokens=False), token]) == f"so {words[token]}"


@pytest.mark.parametrize("family", ["roberta", "bert", "distilbert"])
def test_a_fill_is_the_whole_models_likeliest_word(tiny_model, reviews, family):
    folder = tiny_model(family, "AutoModelForMaskedLM")
    filler = Filler(folder, Tokenizer.load(folder), torch.device("cpu"), half=False)
    theirs, model = AutoTokenizer.from_pretrained(folder), AutoModelForMaskedLM.from_pretrained(folder)
    rows, expected = [], []
    for at, (text, _) in enumerate(reviews[:5]):
        ids = torch.tensor(theirs.encode(text, truncation=True, max_length=20 + 15 * at))
        ids[3:-1:6] = theirs.mask_token_id
        logits = model(ids[None]).logits[0].detach()
        for place in torch.nonzero(ids == theirs.mask_token_id)[:, 0]:
            allowed = torch.tensor(sorted(set(filler.words) - set(ids[place - 1 : place + 2].tolist())))
            expected.append(theirs.decode(allowed[logits[place, allowed].argmax()]).strip())
        rows.append(ids[1:-1].numpy())
    assert filler.fill(np.cumsum([0, *map(len, rows)]), np.concatenate(rows)) == expected


@given(
    st.lists(
        st.sampled_from([*filter(None, ODD_TEXTS), "good", "film", "isn't", ", ", "  ", " ", " "]),
        max_size=60,
    ),
    st.booleans(),
)
def test_nothing_changes_outside_the_edits(filler, pieces, lengthen):
    text, lengthen = " ".join(pieces), np.array([lengthen])
    (edits,) = draw_edits(filler.tokenizer.tokenize([text]), filler.tokenizer, lengthen, generators(1))
    (result,) = filler.edit([text], lengthen, generators(1))
    edges = [0, *(edge for edit in edits for edge in (edit.start, edit.end)), len(text)]
    between = [re.escape(text[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)]
    assert edges == sorted(edges) and re.fullmatch(r"\w+ ?".join(between), result)
    assert all((edit.start == edit.end) == lengthen[0] for edit in edits)
    assert result.count("<mask>") <= text.count("<mask>")


@pytest.mark.parametrize(("lengthen", "sign"), [(True, 1), (False, -1)])
def test_a_long_text_is_edited_throughout_at_the_papers_rate(filler, lengthen, sign):
    fifth = " ".join(["we saw the people there again"] * 100)
    (result,) = filler.edit(
        [" 7 ".join([fifth] * 5).replace(" 7 ", "\n")], np.array([lengthen]), generators(1)
    )
    assert [len(part.split()) for part in result.split("\n")] == pytest.approx([600 + sign * 90] * 5, abs=30)


@pytest.mark.parametrize("lengthen", [True, False])
@pytest.mark.parametrize(
    ("text", "negated"),
    [
        ("After all that I would not recommend this hotel to anyone at all.", "not recommend this hotel"),
        ("We came back twice and it wasn't a good idea for us.", "wasn't a good idea"),
        ("Leider ist es so, das Gerät funktioniert nicht und ich bin sehr sauer.", "funktioniert nicht"),
    ],
)
def test_mlm_leaves_a_negation_and_its_reach_alone(filler, text, negated, lengthen):
    results = filler.edit([text] * 50, np.full(50, lengthen), generators(50))
    assert len(set(results)) > 10 and all(negated in result for result in results)
    assert not {"not", "no", "never", "nothing", "without"} & {word.lower() for word in filler.words.values()}


def test_mlm_keeps_originals_unless_replacing_and_rounds_go_further(tokenizer, tiny_model):
    table = pa.Table.from_pylist(biased_rows(60, cooking=(40, 50), sport=(80, 90)))
    options = {"method": "mlm", "fill_model": tiny_model("roberta", "AutoModelForMaskedLM"), "rounds": 2}
    kept, replaced = (
        rebalanced(table, tokenizer, replace=flag, **options).to_pylist() for flag in (False, True)
    )
    assert [row["text"] for row in kept[::3]] == table["text"].to_pylist() and kept[2::3] == replaced
    assert [row["edit"] for row in kept[:6]] == [
        "none",
        "lengthened",
        "lengthened x2",
        "none",
        "shortened",
        "shortened x2",
    ]
    words = [len(row["text"].split()) for row in kept[:6]]
    assert words[0] < words[1] < words[2] and words[3] > words[4] > words[5]


def test_a_model_without_a_vocabulary_head_is_refused(tiny_model):
    with pytest.raises(UsageError, match="can't fill masks"):
        Filler(tiny_model(), Tokenizer.load(tiny_model()), torch.device("cpu"), half=False)
