"""Checks that every model must pass, whatever its stages, task, type of label and options.

To add a check, write a test that takes `trial`. It runs once for each combination in `options.py`.
"""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from common_checks.options import CASES, QUICK_CASES
from common_checks.trial import Trial, flags, weights_in
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer
from support import cli_json

import lengthwise
from lengthwise import Classifier

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROUNDING = 1e-5  # `predict` writes six decimals, and a network's sums depend a little on its batch


def _parameter(number, case):
    name = f"{number}-{case['stages']}-{case['task']}-{case['label_type']}".replace(" ", "_")
    return pytest.param(case, id=name, marks=[] if case in QUICK_CASES else [pytest.mark.slow])


@pytest.fixture(scope="module", params=[_parameter(*each) for each in enumerate(CASES)])
def shared_trial(request, tmp_path_factory, networks):
    return Trial(request.param, tmp_path_factory.mktemp("trial"), networks)


@pytest.fixture
def trial(shared_trial, monkeypatch):
    print("train", *flags(shared_trial.training), "\npredict", *flags(shared_trial.predicting))
    monkeypatch.chdir(shared_trial.folder)
    return shared_trial


def with_text(rows):
    return [row for row in rows if row["text"].strip()]


def name_of(label):
    """Give a label's key in `scores`."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def score_of(row, label):
    return {name.lower(): score for name, score in row["scores"].items()}[name_of(label).lower()]


def as_list(prediction):
    return prediction if isinstance(prediction, list) else [] if prediction is None else [prediction]


def scores_of(rows, labels):
    return np.array([[score_of(row, label) for label in labels] for row in with_text(rows)])


def test_score_is_the_predictions_entry_in_scores(trial):
    for row in with_text(trial.answers):
        assert len(row["scores"]) == len(trial.labels)
        assert all(0 <= score <= 1 for score in row["scores"].values())
        if trial.has_several_labels:
            assert row["score"] == max(row["scores"].values())
            continue
        assert sum(row["scores"].values()) == pytest.approx(1, abs=ROUNDING)
        if row["prediction"] is None:
            assert "min_precision" in trial.case or row["out_of_scope"]
            assert row["score"] in row["scores"].values()
        else:
            assert row["score"] == score_of(row, row["prediction"])


def test_predictions_are_labels_as_they_were_given(trial):
    predicted = {(type(label), label) for row in trial.answers for label in as_list(row["prediction"])}
    assert predicted and predicted <= {(type(label), label) for label in trial.labels}
    assert [row["text"] for row in trial.answers] == trial.texts("test")[0]
    (blank,) = [row for row in trial.answers if not row["text"].strip()]
    assert (blank["prediction"], blank["score"], blank["scores"]) == (None, None, None)


def test_filters_and_further_columns_change_no_answer(trial):
    options = trial.predicting
    expected = every = trial.answers[: options.get("limit")]
    if "only" in options or "min_score" in options:
        expected = [
            row
            for row in expected
            if any(
                label == options.get("only", label) and score_of(row, label) >= options.get("min_score", 0)
                for label in as_list(row["prediction"])
            )
        ]
    if "keep_top" in options:

        def rank(row):
            return -score_of(row, options["by"]) if row["scores"] and not row.get("out_of_scope") else 1

        best = sorted(expected, key=rank)[: round(options["keep_top"] * len(every))]
        expected = [row for row in expected if row in best]
    filters = {"rejected": "rest.parquet"} if options.keys() & {"only", "min_score", "keep_top"} else {}
    prefix = options.get("column_prefix", "")
    rows = trial.predict(**options, **filters)
    rows = [{name.removeprefix(prefix): row[name] for name in row} for row in rows]
    if filters:
        rest = pq.read_table("rest.parquet")["text"].to_pylist()
        assert rest == [row["text"] for row in every if row not in expected]
    assert [(row["text"], row["prediction"]) for row in rows] == [
        (row["text"], row["prediction"]) for row in expected
    ]
    for row, plain in zip(with_text(rows), with_text(expected), strict=True):
        assert row["score"] == pytest.approx(plain["score"], abs=ROUNDING)
        if "top" in options:
            highest = sorted(plain["scores"].values(), reverse=True)[: options["top"]]
            assert row["top_scores"] == pytest.approx(highest, abs=ROUNDING)
            assert [score_of(plain, label) for label in row["top_labels"]] == pytest.approx(
                highest, abs=ROUNDING
            )
        for clause in row["evidence"] if "explain" in options else ():
            source = row["text" if clause["side"] == "text" else options["pair_column"]]
            assert all(source[start:end] in clause["text"] for start, end in clause["spans"])


def figures_by_sklearn(rows, trial):
    """Where the model abstains, its best label is unknown, so only its answers can be judged."""
    binarizer = MultiLabelBinarizer(classes=trial.labels)
    y_true = binarizer.fit_transform([as_list(row["label"]) for row in rows])
    y_pred = binarizer.transform([as_list(row["prediction"]) for row in rows])
    if "min_precision" in trial.case:
        return {
            "rows": len(rows),
            "coverage": np.mean([row["prediction"] is not None for row in rows]),
            "precision": metrics.precision_score(y_true, y_pred, average="micro"),
        }
    figures = {"rows": len(rows), "accuracy": metrics.accuracy_score(y_true, y_pred)}
    figures["macro_f1"] = metrics.f1_score(y_true, y_pred, average="macro", zero_division=0)
    if trial.has_several_labels:
        figures["micro_f1"] = metrics.f1_score(y_true, y_pred, average="micro")
    return figures


def renamed_rows(trial):
    """Give the test rows and their answers, with the labels that a label map makes of theirs."""

    def renamed(label):
        return (
            sorted({trial.renamed[each] for each in label})
            if isinstance(label, list)
            else trial.renamed[label]
        )

    return [row | {"label": renamed(row["label"])} for row in trial.answers]


def test_evaluate_equals_sklearn_on_the_predictions(trial):
    rows = renamed_rows(trial)
    expected = figures_by_sklearn(with_text(rows), trial)
    table = pa.Table.from_pylist(rows).drop_columns("scores")
    found = {"model": lengthwise.evaluate(table, "model", **trial.deciding)}
    found["column"] = lengthwise.evaluate(table, "model", prediction_column="prediction")
    if trial.deciding.keys() <= {"pair_column"}:
        found["train --test"] = trial.trained["test"]
    for route, figures in found.items():
        # A column without an abstention has no coverage.
        figures = (
            {"coverage": 1, "precision": expected.get("precision")} | figures
            if route == "column"
            else figures
        )
        assert {name: figures[name] for name in expected} == pytest.approx(expected), route


def test_the_classifier_agrees_with_the_command(trial):
    options = {name: value for name, value in trial.deciding.items() if name != "label_map"}
    rows, model = trial.predict(all_scores=True, **options), trial.classifier
    inputs, whole_text = trial.texts("test"), options.get("whole_text", False)
    probabilities = model.predict_proba(*inputs, whole_text=whole_text)
    has_text = ~np.isnan(probabilities).any(axis=1)
    np.testing.assert_allclose(
        probabilities[has_text], scores_of(rows, model.classes_.tolist()), atol=ROUNDING
    )
    predictions = [row["prediction"] for row in rows]
    assert model.predict(*inputs, whole_text=whole_text).tolist() == predictions
    few = [side and side[:12] for side in inputs]
    assert [each.label for each in model.explain(*few, whole_text=whole_text)] == predictions[:12]


def test_an_answer_depends_on_neither_its_batch_nor_a_pickle(trial):
    inputs, model = trial.texts("test"), trial.classifier
    expected = model.predict_proba(*inputs)
    backwards = pickle.loads(pickle.dumps(model)).predict_proba(*(side and side[::-1] for side in inputs))
    np.testing.assert_allclose(backwards[::-1], expected, atol=ROUNDING)
    for row in (0, 5, 9):  # a short text, a blank one and a long one
        alone = model.predict_proba(*(side and side[row : row + 1] for side in inputs))
        np.testing.assert_allclose(alone[0], expected[row], atol=ROUNDING)


def test_the_export_agrees_with_its_source(trial):
    options, expected = trial.deciding, trial.answers
    if options.get("long_text") == "shorten" and trial.case.get("long_text") != "shorten":
        options = options | {"long_text": "all"}  # an export lacks the attention to shorten by, and says so
        expected = trial.predict(all_scores=True, **options)
    cli_json("export", "model", "-o", "exported")
    rows = trial.predict("exported", all_scores=True, **options)
    if trial.case["stages"] == "linear":
        assert rows == expected
        return
    # int8 moves each score a little, and so may take a few rows across a threshold.
    gaps = np.abs(scores_of(rows, trial.labels) - scores_of(expected, trial.labels)).max(axis=1)
    assert np.quantile(gaps, 0.9) < 0.05
    assert np.mean([a["prediction"] == b["prediction"] for a, b in zip(rows, expected, strict=True)]) >= 0.9


def test_training_in_python_without_test_rows_gives_the_same_model(trial):
    """So test rows change no weight and no threshold. `Classifier` takes no validation file."""
    options, expected = dict(trial.training), trial.answers
    if "validation" in options:
        lengthwise.train(trial.tables["train"].to_pandas(), "again", **options)
    else:
        table = trial.tables["train"].slice(0, options.pop("limit", None))
        names = {"pairs": "pair_column", "sample_weight": "weight_column", "groups": "group_column"}
        columns = {
            key: table[options.pop(name)].to_pylist() for key, name in names.items() if name in options
        }
        Classifier(**options).fit(table["text"].to_pylist(), table["label"].to_pylist(), **columns).save(
            "again"
        )
    assert weights_in("again") == weights_in("model")
    assert trial.predict("again", all_scores=True, **trial.deciding) == expected
