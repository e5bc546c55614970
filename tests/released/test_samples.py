"""What users stored with release 5515b55 opens, continues and answers as it did."""

import json
import shlex
from dataclasses import asdict
from pathlib import Path

import pytest
from released.checks import assert_keys, assert_same
from released.stored import ASKING, MAKING, OTHERS, SHORTENERS, TEXTS, UNFINISHED
from support import cli, cli_json, read_jsonl

from lengthwise import Shortener

COMPARISONS = {"shortenings": "attention", "remedies": "windows"}  # with a run to do again


@pytest.mark.parametrize("name", SHORTENERS)
def test_a_shortener_keeps_the_same_words(answers, name):
    (result,) = Shortener.load(name).shorten(TEXTS)
    assert_same(json.loads(json.dumps(asdict(result))), answers["shortened"][name])


@pytest.mark.parametrize("name", ASKING)
def test_a_sample_gives_the_same_answer(answers, name):
    result = cli_json(*shlex.split(ASKING[name]))
    assert_keys(result, name)
    assert_same(result, answers["results"][name])
    if name in answers["rows"]:
        assert_same(read_jsonl("out.jsonl"), answers["rows"][name])


@pytest.mark.parametrize("name", [name for name in MAKING | OTHERS if name not in COMPARISONS])
def test_a_command_prints_its_released_keys_and_replaces_its_released_output(answers, name):
    words = shlex.split((MAKING | OTHERS)[name])
    if name in MAKING:
        words.append("--overwrite")
    assert_keys(cli_json(*words), name)


@pytest.fixture(params=["local", pytest.param("ray", marks=pytest.mark.slow)])
def engine(request):
    if request.param == "ray":
        request.getfixturevalue("cluster")
    return ["--engine", request.param]


def test_an_unfinished_shortening_is_continued(answers, engine):
    ran = cli(*shlex.split(UNFINISHED["file"]), *engine, "--json")
    assert "32 of 64 rows are done" in ran.stderr
    assert Path("resumed.jsonl").read_bytes() == Path("short.jsonl").read_bytes()
    assert_same(json.loads(ran.stdout) | {"output": "short.jsonl"}, answers["results"]["file"])


def test_an_unfinished_training_is_continued(answers, engine):
    words, then = [*shlex.split(UNFINISHED["classifier"]), *engine], answers["results"]["classifier"]
    if "ray" in engine:  # the release trained in float32, and Ray's workers may have bfloat16
        manifest = Path(".resumed.unfinished/_lengthwise.json")
        manifest.write_text(manifest.read_text().replace('"half": null', '"half": false'))
        words.append("--no-half")
    result = cli_json(*words)
    assert (result["resumed_from_step"], result["steps"], result["tokens"]) == (
        11,
        then["steps"],
        then["tokens"],
    )
    # Its epochs go as the release's did. Today's rules then keep the best of them, and calibrate it.
    now, before = (
        json.loads(Path(name, "lengthwise.json").read_text()) for name in ("resumed", "classifier")
    )
    losses = [[epoch["loss"] for epoch in record["history"]["epochs"]] for record in (now, before)]
    assert losses[0] == pytest.approx(losses[1], abs=1e-3)
    # Its length split comes from the record beside the rebalanced file.
    assert now["length_classifier"] == before["length_classifier"]
    assert result["best_epoch"] == 3


@pytest.mark.parametrize("name", COMPARISONS)
def test_a_comparison_trains_only_the_run_that_it_lacks(answers, name):
    (lost,) = Path(name, "runs").glob(f"{COMPARISONS[name]}*")
    lost.unlink()
    kept = {path: path.stat().st_mtime_ns for path in Path(name).glob("runs/*")}
    result = cli_json(*shlex.split(MAKING[name]))
    assert {path: path.stat().st_mtime_ns for path in kept} == kept
    assert not list(Path(name).rglob("*.parquet"))  # the release's copies of the texts
    assert lost.exists()
    assert_keys(result, name)
    then = [entry["name"] for entry in answers["results"][name]["variants"]]
    added = [entry["name"] for entry in result["variants"] if entry["name"] not in then]
    assert added == (["cascade 0.1", "linear"] if name == "shortenings" else [])
    # The lost run is trained as today's `train` would, and the others' figures stand.
    earlier = answers["results"][name]
    for entry in earlier["variants"]:
        if not entry["name"].startswith(COMPARISONS[name]) and entry["name"] != "tf-idf":
            assert_same(next(now for now in result["variants"] if now["name"] == entry["name"]), entry)
    assert_same(result, {key: value for key, value in earlier.items() if key != "variants"})
