"""What `train` and `evaluate` say of length, and what `train` reads from rebalanced rows."""

import random
from pathlib import Path

import pytest
from support import BERT_TINY, FILLER, biased_rows, cli, cli_json, write_jsonl

import lengthwise

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SPLIT = ("--length-split", 10, "--short-class", "a", "--model", BERT_TINY)


def answers(cells):
    """Make rows from (label, words, rows, share of right answers)."""
    draw = random.Random(0)
    return [
        {
            "text": " ".join(draw.choices(FILLER, k=words)),
            "label": label,
            "guess": label if at < recall * rows else "ab"[label == "a"],
        }
        for label, words, rows, recall in cells
        for at in range(rows)
    ]


def evaluated(cells):
    return cli_json(
        "evaluate", write_jsonl("in.jsonl", answers(cells)), "--prediction-column", "guess", *SPLIT
    )


@pytest.mark.parametrize("short_rows", [0, 20, 200])
def test_a_harder_class_is_no_leaning_however_many_rows_are_long(short_rows):
    found = evaluated(
        [("a", 5, short_rows, 0.7), ("a", 30, 1000, 0.7), ("b", 5, short_rows, 0.95), ("b", 30, 1000, 0.95)]
    )
    assert found["gap_accuracy"] > found["reverse_accuracy"] + 0.1 and not found["leans_on_length"]
    assert found["gap_lead"] == (pytest.approx(0) if short_rows else None)


def test_a_harder_class_hides_no_leaning():
    found = evaluated([("a", 5, 100, 1), ("a", 30, 1000, 0.8), ("b", 5, 100, 0.5), ("b", 30, 1000, 0.7)])
    assert found["gap_accuracy"] < found["reverse_accuracy"]
    assert found["leans_on_length"] and found["gap_lead"] == pytest.approx(0.2)


@pytest.mark.parametrize(("recall_of_long_rows", "speaks"), [(0.9, False), (0.7, True)])
def test_evaluate_gives_accuracy_by_length_only_where_it_differs(recall_of_long_rows, speaks):
    cells = [(label, *cell) for label in "ab" for cell in [(5, 300, 0.9), (30, 300, recall_of_long_rows)]]
    words = ["evaluate", write_jsonl("in.jsonl", answers(cells)), "--prediction-column", "guess"]
    assert ("length" in cli(*words, "--model", BERT_TINY).stdout.lower()) == speaks
    assert len(cli_json(*words, "--model", BERT_TINY)["by_length"]) == 2


def trained(rows):
    lengthwise.train(rows, "model", linear=True, overwrite=True)
    return Path("model/linear.safetensors").read_bytes()


@pytest.mark.parametrize("method", ["reweight", "ends", "overlap"])
@pytest.mark.parametrize("own_columns", [{}, {"weight": 3}], ids=["plain", "with the user's weight"])
def test_the_order_of_rebalanced_columns_changes_nothing(method, own_columns):
    rows = [row | own_columns for row in biased_rows(200, cooking=(6, 30), sport=(14, 40))]
    made = lengthwise.rebalance(rows, method=method, model=BERT_TINY)
    expected, names = trained(made), list(made[0])
    for order in (sorted(names), random.Random(0).sample(names, len(names))):
        assert trained([{name: row[name] for name in order} for row in made]) == expected
    unweighted = [{name: 1 if "weight" in name else value for name, value in row.items()} for row in made]
    assert (trained(unweighted) == expected) == (method == "overlap")


def test_the_weights_that_an_earlier_release_wrote_still_count():
    rows = biased_rows(200, cooking=(6, 30), sport=(14, 40))
    made = lengthwise.rebalance(rows, method="reweight", model=BERT_TINY)
    assert trained([row | {"edit": "none"} for row in made]) == trained(made)


def test_a_linear_model_counts_words_and_a_given_split_is_in_the_audits_tokens():
    rows = [row | {"text": row["text"] + " xylophonically" * 5} for row in biased_rows(100)]
    lengthwise.train(rows, "model", linear=True)
    found, audit = lengthwise.evaluate(rows, "model"), lengthwise.audit(rows)
    assert (found["length_unit"], found["length_split"], found["reverse_rows"]) == ("words", 24, 0)
    found = lengthwise.evaluate(rows, "model", length_split=audit["length_split"])
    assert (found["length_unit"], found["reverse_rows"]) == ("tokens", 0) and found["length_split"] > 30


def test_copies_of_the_test_rows_narrow_no_interval_and_a_new_label_is_no_leaning():
    rows = biased_rows(200, 1, cooking=(6, 40), sport=(6, 40))
    rows += [row | {"label": "weather"} for row in biased_rows(40, 2)]
    lengthwise.train(biased_rows(200, cooking=(6, 40), sport=(10, 40)), "model", linear=True)
    once, tenfold = (lengthwise.evaluate(rows * copies, "model") for copies in (1, 10))
    assert tenfold["reverse_accuracy_interval"] == pytest.approx(once["reverse_accuracy_interval"])
    assert once["leans_on_length"] is False
