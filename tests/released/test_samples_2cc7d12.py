"""What users stored with release 2cc7d12 opens, continues and answers as it did."""

import json
import pickle
import shlex
from dataclasses import asdict

import numpy as np
import pytest
from released import stored_2cc7d12 as pinned
from released.checks import assert_keys, assert_same, assert_same_weights
from released.stored import copy_samples
from released.stored_9db24a5 import unpickled
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support import cli, cli_json, read_jsonl

import lengthwise
from lengthwise import Classifier, Shortener

INT8_TOLERANCE = 0.02  # processors round int8 products differently
INT8_MODELS = ("exported-three-stages", "exported-tags-transformer")
NEAR_ITS_THRESHOLD = "predict exported-tags-transformer"  # so that rounding may add or drop a label
MADE_SLOWLY = ("three-stages", "tags-transformer", "shortened")


@pytest.fixture
def answers(tmp_path):
    return copy_samples(tmp_path, pinned.HOME)


def plain(value):
    return json.loads(json.dumps(value, default=np.ndarray.tolist))


def assert_same_rows(answers, name, tolerance):
    then = answers["rows"][name]
    if name == NEAR_ITS_THRESHOLD:
        then = [{"scores": row["scores"]} for row in then]
    now = read_jsonl("out.jsonl")
    for row in now:  # that release gave only the evidence of the likeliest label, which comes first
        if evidence := row.get("evidence"):
            row["evidence"] = [each for each in evidence if each.get("label") == evidence[0].get("label")]
    assert_same(now, then, tolerance)


def texts_and_labels(file):
    return zip(*((row["text"], row["label"]) for row in read_jsonl(file)), strict=True)


@pytest.mark.parametrize("name", pinned.ASKING)
def test_a_sample_gives_the_same_answer(answers, name):
    result = cli_json(*shlex.split(pinned.ASKING[name]))
    assert_keys(result, name)
    if name in answers["rows"]:
        assert_same_rows(answers, name, INT8_TOLERANCE if name.endswith(INT8_MODELS) else 1e-4)
    if name != NEAR_ITS_THRESHOLD:
        assert_same(result, answers["results"][name])


@pytest.mark.parametrize("name", pinned.PICKLED_CLASSIFIERS)
def test_a_pickled_classifier_answers_alike_and_can_be_stored_again(answers, name):
    model, then = unpickled(name), answers["pickles"][name]
    assert_same(pinned.classified(model), then)
    assert_same(pinned.classified(pickle.loads(pickle.dumps(model))), then)
    model.save("again")
    assert_same(Classifier.load("again").predict_proba(pinned.TEXTS).tolist(), then["probabilities"])
    assert clone(model).get_params().keys() >= Classifier().get_params().keys()
    if name.startswith("fitted"):
        figures = answers["pickles"][f"{name}.result_"]
        assert_same(model.result_["validation"], figures["validation"])
        assert model.result_.keys() == figures.keys()
        assert "accuracy" in str(model.result_) and "accuracy" in model.result_._repr_html_()


def test_a_pickled_classifier_that_was_never_fitted_trains_with_its_options(answers):
    model = unpickled("unfitted")
    assert model.get_params().items() >= pinned.UNFITTED_OPTIONS.items()
    texts, labels = texts_and_labels("noisy.jsonl")
    fresh = Classifier("encoder", **pinned.UNFITTED_OPTIONS)
    assert pinned.classified(model.fit(texts, labels)) == pinned.classified(fresh.fit(texts, labels))


@pytest.mark.parametrize("name", pinned.PICKLED_SHORTENERS)
def test_a_pickled_shortener_keeps_the_same_words_and_can_be_stored_again(answers, name):
    shortener = unpickled(name)
    shortener.save("again")
    for copy in (shortener, pickle.loads(pickle.dumps(shortener)), Shortener.load("again")):
        assert pinned.shortened(copy) == answers["pickles"][name]


def test_pickled_results_and_errors_are_whole(answers):
    returned, then = unpickled("returned"), answers["pickles"]["returned"]
    for name, result in returned["results"].items():
        assert list(result) == then["results"][name]["keys"]
        assert str(result).startswith(then["results"][name].get("words", "").partition("\n")[0])
        assert ("<img" in result._repr_html_()) == (name == "audit")
    for name, value in returned["values"].items():
        assert type(value) is getattr(lengthwise, name)
        assert_same(plain(asdict(value)), then["values"][name])
    not_fitted, wrong_option, failure = returned["errors"]
    assert list(map(str, returned["errors"])) == then["errors"]
    assert isinstance(not_fitted, NotFittedError) and isinstance(not_fitted, lengthwise.UsageError)
    assert isinstance(wrong_option, lengthwise.UsageError) and type(failure) is lengthwise.LengthwiseError


@pytest.mark.parametrize("name", [name for name in pinned.MAKING if name.startswith("exported")])
def test_a_stored_model_can_be_exported(answers, name):
    assert_keys(cli_json(*shlex.split(pinned.MAKING[name]), "--overwrite"), name)
    cli_json(*shlex.split(pinned.ASKING[f"predict {name}"]))
    assert_same_rows(answers, f"predict {name}", INT8_TOLERANCE)


@pytest.mark.parametrize("name", pinned.UNFINISHED_PREDICTIONS)
def test_an_unfinished_prediction_is_continued(answers, name):
    ran = cli(*shlex.split(pinned.UNFINISHED_PREDICTIONS[name]), "--json")
    assert "32 of 64 rows are done" in ran.stderr
    result = json.loads(ran.stdout)
    assert_same(read_jsonl(result["output"]), answers["rows"][f"resumed {name}"])
    assert_same(result | {"output": "out.jsonl"}, answers["results"][f"resumed {name}"])


def test_an_unfinished_transformer_is_continued_to_the_same_weights(answers):
    command, step = pinned.UNFINISHED_TRAININGS["tags-transformer"]
    result, then = cli_json(*shlex.split(command)), answers["results"]["tags-transformer"]
    assert (result["resumed_from_step"], result["steps"]) == (step, then["steps"])
    # Calibration changes the head.
    assert_same_weights(result["output"], "tags-transformer", but_for=("classifier.",))


def test_an_unfinished_cascade_is_continued_and_keeps_what_its_transformer_learnt(answers):
    command, step = pinned.UNFINISHED_TRAININGS["three-stages"]
    result = cli_json(*shlex.split(command))
    assert result["resumed_from_step"] == step
    assert result["test"]["answered_by"]["transformer"] > 0 and result["accuracy"] > 0.9


def test_training_uses_the_weights_that_rebalance_wrote(answers):
    rows = read_jsonl("ends.jsonl")
    unweighted = [{name: value for name, value in row.items() if "weight" not in name} for row in rows]
    for folder, data in (("weighted", "ends.jsonl"), ("unweighted", unweighted)):
        lengthwise.train(data, folder, stages="linear", model="encoder")
    first, second = (Classifier.load(name).predict_proba(pinned.TEXTS) for name in ("weighted", "unweighted"))
    assert not np.allclose(first, second, atol=1e-4)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name in MADE_SLOWLY))
        for name in pinned.MAKING | pinned.OTHERS
        if not name.startswith("exported")
    ],
)
def test_a_command_prints_its_released_keys_and_replaces_its_released_output(answers, name):
    assert_keys(cli_json(*shlex.split((pinned.MAKING | pinned.OTHERS)[name]), "--overwrite"), name)
