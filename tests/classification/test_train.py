"""`train`, `predict` and `evaluate`, against transformers and scikit-learn."""

import json
import random
from pathlib import Path

import pytest
from safetensors.torch import load_file
from sklearn.metrics import accuracy_score, f1_score
from support import (
    BERT_TINY,
    QUICK_TRAINING,
    TOPICS,
    cli,
    cli_json,
    read_jsonl,
    refusal,
    save_random_model,
    topic_rows,
    write_jsonl,
)
from transformers import pipeline

import lengthwise
from lengthwise import Shortener
from lengthwise.classification import training_output
from lengthwise.engines.local import LocalEngine
from lengthwise.networks.training import examples


def test_it_learns_from_sorted_rows_and_judges_every_test_row(topic_model):
    assert topic_model["accuracy"] > 0.95
    assert topic_model["test"]["rows"] == topic_model["rows"]["test"] == 101
    assert topic_model["rows"]["training"] + topic_model["validation"]["rows"] == 450
    assert topic_model["length_bias"]["overlap"] > 0.7
    folder = Path(topic_model["output"])
    assert all(
        (folder / name).stat().st_size for name in ("model.safetensors", "README.md", "loss_curve.png")
    )
    assert [path.name for path in folder.parent.iterdir() if path.name.startswith(".")] == []


@pytest.mark.parametrize("whole", [False, True])
def test_predictions_equal_transformers_on_the_same_folder(topic_model, whole):
    folder, rows = topic_model["output"], topic_rows(40, seed=2)
    write_jsonl("new.jsonl", [*rows, {"text": None}])
    cli("predict", folder, "new.jsonl", "-o", "out.jsonl", "--workers", 1, *["--whole-text"] * whole)
    texts = [row["text"] for row in rows]
    texts = texts if whole else [result.text for result in Shortener.load(folder).shorten(texts)]
    expected = pipeline("text-classification", folder)(texts)
    *found, empty = read_jsonl("out.jsonl")
    assert [row["prediction"] for row in found] == [own["label"] for own in expected]
    assert [row["score"] for row in found] == pytest.approx([own["score"] for own in expected], abs=1e-4)
    assert empty["prediction"] is None


def test_a_classifier_from_elsewhere_with_pairs_and_a_label_map(tiny_model, reviews):
    folder = tiny_model("roberta", "AutoModelForSequenceClassification")
    rows = [
        {"claim": text[:50], "evidence": text[50:200], "label": ["bad", "good"][label]}
        for text, label in reviews[:67]
    ]
    assert "--label-map LABEL_0=NAME,LABEL_1=NAME" in refusal(
        "evaluate", folder, write_jsonl("test.jsonl", rows)
    )
    found = cli_json("evaluate", folder, "test.jsonl", "--label-map", "LABEL_0=bad,LABEL_1=good")

    answers = pipeline("text-classification", folder)(
        [{"text": row["claim"], "text_pair": row["evidence"]} for row in rows]
    )
    y_true, predictions = (
        [row["label"] for row in rows],
        [["bad", "good"][int(own["label"][-1])] for own in answers],
    )
    assert (found["rows"], found["gap_accuracy"]) == (67, None)
    assert found["accuracy"] == pytest.approx(accuracy_score(y_true, predictions))
    assert found["macro_f1"] == pytest.approx(f1_score(y_true, predictions, average="macro"))


@pytest.mark.slow
def test_two_workers_train_the_model_that_one_does_and_a_rerun_starts_afresh(cluster, reviews, monkeypatch):
    """The rows are long, so batches go in slices. The last batch leaves one worker without a row."""
    monkeypatch.setattr(examples, "_WINDOW_ROWS", 32)  # three for training, and two for validation
    model = save_random_model(BERT_TINY, "start", hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    rows = [{"text": text * 3, "text_pair": text[:40], "label": 10 * label} for text, label in reviews[:65]]
    options = {
        "model": model,
        "epochs": 2,
        "batch_size": 32,
        "learning_rate": 1e-3,
        "validation": [row | {"text": row["text"][-80:]} for row in rows[:41]],
        "overwrite": True,
        "half": False,  # bfloat16, where the processor has it, rounds too coarsely for this comparison
    }
    weights, judged = [], []
    for workers in (1, 2):
        result = lengthwise.train(rows, "model", workers=workers, **options)
        assert (result["workers"], result["steps"], result["resumed_from_step"]) == (workers, 6, 0)
        judged.append([result["tokens"], result["validation"]["rows"], result["validation"]["loss"]])
        weights.append(load_file("model/model.safetensors"))
    assert judged[1] == pytest.approx(judged[0], abs=1e-3)
    moved = (
        weights[0]["bert.pooler.dense.weight"] - load_file("start/model.safetensors")["pooler.dense.weight"]
    ).abs()
    apart = max(
        (weights[0][name] - weights[1][name]).abs().mean() for name in weights[0] if "key.bias" not in name
    )
    assert apart < 0.01 * moved.mean()
    predicted = lengthwise.predict(rows[:3], "model", workers=1)
    assert {row["prediction"] for row in predicted} <= {0, 10}


def test_a_stopped_run_is_continued_by_the_same_job_alone(monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    words = ["train", write_jsonl("in.jsonl", topic_rows(60)), "-o", "model", *QUICK_TRAINING]
    with monkeypatch.context() as patch:
        patch.setattr(training_output, "write_classifier_card", full_disk)
        assert "No space left" in cli(*words, status=1).stderr
    assert not Path("model").exists()
    assert "seed was 0 and is now 1" in refusal(*words, "--seed", 1)
    write_jsonl("other.jsonl", topic_rows(60, seed=1))
    assert "the input changed" in refusal("train", "other.jsonl", *words[2:])
    result = cli_json(*words)
    assert result["resumed_from_step"] == result["steps"] > 0


def test_it_says_when_a_batch_has_too_few_rows_for_the_workers(monkeypatch):
    def started(engine, job, workers, tell):
        raise lengthwise.LengthwiseError(f"Started {workers}.")

    monkeypatch.setattr(LocalEngine, "training_workers", lambda engine: 64)
    monkeypatch.setattr(LocalEngine, "train", started)
    words = ["train", write_jsonl("in.jsonl", topic_rows(60)), "-o", "model", "--model", BERT_TINY, "--quiet"]
    few, enough = (cli(*words, "--batch-size", size, status=1).stderr for size in (32, 128))
    assert "Only 32 of 64 workers" in few and "Started 32." in few
    assert "Only" not in enough and "Started 64." in enough


def test_guided_on_shuffled_labels_stays_at_chance():
    """Each row has words of its own, through which a guide fitted on that row would leak its label."""
    draw = random.Random(0)
    vocabulary = Shortener("head", model=BERT_TINY)._spec.tokenizer.backend.get_vocab()
    rare = sorted(filter(str.isalpha, vocabulary))[:9000]
    rows = [{"text": " ".join(draw.sample(rare, 24)), "label": draw.choice("ab")} for _ in range(900)]
    shortener = Shortener("guided", keep=0.15, model=BERT_TINY)
    options = {"model": BERT_TINY, "learning_rate": 1e-3, "validation_share": 0.4, "workers": 1}
    result = lengthwise.train(rows, "model", shortener=shortener, **options)
    # The best of many epochs is above chance by luck alone, so all of them are averaged.
    epochs = json.loads(Path(result["output"], "lengthwise.json").read_text())["history"]["epochs"]
    assert sum(epoch["accuracy"] for epoch in epochs) / len(epochs) < 0.55


@pytest.mark.parametrize(
    ("training_rows", "test_rows", "message"),
    [
        (topic_rows(30, labels=["sport"]), topic_rows(3, labels=["sport"]), "needs two classes"),
        (topic_rows(30, labels=list(TOPICS)[:2]), topic_rows(3), "'weather', which no training row has"),
        ([{"text": "a", "stars": 1, "id": 2}], topic_rows(3), "--label-column"),
    ],
)
def test_label_mistakes_are_named_before_training(training_rows, test_rows, message):
    files = [write_jsonl("in.jsonl", training_rows), "--test", write_jsonl("test.jsonl", test_rows)]
    errors = refusal("train", *files, "-o", "model", *QUICK_TRAINING)
    assert message in errors and "Starting the workers" not in errors
