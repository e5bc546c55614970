"""A model opens whole or not at all, and one that is loaded stays the one that was loaded."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest
import sklearn
from huggingface_hub.errors import EntryNotFoundError
from support import BERT_TINY, topic_rows

import lengthwise
from lengthwise import Classifier, UsageError

LINEAR = {"linear": True, "model": BERT_TINY, "quiet": True}
TEXTS = [row["text"] for row in topic_rows(24, 4)]


@pytest.fixture
def model(topic_model):
    """A transformer that carries a shortener."""
    return shutil.copytree(topic_model["output"], Path("model").resolve())


def test_a_model_on_the_hub_keeps_its_record_and_its_shortener(model, monkeypatch):
    snapshot = shutil.copytree(model, Path("snapshots/abc123").resolve())

    def download(name, file):
        if not (snapshot / file).is_file():
            raise EntryNotFoundError(file)
        return snapshot / file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(
        huggingface_hub, "snapshot_download", lambda name, revision, **_: str(snapshot.with_name(revision))
    )
    expected = Classifier.load(model).explain(TEXTS)
    assert Classifier.load("someone/topics").explain(TEXTS) == expected and expected[0].read != TEXTS[0]
    predicted = lengthwise.predict([{"text": text} for text in TEXTS], "someone/topics")
    assert [row["score"] for row in predicted] == pytest.approx(
        [answer.score for answer in expected], abs=1e-5
    )
    (snapshot / "lengthwise.json").unlink()
    with pytest.raises(UsageError, match=r"lengthwise\.json is missing"):
        Classifier.load("someone/topics")


def test_a_folder_without_its_record_is_refused_even_if_only_the_transformers_files_are_left(model):
    for removed in ("lengthwise.json", "README.md", "shortener.json", "lengthwise-tokenizer.json"):
        (model / removed).unlink()
        with pytest.raises(UsageError, match=r"lengthwise\.json is missing"):
            lengthwise.predict([{"text": "oven"}], model)


def test_every_file_that_decides_its_answers_is_checked(model):
    for name in json.loads((model / "lengthwise.json").read_text())["digests"]:
        whole = (model / name).read_bytes()
        (model / name).write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
        with pytest.raises(UsageError, match=f"{name} of the model .* is damaged"):
            Classifier.load(model)
        (model / name).unlink()
        with pytest.raises(UsageError, match=f"lacks its file {name}"):
            Classifier.load(model)
        (model / name).write_bytes(whole)
    (model / "README.md").write_text("My own card.")
    (model / "loss_curve.png").unlink()
    assert Classifier.load(model).predict(["oven butter"]).tolist() == ["cooking"]


def test_a_loaded_model_stays_itself_when_its_folder_is_trained_into_again(model):
    expected, loaded = Classifier.load(model).predict_proba(TEXTS), Classifier.load(model)
    other = [row | {"label": row["label"].upper()} for row in topic_rows(60, 2, ("sport", "weather"))]
    lengthwise.train(other, model, overwrite=True, **LINEAR)
    loaded.save("copy")
    for each in (loaded, pickle.loads(pickle.dumps(loaded)), Classifier.load("copy")):
        assert (each.predict_proba(TEXTS) == expected).all()


def test_save_replaces_another_model_only_when_asked(model):
    rows = topic_rows(60)
    linear = Classifier(**LINEAR).fit([row["text"] for row in rows], [row["label"] for row in rows])
    Classifier.load(model).save(model)  # the same model is there already
    with pytest.raises(UsageError, match="exists already"):
        linear.save(model)
    assert (model / "model.safetensors").exists()
    linear.save(model, overwrite=True)
    assert Classifier.load(model).explain(["oven"])[0].answered_by == "linear"


@pytest.mark.slow
def test_a_transformer_from_elsewhere_reads_all_of_a_long_text():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    text = "This is a kind and lovely film, and I enjoyed it. " * 45 + "It is an awful, boring mess. " * 130
    assert Classifier.load(name).predict([text]).tolist() == ["NEGATIVE"]
    with pytest.warns(UserWarning, match="Only their start is read"):
        assert lengthwise.predict([{"text": text}], name, long_text="head")[0]["prediction"] == "POSITIVE"


def test_metadata_requests_outlast_pickling():
    with sklearn.config_context(enable_metadata_routing=True):
        model = Classifier(**LINEAR).set_fit_request(sample_weight=True)
        assert pickle.loads(pickle.dumps(model)).get_metadata_routing().fit.requests["sample_weight"] is True


def test_onnx_runtime_is_told_not_to_report_before_it_can_be_imported():
    code = "import os; os.environ.pop('ORT_DISABLE_TELEMETRY'); import sys, lengthwise; "
    code += "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1' and 'onnxruntime' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
