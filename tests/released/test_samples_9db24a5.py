"""What users stored with release 9db24a5 opens, continues and answers as it did."""

import json
import pickle
import shlex
from pathlib import Path

import pytest
from released import stored_9db24a5 as pinned
from released.checks import assert_keys, assert_same, assert_same_weights
from released.stored import copy_samples
from support import cli_json, read_jsonl

from lengthwise import Classifier, Shortener

INT8_TOLERANCE = 0.02  # processors round int8 products differently
MADE_IN_SECONDS = ("linear", "uneven", "exported-linear", "evidence", "augment")


@pytest.fixture
def answers(tmp_path):
    return copy_samples(tmp_path, pinned.HOME)


def plain(value):
    return json.loads(json.dumps(value))


@pytest.mark.parametrize("name", pinned.ASKING)
def test_a_sample_gives_the_same_answer(answers, name):
    result = cli_json(*shlex.split(pinned.ASKING[name]))
    assert_keys(result, name)
    if "out.jsonl" in pinned.ASKING[name]:
        is_int8 = name.endswith(("exported-cascade", "exported-transformer"))
        if name.endswith("cascade"):  # that release left a transformer's evidence unscaled
            scale = json.loads(Path("cascade/lengthwise.json").read_text())["cascade"]["mix"]["scales"][-1]
            for row in answers["rows"][name]:
                for clause in row.get("evidence") or () if row["answered_by"] == "transformer" else ():
                    clause["weight"] *= scale
        assert_same(read_jsonl("out.jsonl"), answers["rows"][name], INT8_TOLERANCE if is_int8 else 1e-4)
    assert_same(result, answers["results"][name])


@pytest.mark.parametrize("model", ["cascade", "exported-cascade"])
def test_the_cascades_transformer_answers_the_rows_that_its_linear_model_cannot(answers, model):
    rows = read_jsonl("new_puzzles.jsonl")[:20]
    explained = Classifier.load(model).explain([row["text"] for row in rows])
    hard = [answer for row, answer in zip(rows, explained, strict=True) if "cat" in row["text"]]
    assert len(hard) == 8 and {answer.answered_by for answer in hard} == {"transformer"}
    assert [answer.label for answer in explained] == [row["label"] for row in rows]


@pytest.mark.parametrize("name", pinned.PICKLED_CLASSIFIERS)
def test_a_pickled_classifier_answers_alike_and_can_be_stored_again(answers, name):
    model, then = pinned.unpickled(name), answers["pickles"][name]
    assert_same(pinned.classified(model), then)
    assert_same(pinned.classified(pickle.loads(pickle.dumps(model))), then)
    model.save("again")
    assert_same(Classifier.load("again").predict_proba(pinned.TEXTS).tolist(), then["probabilities"])
    assert model.get_params().keys() >= Classifier().get_params().keys()


@pytest.mark.parametrize("name", pinned.PICKLED_SHORTENERS)
def test_a_pickled_shortener_keeps_the_same_words_and_can_be_stored_again(answers, name):
    shortener = pinned.unpickled(name)
    shortener.save("again")
    for copy in (shortener, pickle.loads(pickle.dumps(shortener)), Shortener.load("again")):
        assert_same(plain(pinned.shortened(copy)), answers["pickles"][name])


def test_a_stored_cascade_can_be_exported(answers):
    assert_keys(cli_json(*shlex.split(pinned.MAKING["exported-cascade"]), "--overwrite"), "exported-cascade")
    name = "predict exported-cascade"
    cli_json(*shlex.split(pinned.ASKING[name]))
    assert_same(read_jsonl("out.jsonl"), answers["rows"][name], INT8_TOLERANCE)


def test_an_unfinished_training_is_continued(answers):
    result, then = cli_json(*shlex.split(pinned.UNFINISHED)), answers["results"]["transformer"]
    assert (result["resumed_from_step"], result["steps"]) == (pinned.STOPPED_AT_STEP, then["steps"])
    assert_keys(result, "transformer")
    assert_same_weights("resumed", "transformer", but_for=("classifier.",))  # calibration changes the head


@pytest.mark.parametrize(
    "name",
    [
        name if name in MADE_IN_SECONDS else pytest.param(name, marks=pytest.mark.slow)
        for name in pinned.MAKING | pinned.OTHERS
    ],
)
def test_a_command_prints_its_released_keys_and_replaces_its_released_output(answers, name):
    command = (pinned.MAKING | pinned.OTHERS)[name]
    if command.startswith("train "):
        command = command.replace("--cascade", "--stages linear,transformer")  # the changelog's upgrade step
    assert_keys(cli_json(*shlex.split(command), "--overwrite"), name)
