"""Columns that are computed from others, and the columns that a model remembers."""

import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli, cli_json, refusal, topic_rows, write_jsonl

import lengthwise
from lengthwise import Classifier

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS, NEW_ROWS = pd.DataFrame(topic_rows(90)), pd.DataFrame(topic_rows(30, seed=1))
COUNTS = {"cooking": 30, "sport": 30, "weather": 30}


def csv(frame, path="a.csv", **options):
    frame.to_csv(path, index=False, **options)
    return path


def words(text):
    return " ".join(text.split())


def titled(rows):
    """The title decides, and the body tells nothing."""
    return pd.DataFrame({"title": rows.text, "body": "please help me with this one", "label": rows.label})


@pytest.fixture(scope="module")
def titled_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("titled")
    result = cli("train", csv(titled(ROWS), folder / "a.csv"), "-o", folder / "m", "--linear")
    assert "Read the text from 'title,body' and the label from 'label'" in result.stdout
    return folder / "m"


def test_a_model_reads_the_columns_that_it_was_trained_on(titled_model):
    path = csv(titled(NEW_ROWS).assign(text="a column with the usual name"))
    assert cli_json("evaluate", titled_model, path)["accuracy"] == 1
    assert list(lengthwise.predict(path, titled_model)["prediction"]) == list(NEW_ROWS.label)
    assert cli_json("export", titled_model, path, "-o", "exported")["check"]["rows"] == 30
    assert cli_json("evaluate", "exported", path)["accuracy"] == 1
    assert cli_json("evaluate", titled_model, path, "--text-column", "body")["accuracy"] < 0.5


def test_without_them_it_goes_on_only_if_one_column_can_be_the_text(titled_model):
    result = cli("evaluate", titled_model, csv(NEW_ROWS.assign(author="Ann")), "--json")
    assert json.loads(result.stdout)["accuracy"] == 1
    assert "trained on 'title,body', which this input lacks. It reads 'text'" in words(result.stderr)
    only_body = csv(titled(NEW_ROWS).drop(columns="title"))
    assert "It reads 'body'" in words(cli("predict", titled_model, only_body, "-o", "b.csv", "-q").stderr)
    for name in ("headline", "notes"):
        two = csv(titled(NEW_ROWS).rename(columns={"title": name}))
        assert "--text-column" in refusal("predict", titled_model, two, "-o", "c.csv")


def test_a_model_that_was_given_no_columns_finds_them_as_usual():
    Classifier(linear=True).fit(list(ROWS.text), list(ROWS.label)).save("m")
    result = cli(
        "evaluate",
        "m",
        csv(pd.DataFrame({"title": ROWS.text[:30], "body": NEW_ROWS.text, "label": NEW_ROWS.label})),
    )
    assert "100.0%" in result.stdout and "trained on" not in result.stderr


def test_the_label_and_its_separator_are_remembered_and_test_rows_are_read_alike():
    def tagged(rows):
        return rows.assign(tags=rows.label + "|news", label="old", notes=rows.text, text="no use at all")

    csv(tagged(NEW_ROWS), "b.csv")
    options = ["--text-column", "notes", "--label-column", "tags", "--label-separator", "|"]
    cli("train", csv(tagged(ROWS)), "-o", "m", "--linear", *options)
    assert cli_json("evaluate", "m", "b.csv")["micro_f1"] > 0.95
    csv(titled(NEW_ROWS).rename(columns={"title": "body", "body": "title"}).assign(text="no use"), "b.csv")
    result = cli_json("train", csv(titled(ROWS)), "-o", "n", "--linear", "--test", "b.csv")
    assert result["test"]["accuracy"] == 1


def test_a_numbered_column_is_not_trusted_in_another_layout():
    cli("train", csv(ROWS[["label", "text"]], header=False), "-o", "m", "--linear")
    assert cli_json("evaluate", "m", csv(NEW_ROWS, header=False))["accuracy"] == 1


@pytest.mark.parametrize(
    ("columns", "text"),
    [
        ({"Subject": NEW_ROWS.text, "Message": NEW_ROWS.text}, "Subject,Message"),
        ({"title": NEW_ROWS.text, "description": NEW_ROWS.text}, "title,description"),
        ({"title": NEW_ROWS.text}, "title"),
        ({"subject": NEW_ROWS.label, "text": NEW_ROWS.text}, "text"),
        ({"title": NEW_ROWS.text, "claim": NEW_ROWS.text, "evidence": NEW_ROWS.text}, "claim"),
    ],
)
def test_a_title_is_read_with_the_body_unless_it_is_a_category(columns, text):
    assert cli_json("inspect", csv(pd.DataFrame(columns | {"label": NEW_ROWS.label})))["text_column"] == text


def test_a_joined_text_that_a_command_has_rewritten_is_read_again():
    rows = titled(NEW_ROWS).assign(title="Re: hello")
    assert (
        cli_json("inspect", csv(rows.assign(**{"title,body": NEW_ROWS.text})))["text_column"] == "title,body"
    )


def test_the_only_column_of_sentences_is_the_text_though_they_recur():
    rows = {
        "How was your stay with us?": ["The room smelled", "Lovely staff and food"] * 3,
        "Back?": ["no", "yes"] * 3,
    }
    assert cli_json("inspect", csv(pd.DataFrame(rows)))["text_column"] == "How was your stay with us?"


@pytest.mark.parametrize("form", ["jsonl", "uneven jsonl", "parquet", "map"])
def test_nested_fields_go_by_a_dotted_name(form):
    rows = [{"doc": {"body": {"en": row.text}}, "meta": {"set": row.label}} for row in ROWS.itertuples()]
    if form == "uneven jsonl":
        rows[0]["meta"]["more"] = 1
    path = write_jsonl("a.jsonl", rows)
    if "jsonl" not in form:
        table = pa.Table.from_pylist(rows)
        if form == "map":
            pairs = pa.array([list(row["meta"].items()) for row in rows], pa.map_(pa.string(), pa.string()))
            table = table.set_column(1, "meta", pairs)
        pq.write_table(table, path := "a.parquet")
    options = ["--text-column", "doc.body.en", "--label-column", "meta.set"]
    found = cli_json("inspect", path, *options)
    assert found["labels"] == COUNTS and found["first_rows"][0]["doc.body.en"] == ROWS.text[0]
    assert "No row has the field 'meta.sets'" in words(
        refusal("inspect", path, "--label-column", "meta.sets")
    )
    if form == "parquet":
        cli("train", path, "-o", "m", "--linear", *options)
        assert cli_json("evaluate", "m", path)["accuracy"] == 1


def test_a_dotted_name_reaches_into_lists():
    write_jsonl("a.jsonl", [{"text": "a text", "tags": [{"name": "x"}, {"name": name}]} for name in "yz"])
    assert cli_json("inspect", "a.jsonl", "--label-column", "tags.name")["labels"] == {"x": 2, "y": 1, "z": 1}
    assert cli_json("inspect", "a.jsonl", "--label-column", "tags.1.name")["labels"] == {"y": 1, "z": 1}


@pytest.mark.parametrize(("no", "yes"), [(0, 1), (False, True), ("0.0", "1.0"), ("no", "Yes"), (0.2, 0.7)])
def test_one_column_for_each_label(no, yes):
    marks = {"spam": [yes, yes, no, no, -1], "rude": [no, yes, yes, no, -1]}
    csv(pd.DataFrame({"text": ROWS.text[:5], **marks}))
    for options in (["--label-column", "spam,rude"], ["--label-column", "spam", "--label-column", "rude"]):
        found = cli_json("inspect", "a.csv", "--show", 5, *options)
        labels = [row["spam,rude"] for row in found["first_rows"]]
        assert labels == [["spam"], ["spam", "rude"], ["rude"], [], None]


def test_columns_of_0_and_1_are_suggested_checked_and_remembered():
    csv(
        ROWS.drop(columns="label").assign(**{name: (ROWS.label == name) * 1 for name in ("sport", "weather")})
    )
    assert "--label-column sport,weather" in words(refusal("train", "a.csv", "-o", "m"))
    assert "'text' holds" in words(refusal("inspect", "a.csv", "--label-column", "sport,text"))
    trained = cli_json("train", "a.csv", "-o", "m", "--linear", "--label-column", "sport,weather")
    assert trained["labels"] == ["sport", "weather"]
    assert cli_json("evaluate", "m", "a.csv")["accuracy"] == 1


def test_predictions_are_parsed_as_labels_are():
    def accuracy(labels, predictions, *options):
        rows = [{"text": "a", "label": a, "guess": b} for a, b in zip(labels, predictions, strict=True)]
        found = [
            cli_json("evaluate", path, "--prediction-column", "guess", *options)["accuracy"]
            for path in (write_jsonl("a.jsonl", rows), csv(pd.DataFrame(rows)))
        ]
        assert found[0] == found[1]
        return found[0]

    marks = [[1, 0, 1], [0, 1, 0], [0, 0, 1], [1, 0, 0]]
    assert accuracy(marks, marks) == 1
    assert accuracy(marks, [[0, 2], [1], [2], [1]]) == 0.75
    assert accuracy([[0, 1], [2], [0, 1], [1]], [[0, 1]] * 4) == 0.5
    assert accuracy([[0, 1], [1, 0], [0, 1], [0, 1]], [[0, 1]] * 4) == 0.75
    assert accuracy(["a|b", "a", "b", "b"], ["b|a", "a", "b", "a"], "--label-separator", "|") == 0.75
    assert accuracy([["a", "b"], ["a"]], [{"a": 0.9, "b": 0.6}, {"a": 0.2, "b": 0.7}]) == 0.5
    assert accuracy(["a", "b", "a", "new"], ["a", "b", "a", "b"]) == 0.75


def test_a_model_knows_that_0_and_1_are_ids():
    ids = {"cooking": [0, 1], "sport": [2], "weather": [1]}
    cli(
        "train",
        write_jsonl("a.jsonl", ROWS.assign(label=ROWS.label.map(ids)).to_dict("records")),
        "-o",
        "m",
        "--linear",
    )
    cooking = NEW_ROWS[NEW_ROWS.label == "cooking"]
    write_jsonl("b.jsonl", cooking.assign(label=cooking.label.map(ids)).to_dict("records"))
    assert cli_json("evaluate", "m", "b.jsonl")["accuracy"] == 1


TYPES = {
    "bool": pa.array([True, False]),
    "float": pa.array([1 / 3, 0.1 + 0.2]),
    "float32": pa.array([0.1, 2.0], pa.float32()),
    "decimal": pa.array([Decimal("1.50"), Decimal("2.00")]),
    "date": pa.array([date(2024, 1, 1), date(2024, 1, 2)]),
    "time": pa.array([time(9), time(17, 30)]),
    "duration": pa.array([timedelta(days=1), timedelta(hours=2)]),
    "timestamp": pa.array([datetime(2024, 1, 1), datetime(2024, 1, 1, 9, 30, 0, 500)]),
    "zoned": pa.array(
        [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2)], pa.timestamp("ns", "Europe/Oslo")
    ),
    "bytes": pa.array([b"good", b"\xff"]),
    "several dates": pa.array([[datetime(2024, 1, 1), datetime(2024, 1, 2, 9)], [datetime(2024, 1, 1)]]),
    "several floats": pa.array([[0.5, 2.0], [0.5]]),
    "several truths": pa.array([[True, False], [True]]),
}


QUICK_TYPES = ("timestamp", "float", "several dates")


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.slow] * (kind not in QUICK_TYPES)) for kind in TYPES]
)
def test_any_type_of_label_survives_predict_and_evaluate(kind):
    rows = pd.DataFrame(topic_rows(60, labels=("sport", "cooking")))
    labels = TYPES[kind].take([0, 1] * 30)
    pq.write_table(pa.table({"text": list(rows.text), "label": labels}), "a.parquet")
    cli("train", "a.parquet", "-o", "m", "--linear")
    for ending in ("parquet", "csv", "jsonl", "xlsx"):
        cli("predict", "m", "a.parquet", "-o", out := f"out.{ending}")
        assert cli_json("evaluate", out, "--prediction-column", "prediction")["accuracy"] == 1
        assert cli_json("evaluate", "m", out)["accuracy"] == 1
    predictions = pq.read_table("out.parquet")["prediction"]
    assert predictions.type == labels.type and predictions[1] == labels[1]


def test_a_time_as_pandas_writes_it_matches_the_one_that_predict_wrote():
    rows = [
        {"text": "a", "label": "2024-01-01 09:00:00+01:00", "guess": "2024-01-01T08:00:00Z"},
        {"text": "b", "label": "2024-01-02", "guess": "2024-01-02T00:00:00"},
    ]
    assert cli_json("evaluate", write_jsonl("a.jsonl", rows), "--prediction-column", "guess")["accuracy"] == 1


def test_a_label_map_names_a_label_with_a_comma_or_a_decimal_point():
    rows = [
        {"text": "a", "label": "food", "guess": "cooking, baking"},
        {"text": "b", "label": "x", "guess": 10.0},
    ]
    evaluate_command = ["evaluate", write_jsonl("a.jsonl", rows), "--prediction-column", "guess"]
    assert cli_json(*evaluate_command, "--label-map", "cooking, baking=food,10.0=x")["accuracy"] == 1
