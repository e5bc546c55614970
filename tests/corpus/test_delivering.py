"""Results of any length and type, from inputs of any Arrow type, to every kind of output."""

from pathlib import Path

import datasets
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support import refusal, write_jsonl

from lengthwise.actors import Step
from lengthwise.classification.commands import Evaluate
from lengthwise.core.progress import SILENT
from lengthwise.corpus.reader import Corpus
from lengthwise.jobs.row_output import RowJob, run_row_job
from lengthwise.jobs.run import Run
from lengthwise.shortening.commands import Shorten

ROWS = [{"text": f"row {number} " * 20, "label": "ab"[number % 3 % 2]} for number in range(600)]
PREDICTION = pa.field("prediction", pa.list_(pa.string()))


def delivered(data, pattern, output=None, fails_at=None, labelled=False):
    """Keeps the rows that match, and gives each a list of its first two words."""

    def keep(table):
        if fails_at and pc.any(pc.starts_with(table["text"], fails_at)).as_py():
            raise KeyboardInterrupt
        table = table.filter(pc.match_substring_regex(table["text"], pattern))
        words = [text.split()[:2] for text in table["text"].to_pylist()]
        return table.append_column(PREDICTION, pa.array(words, PREDICTION.type))

    run = Run(Shorten.of(data=data, output=output, engine="local"), SILENT, False)
    source = run.one_labelled().input if labelled else run.open()
    return run_row_job(
        run, source, RowJob("keep", "Keeping", {}, [Step.ready(keep)], source.schema.append(PREDICTION))
    )


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "out.tsv", "out.jsonl", "out.xlsx", "parts"])
def test_few_rows_with_lists_are_written_resumed_and_read_back(name):
    write_jsonl("in.jsonl", ROWS)
    with pytest.raises(KeyboardInterrupt):
        delivered("in.jsonl", "row (7|599) ", name, fails_at="row 500 ")
    result = delivered("in.jsonl", "row (7|599) ", name)
    assert (result.totals["rows"], result.this_run["rows"]) == (2, 1)
    source = Run(Evaluate.of(data=name, prediction_column="prediction"), SILENT, False).one_labelled()
    assert source.input.corpus.head(9)["prediction"].to_pylist() == [["row", "7"], ["row", "599"]]


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "out.jsonl", "out.xlsx", "parts"])
def test_no_row_at_all_is_an_output_too(name):
    assert delivered(write_jsonl("in.jsonl", ROWS), "nothing", name).totals["rows"] == 0
    assert Path(name).exists() and Corpus.open(name).rows == 0


def test_each_kept_row_of_a_frame_keeps_its_index():
    frame = pd.DataFrame(ROWS, index=[f"r{number}" for number in range(600)])
    kept = delivered(frame, "row (7|599) ").rows
    assert kept["prediction"].to_dict() == {"r7": ["row", "7"], "r599": ["row", "599"]}
    frame["answer"] = ["reject", "accept"] * 300
    frame["_task_hash"] = 0
    assert list(delivered(frame, "row (7|8|599) ", labelled=True).rows.index) == ["r7", "r599"]
    assert list(delivered(frame, "row (7|8|599) ").rows.index) == ["r7", "r8", "r599"]


@pytest.mark.parametrize(
    "kind", [list, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist, datasets.Dataset.from_list]
)
def test_a_table_that_loses_every_row_stays_its_kind(kind):
    rows = delivered(given := kind(ROWS), "nothing").rows
    assert type(rows) is type(given) and len(rows) == 0


def test_views_at_any_depth_are_read_as_plain_types():
    view = pa.string_view()
    table = pa.table(
        {
            "text": pa.array(["a b", "c d", "e f"], view),
            "label": pa.array([["x"], None, ["y", "z"]], pa.list_view(view)),
            "more": pa.array([{"in": [b"1"]}] * 3, pa.struct({"in": pa.list_(pa.binary_view())})),
        }
    )
    pq.write_table(table, "in.parquet")
    expected = table.to_pylist()[2:]
    assert delivered(table, "e f").rows.drop_columns("prediction").to_pylist() == expected
    assert list(delivered(table.to_pandas(types_mapper=pd.ArrowDtype), "e f").rows["label"]) == [["y", "z"]]
    delivered("in.parquet", "e f", "out.parquet")
    assert pq.read_table("out.parquet").drop_columns("prediction").to_pylist() == expected


def test_polars_widest_integers_pass_through_or_are_named():
    wide = {
        "id": pl.Series([2**100, 1], dtype=pl.Int128),
        "ids": pl.Series([[1], [2]], dtype=pl.List(pl.Int128)),
    }
    frame = pl.DataFrame({"text": ["a b", "c d"], **wide})
    assert delivered(frame, "a b").rows.drop("prediction").equals(frame[:1])
    frame.write_parquet("in.parquet")
    assert "Int128" in refusal("inspect", "in.parquet")


def test_lists_of_a_datasets_classes_have_their_names():
    labels = datasets.List(datasets.ClassLabel(names=["joy", "fear"]))
    features = datasets.Features({"text": datasets.Value("string"), "labels": labels})
    datasets.Dataset.from_dict({"text": list("abc"), "labels": [[1, 0], None, []]}, features).to_parquet(
        "a.parquet"
    )
    assert Corpus.open("a.parquet").head(3)["labels"].to_pylist() == [["fear", "joy"], None, []]
