"""`shorten`, against the same shortener in this process."""

import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli, cli_json, read_jsonl, refusal, topic_rows, write_jsonl

from lengthwise import Shortener


def test_a_parquet_file_gets_what_the_shortener_gives(tiny_model, reviews):
    texts = [None, "", *(text for text, _ in reviews)]
    pq.write_table(pa.table({"id": range(len(texts)), "text": texts}), "in.parquet")
    summary = cli_json(
        "shorten", "in.parquet", "-o", "out.parquet", "--model", tiny_model(), "--keep", 0.2, "--spans"
    )

    expected = Shortener(model=tiny_model(), keep=0.2).shorten(texts)
    assert pq.read_table("out.parquet").to_pylist() == [
        {
            "id": number,
            "text": texts[number],
            "short_text": result.text,
            "tokens_in": result.tokens_in,
            "tokens_out": result.tokens_out,
            "spans": list(map(list, result.spans)),
        }
        for number, result in enumerate(expected)
    ]
    assert (summary["rows"], summary["workers"], summary["engine"]) == (len(texts), 1, "local")
    assert summary["tokens_out"] == sum(result.tokens_out for result in expected)
    assert json.loads(Path("out.parquet.lengthwise.json").read_text())["job"]["settings"]["keep"] == 0.2


def test_pairs_by_the_paper_into_a_folder_on_one_worker(tiny_model, reviews):
    rows = [{"claim": text[:60], "evidence": text[60:300], "tokens_in": "mine"} for text, _ in reviews]
    options = ["--model", tiny_model(), "--method", "random", "--seed", 3, "--paper", "--workers", 1]
    assert "--column-prefix" in refusal("shorten", write_jsonl("in.jsonl", rows), "-o", "out", *options)
    printed = cli("shorten", "in.jsonl", "-o", "out", *options, "--column-prefix", "new_").stdout
    assert "Wrote 300 rows" in printed and "tokens a second" in printed

    shortener = Shortener("random", model=tiny_model(), seed=3, paper=True)
    expected = shortener.shorten([row["claim"] for row in rows], [row["evidence"] for row in rows])
    names = ["tokens_in", "new_short_text", "new_short_pair", "new_token_ids", "new_pair_token_ids"]
    assert [tuple(row.values()) for row in pq.read_table("out").select(names).to_pylist()] == [
        ("mine", result.text, result.pair, result.token_ids, result.pair_token_ids) for result in expected
    ]


def test_guided_is_fitted_by_the_job_as_by_the_shortener(tiny_model):
    training, new = topic_rows(5000), [{"text": row["text"]} for row in topic_rows(20, seed=1)]
    options = ["--model", tiny_model(), "--max-tokens", 3]
    assert "--fit-on" in refusal(
        "shorten", write_jsonl("new.jsonl", new), "-o", "out.jsonl", "--method", "guided", *options
    )
    fitting = ["--fit-on", write_jsonl("train.jsonl", training), "--save-shortener", "saved"]
    cli("shorten", "new.jsonl", "-o", "out.jsonl", "--method", "guided", *fitting, *options)

    local = Shortener("guided", model=tiny_model(), max_tokens=3)
    local.fit([row["text"] for row in training], [row["label"] for row in training])
    expected = [result.text for result in local.shorten([row["text"] for row in new])]
    assert [row["short_text"] for row in read_jsonl("out.jsonl")] == expected
    assert cli("shorten", "--text", new[0]["text"], "--shortener", "saved").stdout == expected[0] + "\n"
    assert "another method" in refusal("shorten", "--text", "a", "--shortener", "saved", "--method", "head")


def test_a_model_that_fails_in_a_worker_ends_the_job_with_its_cause(tiny_model):
    import shutil

    shutil.copytree(tiny_model(), "broken")
    Path("broken/model.safetensors").write_bytes(b"cut short")
    message = refusal("shorten", write_jsonl("in.jsonl", topic_rows(3)), "-o", "out.csv", "--model", "broken")
    assert "can't be loaded" in message
    assert sorted(path.name for path in Path().iterdir()) == ["broken", "in.jsonl"]


def test_a_file_of_no_rows_gives_a_file_of_no_rows(tiny_model):
    Path("in.csv").write_text("text\n")
    cli("shorten", "in.csv", "-o", "out.csv", "--model", tiny_model())
    assert Path("out.csv").read_text() == "text,short_text,tokens_in,tokens_out\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "IN -o OUT"),
        (["in.jsonl"], "IN -o OUT"),
        (["gone.csv", "-o", "out.csv"], "does not exist"),
        (["in.jsonl", "-o", "out.zip"], "can't be written"),
        (["in.jsonl", "-o", "in.jsonl", "--overwrite"], "destroy the input"),
        (["in.jsonl", "-o", "out.csv", "--text-column", "body"], "'text', 'label'"),
        (["in.jsonl", "-o", "out.csv", "--keep", "30"], "0.1 for 10%"),
    ],
)
def test_mistakes_get_a_message(words, message):
    write_jsonl("in.jsonl", topic_rows(3))
    assert message in refusal("shorten", *words)


def test_help_and_importing_the_package_load_nothing_heavy():
    script = """
import sys, lengthwise, lengthwise.cli
for command in ([], ["shorten"], ["train"], ["compare", "shortening"]):
    lengthwise.cli.app([*command, "--help"], standalone_mode=False)
assert not {"torch", "ray", "transformers", "pyarrow", "numpy"} & set(sys.modules)
from lengthwise import Shortener
assert not {"torch", "ray"} & set(sys.modules)
"""
    assert (
        "Examples:"
        in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    )
