"""No figure of held-out rows is flattered by rows that the model was trained on."""

import random
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import BERT_TINY, cli, topic_rows, write_jsonl

import lengthwise
from lengthwise.classification.commands import Train
from lengthwise.classification.rows import LabelledRows
from lengthwise.core.progress import Progress
from lengthwise.jobs.run import Run
from lengthwise.jobs.split import Holdout
from lengthwise.length_bias.settings import REMEDIES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LINEAR = {"linear": True, "model": BERT_TINY, "quiet": True}


def coin_tosses(count, seed=0):
    """Each text has words of its own, so a model gets right only what it has learnt by heart."""
    draw = random.Random(seed)
    return [
        {"text": " ".join(f"w{draw.randrange(10**6)}" for _ in range(12)), "label": draw.choice("ab")}
        for _ in range(count)
    ]


@pytest.mark.parametrize("share", [None, 0.3])
@pytest.mark.parametrize(
    ("copy", "options"),
    [
        (lambda row, n: row, {}),
        (lambda row, n: row | {"text": row["text"].upper() if n % 2 else row["text"]}, {}),
        (lambda row, n: row | {"text": row["text"] + " " * (n % 2)}, {}),
        (lambda row, n: row | {"author": n}, {"group_column": "author"}),
        (lambda row, n: row | {"data_source_row": n}, {}),
        (lambda row, n: row | {"source_row": n, "edit": "none"}, {}),
    ],
    ids=["same", "case", "space", "groups", "a stranger's column", "rebalanced"],
)
def test_texts_that_are_there_twice_validate_at_chance(copy, options, share):
    rows = [copy(row, 2 * number + turn) for turn in (0, 1) for number, row in enumerate(coin_tosses(1000))]
    found = lengthwise.train(rows, "model", validation_share=share, **LINEAR, **options)
    assert 0.42 < found["validation"]["accuracy"] < 0.58 and found["validation"]["rows"] > 100


@pytest.mark.parametrize(
    ("method", "options"), [*((method, {}) for method in REMEDIES), ("windows", {"group_column": "author"})]
)
def test_copies_that_a_remedy_cuts_or_fills_differently_validate_at_chance(tiny_model, method, options):
    """The second copy differs by its case, which this tokenizer cuts into other tokens."""
    rows = coin_tosses(1000) + [row | {"text": row["text"].upper()} for row in coin_tosses(1000)]
    rows = [row | {"author": number} for number, row in enumerate(rows)]
    made = lengthwise.rebalance(rows, method=method, model=tiny_model("roberta", "AutoModelForMaskedLM"))
    found = lengthwise.train(made, "model", validation_share=0.5, **LINEAR, **options)
    assert 0.42 < found["validation"]["accuracy"] < 0.58 and found["validation"]["rows"] > 900


def sides_of(rows, **options):
    run = Run(Train.of(data=rows, output="model", **options), Progress(), False)
    gathered = LabelledRows.gather(run.labelled("data"), Holdout(0.4), run.engine, Progress())
    return [(row["part"], row["fold"]) for table in gathered.held.tables() for row in table.to_pylist()]


_LINK = st.none() | st.integers(0, 12)


@given(st.lists(st.tuples(st.integers(0, 25), _LINK, _LINK), min_size=1, max_size=30))
def test_rows_that_any_chain_of_copies_groups_and_sources_joins_share_a_side_and_a_fold(entries):
    rows = [
        {"text": f"text {text}", "label": "a", "author": group, "source_row": source}
        for text, group, source in [*entries, (99, 99, 99)]
    ]
    sides, seen = sides_of(rows, group_column="author"), defaultdict(set)
    for row, side in zip(rows, sides, strict=True):
        for name in ("text", "author", "source_row"):
            if row[name] is not None:
                seen[name, row[name]].add(side)
    assert all(len(found) == 1 for found in seen.values())


def test_rows_without_a_group_are_not_one_group():
    rows = [row | {"author": "ann" if number < 5 else None} for number, row in enumerate(topic_rows(200))]
    assert 50 < sum(part for part, _ in sides_of(rows, group_column="author")) < 110
    model = lengthwise.Classifier(**LINEAR, validation_share=0.4)
    model.fit([row["text"] for row in rows], [row["label"] for row in rows], groups=[float("nan")] * 200)
    assert 50 < model.result_["rows"]["validation"] < 110


def test_a_split_that_leaves_no_validation_rows_says_so():
    rows = [row | {"author": "ann"} for row in topic_rows(60)]
    with pytest.warns(UserWarning, match="No validation rows are left"):
        found = lengthwise.train(rows, "model", group_column="author", validation_share=0.2, **LINEAR)
    assert found["validation"] is None and found["accuracy"] is None


def test_a_small_class_gets_its_share_of_the_validation_rows():
    for seed in range(10):
        rows = [
            row | {"label": "rare" if n < 10 else "usual"} for n, row in enumerate(coin_tosses(100, seed))
        ]
        assert 2 <= sum(part for part, _ in sides_of(rows)[:10]) < 10


def test_held_out_rows_that_were_trained_on_are_counted_and_left_out():
    rows, new = coin_tosses(200), coin_tosses(100, 1)
    mixed = [row | {"text": row["text"].title()} for row in rows[:80]] + new
    found = lengthwise.train(rows, "model", validation=mixed, test=mixed[40:], **LINEAR)
    for part, repeated in {"validation": 80, "test": 40}.items():
        assert (found[part]["rows"], found[part]["rows_also_in_training"]) == (100, repeated)
    assert found["accuracy"] == lengthwise.evaluate(new, "model")["accuracy"] < 0.65

    files = [write_jsonl("in.jsonl", rows), "--test", write_jsonl("test.jsonl", rows[:80])]
    ran = cli("train", *files, "-o", "again", "--linear", "--model", BERT_TINY)
    assert "80 of 80 test rows were trained on" in ran.stdout and "Test accuracy" not in ran.stdout
