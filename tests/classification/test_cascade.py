"""The linear model, the cascade, explanations and honest summaries, as a user meets them."""

import json
import pickle
import random
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest
from safetensors.torch import load_file
from sklearn import metrics
from support import BERT_TINY, FILLER, cli, cli_json, read_jsonl, refusal, topic_rows, write_jsonl
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer, pipeline

import lengthwise
from lengthwise import Classifier, Shortener, UsageError
from lengthwise.actors.fine_tuning import worker as training
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.stages.transformer import views
from lengthwise.serve.models import Classifying
from lengthwise.serve.schemas import ClassifyBody, Prediction

QUICK = {"model": BERT_TINY, "learning_rate": 1e-3, "batch_size": 16, "epochs": 3}


def puzzles(count, seed=0):
    """A word decides most rows. In the others it is the order of two words, which no count shows."""
    draw, rows = random.Random(seed), []
    for number in range(count):
        label, (middle, rest) = number % 2, (" ".join(draw.choices(FILLER, k=size)) for size in (4, 30))
        first, second = ("cat", "dog") if label == 0 else ("dog", "cat")
        easy = f"{middle}, it was {('awful', 'superb')[label]} all in all, {rest}"
        text = easy if number % 10 < 6 else f"so so {first} so so {middle} so so {second} so so"
        rows.append({"text": text, "label": label})
    return rows


def texts_of(rows):
    return [row["text"] for row in rows]


CASCADE = QUICK | {"stages": "linear,transformer", "budget": 0.3, "epochs": 6}
CASCADE |= {"validation": puzzles(300, 1), "test": puzzles(300, 2)}


@pytest.fixture(scope="module", autouse=True)
def _only_hard_rows():
    """Or else so few rows would all be trained on."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(views, "_MIN_TRAINING_ROWS", 1)
        yield


@pytest.fixture(scope="module")
def cascade(tmp_path_factory):
    return lengthwise.train(puzzles(800), tmp_path_factory.mktemp("cascade") / "model", **CASCADE)


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linear") / "model"
    return lengthwise.train(topic_rows(150), folder, linear=True, model=BERT_TINY, test=topic_rows(60, 1))


def test_a_linear_model_predicts_without_torch_or_transformers(linear):
    assert (linear["kind"], linear["accuracy"]) == ("linear", 1) and "commonest class 33.3%" in str(linear)
    write_jsonl("new.jsonl", [{"text": "the storm and the rain"}, {"text": None}])
    code = f"""import sys, lengthwise
lengthwise.predict("new.jsonl", {linear["output"]!r}, "out.jsonl", all_scores=True)
assert not {{"torch", "transformers", "ray"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)
    first, missing = read_jsonl("out.jsonl")
    assert first["prediction"] == "weather" and first["scores"]["weather"] == first["score"]
    assert missing == {"text": None, "prediction": None, "score": None, "scores": None}


def test_a_cascade_beats_its_linear_part_within_its_budget(cascade):
    assert cascade["kind"] == "cascade" and cascade["hard_rows"] < 600
    assert cascade["accuracy"] > 0.95 > 0.9 > cascade["linear_alone"]["test"]["accuracy"]
    rows = puzzles(300, 2)
    predicted = lengthwise.predict(rows, cascade["output"])
    lengths = np.array(list(map(len, AutoTokenizer.from_pretrained(BERT_TINY)(texts_of(rows))["input_ids"])))
    routed = np.array([row["answered_by"] == "transformer" for row in predicted])
    read = np.minimum(lengths, cascade["cascade"]["reading"]["tokens"])[routed].sum() / lengths.sum()
    judged = lengthwise.evaluate(rows, cascade["output"])
    assert judged["share_of_tokens_read"] == pytest.approx(read, abs=0.01) and 0.1 < read < 0.33
    assert cascade["validation"]["share_of_tokens_read"] <= 0.3
    assert (
        judged["accuracy"]
        == cascade["accuracy"]
        == np.mean([r["prediction"] == r["label"] for r in predicted])
    )
    assert "pipeline runs one stage at most" in Path(cascade["output"], "README.md").read_text()


def test_a_cascades_answer_is_the_same_alone_in_a_batch_and_after_pickling(cascade):
    model, texts = Classifier.load(cascade["output"]), texts_of(puzzles(20, 3))
    together = model.predict_proba(texts)
    assert np.vstack([model.predict_proba([text]) for text in texts]) == pytest.approx(together, abs=1e-5)
    assert pickle.loads(pickle.dumps(model)).predict_proba(texts) == pytest.approx(together)
    assert model.get_params()["budget"] == 0.3


def test_an_exported_cascade_answers_alike_without_torch(cascade, linear):
    assert lengthwise.export(cascade["output"], "cascade", puzzles(100, 3))["check"]["agreement"] >= 0.99
    lengthwise.export(linear["output"], "linear")
    write_jsonl("new.jsonl", puzzles(100, 2))
    write_jsonl("topics.jsonl", topic_rows(9, 1))
    code = """import sys, lengthwise
judged = lengthwise.evaluate("new.jsonl", "cascade")
assert judged["accuracy"] > 0.94 and judged["answered_by"]["linear"] and judged["answered_by"]["transformer"]
assert lengthwise.evaluate("topics.jsonl", "linear")["accuracy"] == 1
assert not {"torch", "transformers", "ray"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_useless_transformer_is_not_saved():
    rows = [row | {"label": "sport"} if at % 9 == 0 else row for at, row in enumerate(topic_rows(300))]
    words = ["--stages", "linear,transformer", "--budget", "auto", "--model", BERT_TINY, "--epochs", 1]
    ran = cli("train", write_jsonl("in.jsonl", rows), "-o", "model", *words)
    assert "The transformer adds too little" in ran.stdout and not Path("model/model.safetensors").exists()
    assert lengthwise.predict([{"text": "goal referee"}], "model")[0]["answered_by"] == "linear"


def test_an_interrupted_cascade_leaves_its_first_stage_and_continues_to_the_same_model(cascade, monkeypatch):
    def save_and_stop(worker, final):
        save(worker, final)
        raise KeyboardInterrupt

    save, options = training.TrainingWorker._save, CASCADE | {"checkpoint_steps": 100}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), pytest.warns(match="model so far"):
        patch.setattr(training.TrainingWorker, "_save", save_and_stop)
        lengthwise.train(puzzles(800), "model", **options)
    so_far = lengthwise.evaluate(puzzles(300, 2), ".model.so-far")
    assert so_far["accuracy"] == cascade["linear_alone"]["test"]["accuracy"]
    with pytest.raises(UsageError, match=r"budget was 0\.3 and is now 0\.5"):
        lengthwise.train(puzzles(800), "model", **options | {"budget": 0.5})
    resumed = lengthwise.train(puzzles(800), "model", **options)
    assert resumed["kind"] == "cascade" and resumed["test"]["answered_by"]["transformer"] > 50
    assert 0 < resumed["resumed_from_step"] < resumed["steps"] and resumed["test"] == cascade["test"]
    weights = [Path(folder, "model.safetensors").read_bytes() for folder in ("model", cascade["output"])]
    assert weights[0] == weights[1] and not Path(".model.so-far").exists()


def test_explanations_name_the_deciding_clause_and_who_answered(cascade, linear, topic_model):
    text = "We saw the people there, then the storm brought rain, and that was all this week."
    for folder, who in [(linear["output"], "linear"), (topic_model["output"], "transformer")]:
        found, missing = Classifier.load(folder).explain([text, None])
        assert (found.label, found.answered_by, missing.label) == ("weather", who, None)
        clause = found.evidence[0]
        assert "storm" in clause["text"] and "people" not in clause["text"]
        assert clause["text"] == " ".join(text[start:end] for start, end in clause["spans"])
    assert set(clause["text"].split()) <= set(found.read.split())  # no word that it never read
    assert found.read == Shortener.load(topic_model["output"]).shorten([text])[0].text

    cli(
        "predict",
        cascade["output"],
        write_jsonl("in.jsonl", puzzles(20, 3)),
        "-o",
        "out.csv",
        "--explain",
        "--all-scores",
    )
    explained = lengthwise.predict(puzzles(20, 3), cascade["output"], explain=True)
    # Which easy rows also reach the transformer depends on rounding, and it never learnt their words.
    by_linear = [row for row in explained if row["answered_by"] == "linear"]
    assert len(by_linear) >= 6
    assert all(("awful", "superb")[row["label"]] in row["evidence"][0]["text"] for row in by_linear)
    for row in (row for row in explained if "all in all" not in row["text"]):
        assert (row["answered_by"], row["evidence"][0]["text"]) == ("transformer", row["text"])
    assert '""weight""' in Path("out.csv").read_text()


def test_the_transformers_evidence_weighs_what_it_adds_to_the_answers_log_odds(cascade):
    text = puzzles(10, 3)[7]["text"]  # one clause
    (found,) = Classifier.load(cascade["output"]).explain([text])
    config = AutoConfig.from_pretrained(cascade["output"], num_labels=2)
    network = AutoModelForSequenceClassification.from_config(config).eval()
    network.load_state_dict(load_file(Path(cascade["output"], "model.safetensors")))
    logits = network(**AutoTokenizer.from_pretrained(BERT_TINY)(text, return_tensors="pt")).logits[0].tolist()
    scale = cascade["cascade"]["mix"]["scales"][-1]
    assert found.label == 1 and abs(scale - 1) > 0.001
    assert found.evidence[0]["weight"] == pytest.approx(scale * (logits[1] - logits[0]), abs=1e-3)


def test_pairs_go_through_a_cascades_transformer_and_are_explained_by_side():
    def paired(rows):
        return [{"text": "it was said", "text_pair": row["text"], "label": row["label"]} for row in rows]

    options = CASCADE | {
        "budget": 0.4,
        "validation": paired(puzzles(300, 1)),
        "test": paired(puzzles(300, 2)),
    }
    found = lengthwise.train(paired(puzzles(800)), "model", **options)
    assert found["kind"] == "cascade" and found["accuracy"] > 0.95 > found["linear_alone"]["test"]["accuracy"]
    easy, hard = (puzzles(10, 3)[at] for at in (1, 7))
    answers = Classifier.load("model").explain(["it was said"] * 2, texts_of([easy, hard]))
    assert [(answer.label, answer.answered_by) for answer in answers] == [(1, "linear"), (1, "transformer")]
    assert answers[0].evidence[0]["side"] == "pair" and answers[1].read_pair == hard["text"]


@pytest.mark.slow
def test_several_labels_go_through_a_cascades_transformer():
    def tagged(rows):
        return [row | {"label": [["bad"], ["good", "liked"]][row["label"]]} for row in rows]

    options = CASCADE | {"validation": tagged(puzzles(300, 1)), "test": tagged(puzzles(300, 2))}
    found = lengthwise.train(tagged(puzzles(800)), "model", **options)
    assert found["kind"] == "cascade" and found["test"]["answered_by"]["transformer"] > 50
    assert found["micro_f1"] > 0.95 > found["linear_alone"]["test"]["micro_f1"]
    assert lengthwise.export("model", "exported", puzzles(100, 3))["check"]["agreement"] > 0.97


def test_evidence_keeps_whole_clauses_within_budget_and_is_saved(reviews):
    texts, labels = map(list, zip(*reviews, strict=True))
    shortener = Shortener("evidence", keep=0.2, model=BERT_TINY).fit(texts, labels)
    count = AutoTokenizer.from_pretrained(BERT_TINY)
    odd = ["", None, "!", "<br />", "word " * 900, "好" * 99, "a\u200b \x00 b"]
    for text, short in zip(texts[:40] + odd, shortener.shorten(texts[:40] + odd), strict=True):
        assert short.tokens_out == len(count.tokenize(short.text or "")) <= np.ceil(0.2 * short.tokens_in)
        assert "".join((short.text or "").split()) == "".join(
            "".join(text[a:b] for a, b in short.spans).split()
        )
    text = "I went on a Monday with Tom, it was the worst and most boring waste, then we took the bus home."
    shortener.set_params(keep=0.45)
    assert shortener.transform([text]) == ["it was the worst and most boring waste,"]
    assert "bus home" in shortener.set_params(protect="bus").transform([text])[0]

    rows = write_jsonl("train.jsonl", [{"text": text, "label": label} for text, label in reviews])
    fitting = ["--method", "evidence", "--model", BERT_TINY, "--keep", 0.2]
    assert "--fit-on" in refusal("shorten", rows, "-o", "short.jsonl", *fitting)
    cli("shorten", rows, "-o", "short.jsonl", *fitting, "--fit-on", rows, "--save-shortener", "saved")
    expected = shortener.set_params(keep=0.2, protect=()).transform(texts)
    assert [row["short_text"] for row in read_jsonl("short.jsonl")] == expected
    assert Shortener.load("saved").transform(texts[:9]) == expected[:9]


@pytest.mark.parametrize(("shorten", "layer"), [("guided", 1), ("attention", 2), ("evidence", None)])
def test_a_model_folder_predicts_without_the_models_that_it_came_from(tiny_model, shorten, layer):
    shutil.copytree(tiny_model(), "base")
    options = {"model": "base", "scorer_model": "base", "epochs": 1, "keep": 0.3, "layer": layer}
    lengthwise.train(topic_rows(40), "model", shorten=shorten, **options)
    texts = texts_of(topic_rows(9, 1))
    original = Shortener(shorten, 0.3, model="base", layer=layer or 1)
    expected = (
        original.transform(texts) if shorten == "attention" else Shortener.load("model").transform(texts)
    )
    carried = sum(path.stat().st_size for path in Path("model/scorer").glob("*.safetensors"))
    assert carried < Path("base/model.safetensors").stat().st_size
    shutil.rmtree("base")
    Classifier.load("model").save("moved")
    shutil.rmtree("model")
    assert [own.read for own in Classifier.load("moved").explain(texts)] == expected


def rare_rows(count, seed):
    """One row in twenty is about sport."""
    rows = topic_rows(2 * count, seed, ("cooking", "sport"))
    return [rows[2 * number + (number % 20 == 0)] for number in range(count)]


def test_a_model_that_misses_a_rare_class_is_not_praised_and_class_weights_find_it():
    files = [
        write_jsonl("in.jsonl", rare_rows(400, 0)),
        "--test",
        write_jsonl("test.jsonl", rare_rows(300, 1)),
    ]
    words = ["train", *files, "--model", BERT_TINY, "--epochs", 1, "--batch-size", 16]
    lazy = cli(*words, "-o", "lazy", "--class-weight", "none", "--learning-rate", 5e-5)
    judged = cli("evaluate", "lazy", "test.jsonl")
    for ran in (lazy, judged):
        assert (
            "never predicts 'sport'" in ran.stderr
            and "not clearly better" in ran.stderr
            and "48.7%" in ran.stdout
        )
    assert "length" not in judged.stdout.lower()

    weighted = cli_json(*words, "-o", "weighted", "--learning-rate", 1e-3)
    assert weighted["class_weights"] and weighted["macro_f1"] > 0.9
    rows, judged = rare_rows(300, 1), cli_json("evaluate", "weighted", "test.jsonl")
    plain = pipeline("text-classification", "weighted", top_k=None)(texts_of(rows))
    sport = [next(own["score"] for own in scores if own["label"] == "sport") for scores in plain]
    assert judged["auc"] == pytest.approx(
        metrics.roc_auc_score([row["label"] for row in rows], sport), abs=0.01
    )
    assert judged["majority_accuracy"] == 0.95 and judged["macro_f1"] == weighted["macro_f1"]


def test_a_text_past_the_limit_is_counted_and_read_as_asked():
    lengthwise.train(topic_rows(240), "model", max_length=32, long_text="head-tail", **QUICK)
    text = "some time for it " * 2 + "oven butter " + "we saw that " * 40 + "storm rain frost"
    write_jsonl("in.jsonl", [{"text": text, "label": "weather"}, {"text": "goal league", "label": "sport"}])
    ran = cli("predict", "model", "in.jsonl", "-o", "out.jsonl", "--json")
    assert (
        json.loads(ran.stdout)["rows_cut"] == 1
        and "1 of 2 rows are past the model's limit of 32" in ran.stderr
    )
    assert cli_json("evaluate", "model", "in.jsonl")["accuracy"] == 1
    by_head = cli_json("evaluate", "model", "in.jsonl", "--long-text", "head")
    assert (by_head["accuracy"], by_head["rows_cut"]) == (0.5, 1)
    long, short = Classifier.load("model", long_text="shorten").explain([text, "Goal, league!"])
    assert (
        long.cut and len(long.read.split()) == 30 and "frost" in long.read and short.read == "Goal, league!"
    )


def test_by_default_a_transformer_reads_all_of_a_long_text_in_windows():
    lengthwise.train(topic_rows(240), "model", max_length=32, **QUICK)
    text = "we saw the oven and the butter there " * 4 + "then the storm brought rain again " * 30
    (whole,), (head,) = (Classifier.load("model", long_text=way).explain([text]) for way in (None, "head"))
    assert (whole.label, whole.cut, whole.read) == ("weather", False, text) and whole.tokens_read > 212
    assert (head.label, head.cut, head.tokens_read) == ("cooking", True, 32)


def test_groups_stay_on_one_side_and_weights_count():
    rows = [row | {"author": number // 20} for number, row in enumerate(topic_rows(400))]
    found = lengthwise.train(
        rows, "model", linear=True, model=BERT_TINY, group_column="author", validation_share=0.3
    )
    assert found["rows"]["validation"] % 20 == 0 < found["rows"]["validation"]
    texts, labels = [f"same {number}" for number in range(60)], [0, 1] * 30
    for heavy in (0, 1):
        weights = [2.5 if label == heavy else 1 for label in labels]
        model = Classifier(BERT_TINY, linear=True, validation_share=0).fit(
            texts, labels, sample_weight=weights
        )
        assert model.predict(["same"]).tolist() == [heavy]


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (lambda n: n % 2, {"linear": True, "budget": 0.2}, "Add --cascade"),
        (lambda n: n % 2, {"cascade": True, "budget": 10}, "write 0.1 for 10%"),
        (lambda n: n % 2, {"cascade": True, "shorten": "head"}, "chooses its own way"),
        (lambda n: n % 2, {"cascade": True, "validation_share": 0}, "chosen on validation rows"),
        (lambda n: n % 2, {"linear": True, "epochs": 5}, "--epochs is for the transformer stage"),
        (lambda n: n % 2, {"linear": True, "weight_column": "text"}, "number of 0 or more"),
        (lambda n: n % 2, {"group_column": "author"}, "no column 'author'"),
    ],
)
def test_what_cannot_be_trained_is_refused_with_its_cause(labels, options, message):
    rows = [{"text": f"row {number}", "label": labels(number)} for number in range(60)]
    with pytest.raises(UsageError, match=message):
        lengthwise.train(rows, "model", model=BERT_TINY, text_column="text", **options)


def test_the_classify_route_says_who_answered_and_what_was_read(cascade):
    route = Classifying(ClassifierSpec.load(cascade["output"]), half=False, stages=None, device=None)
    texts = texts_of(puzzles(10, 3))
    plain, explained = (route.run([ClassifyBody(inputs=texts, explain=asked)]) for asked in (False, True))
    answered_by = [Prediction(**own).answered_by for own in explained]
    assert answered_by == [own.answered_by for own in Classifier.load(cascade["output"]).explain(texts)]
    assert "linear" in answered_by[:6] and answered_by[6:] == ["transformer"] * 4
    for text, short, full in zip(texts, plain, explained, strict=True):
        assert full == short | {"read": text, "evidence": full["evidence"], "reason": full["reason"]}
        assert short["cut"] is False
        assert all(text[own["start"] : own["end"]] == own["text"] for own in full["evidence"])


@pytest.mark.slow
def test_ray_fits_the_same_linear_model(cluster):
    rows = [row | {"weight": 1 + number % 2} for number, row in enumerate(topic_rows(4500))]
    for engine in ("local", "ray"):
        lengthwise.train(rows, engine, linear=True, model=BERT_TINY, weight_column="weight", engine=engine)
    assert Path("ray/linear.safetensors").read_bytes() == Path("local/linear.safetensors").read_bytes()


@pytest.mark.slow
def test_two_workers_train_a_cascade_and_predict_as_one_process_does(cluster):
    options = QUICK | {
        "stages": "linear,transformer",
        "budget": 0.3,
        "validation": puzzles(300, 1),
        "workers": 2,
    }
    found = lengthwise.train(puzzles(800), "model", test=puzzles(300, 2), **options)
    assert (found["kind"], found["workers"]) == ("cascade", 2) and found["accuracy"] > 0.95
    on_ray, local = (
        lengthwise.predict(puzzles(50, 3), "model", explain=True, engine=own) for own in ("ray", "local")
    )
    assert on_ray == [
        row | {"score": pytest.approx(row["score"], abs=1e-4), "evidence": ANY} for row in local
    ]
