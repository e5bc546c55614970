"""`train-generator`, `generate` and `evaluate-generated`."""

import json
from pathlib import Path

import datasets
import openpyxl
import pytest
from support import BERT_TINY, TOPICS, cli_json, read_jsonl, refusal, topic_rows, write_jsonl

import lengthwise
from lengthwise import Shortener


def test_a_generator_learns_to_follow_its_label(random_generator):
    rows = [{"text": " ".join(TOPICS[label]), "label": number} for number, label in enumerate(TOPICS)] * 100
    options = ["--model", random_generator, "--scorer-model", BERT_TINY]
    options += ["--learning-rate", 0.01, "--epochs", 2, "--batch-size", 4]
    options += ["--blank-labels", 0]  # copies of a text are blanked alike, and here they are a whole class
    write_jsonl("train.jsonl", rows)
    held_out = ["--validation", write_jsonl("validation.jsonl", rows[:3])]
    result = cli_json("train-generator", "train.jsonl", "-o", "made", *options, *held_out)
    assert result["validation"] is None  # its rows were all trained on
    record = json.loads(Path("made/lengthwise.json").read_text())
    assert (record["format_version"], record["labels"], record["shortener"]["keep"]) == (
        2,
        ["0", "1", "2"],
        0.1,
    )
    for row in rows[:3]:
        (keyword,) = Shortener.load("made").shorten([row["text"]])
        asked = ["--keywords", keyword.text, "--label", row["label"], "--temperature", 0]
        assert cli_json("generate", "made", *asked)["generated_text"] == row["text"]
    assert "Its labels are '0', '1', '2'" in refusal("generate", "made", "--keywords", "a", "--label", "x")


def test_a_corpus_its_keywords_and_one_call_give_the_same_texts(random_generator):
    rows, short = topic_rows(20), ["--max-new-tokens", 12]
    result = cli_json(
        "generate", random_generator, write_jsonl("in.jsonl", rows), "-o", "out.jsonl", "-n", 2, *short
    )
    written = read_jsonl("out.jsonl")
    assert (result["rows"], result["prompts_cut"]) == (40, 0)
    assert [(row["text"], row["generated_label"], row["sample"]) for row in written] == [
        (row["text"], row["label"], sample) for row in rows for sample in (0, 1)
    ]
    kept = Shortener.load(random_generator).shorten([row["text"] for row in written])
    assert [row["keywords"] for row in written] == [list(dict.fromkeys(each.text.split())) for each in kept]

    keywords = datasets.Dataset.from_list([{"keywords": ", ".join(row["keywords"])} for row in written[::2]])
    forced = lengthwise.generate(keywords, random_generator, label="SPORT", max_new_tokens=12)
    alike = [a["generated_text"] == b["generated_text"] for a, b in zip(forced, written[::2], strict=True)]
    assert alike == [row["label"] == "sport" for row in rows]
    asked = ["--keywords", " ".join(written[0]["keywords"]), "--label", written[0]["label"], "-n", 2, *short]
    assert cli_json("generate", random_generator, *asked)["generated_texts"] == [
        row["generated_text"] for row in written[:2]
    ]


def test_wrong_calls_are_refused_before_any_work(random_generator):
    write_jsonl("in.jsonl", [{"text": "a b", "label": "music"}])
    assert "no label 'music'" in refusal("generate", random_generator, "in.jsonl", "-o", "out.csv")
    write_jsonl("bare.jsonl", [{"text": "a b"}])
    assert "--no-label" in refusal("generate", random_generator, "bare.jsonl", "-o", "out.csv")
    assert "train-generator" in refusal("generate", BERT_TINY, "--keywords", "a")
    assert "not a causal" in refusal("train-generator", "in.jsonl", "-o", "made", "--model", BERT_TINY)


def test_every_measure_on_a_worked_example(topic_model):
    originals = topic_rows(60, filler=lambda label, draw: 14)
    # Half copy their original. The others are a word of the next class, and use none of their keywords.
    others = dict(zip(TOPICS, ("goal", "storm", "oven"), strict=True))
    rows = [
        row
        | {
            "keywords": row["text"].split()[:1],
            "generated_text": others[row["label"]] if n % 2 else row["text"],
        }
        for n, row in enumerate(originals)
    ]
    write_jsonl("train.jsonl", originals[:20])
    judges = [
        "--classifier",
        topic_model["output"],
        "--train",
        "train.jsonl",
        "--model",
        BERT_TINY,
        "--layer",
        2,
    ]
    sheet = ["--rating-sheet", "sheet.xlsx", "--rating-texts", 10]
    result = cli_json("evaluate-generated", write_jsonl("in.jsonl", rows), *judges, *sheet)
    assert result["keyword_coverage"] == 0.5
    assert result["copied_from_source"] == {"words": 480 / 510, "texts": 0.5}
    assert result["copied_from_training"] == {"words": 160 / 510, "texts": 10 / 60}
    assert result["diversity"]["generated"]["distinct_texts"] == 33 / 60
    assert result["label_agreement"] == pytest.approx(0.5, abs=0.05) and result["original_accuracy"] > 0.9
    assert 1 > result["f1"] > result["shuffled"]["f1"] + 0.1 > 0.2
    assert (result["bertscore_layer"], result["truncated_pairs"]) == (2, 0)
    assert openpyxl.load_workbook("sheet.xlsx")["Ratings"].max_row == 21
