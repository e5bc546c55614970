"""On labels that the texts say nothing of, every route to a validation figure gives chance.

To add a route, write a function from rows to an accuracy, and list it in `ROUTES`.
"""

import math
from functools import partial

import numpy as np
import pytest
from common_checks.made_up import random_rows
from common_checks.trial import link_networks, stage_options
from sklearn.pipeline import make_pipeline

import lengthwise
from lengthwise import Classifier, Shortener

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = 600
STANDARD_ERRORS = 3.5  # which chance exceeds once in 2,000 trials


def options_for(stages, **more):
    """A transformer trains for long enough to memorise, and is judged on half of the rows."""
    options = stage_options({"stages": stages} | more) | more
    if "transformer" in stages:
        options |= {"validation_share": 0.5, "epochs": 6, "learning_rate": 0.02}
    return options


def train(rows, stages="linear", **more):
    return lengthwise.train(rows, "model", **options_for(stages, **more))["validation"]["accuracy"]


def with_copies(rows, stages):
    return train([*rows, *(row | {"text": f" {row['text'].upper()}"} for row in rows)], stages)


def with_groups(rows, stages):
    """Each author writes the same words twice, in opposite orders."""
    rows = [row | {"author": number} for number, row in enumerate(rows)]
    reversed_rows = [row | {"text": " ".join(row["text"].split()[::-1])} for row in rows]
    return train(rows + reversed_rows, stages, group_column="author")


def with_training_rows_in_the_validation_file(rows):
    return train(rows[: ROWS // 3], validation=rows)


def with_training_rows_in_the_test_file(rows):
    return lengthwise.train(rows[: ROWS // 3], "model", test=rows, **options_for("linear"))["accuracy"]


def with_several_labels(rows):
    return train([row | {"label": ["one", "other"] if row["label"] else []} for row in rows])


def after_shorten(rows, method, stages="linear"):
    short = lengthwise.shorten(rows, method=method, fit_on=rows, keep=0.3, model="encoder")
    return train(short, stages, text_column="short_text")


def after_shorten_to_new_rows(rows, method):
    """Nothing tells `train` how these texts were made."""
    short = lengthwise.shorten(rows, method=method, fit_on=rows, keep=0.3, model="encoder")
    return train([{"text": row["short_text"], "label": row["label"]} for row in short])


def in_a_pipeline(rows, method):
    steps = make_pipeline(Shortener(method, 0.3, model="encoder"), Classifier(**options_for("linear")))
    steps.fit([row["text"] for row in rows], [row["label"] for row in rows])
    return steps[-1].result_["accuracy"]


def after_rebalance(rows, method):
    """The classes' lengths differ too little to tell them apart, but enough for rows to be cut."""
    rows = random_rows(ROWS, lengths=((6, 24), (7, 25)))
    return train(lengthwise.rebalance(rows, method=method, model="encoder"))


def by_check_labels(rows, stages):
    options = {"embedding_model": "sentences"} if "embeddings" in stages else {}
    checked = lengthwise.check_labels(rows + rows, stages=stages, **options)
    return np.mean([row["suggested_label"] == row["label"] for row in checked])


CASCADE = "linear,embeddings,transformer"
# Each has the number of independent rows that its figure rests on.
ROUTES = {
    "linear": (train, ROWS),
    "embeddings": (partial(train, stages="embeddings"), ROWS),
    "cascade": (partial(train, stages=CASCADE), ROWS // 2),
    "copies": (partial(with_copies, stages="linear"), ROWS),
    "groups": (partial(with_groups, stages="linear"), ROWS),
    "validation file": (with_training_rows_in_the_validation_file, ROWS * 2 // 3),
    "test file": (with_training_rows_in_the_test_file, ROWS * 2 // 3),
    "several labels": (with_several_labels, ROWS),
    "check-labels": (partial(by_check_labels, stages="linear"), ROWS),
}
SLOW_ROUTES = {
    "transformer": (partial(train, stages="transformer"), ROWS // 2),
    "copies in a cascade": (partial(with_copies, stages=CASCADE), ROWS // 2),
    "groups in a transformer": (partial(with_groups, stages="transformer"), ROWS // 2),
    "check-labels with embeddings": (partial(by_check_labels, stages="linear,embeddings"), ROWS),
}
for method in ("guided", "evidence"):
    ROUTES[f"shorten {method}"] = partial(after_shorten, method=method), ROWS
    ROUTES[f"pipeline {method}"] = partial(in_a_pipeline, method=method), ROWS
    SLOW_ROUTES[f"shorten {method} to new rows"] = partial(after_shorten_to_new_rows, method=method), ROWS
    SLOW_ROUTES[f"train --shorten {method}"] = partial(train, stages="transformer", shorten=method), ROWS // 2
for method in ("ends", "windows", "evidence", "reweight", "overlap"):
    routes = ROUTES if method in ("ends", "evidence") else SLOW_ROUTES
    routes[f"rebalance {method}"] = partial(after_rebalance, method=method), ROWS // 2


@pytest.mark.parametrize(
    "name", [*ROUTES, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_ROUTES)]
)
def test_random_labels_give_chance(networks, tmp_path, name):
    link_networks(networks, tmp_path)
    route, judged_rows = (ROUTES | SLOW_ROUTES)[name]
    accuracy = route(random_rows(ROWS))
    print(f"{accuracy=:.3f}")
    assert accuracy == pytest.approx(0.5, abs=STANDARD_ERRORS * 0.5 / math.sqrt(judged_rows))
