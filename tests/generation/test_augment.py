"""`augment` and `compare augmentation`."""

import json
import random
import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from support import BERT_TINY, FILLER, TOPICS, cli, cli_json, read_jsonl, refusal, topic_rows, write_jsonl

import lengthwise
from lengthwise.compare.jobs.augmentation import conclusion
from lengthwise.generation.generator import GeneratedText, Generator
from lengthwise.generation.jobs import new_rows
from lengthwise.generation.prompts import Prompter

NEW_WORDS = ["drizzle", "blizzard", "thunder", "hail"]  # of the weather, which no training row has


def uneven_rows(count, seed=0):
    """An eighth are about the weather."""
    labels = ("cooking", "sport") * 3 + ("cooking", "weather")
    return [row | {"id": n} for n, row in enumerate(topic_rows(count, seed, labels))]


def written_about(topic, seed):
    draw = random.Random(seed)
    return " ".join(draw.sample(FILLER, 9) + draw.sample(TOPICS[topic], 3) + draw.sample(NEW_WORDS, 2))


@pytest.fixture
def script(monkeypatch):
    """Replace the generator by a function of the request, and return the list of all requests."""

    def use(text_for):
        asked = []

        def write(self, requests, sampling):
            texts = [text_for(request, len(asked) + n) for n, request in enumerate(requests)]
            asked.extend(requests)
            return [GeneratedText(text, 1, False) for text in texts]

        monkeypatch.setattr(Generator, "write", write)
        return asked

    return use


@pytest.fixture(scope="module")
def language_model(random_generator, tmp_path_factory):
    folder = shutil.copytree(random_generator, tmp_path_factory.mktemp("plain") / "model")
    (folder / "lengthwise.json").unlink()
    return folder


def test_each_reason_is_counted_and_the_rest_follow_their_sources(random_generator, script):
    rows = uneven_rows(240)
    kinds = ["...", rows[7]["text"].upper(), "storm rain " * 9, "goal referee stadium league", None, None]
    asked = script(lambda request, n: kinds[n % 6] or written_about("weather", n))
    words = ["augment", write_jsonl("in.jsonl", rows), "--generator", random_generator, "--fill-to", 50]
    result = cli_json(*words, "-o", "out.jsonl")
    turns = Counter(n % 6 for n in range(len(asked)))
    assert result["dropped"] == {
        "blank": turns[0],
        "copied": turns[1],
        "repeated": turns[2],
        "other_class": turns[3],
    }
    assert (result["written"], result["generated"] + result["spare"]) == (len(asked), turns[4] + turns[5])
    assert result["generated"] == result["wanted"] == 20 and list(result["classes"]) == ["weather"]

    written = read_jsonl("out.jsonl")
    assert [row for row in written if row["edit"] == "none"] == [
        row | {"source_row": n, "edit": "none"} for n, row in enumerate(rows)
    ]
    assert [row["id"] for row in written] == sorted(row["source_row"] for row in written)
    assert [row["label"] for row in written if row["edit"] == "generated"] == ["weather"] * 20
    # None was written from a row that `train` holds out, so it loses none.
    trained = cli("train", "out.jsonl", "-o", "model", "--linear", "--model", BERT_TINY, "--json")
    assert sum(json.loads(trained.stdout)["rows"].values()) == 260 and "rebalanced" not in trained.stderr
    assert "--column-prefix" in refusal("augment", "out.jsonl", "-o", "again.jsonl")


def test_a_frame_comes_back_and_a_shortfall_is_warned_of(random_generator, script):
    asked = script(lambda request, n: written_about("weather", 0))
    frame = pd.DataFrame(uneven_rows(80)).astype({"label": "category"}).rename(columns={"text": "review"})
    with pytest.warns(UserWarning, match="Too many texts were dropped to fill out 'weather'"):
        more = lengthwise.augment(frame, generator=random_generator, column_prefix="new_", quiet=True)
    assert (len(more), len(asked), more["label"].dtype) == (81, 60, frame["label"].dtype)
    assert more["review"][more["new_edit"] == "generated"].tolist() == [written_about("weather", 0)]


def test_an_interrupted_run_writes_no_text_twice(random_generator, script, monkeypatch):
    def until_the_tenth(request, n):
        if n == 10:
            raise KeyboardInterrupt
        return written_about("weather", request.seed)

    monkeypatch.setattr(new_rows, "_BATCH_ROWS", 4)
    words = ["augment", write_jsonl("in.jsonl", uneven_rows(80)), "--generator", random_generator]
    first = script(until_the_tenth)
    cli(*words, "-o", "resumed.csv", status=130)
    assert "seed was 0" in refusal(*words, "-o", "resumed.csv", "--seed", 1)
    rest = script(lambda request, n: written_about("weather", request.seed))
    cli(*words, "-o", "resumed.csv")
    whole = script(lambda request, n: written_about("weather", request.seed))
    cli(*words, "-o", "whole.csv")
    assert len(first) == 8 and first + rest == whole
    assert Path("resumed.csv").read_text() == Path("whole.csv").read_text()
    assert not list(Path().glob(".*"))


def test_wrong_calls_and_even_classes(random_generator):
    rows, trained = write_jsonl("in.jsonl", topic_rows(60)), ["--generator", random_generator]
    words = ["augment", rows, "-o", "out.jsonl"]
    assert "No row has the label 'music'" in refusal(*words, *trained, "--label", "music")
    assert "is trained" in refusal(*words, *trained, "--prompts", "evidence")
    assert "Give --generator one such as" in refusal(*words, "--generator", BERT_TINY)
    assert "Lower max_new_tokens" in refusal(*words, *trained, "--max-new-tokens", 300)
    pairs = write_jsonl("pairs.jsonl", [row | {"text_pair": "b"} for row in topic_rows(9)])
    assert "not pairs" in refusal("augment", pairs, "-o", "out.jsonl", *trained)
    comparing = ["compare", "augmentation", rows, "-o", "folder", "--linear", *trained]
    assert "Every test row is a training row" in refusal(*comparing, "--test", rows)
    comparing += ["--test", write_jsonl("test.jsonl", topic_rows(9, 1))]
    assert "No class is short of rows" in refusal(*comparing)
    assert "is for the transformer stage" in refusal(*comparing, "--epochs", 5)
    assert "No class is short of rows" in cli(*words, *trained).stderr
    assert [row["edit"] for row in read_jsonl("out.jsonl")] == ["none"] * 60


def test_a_generator_that_knows_more_than_the_rows_is_found_to_help(language_model, script, monkeypatch):
    """Half of the weather's test rows are in words that only the scripted generator brings."""
    training, held_out, test = uneven_rows(160), uneven_rows(160, 1), uneven_rows(400, 2)
    draw = random.Random(0)  # copies of one text would count once
    for row in (*held_out[7::16], *test[7::16]):
        row["text"] = " ".join(draw.sample(FILLER, 6) + NEW_WORDS)
    for row in (*held_out[::16], *test[::16]):  # so that unknown words alone don't give the weather away
        row["text"] = " ".join([*draw.sample(FILLER, 6), "quiche", "kebab", "gumbo", "sushi"])
    taught, examples = [], Prompter.examples
    monkeypatch.setattr(
        Prompter, "examples", lambda own, rows, *more: taught.extend(rows) or examples(own, rows, *more)
    )

    def in_new_words(request, number):
        draw = random.Random(request.seed)
        return " ".join(
            draw.sample([*draw.sample(FILLER, 6), *draw.sample(TOPICS["weather"], 2), *NEW_WORDS], 12)
        )

    asked = script(in_new_words)
    words = ["compare", "augmentation", write_jsonl("in.jsonl", training), "-o", "folder", "--linear"]
    words += ["--validation", write_jsonl("held.jsonl", held_out), "--test", write_jsonl("test.jsonl", test)]
    words += ["--generator", language_model, "--prompts", "evidence", "--generator-epochs", 1, "--seeds", 2]
    result = cli_json(*words)
    assert sorted(text for _, _, text in taught) == sorted(row["text"] for row in training)

    entries = {entry["name"]: entry for entry in result["variants"]}
    sizes = {"none": 160, "weights": 160, "oversampling": 240, "generated guided": 200}
    assert {name: entry["rows"] for name, entry in entries.items()} == pytest.approx(sizes, abs=8)
    assert (result["verdict"], result["recommended"]) == ("helped", "generated guided")
    best = max(entries[way]["macro_f1"] for way in ("none", "weights", "oversampling"))
    assert result["gain"]["difference"] == pytest.approx(entries["generated guided"]["macro_f1"] - best)
    assert (
        len({path.name.split("-")[-2] for path in Path("folder/runs").glob("generated-*")}) == 2
    )  # each seed has its own texts
    assert "Generating beat every cheap way" in Path("folder/report.html").read_text()

    before = len(asked), len(taught)
    again = cli(*words)
    assert "5 of 5 runs are done already" in again.stderr and before == (len(asked), len(taught))
    assert "--sampling guided --generator" in again.stdout and "--prompts evidence" in again.stdout

    (generator,) = Path(".folder.generated").glob("generator-*")
    assert json.loads((generator / "lengthwise.json").read_text())["format_version"] == 2
    asking = ["--keywords", "the storm came; we saw it", "--label", "weather"]
    assert cli_json("generate", generator, *asking)["keywords"] == ["the storm came", "we saw it"]
    text = "We saw that the people there had some time for it, " * 3 + "the storm and the rain came."
    clauses = lengthwise.generate([{"text": text, "label": "weather"}], generator)[0]["keywords"]
    assert clauses == ["the storm and the rain came."]
    (generator / "notes.txt").write_text("mine")
    assert "did not write" in refusal(*words, "--overwrite")


def test_the_verdict_rests_on_every_cheap_way_and_the_sampling_on_validation_rows():
    def entry(sampling, validation, *gains):
        intervals = [{"difference": gain, "interval": [gain - 2, gain + 2]} for gain in gains]
        own = {"name": f"generated {sampling}", "sampling": sampling, "validation_macro_f1": validation}
        return own | {"has_learnt": True, "against": dict(zip(("none", "weights"), intervals, strict=True))}

    for gains, verdict in {(9, 3): "helped", (9, 1): "unclear", (9, -3): "hurt"}.items():
        found = conclusion([entry("plain", 0.5, 20, 20), entry("varied", 0.6, *gains)])
        assert (found["sampling"], found["best_cheap_way"], found["verdict"]) == (
            "varied",
            "weights",
            verdict,
        )


@pytest.mark.slow
def test_both_engines_write_and_judge_alike(cluster, language_model, tiny_model):
    import ray.data

    rows, test = uneven_rows(160), uneven_rows(80, 1)
    options = {"max_new_tokens": 12, "half": False, "quiet": True}
    comparing = {"generator": language_model, "scorer_model": BERT_TINY, "generator_epochs": 1, **options}
    comparing |= {"test": test, "model": tiny_model(), "epochs": 1}
    local, on_ray = (
        lengthwise.compare_augmentation(rows, engine, engine=engine, **comparing)
        for engine in ("local", "ray")
    )
    names = ["none", "weights", "oversampling", "linear", "generated guided"]
    assert [entry["name"] for entry in local["variants"]] == names
    for ours, theirs in zip(local["variants"], on_ray["variants"], strict=True):
        assert all(ours[name] == theirs[name] for name in ours if "seconds" not in name)

    (options["generator"],) = Path(".local.generated").glob("generator-*")
    more = lengthwise.augment(rows, engine="local", **options)
    assert len(more) > 160 and lengthwise.augment(ray.data.from_items(rows), **options).take_all() == more
    lengthwise.augment(write_jsonl("in.jsonl", rows), "out.jsonl", engine="ray", **options)
    assert read_jsonl("out.jsonl") == more
