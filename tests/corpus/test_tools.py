"""The exports of labelling tools, each in the shape that its tool writes."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from support import cli, cli_json, read_jsonl, refusal, topic_rows, write_jsonl

import lengthwise
from lengthwise.classification.commands import Train
from lengthwise.core.progress import SILENT
from lengthwise.jobs.run import Run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = topic_rows(30)
TEXTS, LABELS = ([row[name] for row in ROWS] for name in ("text", "label"))
WRONG = [*LABELS[1:], LABELS[0]]


def read(data, **options):
    """The texts and the labels that `train` would learn from."""
    run = Run(Train.of(data=data, output="m", **options), SILENT, False)
    source = run.one_labelled("train", multi_label=True)
    table = pa.concat_tables(source.input.rows().tables())
    assert source.input.count in (None, len(table))
    return table[source.columns.text].to_pylist(), table[source.columns.label].to_pylist()


def write_json(path, value):
    Path(path).write_text(json.dumps(value, indent=1))
    return path


def message(*words):
    return " ".join(refusal(*words).split())


def task(text, imported, *annotations):
    """Each annotation gives a value for each question."""
    return {
        "id": 1,
        "data": {"text": text, **imported},
        "annotations": [
            {
                "was_cancelled": False,
                "result": [{"from_name": name, "value": v} for name, v in values.items()],
            }
            for values in annotations
        ],
    }


def tasks(question):
    return [
        task(text, {"label": old}, {question: {"choices": [label]}})
        for text, old, label in zip(TEXTS, WRONG, LABELS, strict=True)
    ]


@pytest.mark.parametrize("question", ["topic", "label"])
@pytest.mark.parametrize("form", ["json", "parquet", "records"])
def test_label_studios_answers_beat_an_imported_label(question, form):
    data = tasks(question) if form == "records" else write_json("a.json", tasks(question))
    if form == "parquet":
        pd.DataFrame(tasks(question)).to_parquet(data := "a.parquet")
    assert read(data) == (TEXTS, LABELS)
    assert read(data, label_column="data.label")[1] == WRONG


def test_an_imported_label_is_no_answer_in_a_task_that_nobody_annotated():
    write_json("a.json", [*tasks("label"), task("not yet seen", {"label": "sport"})])
    assert read("a.json")[1] == [*LABELS, None]
    assert read("a.json", empty_labels="skip") == (TEXTS, LABELS)
    assert cli_json("inspect", "a.json")["labelling_tool"] == "Label Studio"


def test_label_studios_taxonomies_and_ratings_and_a_choice_between_questions():
    rows = [
        task(text, {}, {"taxonomy": {"taxonomy": [["news", label]]}, "stars": {"rating": len(label)}})
        for text, label in zip(TEXTS, LABELS, strict=True)
    ]
    write_json("a.json", rows)
    assert read("a.json", label_column="taxonomy")[1] == [f"news/{label}" for label in LABELS]
    assert read("a.json", label_column="stars")[1] == list(map(len, LABELS))
    assert "Name one of 'taxonomy', 'stars' with --label-column" in message("train", "a.json", "-o", "m")


def test_label_studios_short_export():
    short = pd.DataFrame(
        {"text": TEXTS, "id": range(30), "annotator": 1, "annotation_id": 2, "lead_time": 3.5}
    )
    short.assign(topic=[json.dumps([{"taxonomy": [["news", label]]}]) for label in LABELS]).to_csv("a.csv")
    assert read("a.csv")[1] == [f"news/{label}" for label in LABELS]
    short.assign(label=WRONG, topic=LABELS).to_json("a.json", orient="records")
    assert "Name one of 'label', 'topic'" in message("train", "a.json", "-o", "m")
    assert read("a.json", label_column="topic") == (TEXTS, LABELS)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_an_export_is_still_known_after_a_command_has_copied_it(ending):
    write_json("a.json", tasks("topic"))
    cli("shorten", "a.json", "-o", f"b.{ending}", "--method", "head", "--keep", 0.5)
    assert read(f"b.{ending}", text_column="text") == (TEXTS, LABELS)


def prodigy(labels, answers, **more):
    rows = pd.DataFrame({"text": TEXTS[: len(labels)], "label": labels, "answer": answers, **more})
    return rows.assign(_input_hash=1, _task_hash=2).to_dict("records")


def test_prodigys_choices_beat_an_imported_label():
    rows = prodigy(WRONG, ["accept"] * 28 + ["reject", "ignore"], accept=[[label] for label in LABELS])
    assert read(write_jsonl("a.jsonl", rows)) == read(rows) == (TEXTS[:28], LABELS[:28])
    found = cli("inspect", "a.jsonl")
    assert "labelling tool: Prodigy" in found.stdout and "rows not accepted: 2" in found.stdout
    assert "2 rows are left out" in found.stderr


def test_a_rejection_of_prodigys_only_label_is_the_other_class():
    rows = prodigy(["SPORT"] * 30, ["accept" if label == "sport" else "reject" for label in LABELS])
    rows[0] |= {"answer": "ignore", "label": "Sport"}
    expected = ["SPORT" if label == "sport" else "not SPORT" for label in LABELS[1:]]
    assert read(write_jsonl("a.jsonl", rows)) == (TEXTS[1:], expected)
    checked = lengthwise.check_labels(pd.DataFrame(rows), stages="linear")
    assert list(checked.index) == list(range(1, 30)) and read(checked) == (TEXTS[1:], expected)


def test_test_rows_that_ask_about_one_of_a_models_labels_gain_no_new_class():
    cli("train", write_jsonl("a.jsonl", topic_rows(90, seed=1)), "-o", "m", "--linear")
    rows = prodigy(["sport"] * 30, ["accept" if label == "sport" else "reject" for label in LABELS])
    evaluation = cli_json("evaluate", "m", write_jsonl("b.jsonl", rows))
    assert (evaluation["rows"], evaluation["accuracy"]) == (10, 1)


def test_a_rejection_of_one_among_prodigys_labels_tells_nothing():
    assert read(prodigy(["a", "b", "c", "b"], ["accept", "reject", "ignore", "accept"]))[1] == ["a", "b"]


def test_a_column_called_answer_is_not_enough_to_be_prodigys():
    labels, answers = ["accept", "reject"] * 5, ["accept", "reject"] * 3 + ["reject", "accept"] * 2
    pd.DataFrame({"text": TEXTS[:10], "label": labels, "answer": answers}).to_csv("a.csv", index=False)
    assert cli_json("evaluate", "a.csv", "--prediction-column", "answer")["accuracy"] == 0.6
    assert read("a.csv")[1] == labels
    pd.DataFrame({"text": TEXTS[:10], "label": LABELS[:10], "answer": answers}).to_csv("b.csv", index=False)
    assert "--labelling-tool prodigy" in message("train", "b.csv", "-o", "m")
    assert len(read("b.csv", labelling_tool="prodigy")[1]) == 5
    assert read("b.csv", labelling_tool="none")[1] == LABELS[:10]
    assert "lacks the columns of an export of Argilla" in message(
        "inspect", "b.csv", "--labelling-tool", "argilla"
    )


@pytest.mark.parametrize("marks", [{"Comments": [], "id": 0}, {}])
def test_an_empty_list_beside_single_labels_is_a_question(marks):
    lists = [[label] for label in LABELS[:20]] + [[]] * 10
    write_jsonl("a.jsonl", [{"text": t, "label": ls} | marks for t, ls in zip(TEXTS, lists, strict=True)])
    assert "10 rows have an empty list" in message("train", "a.jsonl", "-o", "m")
    assert "--empty-labels skip" in cli_json("inspect", "a.jsonl")["questions"][0]
    assert read("a.jsonl", empty_labels="skip") == (TEXTS[:20], LABELS[:20])
    assert read("a.jsonl", empty_labels="keep") == (TEXTS, lists)


def test_doccanos_csv_has_its_own_separator():
    cells = ["C#", "bills#post", "bills", "post"]
    rows = pd.DataFrame({"id": range(4), "text": TEXTS[:4], "label": cells})
    rows[1:].assign(Comments="").to_csv("a.csv", index=False)
    assert read("a.csv")[1] == [["bills", "post"], ["bills"], ["post"]]
    rows.drop(1).assign(Comments="").to_csv("a.csv", index=False)
    assert read("a.csv")[1] == ["C#", "bills", "post"]
    rows.to_csv("a.csv", index=False)
    assert "--label-separator '#'" in message("train", "a.csv", "-o", "m")
    assert read("a.csv", label_separator="none")[1] == cells


def argilla_flat():
    return [
        {
            "text": text,
            "label.responses": [wrong, label, label, wrong, wrong],
            "label.responses.users": list("abcde"),
            "label.responses.status": ["submitted"] * 3 + ["discarded", "draft"],
            "label.suggestion": wrong,
        }
        for text, wrong, label in zip(TEXTS, WRONG, LABELS, strict=True)
    ]


@pytest.mark.parametrize("column", [None, "label.responses"])
def test_argillas_submitted_votes_give_one_label(column):
    pd.DataFrame(argilla_flat()).to_parquet("a.parquet")
    for data in (write_jsonl("a.jsonl", argilla_flat()), "a.parquet"):
        assert read(data, label_column=column) == (TEXTS, LABELS)


@pytest.mark.parametrize("columns", [{}, {"text_column": "fields.text", "label_column": "responses.topic"}])
def test_argillas_nested_records(columns):
    def records(values):
        return [
            {
                "fields": {"text": text},
                "suggestions": {},
                "responses": {"topic": [{"value": value, "user_id": "a"}]} if value else {},
            }
            for text, value in zip(TEXTS, values, strict=False)
        ]

    assert read(write_json("a.json", records(LABELS)), **columns) == (TEXTS, LABELS)
    lists = [["a", "b"], ["b"], None]
    assert read(write_json("a.json", records(lists)), **columns)[1] == lists


def test_spacys_cats_beat_another_label_and_come_in_pairs_too():
    cats = [{name: float(name == label) for name in set(LABELS)} for label in LABELS]
    rows = pd.DataFrame({"text": TEXTS, "label": WRONG, "cats": cats}).to_dict("records")
    assert read(write_jsonl("a.jsonl", rows)) == (TEXTS, LABELS)
    pairs = [[text, {"cats": scores}] for text, scores in zip(TEXTS, cats, strict=True)]
    assert read(write_json("a.json", pairs)) == (TEXTS, LABELS)


def test_rasas_json():
    examples = [
        {"text": text, "intent": label, "entities": []} for text, label in zip(TEXTS, LABELS, strict=True)
    ]
    data = {"regex_features": [{"name": "zip", "pattern": "[0-9]{5}"}], "common_examples": examples}
    assert read(write_json("a.json", {"rasa_nlu_data": data})) == (TEXTS, LABELS)
    assert cli_json("inspect", "a.json")["labelling_tool"] == "Rasa"


def test_rasas_yaml():
    Path("nlu.yml").write_text(
        """version: "3.1"
nlu:
- intent: travel
  examples: |
    - fly to [Oslo](city) today
    - from [Rome]{"entity": "city", "role": "from"}
- synonym: oslo
  examples: |
    - Christiania
- intent: no
  examples:
  - text: |
      not at all
    metadata: {sentiment: negative}
"""
    )
    assert read("nlu.yml") == (["fly to Oslo today", "from Rome", "not at all"], ["travel", "travel", "no"])
    Path("config.yml").write_text("pipeline: []\n")
    assert "is not Rasa's training data" in message("inspect", "config.yml")


def test_predicting_keeps_every_row_of_an_export():
    rows = prodigy(LABELS, ["accept"] * 27 + ["reject"] * 3)
    assert cli_json("train", write_jsonl("a.jsonl", rows), "-o", "m", "--linear")["rows"]["training"] == 27
    cli("predict", "m", "a.jsonl", "-o", "b.jsonl")
    assert [{name: row[name] for name in rows[0]} for row in read_jsonl("b.jsonl")] == rows


def test_a_ray_dataset_is_read_alike(cluster):
    import ray.data

    rows = prodigy(["a", "b", "c", "b"], ["accept", "reject", "ignore", "accept"])
    assert read(ray.data.from_arrow(pa.Table.from_pylist(rows)))[1] == ["a", "b"]
