"""Finding, injecting and removing length bias. Every word of these rows is one token."""

import json
import random
import shlex
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from statistics import mean
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pytest
from support import (
    BERT_TINY,
    FILLER,
    QUICK_TRAINING,
    TOPICS,
    biased_rows,
    cli,
    cli_json,
    leaning_rows,
    read_jsonl,
    real_reviews,
    refusal,
    topic_rows,
    write_jsonl,
)

import lengthwise
from lengthwise.classification.commands import Train
from lengthwise.classification.rebalanced_rows import gather_for_training
from lengthwise.classification.sample import Sample
from lengthwise.core.errors import UsageError
from lengthwise.core.progress import SILENT
from lengthwise.corpus.writer import Output
from lengthwise.jobs.run import Run
from lengthwise.jobs.split import Holdout
from lengthwise.length_bias import advice
from lengthwise.length_bias.lengths.histogram import Histogram
from lengthwise.length_bias.settings import REMEDIES
from lengthwise.linear import fitting
from lengthwise.networks.training.loop import TrainingLoop

TINY = ("--model", BERT_TINY)


def unbiased_rows(count, seed=1):
    return biased_rows(count, seed, cooking=(6, 40), sport=(6, 40))


def length(row):
    return len(row["text"].split())


def test_audit_reports_fails_on_bias_and_its_next_command_runs():
    markup = "<script>alert($1$)</script>"
    rows = [
        {"my words": row["text"], "label": row["label"].replace("sport", markup)}
        for row in leaning_rows(1000)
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
        np.mean([length(row) for row in leaning_rows(1000)[::2]])
    )
    page = Path("audit.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "data:image/png" in page
    assert "--overwrite" in refusal("audit", name, *TINY, "--report", "audit.html")

    printed = cli(*shlex.split(found["next_command"])[1:]).stdout
    assert f"Chose --method ends: {found['advice']['reason']}" in " ".join(printed.split())
    unfixed = found["advice"]["trials"][0]
    assert unfixed["method"] == "none" and unfixed["gap_accuracy"] > unfixed["reverse_accuracy"] + 0.1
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


def linear_weights(rows, **options):
    lengthwise.train(rows, "model", linear=True, model=BERT_TINY, overwrite=True, **options)
    return Path("model/linear.safetensors").read_bytes()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_train_uses_the_weights_that_rebalance_wrote_and_no_others():
    rows = biased_rows(600, cooking=(6, 30), sport=(14, 40))
    ran = cli("rebalance", write_jsonl("in.jsonl", rows), "-o", "out.csv", "--method", "reweight", *TINY)
    assert "Length still" not in ran.stderr
    ran = cli("train", "out.csv", "-o", "model", "--linear", *TINY)
    assert "weighted by 'weight'" in ran.stderr and "length bias" not in ran.stderr

    made = lengthwise.rebalance(rows, method="reweight", model=BERT_TINY)
    assert [{"text": row["text"], "label": row["label"]} for row in made] == rows

    def with_w(weights):
        return [
            {"w": w, **row, "source_row": at} for at, (row, w) in enumerate(zip(rows, weights, strict=True))
        ]

    expected = linear_weights(with_w(row["weight"] for row in made), weight_column="w")
    unweighted = linear_weights(with_w([1] * len(rows)))
    assert linear_weights(made) == expected != unweighted

    # A column of the user's that is called weight counts only when it is named, and then both count.
    parcels = [row | {"weight": 1 + at % 3} for at, row in enumerate(rows)]
    made = lengthwise.rebalance(parcels, method="reweight", model=BERT_TINY)
    assert linear_weights(made) == expected
    both = with_w(row["weight"] * row["length_weight"] for row in made)
    assert linear_weights(made, weight_column="weight") == linear_weights(both, weight_column="w")
    assert linear_weights(lengthwise.rebalance(parcels, model=BERT_TINY)) == unweighted


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_weights_of_ends_are_for_the_linear_model_and_never_for_a_transformer(monkeypatch):
    made = lengthwise.rebalance(leaning_rows(200), method="ends", model=BERT_TINY)
    plain = [row | {"linear_weight": 1} for row in made]
    assert linear_weights(made) != linear_weights(plain)

    seen, run = [], TrainingLoop.run
    monkeypatch.setattr(
        TrainingLoop, "run", lambda self, windows: seen.extend(windows()) or run(self, windows)
    )
    lengthwise.train(made, "transformer", model=BERT_TINY, epochs=1)
    assert seen[0].weights is None or (seen[0].weights == 1).all()

    # A cascade's linear stage has them too.
    fitted, fit = [], fitting.fit_linear

    def watched(batches, *arguments, **options):
        batches = list(batches)
        fitted.append(np.concatenate([batch.weights for batch in batches]))
        return fit(iter(batches), *arguments, **options)

    monkeypatch.setattr(fitting, "fit_linear", watched)
    lengthwise.train(made, "cascade", stages="linear,transformer", model=BERT_TINY, epochs=1)
    assert sorted(fitted[0]) == pytest.approx(sorted(row["linear_weight"] for row in made))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_comparison_uses_the_weights_that_rebalance_wrote(monkeypatch):
    seen, run = [], TrainingLoop.run
    monkeypatch.setattr(
        TrainingLoop, "run", lambda self, windows: seen.extend(windows()) or run(self, windows)
    )
    rows = biased_rows(300, cooking=(6, 30), sport=(14, 40))
    made = lengthwise.rebalance(rows, method="reweight", model=BERT_TINY)
    options = {
        "model": BERT_TINY,
        "epochs": 1,
        "methods": ["head"],
        "keep": [0.5],
        "test": unbiased_rows(40),
    }
    lengthwise.compare_shortening(made, "out", **options)
    assert seen and all(window.weights.std() > 0.1 for window in seen)


def test_weights_say_when_they_cannot_help():
    words = ["rebalance", write_jsonl("in.jsonl", biased_rows(200)), "--method", "reweight", *TINY]
    assert "Weights need lengths that the classes share" in cli(*words, "-o", "out.jsonl").stderr


def test_compare_remedies_trains_with_the_weights(monkeypatch):
    seen, run = [], TrainingLoop.run
    monkeypatch.setattr(
        TrainingLoop, "run", lambda self, windows: seen.extend(windows()) or run(self, windows)
    )
    rows = biased_rows(600, cooking=(6, 30), sport=(16, 40))
    options = {"model": BERT_TINY, "epochs": 1, "methods": ["reweight"], "test": unbiased_rows(40)}
    none, weighted = lengthwise.compare_remedies(rows, "out", **options)["variants"]
    assert weighted["rows"] == none["rows"] and weighted["overlap"] > 0.85 > none["overlap"]

    def lengths_apart(examples):
        weights = np.ones(len(examples)) if examples.weights is None else examples.weights
        lengths = examples.sequences.lengths
        return np.ptp(
            [np.average(lengths, weights=weights * (examples.classes == label)) for label in (0, 1)]
        )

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


def test_a_bias_that_costs_nothing_is_left_alone():
    """Every word tells the class, so a row of any length does."""
    draw = random.Random(0)
    rows = [
        row | {"text": " ".join(draw.choices(TOPICS[row["label"]], k=length(row)))}
        for row in biased_rows(1000, cooking=(6, 30), sport=(14, 40))
    ]
    found = cli_json("audit", write_jsonl("in.jsonl", rows), *TINY)
    assert (found["verdict"], found["advice"]["method"]) == ("biased", "none")
    assert found["next_command"].startswith("lengthwise train")
    assert [row["text"] for row in lengthwise.rebalance(rows, model=BERT_TINY)] == [
        row["text"] for row in rows
    ]


def test_the_advice_rests_on_a_bounded_sample_whatever_the_order_and_the_copies(monkeypatch):
    sizes, try_remedies = [], advice.try_remedies
    monkeypatch.setattr(advice, "_MAX_ROWS", 600)
    monkeypatch.setattr(
        advice, "try_remedies", lambda *given: sizes.append(len(given[1].texts)) or try_remedies(*given)
    )
    rows = leaning_rows(5000)
    found = [lengthwise.audit(given, model=BERT_TINY)["advice"] for given in (rows, rows[::-1])]
    assert found[0] == found[1] and len(found[0]["trials"]) == 3 and 500 < sizes[0] < 700
    assert "different texts" in lengthwise.audit(rows[:10] * 20, model=BERT_TINY)["advice"]["reason"]


def test_ends_adds_weights_where_no_row_can_show_what_they_do():
    apart = lengthwise.rebalance(leaning_rows(1000), model=BERT_TINY)
    assert apart[0]["edit"] == "ends" and "linear_weight" in apart[0]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("short_class", [0, 1])
def test_a_bias_is_cured_though_the_rows_whose_length_misleads_all_lie_next_to_the_split(short_class):
    """A split in words leaves a small overlap in tokens."""
    reviews = [
        (" ".join(text.split()[: 15 + 7 * at % 120]), label)
        for at, (text, label) in enumerate(real_reviews(3000))
    ]
    short = sorted({label for _, label in reviews})[short_class]
    rows = [
        {"text": text, "label": label}
        for text, label in reviews
        if (len(text.split()) <= 70) == (label == short)
    ]
    found = lengthwise.audit(rows, model=BERT_TINY)
    assert 0.03 < found["overlap"] < 0.15 and found["advice"]["method"] == "ends"


def test_rows_are_not_dropped_for_a_bias_that_lies_past_the_models_limit():
    def tried(shift):
        lengths = Counter(
            {("a", shift + n): 20 for n in range(200)} | {("b", shift + n): 20 for n in range(300)}
        )
        return advice._methods_to_try(Histogram.of(lengths), 512)

    assert "overlap" in tried(0) and "overlap" not in tried(500)


@pytest.mark.parametrize("has_hashes", [True, False], ids=["today's", "an earlier release's"])
def test_an_interrupted_auto_goes_on_with_the_remedy_and_the_columns_that_it_began_with(
    monkeypatch, has_hashes
):
    words = ["rebalance", write_jsonl("in.jsonl", biased_rows(100)), "-o", "out.jsonl", *TINY]
    with monkeypatch.context() as patch:
        patch.setattr(Output, "_copy", Mock(side_effect=UsageError("Stopped.")))
        if not has_hashes:
            patch.setitem(REMEDIES, "windows", replace(REMEDIES["windows"], rewrites=False))
        refusal(*words, "--method", "windows")
    assert cli_json(*words)["method"] == "windows"
    assert ("source_hash" in read_jsonl("out.jsonl")[0]) == has_hashes


def test_train_and_evaluate_say_when_a_model_leans_and_how_little_after_the_cure():
    rows, test = leaning_rows(2000, cooking=(6, 22), sport=(20, 40)), leaning_rows(1500, 1, (6, 40), (6, 40))
    write_jsonl("in.jsonl", rows)
    write_jsonl("test.jsonl", test)
    assert "leans on length" in cli("train", "in.jsonl", "-o", "plain", "--linear", *TINY).stderr
    assert "leans on length" in cli("evaluate", "plain", "test.jsonl").stdout
    cli("rebalance", "in.jsonl", "-o", "cured.jsonl", *TINY)
    found = cli_json("train", "cured.jsonl", "-o", "cured", "--linear", "--test", "test.jsonl", *TINY)["test"]
    assert abs(found["gap_lead"]) < 0.1 < cli_json("evaluate", "plain", "test.jsonl")["gap_lead"] / 2
    assert found["reverse_accuracy"] == cli_json("evaluate", "cured", "test.jsonl")["reverse_accuracy"]


def test_three_classes_that_differ_only_by_chance_get_no_warning():
    found = lengthwise.train(topic_rows(450), "model", linear=True, model=BERT_TINY)
    assert found["length_bias"]["verdict"] == "ok"


def test_length_tells_nothing_of_the_held_out_rows_that_choose_a_cascade_after_a_remedy():
    """These rows say that they were rebalanced, but a bias is left in them."""
    rows = biased_rows(2000, cooking=(6, 30), sport=(14, 40))
    rows = [row | {"source_row": at, "edit": "none"} for at, row in enumerate(rows)]
    run = Run(Train.of(data=rows, output="model"), SILENT, False)
    labelled = gather_for_training(run, run.labelled("data"), Holdout(0.2))
    sample, lengths = Sample.of(labelled, labelled.task), [length(row) for row in rows]
    means = [np.average(lengths, weights=sample.weights * (sample.y_true == label)) for label in (0, 1)]
    assert np.ptp(means) < 1 and mean(lengths[1::2]) - mean(lengths[::2]) > 8


def test_a_model_is_judged_by_the_split_from_before_the_remedy():
    write_jsonl("in.jsonl", biased_rows(200))
    cli("rebalance", "in.jsonl", "-o", "balanced.jsonl", "--method", "windows", *TINY)
    trained = cli("train", "balanced.jsonl", "-o", "model", *QUICK_TRAINING, "--epochs", 1)
    assert "length bias" not in trained.stderr
    test = unbiased_rows(201)
    found = cli_json("evaluate", "model", write_jsonl("test.jsonl", test), "--workers", 1)
    gap = [(length(row) <= 19) == (row["label"] == "cooking") for row in test]
    assert (found["length_split"], found["short_class"], found["gap_rows"]) == (19, "cooking", sum(gap))
    assert (
        found["gap_rows"] + found["reverse_rows"] == sum(band["rows"] for band in found["by_length"]) == 201
    )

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
        "compare", "remedies", *files, "-o", "out", *QUICK_TRAINING, "--method", "overlap,ends,auto"
    ).stdout
    assert (
        "No recommendation" in printed and "overlap was not trained: the classes share no lengths" in printed
    )
    found = json.loads(Path("out/results.json").read_text())
    none, ends, auto = found["variants"]
    assert (found["recommended"], found["length_split"], len(list(Path("out/runs").glob("*seed*")))) == (
        None,
        19,
        2,
    )
    assert (none["overlap"], ends["rows"]) == (0, none["rows"]) and ends["overlap"] >= 0.8
    assert (auto["method"], auto["accuracy"]) == ("ends", ends["accuracy"])
    for entry in (none, ends):
        right = entry["gap_accuracy"] * found["gap_rows"] + entry["reverse_accuracy"] * found["reverse_rows"]
        assert right == pytest.approx(200 * entry["accuracy"])
    assert Path("out/plot.png").stat().st_size and "No recommendation" in Path("out/report.html").read_text()


@pytest.mark.slow
def test_compare_remedies_says_when_a_remedy_hurts(tiny_model):
    """Here length is all that there is to learn, in the validation and test rows too."""

    def dataset(count, seed):
        rows = biased_rows(count, seed, cooking=(6, 10), sport=(40, 60))
        draw = random.Random(seed)  # no two texts are alike, since copies would not be judged
        return [row | {"text": " ".join(draw.choices(FILLER, k=length(row)))} for row in rows]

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
            mean(mark in row["text"] for row in made if row["label"] == label)
            for label, mark in marks.items()
        ]

    assert min(kept("evidence")) > 0.85 and max(kept("windows")[:2]) < 0.3
