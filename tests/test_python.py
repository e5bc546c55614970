"""The top-level functions, on tables in memory and in a notebook."""

import inspect
import json
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jupyter_client.manager import run_kernel
from support import BERT_TINY, biased_rows, cli_json, read_jsonl, topic_rows, write_jsonl

import lengthwise
from lengthwise import Classifier, Shortener, UsageError
from lengthwise.commands import COMMANDS

TINY = {"model": BERT_TINY, "quiet": True}
KINDS = {
    "list": (list, list),
    "pandas": (pd.DataFrame, lambda frame: frame.to_dict("records")),
    "polars": (pl.DataFrame, pl.DataFrame.to_dicts),
    "arrow": (pa.Table.from_pylist, pa.Table.to_pylist),
    "datasets": (datasets.Dataset.from_list, datasets.Dataset.to_list),
}


@pytest.fixture(scope="module")
def head():
    return Shortener("head", 0.5, model=BERT_TINY)


@pytest.fixture(scope="module")
def from_a_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("file")
    path, tiny = write_jsonl(folder / "in.jsonl", biased_rows(120)), ("--model", BERT_TINY)
    cli_json("rebalance", path, "-o", folder / "out.jsonl", "--method", "windows", *tiny)
    return cli_json("audit", path, *tiny) | {"next_command": None}, read_jsonl(folder / "out.jsonl")


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_table_gives_what_a_file_does_and_comes_back_as_it_was_given(kind, from_a_file):
    make, as_rows = KINDS[kind]
    table, (audit, rebalanced) = make(biased_rows(120)), from_a_file
    assert lengthwise.audit(table, **TINY) == audit
    found = lengthwise.rebalance(table, method="windows", **TINY)
    assert type(found) is type(table) and as_rows(found) == rebalanced
    assert as_rows(table) == biased_rows(120)


def test_a_frame_keeps_its_index_its_types_and_what_arrow_cannot_hold(head):
    mine = [object(), 1, "a", None]
    frame = pd.DataFrame(
        {"text": ["one two three four", None, np.nan, pd.NA], 7: mine, "label": pd.Categorical(list("abab"))},
        index=list("wxyz"),
    )
    found = lengthwise.shorten(frame, shortener=head, spans=True)
    pd.testing.assert_frame_equal(found[frame.columns], frame, check_column_type=False)
    assert found["short_text"].isna().tolist() == [False, True, True, True]
    assert found.loc["w", ["short_text", "tokens_out", "spans"]].tolist() == ["one two", 2, [[0, 3], [4, 7]]]


@settings(max_examples=15)
@given(st.lists(st.sampled_from(["one two three four", "five six", "", None, np.nan, pd.NA]), min_size=1))
def test_none_nan_and_na_are_a_missing_text(head, texts):
    expected = [head.transform([text])[0] if isinstance(text, str) else None for text in texts]
    assert head.transform(texts) == head.transform(pd.Series(texts, dtype=object)) == expected
    found = lengthwise.shorten([{"text": text} for text in texts], shortener=head, quiet=True)
    assert [row["short_text"] for row in found] == expected


def test_dropped_rows_leave_the_others_index_and_class_names_stay():
    rows = biased_rows(200, cooking=(6, 30))
    found = lengthwise.skew(pd.DataFrame(rows, index=range(1000, 1200)), upper=15, **TINY)
    kept = [at for at, row in enumerate(rows) if row["label"] == "sport" or len(row["text"].split()) <= 15]
    assert (found.index - 1000).tolist() == kept
    named = datasets.Dataset.from_list(rows).class_encode_column("label")
    found = lengthwise.skew(datasets.DatasetDict(train=named), upper=15, **TINY)
    assert found.features == named.features and found.to_list() == named.select(kept).to_list()


def test_rewritten_text_keeps_its_type():
    frame = pd.DataFrame(biased_rows(120)).convert_dtypes(dtype_backend="pyarrow")
    found = lengthwise.rebalance(frame, method="ends", **TINY)
    assert found["text"].dtype == frame["text"].dtype and "ends" in set(found["edit"])
    views = pa.table(frame).cast(pa.schema(dict.fromkeys(frame, pa.string_view())))
    assert lengthwise.rebalance(views, method="ends", **TINY).to_pylist() == found.to_dict("records")


def test_a_skipped_row_is_named_by_its_place_and_shifts_no_other(head):
    rows = [{"id": at, "text": "long " * 250_000 if at == 9000 else f"a{at} b"} for at in range(9003)]
    with pytest.raises(UsageError, match="row 9001"):
        lengthwise.shorten(rows, shortener=head, quiet=True)
    with pytest.warns(UserWarning, match="Skipped 1 bad rows"):
        found = lengthwise.shorten(rows, shortener=head, on_bad_row="skip", quiet=True)
    assert [(row["id"], row["short_text"]) for row in found[-3:]] == [
        (at, head.transform([f"a{at} b"])[0]) for at in (8999, 9001, 9002)
    ]


def test_a_path_gives_a_frame_and_a_table_can_be_written(head):
    frame = lengthwise.shorten(Path(write_jsonl("in.jsonl", topic_rows(5))), shortener=head)
    result = lengthwise.shorten(topic_rows(5), "out.jsonl", shortener=head)
    assert read_jsonl("out.jsonl") == frame.to_dict("records")
    assert json.loads(json.dumps(result))["rows"] == 5 and "Wrote 5 rows to out.jsonl" in str(result)


def test_labels_in_memory_are_spelled_one_way_and_columns_are_joined():
    rows = [{"a": "x y", "b": "z", "label": label} for label in ["Yes", "yes", "yes ", "no", 1]]
    assert lengthwise.inspect(rows, text_column=["a", "b"])["labels"] == {"1": 1, "no": 1, "Yes": 3}


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (["a text"], {}, "a list of dicts"),
        (pd.Series(["a text"]), {}, "this Series"),
        ([], {}, "is empty"),
        (pd.DataFrame([["a", "b"]], columns=["text", "text"]), {}, "one name"),
        ([{"text": "\ud83d", "label": 1}], {}, "surrogate"),
        (topic_rows(3), {"text_colum": "text"}, "Did you mean text_column"),
    ],
)
def test_mistakes_get_a_message(data, options, message):
    with pytest.raises(UsageError, match=message):
        lengthwise.audit(data, **options, **TINY)


def test_every_public_name_gives_its_parameters_and_an_example():
    from lengthwise import pipelines, serve

    assert set(COMMANDS) <= set(lengthwise.__all__)
    public = [getattr(module, name) for module in (lengthwise, pipelines, serve) for name in module.__all__]
    methods = [
        getattr(kind, name) for kind in (Classifier, Shortener) for name in vars(kind) if name[0] != "_"
    ]
    for named in (*public, *(own for own in methods if "_request" not in repr(own) and callable(own))):
        if not inspect.ismodule(named) and named.__module__.startswith("lengthwise"):
            is_error = inspect.isclass(named) and issubclass(named, Exception)
            parameters = set() if is_error else set(inspect.signature(named).parameters) - {"self"}
            assert ">>>" in named.__doc__ and not [
                name for name in parameters if name not in named.__doc__
            ], named


@pytest.mark.slow
def test_a_notebook_shows_a_bar_and_then_the_result():
    rows = [row | {"label": row["label"].replace("sport", "<b>")} for row in biased_rows(120)]
    shown = []
    with run_kernel() as kernel:
        code = f"import lengthwise; lengthwise.audit({rows!r}, model={BERT_TINY!r})"
        reply = kernel.execute_interactive(code, output_hook=shown.append, timeout=200)
    assert reply["content"]["status"] == "ok"
    *bars, cleared, result = [
        own["content"]["data"].get("text/html") for own in shown if "data" in own["content"]
    ]
    assert any('<progress value="0" max="120">' in bar for bar in filter(None, bars)) and cleared == ""
    assert "Biased" in result and "<td>&lt;b&gt;</td>" in result and "data:image/png" in result
