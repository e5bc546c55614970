"""The common checks for a regressor, and for a model with out-of-scope rows, under each option of `train`.

These change what a label means, so they can't share the checks of `test_every_model.py`.
"""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from common_checks.made_up import LABELS
from common_checks.options import CASES, STAGES
from common_checks.trial import PARTS, Trial, weights_in
from sklearn import metrics

import lengthwise
from lengthwise import Classifier, Regressor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

_FOR_CLASSES = {
    "class_weight",
    "metric",
    "min_precision",
    "reject_rate",
    "length_split",
    "short_class",
    "budget",
}
_RARE = LABELS["string"][2]


def _cases(keep, left_out):
    cases = [case for case in CASES if keep(case)]
    quick = [next((case for case in cases if case["stages"] == stages), None) for stages in STAGES[::3]]
    for number, case in enumerate(cases):
        given = {
            name: case[name] for name in case if not name.startswith("predict ") and name not in left_out
        }
        marks = [] if case in quick else [pytest.mark.slow]
        given |= {"task": "a rare class", "label_type": "string"}
        yield pytest.param(given, id=f"{number}-{case['stages']}", marks=marks)


def check_routes(trial, estimator, options):
    """Return the test rows with their predictions, and the figures, once all routes agree on them."""
    options, reading = trial.training | options, trial.predicting
    trained = lengthwise.train("train.parquet", "model", test="test.parquet", **options)
    lengthwise.train("train.parquet", "again", **options)
    assert weights_in("again") == weights_in("model")
    rows = lengthwise.predict(trial.tables["test"], "model", **reading).to_pylist()
    in_python = estimator.load("model").predict(*trial.texts("test")).tolist()
    pairs = [(row, own) for row, own in zip(rows, in_python, strict=True) if row["text"].strip()]
    assert [own for _, own in pairs] == pytest.approx([row["prediction"] for row, _ in pairs], abs=1e-3)
    return [row for row, _ in pairs], (
        trained["test"],
        lengthwise.evaluate("test.parquet", "model", **reading),
    )


@pytest.mark.parametrize(
    "case", list(_cases(lambda case: case.get("shorten") not in ("guided", "evidence"), _FOR_CLASSES))[::2]
)
def test_a_regressors_figures_equal_scikit_learns_on_every_route(case, tmp_path, networks):
    trial, draw = Trial(case, tmp_path, networks), random.Random(0)
    for part in PARTS:
        table = trial.tables[part]
        numbers = [LABELS["string"].index(label) + draw.random() for label in table["label"].to_pylist()]
        trial.tables[part] = table.set_column(1, "label", pa.array(numbers))
        pq.write_table(trial.tables[part], f"{part}.parquet")
    rows, routes = check_routes(trial, Regressor, {"task": "regression"})
    expected = metrics.root_mean_squared_error(
        *([row[name] for row in rows] for name in ("label", "prediction"))
    )
    assert [figures["rmse"] for figures in routes] == pytest.approx([expected] * 2, rel=1e-3)


@pytest.mark.parametrize(
    "case", list(_cases(lambda case: case["task"] == "a rare class", {"min_precision", "short_class"}))
)
def test_a_right_rejection_counts_as_right_on_every_route(case, tmp_path, networks):
    rows, routes = check_routes(Trial(case, tmp_path, networks), Classifier, {"out_of_scope_label": _RARE})
    assert _RARE not in {row["prediction"] for row in rows}
    expected = np.mean([(row["prediction"] or _RARE) == row["label"] for row in rows])
    assert [figures["accuracy"] for figures in routes] == pytest.approx([expected] * 2)
