"""`check-labels` finds planted mistakes, and no row's score comes from a model that has seen its label."""

import random
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import FILLER, TOPICS, cli, cli_json, read_jsonl, refusal, topic_rows, write_jsonl

import lengthwise
from lengthwise import pipelines
from lengthwise.classification import sample
from lengthwise.corpus.writer import Parts

LINEAR = "--stages", "linear"
WRONG = [7, 100, 152, 203, 251]
SMALL_ENCODER = "google/bert_uncased_L-2_H-128_A-2"


def noisy_rows(count=300):
    rows = topic_rows(count)
    for number in WRONG:
        rows[number]["label"] = rows[number + 1]["label"]
    return rows


def checked(rows, **options):
    return lengthwise.check_labels(pd.DataFrame(rows), **{"stages": "linear", "quiet": True} | options)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet", "xlsx"])
def test_every_row_comes_back_in_order_and_the_planted_ones_are_most_doubted(ending):
    rows = [*noisy_rows(), {"text": " ", "label": "lost"}, {"text": "an oven and butter", "label": None}]
    result = cli_json("check-labels", write_jsonl("in.jsonl", rows), "-o", f"out.{ending}", *LINEAR)
    read = {
        "csv": pd.read_csv,
        "parquet": pd.read_parquet,
        "xlsx": partial(pd.read_excel, engine="openpyxl"),
    }.get(ending)
    found = read(f"out.{ending}") if read else pd.DataFrame(read_jsonl("out.jsonl"))
    assert found["text"][:300].tolist() == [row["text"] for row in rows[:300]]
    assert found["suggested_label"][:300].tolist() == [row["label"] for row in topic_rows(300)]
    assert sorted(found["label_score"].nsmallest(len(WRONG)).index) == WRONG
    assert found["label_score"][WRONG].max() < 0.1 and found["label_score"].median() > 0.99
    assert found["label_score"][300:].isna().all()
    assert found["suggested_label"][300:].fillna("none").tolist() == ["none", "cooking"]

    counts = {"rows": 302, "disputed_rows": len(WRONG), "unlabelled_rows": 1, "rows_without_text": 1}
    assert counts.items() <= result.items()
    lowest = found.assign(row=found.index + 1).nsmallest(10, "label_score")
    assert result["most_doubted"] == lowest.to_dict("records")


def test_the_summary_shows_a_text_as_text():
    rows = noisy_rows()
    rows[WRONG[0]]["text"] = "\x1b[2J[bold]\u202e\nWrote 1 rows " + rows[WRONG[0]]["text"] * 9
    shown = cli("check-labels", write_jsonl("in.jsonl", rows), "-o", "out.csv", *LINEAR).stdout
    assert f"Row {WRONG[0] + 1}: '\\x1b[2J[bold]\\u202e Wrote 1 rows" in shown
    assert "\x1b" not in shown and max(map(len, shown.splitlines())) < 160


def meaningless_rows(copies, same_text):
    """A label is random, and only a model that saw the row's copies or its group can know it."""
    draw, rows = random.Random(0), []
    for group in range(120):
        words, label = " ".join(f"w{draw.randrange(10**6)}" for _ in range(4)), draw.choice("ab")
        for copy in range(copies):
            text = words.upper() if copy % 2 else words
            rows.append(
                {"text": text if same_text else f"{text} {FILLER[copy]}", "label": label, "by": group}
            )
    return draw.sample(rows, len(rows))


@pytest.mark.parametrize("stages", ["linear", pytest.param("embeddings", marks=pytest.mark.slow)])
def test_neither_copies_nor_a_group_give_a_label_away_even_past_the_training_sample(stages, monkeypatch):
    monkeypatch.setattr(sample, "MAX_ROWS", 300)
    options = {"stages": stages} | ({"embedding_model": SMALL_ENCODER} if stages == "embeddings" else {})

    def agreement(rows, **more):
        found = checked(rows, **options, **more)
        return (found["label"] == found["suggested_label"]).mean()

    assert agreement(meaningless_rows(5, same_text=True)) < 0.65
    assert agreement(meaningless_rows(5, same_text=False), group_column="by") < 0.65
    assert agreement(meaningless_rows(5, same_text=False)) > 0.7


def test_a_tenth_of_wrong_labels_does_not_flatten_the_scores():
    rows, draw = topic_rows(900), random.Random(0)
    for row in rows[::10]:
        row["label"] = draw.choice([label for label in TOPICS if label != row["label"]])
    scores = checked(rows)["label_score"]
    # A calibration that believed every label would give about 0.05 and 0.9.
    assert scores[::10].median() < 0.035 and scores.drop(scores.index[::10]).median() > 0.93


def test_a_missing_label_and_a_wrong_one_are_found_among_several():
    singles = topic_rows(800)
    random.Random(0).shuffle(singles)
    rows = [
        {"text": f"{first['text']} {second['text']}", "label": sorted({first["label"], second["label"]})}
        for first, second in zip(singles[::2], singles[1::2], strict=True)
    ]
    lacking, padded = [number for number, row in enumerate(rows) if len(row["label"]) == 2][:2]
    y_true = {number + 1: rows[number]["label"] for number in (lacking, padded)}
    rows[lacking]["label"], rows[padded]["label"] = rows[lacking]["label"][:1], list(TOPICS)
    doubted = cli_json("check-labels", write_jsonl("in.jsonl", rows), "-o", "out.csv", *LINEAR)[
        "most_doubted"
    ]
    assert {row["row"]: row["suggested_label"] for row in doubted[:2]} == y_true


def test_labels_keep_their_type_and_pairs_and_few_rows_are_taken():
    frame = pd.DataFrame(noisy_rows()).assign(first="see below")
    frame["label"] = frame["label"].map({"cooking": 10, "sport": 2, "weather": -1})
    found = checked(frame, text_column="first", pair_column="text", column_prefix="new_")
    assert found["new_suggested_label"].dtype.kind == "i"
    assert sorted(found["new_label_score"].nsmallest(len(WRONG)).index) == WRONG
    assert checked(topic_rows(3))["label_score"].between(0, 1).all()


def test_an_interrupted_run_continues_with_the_same_result(monkeypatch):
    command = "check-labels", write_jsonl("in.jsonl", noisy_rows(3000)), *LINEAR, "-o"
    whole, write = cli_json(*command, "whole.csv"), Parts.write

    def interrupted(parts, number, *more):
        if number:
            raise KeyboardInterrupt
        write(parts, number, *more)

    with monkeypatch.context() as patch:
        patch.setattr(Parts, "write", interrupted)
        cli(*command, "out.csv", status=130)
    assert "differs from this one" in refusal(*command, "out.csv", "--group-column", "text")
    assert cli_json(*command, "out.csv") == whole | {"output": "out.csv"}
    assert Path("out.csv").read_bytes() == Path("whole.csv").read_bytes()
    assert "exists already" in refusal(*command, "out.csv")


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (topic_rows(30), ["--stages", "transformer"], "has no 'transformer' stage"),
        (topic_rows(30), [*LINEAR, "--embedding-model", SMALL_ENCODER], "is for the embeddings stage"),
        (topic_rows(30, labels=["sport"]), LINEAR, "needs two classes"),
        ([{"text": "oven", "label": None}] * 9, LINEAR, "No row has a label"),
        ([row | {"label_score": 1} for row in topic_rows(30)], LINEAR, "--column-prefix"),
    ],
)
def test_refusals(rows, options, message):
    assert message in refusal("check-labels", write_jsonl("in.jsonl", rows), "-o", "out.csv", *options)


def test_ray_gives_the_scores_of_this_process(cluster):
    rows = [*noisy_rows(), {"text": "an oven and butter", "label": None}]
    expected = checked(rows)
    found = pipelines.check_labels(pipelines.read(rows), stages="linear").to_pandas()
    assert found["suggested_label"].tolist() == expected["suggested_label"].tolist()
    np.testing.assert_allclose(found["label_score"].astype(float), expected["label_score"], rtol=1e-4)
