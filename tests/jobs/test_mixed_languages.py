"""The language is detected from the whole input, in any row order. The texts are model-written."""

import pandas as pd
import pytest
from support import cli, write_jsonl

import lengthwise

ENGLISH = "The kettle is quick and quiet, but its lid came loose after a week."
POLISH = "Czajnik jest szybki i cichy, ale pokrywka po tygodniu przyszła bez uszczelki."
CZECH = "Konvice je rychlá a tichá, ale víko se po týdnu uvolnilo a nedrží."


@pytest.fixture
def multilingual(monkeypatch, tiny_model):
    folder = tiny_model("multilingual")
    monkeypatch.setattr("lengthwise.networks.language_mismatch.MULTILINGUAL_ENCODER", folder)
    return folder


def rows_of(texts):
    return [{"text": text, "label": number % 2} for number, text in enumerate(texts)]


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl.gz", "rows.parquet"])
def test_polish_after_english_gets_a_multilingual_model_and_keeps_its_negations(multilingual, name):
    frame = pd.DataFrame({"text": [ENGLISH] * 600 + [POLISH] * 600})
    if name.endswith("parquet"):
        frame.to_parquet(name, row_group_size=10)
    else:
        frame.to_csv(name, index=False) if name.endswith("csv") else frame.to_json(
            name, orient="records", lines=True
        )
    said = cli("shorten", name, "-o", "out.csv", "--max-tokens", 1, "--protect", "uszczelki").stderr
    assert f"this runs with --model {multilingual}" in said
    assert pd.read_csv("out.csv")["short_text"].iloc[-1] == "bez uszczelki"


def test_each_language_keeps_its_negations_however_few_its_rows():
    few = {
        POLISH: "bez uszczelki",
        "Im Karton lag keine passende Schraube.": "keine Schraube",
        "La cama llegó sin patas.": "sin patas",
        "The box came without a manual.": "without manual",
    }
    rows = rows_of([ENGLISH] * 50 + list(few))
    found = lengthwise.shorten(
        rows, method="head", max_tokens=1, protect="uszczelki|Schraube|patas|manual", quiet=True
    )
    assert [row["short_text"] for row in found[50:]] == list(few.values())


def test_a_model_learns_its_language_from_all_rows_and_predict_looks_at_all_rows():
    numbered = [f"{text} {number}" for text in (ENGLISH, CZECH) for number in range(600)]
    write_jsonl("mixed.jsonl", rows_of(numbered))
    write_jsonl("english.jsonl", rows_of(numbered[:600]))
    write_jsonl("czech.jsonl", rows_of(numbered[600:]))
    for name in ("mixed", "english"):
        cli("train", f"{name}.jsonl", "-o", name, "--linear")
    assert "learnt from texts in English" in cli("predict", "english", "mixed.jsonl", "-o", "a.csv").stderr
    assert "learnt from" not in cli("predict", "mixed", "czech.jsonl", "-o", "b.csv").stderr
