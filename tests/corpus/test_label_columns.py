"""Labels as labelling tools and data frames write them, one a row or several."""

import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli_json, refusal, write_jsonl

from lengthwise import UsageError
from lengthwise.classification.commands import Evaluate, Train
from lengthwise.core.progress import SILENT
from lengthwise.jobs.run import Run
from lengthwise.length_bias.commands import Audit

SEVERAL = [["bills", "post"], ["post"], [], None, ["it's, odd", "bills"]]
TEXTS = [f"a message about thing {number}" for number in range(len(SEVERAL))]
LISTS = pa.list_(pa.string())


def labels_of(data, **options):
    source = Run(Audit.of(data=data, **options), SILENT, False).one_labelled(multi_label=True)
    column = pa.concat_tables(source.input.rows().tables())[source.columns.label]
    assert column.type == source.label_type and source.input.count in (None, len(column))
    return column.to_pylist(), column.type


def frame(labels, name="label"):
    return pd.DataFrame({"text": [f"a message about thing {at}" for at in range(len(labels))], name: labels})


def as_csv(labels):
    frame(labels).to_csv("a.csv", index=False)
    return "a.csv"


def as_parquet(kind):
    pq.write_table(pa.table({"text": TEXTS, "label": pa.array(SEVERAL, kind)}), "a.parquet")
    return "a.parquet"


def each(convert):
    return [None if labels is None else convert(labels) for labels in SEVERAL]


FORMS = {
    "pandas": lambda: frame(SEVERAL),
    "polars": lambda: pl.DataFrame({"text": TEXTS, "label": SEVERAL}),
    "parquet": lambda: as_parquet(LISTS),
    "large lists": lambda: as_parquet(pa.large_list(pa.large_string())),
    "doccano": lambda: write_jsonl("a.jsonl", frame(SEVERAL).to_dict("records")),
    "pandas' cells": lambda: as_csv(SEVERAL),
    "numpy's cells": lambda: as_csv(each(np.array)),
    "python's tuples": lambda: as_csv(each(lambda labels: repr(tuple(labels)))),
    "numpy's strings": lambda: as_csv(each(lambda labels: repr(list(np.array(labels))))),
    "json cells": lambda: as_csv(each(json.dumps)),
    "choices in cells": lambda: as_csv(each(lambda labels: json.dumps({"choices": labels}))),
    "lists among strings": lambda: frame(each(lambda labels: labels[0] if len(labels) == 1 else labels)),
    "label studio's short export": lambda: write_jsonl(
        "a.json",
        frame(each(lambda labels: labels[0] if len(labels) == 1 else {"choices": labels})).to_dict("records"),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_several_labels_arrive_as_lists(form):
    assert labels_of(FORMS[form]()) == (SEVERAL, LISTS)


@pytest.mark.parametrize(
    "write",
    [
        lambda labels: repr(set(labels)),
        lambda labels: repr(frozenset(labels)),
        lambda labels: f"[{', '.join(labels)}]",
        lambda labels: "{" + ",".join(labels) + "}",
        lambda labels: f"c({json.dumps(labels)[1:-1]})" if labels else "character(0)",
    ],
)
def test_sets_and_lists_without_quotes(write):
    lists = [["bills", "post"], ["post"], [], ["bills"]]
    assert list(map(sorted, labels_of(as_csv(list(map(write, lists))))[0])) == lists


def test_test_rows_without_quotes_are_read_as_the_training_rows_are():
    frame(["[a]", "[b]"]).to_csv("b.csv", index=False)
    options = Train.of(data=as_csv(["[a]", "[b]", "[a, b]"]), test="b.csv", output="m")
    _, test = Run(options, SILENT, False).labelled("data", "test", multi_label=True)
    assert test.input.corpus.head(2)["label"].to_pylist() == ["a", "b"]


@pytest.mark.parametrize("mark", ",;|#")
def test_labels_that_look_joined_are_a_question(mark):
    path = as_csv(["a", "b", f"a{mark}b"])
    assert f"--label-separator '{mark}'" in " ".join(refusal("train", path, "-o", "m").split())
    assert labels_of(path, label_separator=mark)[0] == [["a"], ["b"], ["a", "b"]]


def test_numbers_stay_numbers_and_indicators_mark_places():
    numbers = pa.list_(pa.int64())
    assert labels_of(as_csv([[3, 10], np.array([2, 11]), []])) == ([[3, 10], [2, 11], []], numbers)
    assert labels_of(frame([[0, 1, 1], [1, 0, 0], [0, 0, 0]])) == ([[1, 2], [0], []], numbers)
    assert labels_of(frame([[0, 1], [1], [0]])) == ([[0, 1], [1], [0]], numbers)
    assert labels_of(frame([[7], [8], None])) == ([7, 8, None], pa.int64())


@pytest.mark.parametrize(
    "labels",
    [
        ["[0,5]", "(5,10]"],
        ["[deleted]", "kept"],
        ["1.0", "1.10", "1.1", "2.0"],
        ["a, b", "c"],
        ["[deleted]", "[removed]"],
        ["(0, 5)", "(5, 10)"],
        ["[0,5]", "[5,10]", "[10+]"],
        ["1", "5", "1,5"],
    ],
)
def test_single_labels_that_look_like_something_else_stay_as_given(labels):
    assert labels_of(as_csv(labels)) == (labels, pa.string())
    assert set(cli_json("inspect", "a.csv")["labels"]) == set(labels)


def test_a_separator_splits_and_case_is_merged_within_lists():
    found = labels_of(as_csv(["post, Bills", "bills,BILLS", "bills", ""]), label_separator=",")
    assert found == ([["post", "bills"], ["bills"], ["bills"], None], LISTS)
    assert labels_of(frame([["Post", "post"], ["post"]])) == (["post", "post"], pa.string())


def test_seeded_lists_in_many_chunks_are_those_that_were_written():
    draw = random.Random(0)
    lists = [draw.choice([None, draw.sample("abcdefgh", draw.randrange(4))]) for _ in range(3000)]
    frame(lists).to_parquet("a.parquet", row_group_size=700)
    assert labels_of("a.parquet")[0] == labels_of(as_csv(lists))[0] == lists


def test_spacys_cats():
    cats = [{"bills": 1.0, "post": 0.0}, {"bills": 0.0, "post": 1.0}]
    assert labels_of(frame(cats, "cats")) == (["bills", "post"], pa.string())
    rows = frame([*cats, {"bills": True, "post": 1}, {"post": 0}], "cats").to_dict("records")
    assert labels_of(write_jsonl("a.jsonl", rows))[0] == [["bills"], ["post"], ["bills", "post"], []]


def test_label_studios_full_export():
    def annotation(*choices, cancelled=False):
        result = [{"from_name": "sentiment", "type": "choices", "value": {"choices": choices}}]
        return {"was_cancelled": cancelled, "result": result}

    tasks = [[annotation("a"), annotation("a"), annotation("b")], [annotation("b")], []]
    tasks.append([annotation("a", cancelled=True)])
    rows = [{"id": 1, "annotations": task, "data": {"text": "some words"}} for task in tasks]
    Path("a.json").write_text(json.dumps(rows))
    assert labels_of("a.json") == (["a", "b", None, None], pa.string())


def test_fasttexts_lines_in_several_files():
    Path("a.train").write_text("__label__a one text\n")
    Path("b.train").write_text("__label__a __label__b two\n__label__b,__label__c three\n__label__c four\n")
    assert labels_of("a.train") == (["a"], pa.string())
    assert labels_of("*.train") == ([["a"], ["a", "b"], ["b", "c"], ["c"]], LISTS)
    assert [row["text"] for row in cli_json("inspect", "b.train")["first_rows"]] == ["two", "three", "four"]


def test_inspect_counts_each_label():
    found = cli_json("inspect", as_csv(SEVERAL))
    assert found["labels"] == {"bills": 2, "it's, odd": 1, "post": 2}
    names = ("rows_with_several_labels", "rows_where_no_label_applies", "unlabelled_rows")
    assert [found[name] for name in names] == [2, 1, 1]


def test_a_command_for_one_label_names_itself_and_a_rows_labels():
    message = " ".join(refusal("audit", as_csv(SEVERAL)).split())
    assert "audit takes one label a row" in message and "'bills', 'post'" in message
    with pytest.raises(UsageError, match="neither a label nor a list"):
        labels_of(frame([[[0, 5]], [[2, 3]]]))


def test_a_ray_dataset_has_its_lists_read_too(cluster):
    import ray.data

    for lists, expected in ((SEVERAL, SEVERAL), ([["a"], ["b"]], ["a", "b"])):
        assert labels_of(ray.data.from_arrow(pa.Table.from_pandas(frame(lists))))[0] == expected


def test_predictions_written_as_lists_are_read_as_lists():
    frame(["a", "b"]).assign(prediction=['["a"]', '["b"]']).to_csv("a.csv", index=False)
    source = Run(Evaluate.of(data="a.csv", prediction_column="prediction"), SILENT, False).one_labelled()
    assert source.input.corpus.head(2)["prediction"].to_pylist() == [["a"], ["b"]]
