"""Finding, injecting and removing length bias. Every word of these rows is one token."""

import json
import random
import shlex
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from statistics import mean

import numpy as np
import pyarrow as pa
import pytest
from support import (
    BERT_TINY,
    QUICK_TRAINING,
    biased_rows,
    cli,
    cli_json,
    read_jsonl,
    real_reviews,
    refusal,
    write_jsonl,
)

import lengthwise
from lengthwise.methods.learning.loop import Training

TINY = ("--model", BERT_TINY)


def unbiased_rows(count, seed=1):
    return biased_rows(count, seed, cooking=(6, 40), sport=(6, 40))


def length(row):
    return len(row["text"].split())


def test_audit_reports_fails_on_bias_and_its_next_command_runs():
    markup = "<script>alert($1$)</script>"
    rows = [
        {"my words": row["text"], "label": row["label"].replace("sport", markup)} for row in biased_rows(300)
    ]
    name = write_jsonl("it's $(here).jsonl", rows)
    ran = cli("audit", name, *TINY, "--fail-on-bias", "--report", "audit.html", "--json", status=3)
    found = json.loads(ran.stdout)
    assert (found["verdict"], found["overlap"], found["length_split"], found["short_class"]) == (
        "biased",
        0,
        19,
        "cooking",
    )
    assert found["classes"]["cooking"]["mean"] == pytest.approx(
        np.mean([length(row) for row in biased_rows(300)[::2]])
    )
    page = Path("audit.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "data:image/png" in page
    assert "--overwrite" in refusal("audit", name, *TINY, "--report", "audit.html")

    printed = cli(*shlex.split(found["next_command"])[1:]).stdout
    assert "Chose windows: the shared lengths hold only about 0" in printed
    after = cli("audit", "its here-rebalanced.jsonl", *TINY, "--fail-on-bias").stdout
    assert "OK: no length bias" in after


def test_the_audit_function_merges_batches_and_counts_both_sides_of_a_pair():
    rows = [row | {"text_pair": "we saw it"} for row in unbiased_rows(9000)] + [
        {"text": "a", "text_pair": "b", "label": None}
    ]
    found = lengthwise.audit(pa.Table.from_pylist(rows), model=BERT_TINY)
    assert (found["verdict"], found["rows"], found["unlabelled_rows"]) == ("ok", 9000, 1)
    assert found["classes"]["sport"]["median"] == 3 + np.median([length(row) for row in rows[1::2]])


def test_skew_reaches_a_target_and_the_function_drops_the_same_rows():
    rows = unbiased_rows(2000)
    found = cli_json("skew", write_jsonl("in.jsonl", rows), "-o", "out.jsonl", "--overlap", 0.5, *TINY)
    assert found["overlap"] == pytest.approx(0.5, abs=0.03)
    expected = [
        row
        for row in rows
        if (
            length(row) <= found["upper"]
            if row["label"] == found["short_class"]
            else length(row) >= found["lower"]
        )
    ]
    assert read_jsonl("out.jsonl") == expected
    assert found["after"]["classes"] == Counter(row["label"] for row in expected)
    thresholds = {name: found[name] for name in ("lower", "upper")}
    assert lengthwise.skew(rows, model=BERT_TINY, **thresholds) == expected


@pytest.mark.parametrize("method", ["overlap", "mlm"])
def test_the_command_and_the_function_rebalance_alike(tiny_model, method):
    rows = [row | {"id": f"row {at}"} for at, row in enumerate(biased_rows(600, cooking=(6, 30)))]
    model = tiny_model("roberta", "AutoModelForMaskedLM")
    ran = cli(
        "rebalance",
        write_jsonl("in.jsonl", rows),
        "-o",
        "out.jsonl",
        "--method",
        method,
        "--model",
        model,
        "--json",
        "-q",
    )
    found, written = json.loads(ran.stdout), read_jsonl("out.jsonl")
    assert ("fine-tuning needs some 1,000" if method == "overlap" else "Length still tells") in ran.stderr
    assert found["after"]["overlap"] > found["before"]["overlap"]
    assert found["after"]["classes"] == Counter(row["label"] for row in written)
    for row in written:
        source = rows[row["source_row"]]
        assert row["id"] == source["id"] and (row["edit"] == "none") == (row["text"] == source["text"])
    dataset = rows
    with pytest.warns(UserWarning, match="Only about") if method == "overlap" else nullcontext():
        assert lengthwise.rebalance(dataset, method=method, model=model, workers=1) == written


def test_reweighted_rows_stay_whole_and_train_without_a_warning():
    rows = biased_rows(1200, cooking=(6, 30), sport=(14, 40))
    ran = cli("rebalance", write_jsonl("in.jsonl", rows), "-o", "out.jsonl", "--method", "reweight", *TINY)
    assert "--weight-column weight" in ran.stdout and "Length still" not in ran.stderr
    assert [{"text": row["text"], "label": row["label"]} for row in read_jsonl("out.jsonl")] == rows
    ran = cli("train", "out.jsonl", "-o", "model", "--linear", "--weight-column", "weight", *TINY)
    assert "length bias" not in ran.stderr
    assert "length bias" in cli("train", "out.jsonl", "-o", "plain", "--linear", *TINY).stderr


def test_weights_say_when_they_cannot_help():
    words = ["rebalance", write_jsonl("in.jsonl", biased_rows(200)), "--method", "reweight", *TINY]
    assert "Weights need lengths that the classes share" in cli(*words, "-o", "out.jsonl").stderr
    write_jsonl("in.jsonl", [row | {"weight": 2} for row in biased_rows(200)])
    assert "--column-prefix" in refusal(*words, "-o", "again.jsonl")


def test_compare_remedies_trains_with_the_weights(monkeypatch):
    seen, run = [], Training.run
    monkeypatch.setattr(Training, "run", lambda self, windows: seen.extend(windows()) or run(self, windows))
    rows = biased_rows(600, cooking=(6, 30), sport=(16, 40))
    options = {"model": BERT_TINY, "epochs": 1, "methods": ["reweight"], "test": unbiased_rows(40)}
    none, weighted = lengthwise.compare_remedies(rows, "out", **options)["variants"]
    assert weighted["rows"] == none["rows"] and weighted["overlap"] > 0.85 > none["overlap"]

    def lengths_apart(examples):
        weights = np.ones(len(examples)) if examples.weights is None else examples.weights
        lengths = examples.sequences.lengths
        return np.ptp([np.average(lengths, weights=weights * (examples.classes == own)) for own in (0, 1)])

    assert lengths_apart(seen[0]) > 8 and lengths_apart(seen[-1]) < 2


def test_mlm_names_a_model_for_another_language(tiny_model):
    text = "Das Gerät ist leider sehr laut, und ich bin mit dem Kauf nicht zufrieden. "
    rows = write_jsonl("in.jsonl", [{"text": text * (1 + at % 2), "label": at % 2} for at in range(8)])
    model = tiny_model("roberta", "AutoModelForMaskedLM")
    ran = cli("rebalance", rows, "-o", "out.jsonl", "--method", "mlm", "--fill-model", model)
    assert " ".join(ran.stderr.split()).count("--fill-model FacebookAI/xlm-roberta-base") == 1


def test_auto_leaves_unbiased_rows_alone():
    rows = unbiased_rows(400)
    assert (
        "Left the rows as they are"
        in cli("rebalance", write_jsonl("in.jsonl", rows), "-o", "out.jsonl", *TINY).stdout
    )
    assert read_jsonl("out.jsonl") == [
        row | {"source_row": at, "edit": "none"} for at, row in enumerate(rows)
    ]
    assert "--column-prefix" in refusal("rebalance", "out.jsonl", "-o", "again.jsonl", *TINY)


def test_a_model_is_judged_by_the_split_from_before_the_remedy():
    write_jsonl("in.jsonl", biased_rows(200))
    cli("rebalance", "in.jsonl", "-o", "balanced.jsonl", "--method", "windows", *TINY)
    trained = cli("train", "balanced.jsonl", "-o", "model", *QUICK_TRAINING, "--epochs", 1)
    assert "length bias" not in trained.stderr
    test = unbiased_rows(201)
    found = cli_json("evaluate", "model", write_jsonl("test.jsonl", test), "--workers", 1)
    gap = [(length(row) <= 19) == (row["label"] == "cooking") for row in test]
    assert (found["length_split"], found["short_class"], found["gap_rows"]) == (19, "cooking", sum(gap))
    assert found["gap_rows"] + found["reverse_rows"] == sum(own["rows"] for own in found["by_length"]) == 201

    # Predictions by length alone, in another spelling, are right on the whole gap and nowhere else.
    write_jsonl("other.jsonl", [row | {"guess": "COOKING" if length(row) <= 19 else "SPORT"} for row in test])
    for source in (["model"], ["--length-split", 19, "--short-class", "cooking", *TINY]):
        found = cli_json("evaluate", *source, "other.jsonl", "--prediction-column", "guess")
        assert (found["gap_accuracy"], found["reverse_accuracy"], found["gap_rows"]) == (1, 0, sum(gap))


def test_a_split_for_rebalanced_rows_without_their_record_needs_its_short_class():
    write_jsonl("in.jsonl", [row | {"source_row": at} for at, row in enumerate(unbiased_rows(80))])
    assert "--short-class" in refusal("train", "in.jsonl", "-o", "model", *TINY, "--length-split", 19)


def test_training_on_biased_rows_warns():
    with pytest.warns(UserWarning, match="'cooking' runs shorter than 'sport'"):
        result = lengthwise.train(biased_rows(100), "model", model=BERT_TINY, epochs=1)
    assert result["length_bias"]["verdict"] == "biased"
    assert json.loads(Path("model/lengthwise.json").read_text())["length_classifier"]["classifier"][
        "labels"
    ] == ["cooking", "sport"]


def test_compare_remedies_recommends_only_from_rows_that_can_tell():
    files = [
        write_jsonl("in.jsonl", biased_rows(300)),
        "--test",
        write_jsonl("test.jsonl", unbiased_rows(200)),
    ]
    printed = cli(
        "compare", "remedies", *files, "-o", "out", *QUICK_TRAINING, "--method", "overlap,windows,auto"
    ).stdout
    assert (
        "No recommendation" in printed and "overlap was not trained: the classes share no lengths" in printed
    )
    found = json.loads(Path("out/results.json").read_text())
    none, windows, auto = found["variants"]
    assert (found["recommended"], found["length_split"], len(list(Path("out/runs").iterdir()))) == (
        None,
        19,
        2,
    )
    assert (none["overlap"], windows["rows"]) == (0, 3 * none["rows"]) and windows["overlap"] >= 0.9
    assert (auto["method"], auto["accuracy"]) == ("windows", windows["accuracy"])
    for entry in (none, windows):
        right = entry["gap_accuracy"] * found["gap_rows"] + entry["reverse_accuracy"] * found["reverse_rows"]
        assert right == pytest.approx(200 * entry["accuracy"])
    assert Path("out/plot.png").stat().st_size and "No recommendation" in Path("out/report.html").read_text()


@pytest.mark.slow
def test_compare_remedies_says_when_a_remedy_hurts(tiny_model):
    """Here length is all that there is to learn, in the validation and test rows too."""

    def dataset(count, seed):
        rows = biased_rows(count, seed, cooking=(6, 10), sport=(40, 60))
        return [row | {"text": " ".join(["so"] * length(row))} for row in rows]

    options = {
        "model": BERT_TINY,
        "learning_rate": 1e-3,
        "batch_size": 8,
        "fill_model": tiny_model("roberta", "AutoModelForMaskedLM"),
    }
    found = lengthwise.compare_remedies(
        dataset(200, 0),
        "out",
        validation=dataset(80, 1),
        test=dataset(100, 2),
        methods=["windows", "mlm"],
        **options,
    )
    none, windows, mlm = found["variants"]
    assert (found["recommended"], found["chosen_by"]) == ("none", "validation_accuracy")
    assert windows["hurts"] and none["reverse_accuracy"] is None and mlm["rows"] > 1.7 * none["rows"]
    page = Path("out/report.html").read_text()
    assert "windows hurts" in page and "test rows are length-biased themselves" in page


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["skew", "in.jsonl", "-o", "out.csv"], "either a target --overlap"),
        (["skew", "in.jsonl", "-o", "out.csv", "--overlap", 50], "It is a share"),
        (["rebalance", "in.jsonl", "-o", "out.csv", "--rounds", 2], "belong to --method mlm"),
        (["rebalance", "in.jsonl", "-o", "out.csv", "--method", "best"], "'windows'"),
        (["rebalance", "in.jsonl", "-o", "out.csv", "--method", "overlap", *TINY], "share no lengths"),
        (["audit", "in.jsonl", "--limit", 1, *TINY], "two classes"),
        (["evaluate", "in.jsonl"], "--prediction-column"),
        (["evaluate", "in.jsonl", "--prediction-column", "guess", *TINY], "no column 'guess'"),
        (["evaluate", "in.jsonl", "--prediction-column", "other", *TINY], "--label-map 0=NAME,1=NAME"),
        (
            ["evaluate", "in.jsonl", "--prediction-column", "label", "--length-split", "long"],
            "number of tokens",
        ),
    ],
)
def test_mistakes_get_a_message(words, message):
    write_jsonl("in.jsonl", [row | {"other": at % 2} for at, row in enumerate(biased_rows(80))])
    assert message in refusal(*words)
    assert not Path("out.csv").exists()


def test_evidence_keeps_the_words_that_decide_in_every_class_where_windows_lose_them():
    draw, rows = random.Random(0), []
    marks = {"refund": "they kept my money", "abuse": "you are a fool", "other": "see you next week"}
    for number, (text, _) in enumerate(real_reviews(450)):
        label = list(marks)[number % 3]  # in another order than the sorted one
        words = (text.split() * 9)[: draw.randint(30, 40) if label == "other" else draw.randint(100, 140)]
        words.insert(draw.randrange(len(words)), marks[label])
        rows.append({"text": " ".join(words), "label": label})

    def kept(method):
        options = ["-o", f"{method}.jsonl", "--method", method, *TINY]
        assert cli_json("rebalance", write_jsonl("in.jsonl", rows), *options)["overlap"] > 0.8
        made = read_jsonl(f"{method}.jsonl")
        return [
            mean(mark in row["text"] for row in made if row["label"] == own) for own, mark in marks.items()
        ]

    assert min(kept("evidence")) > 0.85 and max(kept("windows")[:2]) < 0.3
