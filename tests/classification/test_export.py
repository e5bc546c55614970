"""Exported models answer as their sources do. Cascades, and running without torch, are in test_cascade.py."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import transformers
from support import DISTILGPT2, TOKENIZERS, cli, refusal, save_random_model, topic_rows, write_jsonl

import lengthwise
from lengthwise import Classifier, UsageError
from lengthwise.classification.jobs import predict
from lengthwise.networks import onnx_export, onnx_int8, onnx_tracing

HEAD = "AutoModelForSequenceClassification"
TEXTS = ["Fine.", "The oven was too hot, and the butter burnt.", "so it goes " * 300]
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def exported(tmp_path_factory, topic_model):
    """Its source carries a shortener, and is gone afterwards."""
    folder = tmp_path_factory.mktemp("exported")
    source = shutil.copytree(topic_model["output"], folder / "source")
    result = lengthwise.export(source, folder / "model", [*topic_rows(60, 5), {"text": None}])
    shutil.rmtree(source)
    return result


@pytest.mark.parametrize(
    "family",
    [
        "roberta",
        *(pytest.param(own, marks=slow) for own in ("bert", "distilbert", "modernbert", "xlm-roberta")),
    ],
)
def test_the_graph_follows_transformers_on_pairs_of_any_length(family, tiny_model, monkeypatch):
    lengthwise.export(source := tiny_model(family, HEAD), "out")
    model, tokenizer = (getattr(transformers, own).from_pretrained(source) for own in (HEAD, "AutoTokenizer"))
    with torch.no_grad():
        inputs = [tokenizer(text, "A claim.", truncation=True, return_tensors="pt") for text in TEXTS]
        expected = np.vstack([model(**own).logits.softmax(-1) for own in inputs])
    monkeypatch.setattr(onnx_export, "quantise", lambda graph: None)
    lengthwise.export(source, "float32")
    models = (Classifier.load(folder, long_text="head") for folder in ("float32", "out"))
    exact, found = (model.predict_proba(TEXTS, ["A claim."] * 3) for model in models)
    assert exact == pytest.approx(expected, abs=1e-4)
    # What is left is rounding, which the random ModernBERT magnifies most.
    assert found == pytest.approx(expected, abs=0.1 if family == "modernbert" else 0.02)
    assert Path("out/model.onnx").stat().st_size < 0.4 * Path(source, "model.safetensors").stat().st_size


@slow
def test_a_decoder_with_independent_labels_keeps_its_scores():
    changes = {"problem_type": "multi_label_classification", "num_labels": 3}
    lengthwise.export(source := save_random_model(DISTILGPT2, "source", HEAD, **changes), "out")
    expected = Classifier.load(source).predict_proba(TEXTS)
    assert Classifier.load("out").predict_proba(TEXTS) == pytest.approx(expected, abs=0.03)
    assert abs(expected.sum(axis=1) - 1).max() > 0.1


def test_it_keeps_the_shortener_and_the_answers(exported, topic_model):
    rows = topic_rows(101, seed=1)
    assert exported["check"]["rows"] == 60 and exported["check"]["agreement"] == 1
    assert 0 < exported["check"]["mean_score_difference"] < 0.01
    judged = lengthwise.evaluate(rows, exported["output"])
    assert judged["shortened"] and judged["accuracy"] == topic_model["accuracy"]


def test_a_rows_scores_are_the_same_alone_in_a_batch_and_in_a_copy(exported):
    model, texts = Classifier.load(exported["output"]), [row["text"] for row in topic_rows(30, 2)]
    together = model.predict_proba(texts, whole_text=True)
    alone = np.vstack([model.predict_proba([text], whole_text=True) for text in texts])
    assert alone == pytest.approx(together, abs=1e-6)
    pickle.loads(pickle.dumps(model)).save("copy")
    assert (Classifier.load("copy").predict_proba(texts, whole_text=True) == together).all()
    assert model.explain(["the storm and the rain on monday"], whole_text=True)[0].spans


def test_ray_gives_the_same_rows(cluster, exported):
    rows = topic_rows(40, 3)
    on_ray, here = (lengthwise.predict(rows, exported["output"], engine=own) for own in ("ray", "local"))
    assert on_ray == here


def test_it_warns_when_answers_differ(topic_model, monkeypatch):
    monkeypatch.setattr(
        onnx_int8, "column_steps", lambda weights: np.full(weights.shape[1], 1e3)
    )  # all round to 0
    rows = write_jsonl("in.jsonl", topic_rows(90))
    ran = cli("export", topic_model["output"], rows, "-o", "out", "--limit", 30, "--json")
    check = json.loads(ran.stdout)["check"]
    assert check["rows"] == 30 and check["different"] > 5
    assert f"answers {check['different']} of 30 rows differently" in ran.stderr


def test_long_texts_are_shortened_as_by_the_source():
    options = {"model": save_random_model(TOKENIZERS["bert"], "base"), "max_length": 16, "epochs": 1}
    lengthwise.train(topic_rows(30), "source", long_text="shorten", **options)
    lengthwise.export("source", "out")
    texts = [row["text"] for row in topic_rows(9, 1, filler=lambda label, draw: 40)]
    source, copy = ([own.read for own in Classifier.load(name).explain(texts)] for name in ("source", "out"))
    assert source == copy and not all(map(str.startswith, texts, copy))


def test_refusals_name_the_cure_and_leave_nothing(exported, tiny_model, monkeypatch):
    assert "exported already" in refusal("export", exported["output"], "-o", "again")
    assert "not a text classifier" in refusal("export", tiny_model(), "-o", "again")
    with monkeypatch.context() as patch:
        patch.setattr(onnx_tracing._Graph, "forward", lambda self, *inputs: sum(inputs)[:, :2].float())
        assert "can't be exported" in refusal("export", tiny_model("roberta", HEAD), "-o", "again")
    assert not list(Path().iterdir())
    with pytest.raises(UsageError, match="no text"):
        lengthwise.export(tiny_model("roberta", HEAD), "again", [{"text": None}], text_column="text")


def test_a_slow_prediction_points_to_export(topic_model, exported, monkeypatch):
    monkeypatch.setattr(predict, "usable_gpus", lambda: 0)
    rows = write_jsonl("in.jsonl", topic_rows(3))

    def hints(model):
        return "lengthwise export" in cli("predict", model, rows, "-o", "out.csv", "--overwrite").output

    assert not hints(topic_model["output"])
    monkeypatch.setattr(predict, "_WORTH_EXPORTING_SECONDS", 0)
    assert hints(topic_model["output"]) and not hints(exported["output"])


def test_a_graph_that_is_wrong_for_long_texts_alone_is_refused(tiny_model):
    """BigBird's attention turns sparse past 11 blocks, which a trace on a short example never sees."""
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.BigBirdConfig(vocab_size=30522, block_size=32, max_position_embeddings=512, **sizes)
    torch.manual_seed(0)
    model = transformers.BigBirdForSequenceClassification(config)
    for parameter in model.parameters():
        parameter.data.add_(0.7 * torch.randn_like(parameter))
    model.save_pretrained("bird")
    transformers.AutoTokenizer.from_pretrained(tiny_model()).save_pretrained("bird")
    assert "other answers for texts of 512 tokens" in refusal("export", "bird", "-o", "out")
    assert not Path("out").exists()


def test_weights_too_large_for_one_file_go_beside_it_and_answer_alike(tiny_model, monkeypatch):
    def export_as_if_large(model, example, path, export=torch.onnx.export, **options):
        assert isinstance(path, str)  # or else torch refuses
        export(model, example, path, **options)
        onnx.save(onnx.load(path), path, save_as_external_data=True, all_tensors_to_one_file=False)

    lengthwise.export(source := tiny_model("roberta", HEAD), "small")
    monkeypatch.setattr(torch.onnx, "export", export_as_if_large)
    monkeypatch.setattr(onnx_export, "_MAX_INLINE_BYTES", 1000)
    lengthwise.export(source, "large")
    graph, weights = (Path("large", name).stat() for name in ("model.onnx", "model.onnx.data"))
    assert weights.st_size > 5 * graph.st_size and weights.st_mode == graph.st_mode
    pickled = pickle.dumps(Classifier.load("large"))
    shutil.rmtree("large")
    assert np.array_equal(
        pickle.loads(pickled).predict_proba(TEXTS), Classifier.load("small").predict_proba(TEXTS)
    )
