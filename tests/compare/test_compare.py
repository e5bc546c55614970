"""`compare shortening` and `compare layers`."""

import json
from pathlib import Path

import pytest
from support import BERT_TINY, QUICK_TRAINING, cli, cli_json, refusal, topic_rows, write_jsonl
from transformers import pipeline

import lengthwise
from lengthwise import Shortener
from lengthwise.compare.reports.shortening import shortening_page
from lengthwise.compare.variants import VariantTrainer


def test_shortening_reports_recommends_and_resumes_by_variant():
    files = [
        write_jsonl("in.jsonl", topic_rows(360)),
        "--test",
        write_jsonl("test.jsonl", topic_rows(90, seed=1)),
    ]
    variants = ["--method", "guided,evidence", "--control", "random", "--keep", 0.2, "--tolerance", 0.05]
    words = [
        "compare",
        "shortening",
        *files,
        "-o",
        "out",
        *QUICK_TRAINING,
        "--scorer-model",
        BERT_TINY,
        *variants,
    ]
    found = cli_json(*words)
    whole, guided, evidence, at_random, cascade, linear = found["variants"]
    names = ["whole", "guided 0.2", "evidence 0.2", "random 0.2", "cascade 0.1", "linear"]
    assert [entry["name"] for entry in found["variants"]] == names
    assert evidence["against_random"]["interval"][0] > 0 and cascade["accuracy"] == linear["macro_f1"] == 1
    assert min(whole["accuracy"], guided["accuracy"], linear["accuracy"]) > 0.9 > 0.75 > at_random["accuracy"]
    assert guided["against_random"]["interval"][0] > 0 and guided["scoring_seconds"] > 0
    assert guided["tokens"] < 0.4 * whole["tokens"]
    assert found["recommended"] == "linear" and "--linear</" in Path("out/report.html").read_text()
    assert json.loads(Path("out/results.json").read_text())["variants"] == found["variants"]
    assert Path("out/plot.png").read_bytes().startswith(b"\x89PNG")
    page = Path("out/report.html").read_text()
    assert "Treat this as a guess" not in page  # one of its validation rows is within the tolerance
    strict = shortening_page(found | {"tolerance": 0.01})
    assert "Treat this as a guess" in " ".join(strict.verdict)
    assert (
        "guided 0.2" in page
        and "data:image/png" in page
        and "http" not in page.replace("http-equiv", "").split("base64")[0]
    )

    next(Path("out/runs").glob("random*")).unlink()
    again = cli(*words, "--json")
    assert "5 of 6 runs are done already" in again.stderr and "Scoring" not in again.stderr
    assert json.loads(again.stdout)["variants"][3]["accuracy"] == at_random["accuracy"]
    assert "epochs was 3 and is now 1" in refusal(*words, "--epochs", 1)


def test_each_layer_filters_as_the_shortener_does(topic_model, tiny_model):
    rows, folder = topic_rows(45, seed=3), topic_model["output"]
    found = lengthwise.compare_layers(
        rows, "out", classifier=folder, scorer_model=tiny_model(), keep=[0.3], workers=1
    )
    classify = pipeline("text-classification", folder)
    assert [entry["layer"] for entry in found["layers"]] == [1, 2, 3]
    for entry in found["layers"]:
        shortened = Shortener(model=tiny_model(), keep=0.3, layer=entry["layer"]).shorten(
            [row["text"] for row in rows]
        )
        answers = classify([result.text for result in shortened])
        right = sum(own["label"] == row["label"] for own, row in zip(answers, rows, strict=True))
        assert entry["accuracy"] == pytest.approx(right / len(rows))
    assert "layer 1 gets" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    "chosen", [{}, {"shorten": "guided", "keep": 0.3, "scorer_model": BERT_TINY}, {"linear": True}], ids=str
)
def test_a_variant_has_the_weights_that_train_gives(chosen, comparison):
    folder, rows, settings = comparison
    name = "linear" if chosen.get("linear") else "guided 0.3" if chosen else "whole"
    lengthwise.train(rows, "model", **{"model": BERT_TINY} if chosen.get("linear") else settings, **chosen)
    (file,) = [
        path.name for path in (folder / name).glob("*.safetensors") if not path.name.startswith("guide")
    ]
    assert Path("model", file).read_bytes() == (folder / name / file).read_bytes()


def test_a_finished_comparison_holds_no_text(comparison):
    folder, rows, _ = comparison
    written = b"".join(path.read_bytes() for path in (folder / "out").rglob("*") if path.is_file())
    assert not any(row["text"][:30].encode() in written for row in rows)
    assert {path.suffix for path in (folder / "out").rglob("*.*")} == {".json", ".png", ".html"}
    assert not list(folder.glob(".*"))


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    """Each variant's model is saved beside the comparison, which itself keeps none."""
    folder, rows, train = tmp_path_factory.mktemp("comparison"), topic_rows(120), VariantTrainer.train
    settings = {"model": BERT_TINY, "learning_rate": 1e-3, "epochs": 2}

    def train_and_save(trainer, variant, seed, workspace):
        trained = train(trainer, variant, seed, workspace)
        (folder / variant.name).mkdir()
        trained.spec.save(folder / variant.name)
        return trained

    variants = {
        "methods": "guided",
        "controls": "none",
        "keep": 0.3,
        "cascade": False,
        "scorer_model": BERT_TINY,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(VariantTrainer, "train", train_and_save)
        lengthwise.compare_shortening(rows, folder / "out", test=topic_rows(30, 1), **variants, **settings)
    return folder, rows, settings
