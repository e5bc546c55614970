"""Filtering a corpus: the best share, the rejected rows, and outputs that mirror the input's files."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from classification.test_regression import scored_rows
from hypothesis import given
from hypothesis import strategies as st
from support import cli, cli_json, refusal, topic_rows, write_jsonl

import lengthwise
from lengthwise import Classifier, Regressor
from lengthwise.actors.filtering import best_share
from lengthwise.corpus import parts, writer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SHARDS = {"a/0.jsonl.gz": 150, "a/1.jsonl.zst": 100, "b/2.jsonl": 49, "b/low.jsonl.gz": 1}
PATTERN = "shards/**/*.jsonl*"
FILTER = "--keep-top", 0.2, "--rejected", "dropped", "--mirror"


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scorer") / "model"
    lengthwise.train(scored_rows(300), folder, linear=True)
    return str(folder)


def read_lines(path):
    with pa.input_stream(str(path)) as file:
        return [json.loads(line) for line in file.read().splitlines()]


def write_shards(folder="shards"):
    """Every text is there many times, so there are ties."""
    texts, rows = [row["text"] for row in scored_rows(17, 1)], {}
    for name, count in SHARDS.items():
        rows[name] = [
            {
                "id": f"{name} {number}",
                "text": "storm, rain" if "low" in name else texts[number % 17],
                "meta": {"url": "https://a.example/é", "tags": ["x", str(number)], "deep": {"n": number}},
            }
            for number in range(count)
        ]
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        with pa.output_stream(str(path)) as file:
            file.write("".join(json.dumps(row) + "\n" for row in rows[name]).encode())
    return rows


def check_outputs(rows, scorer, kept="kept", dropped="dropped"):
    every = [row for own in rows.values() for row in own]
    scores = Regressor.load(scorer).predict([row["text"] for row in every])
    best = {every[number]["id"] for number in np.argsort(-scores, kind="stable")[:60]}
    for name, own in rows.items():
        for folder, is_kept in ((kept, True), (dropped, False)):
            found = read_lines(Path(folder, name))
            assert all(row.pop("prediction") for row in found)
            assert found == [row for row in own if (row["id"] in best) == is_kept]


@given(st.lists(st.integers(0, 5), max_size=40), st.floats(0.01, 1))
def test_the_best_share_is_that_of_a_stable_sort(ranks, share):
    expected = sorted(range(len(ranks)), key=lambda row: -ranks[row])[: int(share * len(ranks) + 0.5)]
    assert np.flatnonzero(best_share(np.array(ranks, float), share)).tolist() == sorted(expected)


@pytest.mark.parametrize("engine", ["local", "ray"])
def test_exactly_the_best_fifth_is_kept_and_both_outputs_mirror_the_input(scorer, engine, request):
    if engine == "ray":
        request.getfixturevalue("cluster")
    rows = write_shards()
    result = cli_json("predict", scorer, PATTERN, "-o", "kept", *FILTER, "--engine", engine)
    assert (result["rows"], result["rows_dropped"]) == (60, 240)
    check_outputs(rows, scorer)
    assert gzip.decompress(Path("kept/b/low.jsonl.gz").read_bytes()) == b""
    assert {path.name for path in Path().iterdir()} == {"shards", "kept", "dropped"}
    assert (
        cli_json("predict", scorer, "kept/**/*.jsonl*", "-o", "again.csv", "--column-prefix", "new_")["rows"]
        == 60
    )


@pytest.mark.parametrize(
    ("module", "name", "calls"), [(parts, "commit", 3), (writer, "commit", 1), (writer, "commit", 2)]
)
def test_after_a_failure_neither_output_is_there_and_no_row_is_scored_again(
    scorer, monkeypatch, module, name, calls
):
    rows, original, seen = write_shards(), getattr(module, name), []

    def failing(*paths):
        seen.append(paths)
        if len(seen) == calls:
            raise KeyboardInterrupt
        original(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(module, name, failing)
        cli("predict", scorer, PATTERN, "-o", "kept", *FILTER, status=130)
    assert not Path("kept").exists() and not Path("dropped").exists()
    said = cli("predict", scorer, PATTERN, "-o", "kept", *FILTER).stderr
    assert f"{150 if module is parts else 300} of 300 rows are done" in " ".join(said.split())
    check_outputs(rows, scorer)


def test_the_guard_covers_the_rejected_rows(scorer):
    write_shards()
    Path("mine.csv").write_text("text\nprecious\n")
    for rejected, cause in [
        ("shards", "destroy"),
        ("shards/more.jsonl", "within"),
        ("kept", "both"),
        ("mine.csv", "exists"),
    ]:
        said = refusal("predict", scorer, PATTERN, "-o", "kept", "--keep-top", 0.2, "--rejected", rejected)
        assert cause in " ".join(said.split())
    assert "Add --keep-top" in " ".join(
        refusal("predict", scorer, PATTERN, "-o", "kept", "--rejected", "x").split()
    )
    assert {path.name for path in Path().iterdir()} == {"shards", "mine.csv"}


def test_overwriting_replaces_both_but_not_a_folder_with_a_file_of_the_users(scorer):
    rows = write_shards()
    cli("predict", scorer, PATTERN, "-o", "kept", *FILTER[2:], "--keep-top", 0.9)
    cli("predict", scorer, PATTERN, "-o", "kept", *FILTER, "--overwrite")
    check_outputs(rows, scorer)
    Path("dropped/a/notes.txt").write_text("precious")
    refusal("predict", scorer, PATTERN, "-o", "kept", *FILTER, "--overwrite")
    check_outputs(rows, scorer)


@pytest.mark.parametrize("name", ["out.jsonl.gz", "out.jsonl.zst", "out.csv.gz"])
def test_any_output_may_be_compressed_and_min_score_bounds_a_prediction(scorer, name):
    rows = [*scored_rows(100, 2), {"text": " ", "label": 1.5}]
    cli(
        "predict",
        scorer,
        write_jsonl("in.jsonl", rows),
        "-o",
        name,
        "--min-score",
        110,
        "--rejected",
        "rest.parquet",
    )
    kept = pd.read_csv(name) if "csv" in name else pd.DataFrame(read_lines(name))
    rest = pd.read_parquet("rest.parquet")
    assert kept["prediction"].min() >= 110 > rest["prediction"].max()
    assert sorted([*kept["text"], *rest["text"]]) == sorted(row["text"] for row in rows)


def test_a_classifier_ranks_by_a_label_for_files_frames_and_ray_datasets(cluster):
    from lengthwise import pipelines

    lengthwise.train(topic_rows(60), "model", linear=True)
    frame = pd.DataFrame(topic_rows(100, 1), index=range(500, 600))
    probabilities = Classifier.load("model").predict_proba(frame["text"])[:, 1]
    expected = frame.iloc[np.sort(np.argsort(-probabilities, kind="stable")[:25])]
    assert lengthwise.predict(frame, "model", keep_top=0.25, by="sport").index.equals(expected.index)
    frame.to_parquet("in.parquet")
    kept = pipelines.predict(pipelines.read("in.parquet"), "model", keep_top=0.25, by="sport").take_all()
    assert [row["text"] for row in kept] == expected["text"].tolist()
    assert "Name it with --by" in " ".join(
        refusal("predict", "model", "in.parquet", "-o", "x.csv", "--keep-top", 0.2).split()
    )


def test_shorten_mirrors_each_format():
    frame = pd.DataFrame(topic_rows(6))
    for ending, write in {
        "parquet": lambda path: frame.to_parquet(path),
        "csv.gz": lambda path: frame.to_csv(path, sep=";", index=False),
    }.items():
        Path("in").mkdir()
        write(f"in/rows.{ending}")
        cli("shorten", "in", "-o", ending.split(".")[0], "--method", "head", "--keep", 0.5, "--mirror")
        shutil.rmtree("in")
    short = pq.read_table("parquet/rows.parquet")["short_text"].to_pylist()
    assert pd.read_csv("csv/rows.csv.gz", sep=";")["short_text"].tolist() == short
