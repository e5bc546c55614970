"""The check of a GPU, run on the CPU."""

import importlib
import json
import sys
from pathlib import Path

import pytest
from processes import job
from support import ROOT

import lengthwise

COMMANDS = ("shorten", "rebalance", "train", "predict", "cascade", "generate")


@pytest.fixture
def gpu_check(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("gpu_check")


def test_rates_and_utilisation_leave_out_the_loading(gpu_check):
    timing = gpu_check.Timing(0, 10, [(2, 0), (5, 0), (6, 1), (8, 0), (10, 0.5)])
    expected = {"seconds": 10, "rows_per_second": 20, "tokens_per_second": 200, "busy": 0.5}
    assert timing.figures(100, 1000) == expected


def test_differences_of_texts_are_shares_of_their_words(gpu_check):
    found, expected = ["a b c d", "e f g h"], ["a b c d", "e x g h"]
    assert gpu_check.other_words(found, expected) == 1 / 8
    assert gpu_check.partings(found, expected) == 1 / 6


@pytest.mark.slow
def test_its_cascade_hands_on_a_fifth_and_a_wrong_result_fails(gpu_check, tmp_path):
    trial = gpu_check.Trial(tmp_path, "cpu", "tiny")
    answers = lengthwise.predict(trial.models.rows(1024), trial.models.cascade, explain=True)["answered_by"]
    assert (answers == "transformer").mean() == pytest.approx(0.2, abs=0.01)
    check = next(check for check in gpu_check.checks(trial.models) if check.name == "predict")
    trial.note(check, "local", gpu_check.Timing(0, 1).figures(1, 1), check.difference([0.5], [0.6]))
    assert not trial.results[0]["passed"]


@pytest.mark.slow
def test_every_command_runs_on_both_engines_and_agrees():
    program = sys.executable, str(ROOT / "benchmarks/gpu_check.py")
    with job("--device", "cpu", "--size", "tiny", "--json", "found.json", program=program) as running:
        status, output, errors = running.finish()
    assert status == 0, output + errors
    checks = json.loads(Path("found.json").read_text())["checks"]
    expected = {(name, engine) for name in COMMANDS for engine in ("local", "ray")} | {("serve", "ray")}
    assert {(check["check"], check["engine"]) for check in checks} == expected
    assert all(check["difference"] < 1e-4 and check["times_plain"] > 0 for check in checks)
